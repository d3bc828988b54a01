"""Work on servers: plans, their steps, and every command with its approval and result."""

from datetime import datetime
from enum import StrEnum, auto

from sqlalchemy import ForeignKey, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from storage.models.base import Base, Created, Id


class PlanState(StrEnum):
    PROPOSED = auto()
    APPROVED = auto()
    DONE = auto()
    FAILED = auto()
    STOPPED = auto()
    REJECTED = auto()
    REPLACED = auto()
    EXPIRED = auto()


class StepState(StrEnum):
    PENDING = auto()
    RUNNING = auto()
    REPAIRING = auto()
    DONE = auto()
    FAILED = auto()
    STOPPED = auto()
    UNKNOWN = auto()
    SKIPPED = auto()


class CommandState(StrEnum):
    WAITING = auto()
    CLEARED = auto()
    SENT = auto()
    DONE = auto()
    UNKNOWN = auto()
    REFUSED = auto()
    DENIED = auto()
    EXPIRED = auto()
    WITHDRAWN = auto()


class Step(Base):
    __tablename__ = "steps"

    id: Mapped[Id]
    plan_id: Mapped[str] = mapped_column(ForeignKey("plans.id"), index=True)
    number: Mapped[int]
    title: Mapped[str]
    command: Mapped[str]
    level: Mapped[str]
    reason: Mapped[str]
    timeout: Mapped[int]
    state: Mapped[StepState] = mapped_column(default=StepState.PENDING)


class Plan(Base):
    __tablename__ = "plans"

    id: Mapped[Id]
    thread_id: Mapped[str] = mapped_column(ForeignKey("threads.id"), index=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"))
    title: Mapped[str]
    summary: Mapped[str]
    steps: Mapped[list[Step]] = relationship(lazy="selectin", order_by=Step.number)
    state: Mapped[PlanState] = mapped_column(default=PlanState.PROPOSED, index=True)
    decided_by: Mapped[str | None]
    expires_at: Mapped[datetime]
    is_listening: Mapped[bool] = mapped_column(default=False)
    """Whether it stands still until the copilot has answered a reply."""
    changes_seen: Mapped[int]
    """The server's count of changes when this plan last looked."""
    address: Mapped[str | None]
    """The account, host and port that it was proposed for."""
    host_key: Mapped[str | None]
    """The fingerprint that the server showed then."""
    created_at: Mapped[Created]

    @property
    def step_states(self) -> str:
        return "; ".join(f"step {step.number} {step.state}" for step in self.steps)


class Command(Base):
    __tablename__ = "commands"

    id: Mapped[Id]
    key: Mapped[str] = mapped_column(unique=True)
    """The tool call or plan step that asked for it: asking again finds this row, and runs nothing twice."""
    thread_id: Mapped[str] = mapped_column(ForeignKey("threads.id"), index=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    step_id: Mapped[str | None] = mapped_column(ForeignKey("steps.id"), index=True)
    text: Mapped[str]
    level: Mapped[str]
    reason: Mapped[str]
    purpose: Mapped[str]
    """What the copilot said as it asked for it."""
    timeout: Mapped[int]
    state: Mapped[CommandState] = mapped_column(index=True)
    is_attempt: Mapped[bool] = mapped_column(default=False)
    """Whether it is a try at its step, rather than part of a diagnosis."""
    asked: Mapped[bool] = mapped_column(default=False)
    """Whether it has an approval card of its own."""
    decided_by: Mapped[str | None]
    expires_at: Mapped[datetime | None]
    """When its own approval ends."""
    instructed_by: Mapped[list[str] | None]
    """Everyone whose words the copilot had read when it was asked for."""
    address: Mapped[str | None]
    """The account, host and port that it was asked for."""
    host_key: Mapped[str | None]
    """The fingerprint that the server showed then."""
    uncopied: Mapped[str | None]
    """The files that an earlier try could not copy, one to a line. Its approval accepts that."""
    number: Mapped[int | None]
    """Its place among the changes that its thread sent. Its id in the journal follows from that."""
    order_id: Mapped[str | None]
    """Its id in the server's journal."""
    script: Mapped[str | None]
    """What the shell was given for it."""
    journal: Mapped[str | None]
    """The generation of the server's journal that it was sent to."""
    signer: Mapped[str | None]
    """The public key that the journal files it under. None if it was sent before that was recorded."""
    start_by: Mapped[datetime | None]
    """When the order that was sent expires."""
    copies: Mapped[str | None]
    """Where the files that it edits were copied to, in words. None until that is done."""
    exit_status: Mapped[int | None]
    ended_by: Mapped[str | None]
    """`deadline` or `stop`, if it did not end by itself."""
    sudo_refused: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Whether it failed, and needs something of sudo that the account does not get without a password."""
    output: Mapped[str] = mapped_column(default="")
    remark: Mapped[str] = mapped_column(default="")
    """Why it did not run, or did not run to its end."""
    created_at: Mapped[Created]

    @property
    def ran(self) -> bool:
        return self.state in (CommandState.DONE, CommandState.UNKNOWN)

    @property
    def succeeded(self) -> bool:
        return self.state == CommandState.DONE and self.exit_status == 0 and not self.ended_by


class ServerLock(Base):
    __tablename__ = "server_locks"

    server: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[str | None] = mapped_column(ForeignKey("runs.id"))
    changes: Mapped[int] = mapped_column(default=0)
