"""A checkout of a project, and what a coder or a check can do in it."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from runners.config.settings import Service
from runners.remote.result import Result
from runners.repos.mirror import Mirror
from runners.sandbox.engine import Container
from runners.sandbox.refusals import Refused

MAX_FILE_BYTES = 5_000_000
# What can be kept of unfinished work. A changeset's own limits are lower: see coding/limits.py.
MAX_KEPT_FILES = 5000
MAX_KEPT_BYTES = 50_000_000
LITTER = (
    "__pycache__/ *.pyc .pytest_cache/ .ruff_cache/ .mypy_cache/ .hypothesis/ .coverage *.egg-info/ .venv/"
    " node_modules/"
)


@dataclass(frozen=True)
class Change:
    """What someone wants a path to be. No mode means deleted."""

    path: str
    mode: str | None
    content: bytes = b""
    too_large: bool = False


@dataclass(frozen=True)
class Collected:
    changes: list[Change]
    left_out: int
    """How many more files differ than were asked for, or can be kept."""
    sizes: dict[str, int]
    """The bytes of text in each file that differs, those left out too. 0 for one that is deleted or binary."""
    ignored: list[str]
    """New text files that the repository has git ignore."""
    ignored_folders: list[str]
    """Those of their folders that it ignores whole."""


class Workspace(Protocol):
    """A relative path starts at the repository's root. Once the workspace has died, its calls raise ChannelLost."""

    env: dict[str, str]
    """The variables that `bash` gives each command."""
    setup_failure: str | None
    """Why the project's setup, services or extra repositories are not all here."""
    services_down: list[str]
    refused_so_far: dict[str, str]
    """All that `refused` has given."""

    @property
    def container(self) -> Container:
        """For what needs more than the verbs below: Odoo, a browser, a device, an external agent."""

    async def check_out(self, mirror: Mirror, base: str, tree: str, as_commit: bool = False) -> None:
        """The files are `tree`, with the history of `base`. Only before it is used.

        For a coder HEAD is `base`, so `git diff` shows the change so far. For checks it is `tree` as a commit on that.
        """

    def service(self, name: str, service: Service) -> AbstractAsyncContextManager[None]:
        """Runs a service beside it until the block ends. Raises Problem if that does not come up."""

    async def answers(self) -> bool: ...

    async def bash(self, command: str, timeout: float = ..., cap: int = ...) -> Result: ...

    async def refused(self) -> Refused:
        """The hosts that were refused to it, its services or its browser since the last call."""

    async def read(self, path: str, cap: int = ...) -> Result: ...

    async def write(self, path: str, content: bytes) -> Result: ...

    async def replace(self, files: Mapping[str, bytes | None]) -> None:
        """Writes or removes files, as if they had been checked out so."""

    async def beside(self, path: str) -> list[str]:
        """All that is in the folders on the way to a path."""

    async def is_ignored(self, path: str) -> bool: ...

    async def rewritten(self) -> list[str]:
        """The files of the checked-out tree that are no longer as they were."""

    async def collect(self, max_bytes: int = ...) -> Collected:
        """How the files differ from the checked-out tree."""
