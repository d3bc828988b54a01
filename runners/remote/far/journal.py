"""Which commands this account has started, and what came of them.

The journal lives in several places, since any one may be full, read-only or wiped. Each place has a random
generation, and an order names that of the one place which may record it. If that is intact and does not know
the order, it never started. Only results take up space: all else is an empty file or a link.

An order from before an upgrade may name two places, joined by a dot. Then both have to be intact.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from pathlib import Path

KEEP_SECONDS = 30 * 86400
CLAIM, RESULT, BARRED = ".claim", ".result", ".barred"


class Place:
    def __init__(self, root: Path, durable: bool) -> None:
        self.root, self.durable = root, durable
        self.folder = root / "journal"
        self.marker = self.folder / "generation"

    def is_ours(self) -> bool:
        """In a shared folder, another account may have taken the name."""
        try:
            found = self.root.lstat()
        except OSError:
            return False
        return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077

    def generation(self) -> str | None:
        with contextlib.suppress(OSError):
            return os.readlink(self.marker) if self.is_ours() else None
        return None

    def prepare(self) -> bool:
        """Makes the place if it is missing, and says whether it takes a new entry now."""
        try:
            if self.generation() is None:
                self._create()
            probe = self.folder / f"probe-{os.getpid()}"
            probe.touch()
            probe.unlink()
        except OSError:
            return False
        return True

    def _create(self) -> None:
        self.root.mkdir(0o700, exist_ok=True)
        if not self.is_ours():
            raise PermissionError(self.root)
        self.folder.mkdir(0o700, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            self.marker.symlink_to(os.urandom(8).hex())
            os.utime(self.marker, (0, 0), follow_symlinks=False)

    def claim(self, name: str, expires: float) -> bool:
        """Raises FileExistsError if the name is taken. The file's time is the order's expiry, on Aval's clock."""
        try:
            os.close(os.open(self.folder / name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            raise
        except OSError:
            return False
        with contextlib.suppress(OSError):
            os.utime(self.folder / name, (expires, expires))
            folder = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        return True

    def store(self, name: str, content: bytes, expires: float) -> bool:
        draft = self.folder / f"{name}.draft"
        try:
            draft.write_bytes(content)
            os.utime(draft, (expires, expires))
            draft.replace(self.folder / name)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
            return False
        return True

    def horizon(self) -> float:
        """The latest expiry among the entries that were pruned. Of older orders, the place knows nothing."""
        return self.marker.lstat().st_mtime

    def prune(self, before: float) -> None:
        with contextlib.suppress(OSError):
            times = {file.name: file.stat().st_mtime for file in os.scandir(self.folder) if not file.is_symlink()}
            old = {name: when for name, when in times.items() if when < before}
            if old:
                horizon = max(self.horizon(), *old.values()) + 1
                os.utime(self.marker, (horizon, horizon), follow_symlinks=False)
            for name in old:
                (self.folder / name).unlink()


class Journal:
    def __init__(self) -> None:
        shared = f"aval-{os.getuid()}"
        self.places = [
            Place(Path.home() / ".aval", durable=True),
            Place(Path("/var/tmp", shared), durable=True),
            Place(Path("/dev/shm", shared), durable=False),
            Place(Path("/tmp", shared), durable=False),
        ]
        # With nowhere to write, this process is the journal, and the generation ends with it.
        self.own_generation = os.urandom(8).hex()
        self.remembered: set[str] = set()

    def generation(self) -> str:
        """What the next order should name."""
        place = self._writable()
        return (place and place.generation()) or self.own_generation

    def covers(self, generation: str, expires: float, now: float) -> bool:
        """Whether an order that is not in the journal certainly never was."""
        if generation == self.own_generation:
            return True
        places = self._named(generation)
        if len(places) != len(generation.split(".")):
            return False
        return expires > max(now - KEEP_SECONDS, *(place.horizon() for place in places))

    def has(self, name: str) -> bool:
        return name in self.remembered or any((place.folder / name).exists() for place in self._present())

    def claim(self, entry: str, generation: str, expires: float) -> bool:
        """Records that the command starts. False if none of the order's places takes that."""
        if generation == self.own_generation:
            self.remembered.add(entry + CLAIM)
            return True
        taken = [place.claim(entry + CLAIM, expires) for place in self._named(generation)]
        return any(taken)

    def bar(self, entry: str, now: float) -> None:
        """Records that the command must never start. Its expiry is not known, so this is kept for a year."""
        self.remembered.add(entry + BARRED)
        if place := self._writable():
            with contextlib.suppress(FileExistsError):
                place.claim(entry + BARRED, now + 365 * 86400)

    def store(self, entry: str, result: bytes, expires: float) -> bool:
        """Keeps the result wherever there is room, and says whether that was on a disk."""
        return any(
            place.prepare() and place.store(entry + RESULT, result, expires) and place.durable for place in self.places
        )

    def write(self, name: str, content: bytes) -> Path | None:
        for place in self.places:
            if place.prepare() and place.store(name, content, time.time()):
                return place.folder / name
        return None

    def read(self, name: str) -> bytes | None:
        for place in self._present():
            with contextlib.suppress(OSError):
                return (place.folder / name).read_bytes()
        return None

    def output_folders(self) -> list[Path]:
        """Only on disks: the other places may be memory."""
        return [place.root / "output" for place in self._present() if place.durable]

    def prune(self, now: float) -> None:
        for place in self._present():
            place.prune(now - KEEP_SECONDS)

    def _present(self) -> list[Place]:
        return [place for place in self.places if place.is_ours()]

    def _named(self, generation: str) -> list[Place]:
        by_generation = {place.generation(): place for place in self.places}
        return [by_generation[part] for part in generation.split(".") if part in by_generation]

    def _writable(self) -> Place | None:
        return next((place for place in self.places if place.prepare()), None)
