"""The pull requests that Aval opened, and how much of each its thread has been told."""

from datetime import datetime

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from storage.models.base import Base, Created, Id


class Follow(Base):
    __tablename__ = "follows"
    __table_args__ = (UniqueConstraint("thread_id", "address"),)

    id: Mapped[Id]
    thread_id: Mapped[str] = mapped_column(ForeignKey("threads.id"))
    address: Mapped[str]
    repo: Mapped[str | None]
    branch: Mapped[str]
    revision: Mapped[int] = mapped_column(default=0)
    """Raised by each write, so that of two workers that saw the same news only one tells it."""
    state: Mapped[str] = mapped_column(default="open")
    """`open`, `merged`, `closed`, or `gone` if the forge no longer has it."""
    ended_at: Mapped[datetime | None]
    target: Mapped[str | None]
    """The branch that it is to be merged into. None until it has been read."""
    head: Mapped[str | None]
    """Where its branch was last seen. Empty once that is deleted."""
    since: Mapped[datetime | None]
    """For one that was opened before Aval followed any: what happened until then is not told."""
    listed_to: Mapped[datetime | None]
    """The forge's time up to which its list of changes has been read."""
    updated_at: Mapped[datetime | None]
    """The forge's time of its last change."""
    noticed_at: Mapped[Created]
    """When Aval saw that change."""
    unread: Mapped[list[str]]
    """Its parts that may have more to tell."""
    comments: Mapped[list[str]] = mapped_column(default=list)
    """The ids of those that were told."""
    failing: Mapped[list[str]] = mapped_column(default=list)
    """The checks of `head` that were told, and have not passed since."""
    conflict: Mapped[str | None]
    """While it conflicts with its target, the commit at which the two part."""
    troubles: Mapped[list[str]] = mapped_column(default=list)
    """What was told of why it cannot be followed, each until it is over."""
    created_at: Mapped[Created]
