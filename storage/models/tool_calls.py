"""A coder's calls that act outside its container and need a person's approval."""

from datetime import datetime
from enum import StrEnum, auto

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from storage.models.base import Base, Created, Id, Json


class ToolCallState(StrEnum):
    WAITING = auto()
    APPROVED = auto()
    MADE = auto()
    DENIED = auto()
    EXPIRED = auto()
    WITHDRAWN = auto()


class ToolCall(Base):
    __tablename__ = "tool_calls"

    id: Mapped[Id]
    thread_id: Mapped[str] = mapped_column(ForeignKey("threads.id"), index=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    epoch: Mapped[int]
    """The run's, when it began to wait."""
    key: Mapped[str]
    """The model's call. Another call with the same arguments has another key, and needs its own approval."""
    tool: Mapped[str]
    arguments: Mapped[Json]
    place: Mapped[str]
    """A digest of where the call goes, as it was configured when the card was shown."""
    question: Mapped[str]
    reason: Mapped[str]
    state: Mapped[ToolCallState] = mapped_column(index=True)
    decided_by: Mapped[str | None]
    expires_at: Mapped[datetime]
    remark: Mapped[str] = mapped_column(default="")
    """Why it was not made."""
    is_reported: Mapped[bool] = mapped_column(default=False)
    """Whether an external agent has been told how it went."""
    created_at: Mapped[Created]
