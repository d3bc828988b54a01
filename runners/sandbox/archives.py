"""A bounded folder of archives, each holding what a project's setup left in a container, or a template database."""

import asyncio
import contextlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import IO

from runners.errors import Problem
from runners.remote.client import Executor
from runners.sandbox import far
from runners.sandbox.engine import HOME, PRIVATE, WORKSPACE

ARCHIVE = f"{PRIVATE}/setup.tar"
PIECE = 16 * 1024 * 1024
UNPACK = """
if command -v tar > /dev/null; then tar -xf - -C /
else python3 -I -c 'import sys, tarfile; tarfile.open(fileobj=sys.stdin.buffer, mode="r|").extractall("/")'; fi
"""


class Archives:
    """Their contents are untrusted: they go from one container to another, and are never unpacked here."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder = folder
        self.max_bytes = max_bytes

    def open(self, key: str) -> IO[bytes] | None:
        """An open archive stays readable even if it is evicted meanwhile."""
        path = self.folder / f"{key}.tar"
        try:
            archive = path.open("rb")
        except FileNotFoundError:
            return None
        os.utime(archive.fileno())
        return archive

    def forget(self, key: str) -> None:
        (self.folder / f"{key}.tar").unlink(missing_ok=True)

    async def save(self, key: str, executor: Executor, git_dir: str, secrets: Collection[str]) -> None:
        """Keeps the home folder and the workspace's untracked files, but for any that holds a secret."""
        packed = await executor.run(
            far.command("pack", ARCHIVE, git_dir, HOME),
            cwd=WORKSPACE,
            env={"AVAL_SECRETS": json.dumps(list(secrets))},
            timeout=900,
        )
        if not packed.ok:
            raise Problem(f"Its result could not be saved: {packed.text[-300:]}", "It must fit `coders.disk_mb`.")
        await self.keep(key, executor)

    async def keep(self, key: str, executor: Executor) -> None:
        """Moves the container's ARCHIVE here."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=self.folder) as file:
            await self._download(executor, file)
            await asyncio.to_thread(self._store, key, file)
        await executor.run(["rm", "-f", ARCHIVE])

    async def _download(self, executor: Executor, into: IO[bytes]) -> None:
        for number in range(self.max_bytes // PIECE + 1):
            command = f"dd if={ARCHIVE} bs={PIECE} skip={number} count=1 2> /dev/null"
            piece = await executor.run(command, cap=PIECE)
            if not piece.ok:
                break
            await asyncio.to_thread(into.write, piece.output)
            if len(piece.output) < PIECE:
                return
        raise Problem("Its result could not be read from the container.", "It must fit `coders.disk_mb`.")

    def _store(self, key: str, content: IO[bytes]) -> None:
        content.seek(0)
        part = self.folder / f"part-{uuid.uuid4().hex}.tar"  # so named that it is evicted, should a crash leave it
        try:
            with part.open("wb") as file:
                shutil.copyfileobj(content, file)
            part.replace(self.folder / f"{key}.tar")
        finally:
            part.unlink(missing_ok=True)  # or a disk that this filled would stay full
        self._evict()

    def _evict(self) -> None:
        """Removes the archives that were used longest ago."""
        used = 0
        with contextlib.suppress(FileNotFoundError):  # another task is evicting too
            for path in sorted(self.folder.glob("*.tar"), key=lambda path: path.stat().st_mtime, reverse=True):
                used += path.stat().st_size
                if used > self.max_bytes:
                    path.unlink()


async def unpack(archive: IO[bytes], executor: Executor) -> None:
    unpacked = await executor.run(UNPACK, stdin=archive, timeout=900)
    if not unpacked.ok:
        raise Problem(f"Its saved result could not be unpacked: {unpacked.text[-300:]}")
