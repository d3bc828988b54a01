"""A way to a server, as a run is handed it: it takes orders there, each at most once, and brings their results back."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from runners.config.settings import Server
from runners.errors import Problem
from runners.remote.result import Result
from storage.models import Json, new_id, now


@dataclass(frozen=True)
class Order:
    id: str
    command: str
    approver: str
    timeout: int
    journal: str
    """`Link.journal`, as it was before the order was first sent."""
    expires_at: datetime
    """The latest moment at which it may start. Like the journal, the same each time the order is sent."""
    keep: tuple[str, ...] = ()
    """Files to copy first. A relative path starts at the account's home, as the command does."""
    signer: str | None = None
    """The public key that first signed it, if that may have been another worker's."""
    is_edit: bool = False
    """Then the command is no shell text, but the edit, or the file to send, in JSON."""
    guard: Json | None = None
    """The terms of the rollback that must be armed while it runs."""
    is_watched: bool = False
    """Then the agent tells its latest lines while it runs, and keeps its whole output."""


class OutcomeUnknown(Problem):
    """The command may or may not have run."""


class OutOfReach(OutcomeUnknown):
    """The journal could not be asked. It may still know."""


class NotRun(Problem):
    """The command certainly did not start."""


class NotDelivered(NotRun):
    """The order was out of date, and a fresh one may work."""


class OldAgent(Problem):
    def __init__(self, name: str, to: str = "edit files or to arm a rollback") -> None:
        super().__init__(f"The agent on `{name}` is too old to {to}.", f"Run `aval server enroll {name}` again.")


class Link(Protocol):
    name: str
    address: str
    host_key: str
    """The fingerprint that the server showed."""
    signer: str
    """The public key that the journal files this worker's orders under."""

    @property
    def journal(self) -> str:
        """The generation for the next order. It can change with each command, as disks fill or are freed."""

    @property
    def can_change(self) -> bool:
        """Whether its agent has edits and rollbacks."""

    @property
    def keeps_output(self) -> bool:
        """Whether its agent has watched orders, facts and file transfers."""

    async def run(self, order: Order, on_output: Callable[[bytes], None] | None = None) -> Result:
        """Starts the order, or re-attaches to it. Cancelling only detaches.

        `on_output` gets all the output so far whenever there is more: past the cap, its start and its end.
        """

    async def output(self, order_id: str, signer: str | None, at: int) -> bytes:
        """A piece of the whole output that the server keeps. Empty past its end, and once it is gone."""

    async def facts(self) -> Json:
        """See far/facts.py."""

    async def knows(self, order_id: str, signer: str) -> bool:
        """Whether the journal has this id."""

    async def stop(self, order_id: str, signer: str | None = None) -> bool:
        """Ends the command's processes, or sees that it never starts. False if something may still run."""

    async def look(self, file: Json) -> Json:
        """Resolves a file's name or reads it: see far/files.py."""

    async def tell(self, rollback_id: str, word: str) -> Json:
        """Speaks to a rollback timer, and says how it stands: see far/timer.py."""


Connect = Callable[[str, str, Server], AbstractAsyncContextManager[Link]]
"""Takes the team, and the server's name and settings."""


async def run_now(link: Link, command: str, approver: str, seconds: int) -> Result:
    """For a command of Aval's own, whose result nobody looks up after a crash."""
    expires_at = now() + timedelta(seconds=seconds)
    return await link.run(Order(new_id(), command, approver, seconds, link.journal, expires_at))
