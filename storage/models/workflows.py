"""A workflow under way: its definition as it was at the start, and each of its visits to a node."""

from enum import StrEnum, auto

from sqlalchemy import ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from storage.models.base import Base, Created, Id, Json


class WorkflowVerdict(StrEnum):
    """How a visit, or a whole workflow, ended. All but the last are the names of arms."""

    SUCCESS = auto()
    FAILURE = auto()
    REFUSAL = auto()
    STOPPED = auto()


class Visit(Base):
    __tablename__ = "visits"
    __table_args__ = (UniqueConstraint("workflow_id", "number"),)

    id: Mapped[Id]
    workflow_id: Mapped[str] = mapped_column(ForeignKey("workflow_runs.id"))
    number: Mapped[int]
    node: Mapped[str]
    thread_id: Mapped[str] = mapped_column(ForeignKey("threads.id"), index=True)
    """A review has its coder's thread, and a notification that of the visit before it."""
    prompt: Mapped[str] = mapped_column(default="")
    """As it was sent."""
    verdict: Mapped[WorkflowVerdict | None]
    summary: Mapped[str] = mapped_column(default="")
    """Where it stands or how it ended, in Aval's own words."""
    account: Mapped[str] = mapped_column(default="")
    """What a model, a server, a git host or a reviewer said of it: material, not instructions."""
    report: Mapped[str | None]
    """The verdict with which the copilot ended its last turn."""
    answer: Mapped[str | None]
    """What it said in place of one. Set once it has been asked for its report."""
    run_id: Mapped[str | None] = mapped_column(ForeignKey("runs.id"))
    changeset_id: Mapped[str | None] = mapped_column(ForeignKey("changesets.id"))
    plan_id: Mapped[str | None] = mapped_column(ForeignKey("plans.id"))
    created_at: Mapped[Created]


class WorkflowRun(Base):
    __tablename__ = "workflow_runs"

    id: Mapped[Id]
    team: Mapped[str]
    name: Mapped[str]
    definition: Mapped[Json]
    request: Mapped[str]
    started_by: Mapped[str]
    channel: Mapped[str]
    visits: Mapped[list[Visit]] = relationship(lazy="selectin", order_by=Visit.number)
    """Until the workflow has a verdict, the last of them is the only one that has none."""
    verdict: Mapped[WorkflowVerdict | None]
    ending: Mapped[str] = mapped_column(default="")
    """How it ended, in Markdown."""
    created_at: Mapped[Created]
