"""What workflows have put on servers, and the question before one of them takes it off again.

loss: waiting -> accepted | declined | withdrawn
"""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import aliased

from storage import audit, outbox, runs
from storage.models import (
    REFUSAL,
    ROLLED_BACK,
    Command,
    CommandState,
    Deployment,
    Loss,
    LossState,
    Run,
    Thread,
    Visit,
    WorkflowRun,
    WorkflowVerdict,
)
from storage.outbox import CardKind

_HAS_SUCCEEDED = (Command.state == CommandState.DONE) & (Command.exit_status == 0) & Command.ended_by.is_(None)
_IS_IN_DOUBT = Command.state.in_((CommandState.SENT, CommandState.UNKNOWN)) | (
    Command.ended_by.is_not(None) & Command.ended_by.not_in((REFUSAL, ROLLED_BACK))
)
_HAS_ARRIVED = _HAS_SUCCEEDED & ~Deployment.is_later & (Visit.is_command | (Visit.verdict == WorkflowVerdict.SUCCESS))
_OTHER = aliased(Deployment)
_MAY_BE_UNDONE = exists().where(_OTHER.visit_id == Visit.id, _OTHER.server == Deployment.server, _OTHER.is_later)
_IS_THERE = _HAS_ARRIVED & ~_MAY_BE_UNDONE
_MAY_BE_THERE = _HAS_ARRIVED | (Deployment.names_commit & (_HAS_SUCCEEDED | _IS_IN_DOUBT))


@dataclass(frozen=True)
class Earlier:
    server: str
    commit: str
    workflow: str
    is_certain: bool
    """False if its deployment is under way, did not end well, or may have been undone."""

    @property
    def key(self) -> str:
        return f"{self.server} {self.commit}"


async def visit_in(session: AsyncSession, thread_id: str) -> Visit | None:
    """The one that has a commit to deploy from this thread, or had."""
    return await session.scalar(select(Visit).where(Visit.thread_id == thread_id, Visit.project.is_not(None)))


async def not_compared(session: AsyncSession, visit: Visit, server: str) -> list[Earlier]:
    """The project's other commits that may be on the server, and that the visit's commit is not known to have.

    Both the last of any node count, and the last of this node: one server may hold two copies, as for staging.
    """
    workflow = await session.get_one(WorkflowRun, visit.workflow_id)
    here = (Deployment.team == workflow.team) & (Deployment.project == visit.project) & (Deployment.server == server)
    by_this_node = (WorkflowRun.name == workflow.name) & (Visit.node == visit.node)
    found: dict[str, Earlier] = {}
    for earlier in [*await _latest(session, here), *await _latest(session, here & by_this_node)]:
        if earlier.commit != visit.commit and earlier.key not in visit.compared:
            found.setdefault(earlier.key, earlier)
    return list(found.values())


async def ask(session: AsyncSession, loss: Loss, run: Run) -> None:
    session.add(loss)
    await session.flush()
    await outbox.show(session, run.thread_id, CardKind.LOSS, loss.id)


async def last_loss(session: AsyncSession, run_id: str) -> Loss | None:
    return await session.scalar(select(Loss).where(Loss.run_id == run_id).order_by(Loss.created_at.desc()).limit(1))


async def loss_of(session: AsyncSession, visit: Visit, state: LossState) -> Loss | None:
    query = select(Loss).where(Loss.visit_id == visit.id, Loss.state == state)
    return await session.scalar(query.order_by(Loss.created_at.desc()).limit(1))


async def decide(session: AsyncSession, loss: Loss, by: str, is_accepted: bool) -> bool:
    """Good once, and only while its run waits for it."""
    run = await runs.get(session, loss.run_id)
    if loss.state != LossState.WAITING or run.stopped_by:
        return False
    loss.decided_by = by
    await _move(session, loss, LossState.ACCEPTED if is_accepted else LossState.DECLINED)
    visit = await session.get_one(Visit, loss.visit_id)
    if is_accepted:
        visit.compared = [*visit.compared, *loss.keys]
    thread = await session.get_one(Thread, run.thread_id)
    await audit.record_in(session, thread, by, f"loss.{loss.state}", commit=visit.commit, lacks=loss.keys)
    await runs.wake(session, run)
    return True


async def wind_up(session: AsyncSession, run: Run) -> None:
    loss = await last_loss(session, run.id)
    if loss and loss.state == LossState.WAITING:
        await _move(session, loss, LossState.WITHDRAWN)


async def _move(session: AsyncSession, loss: Loss, state: LossState) -> None:
    loss.state = state
    await outbox.redraw(session, CardKind.LOSS, loss.id)


async def _latest(session: AsyncSession, among: ColumnElement[bool]) -> list[Earlier]:
    """The last that surely arrived, and those after it that may have."""
    query = select(Deployment.server, Visit.commit, WorkflowRun.name, Deployment.sent_at).select_from(Deployment)
    query = query.join(Command, Command.id == Deployment.command_id).join(Visit, Visit.id == Deployment.visit_id)
    query = query.join(WorkflowRun).where(among).order_by(Deployment.sent_at.desc())
    found = []
    if last := (await session.execute(query.where(_IS_THERE).limit(1))).first():
        found.append(Earlier(last.server, last.commit, last.name, is_certain=True))
        query = query.where(Deployment.sent_at > last.sent_at)
    for row in await session.execute(query.where(_MAY_BE_THERE)):
        found.append(Earlier(row.server, row.commit, row.name, is_certain=False))
    return found
