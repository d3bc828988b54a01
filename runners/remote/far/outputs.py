"""Keeps a command's whole output for a day, where that is more than its result holds."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from pathlib import Path
from typing import Any

MAX_BYTES = 50 * 1024 * 1024
KEEP_SECONDS = 86400
PIECE_BYTES = 2 * 1024 * 1024
RESERVE_BYTES = 1024 * 1024 * 1024
"""What is left free, or a tenth of a smaller disk."""
SWEEP_SECONDS = 60


def has_room(disk: Path | int, size: int) -> bool:
    found = os.statvfs(disk)
    reserve = min(RESERVE_BYTES, found.f_blocks * found.f_frsize // 10)
    return found.f_bavail * found.f_frsize - size >= reserve


class KeptOutput:
    """The file is always the output's start, with no gap: once a piece is left out, so is all that follows."""

    def __init__(self, folders: list[Path], name: str, threshold: int) -> None:
        self.folders, self.name, self.threshold = folders, name, threshold
        self.size = 0
        self.is_closed = False
        self._start = b""
        self._file: int | None = None

    def add(self, chunk: bytes) -> None:
        if self.is_closed:
            return
        if self._file is None:
            self._start += chunk
            if len(self._start) <= self.threshold:
                return
            chunk = self._start
            self._file = self._open(len(chunk))
        written = 0
        with contextlib.suppress(OSError):
            if self._file is not None and has_room(self._file, len(chunk)):
                written = os.write(self._file, chunk[: MAX_BYTES - self.size])
        self.size += written
        if written < len(chunk):
            self.close()

    def close(self) -> None:
        if self._file is not None and not self.is_closed:
            with contextlib.suppress(OSError):
                os.close(self._file)
        self.is_closed = True

    def _open(self, size: int) -> int | None:
        for folder in self.folders:
            with contextlib.suppress(OSError):
                if has_room(folder.parent, size):
                    folder.mkdir(0o700, exist_ok=True)
                    return os.open(folder / self.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        return None


def piece(folders: list[Path], name: str, at: int) -> bytes:
    """Empty past its end, and once it is gone."""
    for folder in folders:
        with contextlib.suppress(OSError), (folder / name).open("rb") as file:
            file.seek(at)
            return file.read(PIECE_BYTES)
    return b""


def prune(folders: list[Path]) -> list[float]:
    """Removes what is due, and gives the seconds that each of the others has left."""
    remaining = []
    for file in (file for folder in folders for file in folder.glob("*")):
        with contextlib.suppress(OSError):
            left = file.lstat().st_mtime + KEEP_SECONDS - time.time()
            if left > 0:
                remaining.append(left)
            else:
                file.unlink()
    return remaining


def sweeper_address() -> str:
    return f"\0aval-{os.getuid()}-sweeper"


def main(request: dict[str, Any]) -> None:
    """The sweeper: one detached process for the account, which lasts as long as any output is kept."""
    with socket.socket(socket.AF_UNIX) as only_one:
        only_one.bind(sweeper_address())
        if os.fork():
            return
        os.setsid()
        os.chdir("/")
        nothing = os.open(os.devnull, os.O_RDWR)
        for standard in range(3):
            os.dup2(nothing, standard)
        while remaining := prune([Path(folder) for folder in request["folders"]]):
            time.sleep(min(SWEEP_SECONDS, *remaining))
