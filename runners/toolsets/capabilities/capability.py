"""What the three capabilities have in common."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from runners.errors import Problem
from runners.remote.client import OUTPUT_CAP
from runners.remote.result import Result, joined
from runners.sandbox.engine import WORKSPACE
from runners.workspace.checkout import Workspace

MAX_FILE_BYTES = 200_000_000
CHUNK = 65536


@dataclass(frozen=True)
class Action:
    """What an action does, and what its arguments mean. One without a meaning is not used."""

    does: str
    target: str = ""
    text: str = ""
    optional: bool = False


@dataclass(frozen=True)
class Picture:
    content: bytes


class Gone(Problem):
    """The capability is of no more use, so its lease ends."""


class Capability(Protocol):
    advice: str
    actions: dict[str, Action]

    async def act(self, action: str, target: str, text: str) -> str | Result | Picture:
        """`action` is one of `actions`. Cancelling the call ends what it started."""


@dataclass(frozen=True)
class Member:
    """One of a pool."""

    name: str
    attach: Callable[[], AbstractAsyncContextManager[Capability]]


class Readable(Protocol):
    async def read(self, n: int, /) -> bytes: ...


class Output:
    """Keeps the start and the end of a command's output."""

    def __init__(self, cap: int = OUTPUT_CAP) -> None:
        self._half = cap // 2
        self._head = self._tail = b""
        self._dropped = 0

    async def drain(self, stream: Readable) -> None:
        while chunk := await stream.read(CHUNK):
            room = self._half - len(self._head)
            self._head += chunk[:room]
            rest = self._tail + chunk[room:]
            self._tail = rest[-self._half :]
            self._dropped += len(rest) - len(self._tail)

    def result(self, status: int, ended_by: str | None = None) -> Result:
        return Result(status, joined(self._head, self._dropped, self._tail), self._dropped, ended_by)


async def file_of(workspace: Workspace, path: str) -> bytes:
    """The path is only ever opened inside the coder's container."""
    size = await workspace.container.executor.run(["stat", "-L", "-c", "%s", "--", path], cwd=WORKSPACE)
    if size.text.strip().isdigit() and int(size.text) > MAX_FILE_BYTES:
        raise too_large(path)
    read = await workspace.read(path, MAX_FILE_BYTES)
    if read.dropped:
        raise too_large(path)
    if not read.ok:
        raise Problem(f"{path!r} cannot be read in the workspace.", "Give a file's path from the repository's root.")
    return read.output


def too_large(path: str) -> Problem:
    return Problem(f"{path!r} is larger than {MAX_FILE_BYTES // 10**6} MB.", "Use a smaller file.")
