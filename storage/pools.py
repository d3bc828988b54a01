"""The coder pools as all workers see them: who runs, who waits, and how many containers stand ready."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from storage import outbox
from storage.models import LIVE, Heartbeat, Kind, Run, RunState, Task, Thread, now
from storage.outbox import CardKind, Urgency

FRESH = timedelta(seconds=30)

_is_pooled = (Thread.kind == Kind.CODER) & (Run.task != Task.EDIT)


@dataclass(frozen=True)
class PoolState:
    name: str
    """The team's name for its usual pool, and `team/tool/image` for any other."""
    team: str
    running: int
    waiting: int
    idle: int


def of(thread: Thread, run: Run) -> str | None:
    """The pool that a run waits in, if it needs a container."""
    return thread.pool if run.task != Task.EDIT else None


async def assign(session: AsyncSession, team: str, project: str, pool: str) -> None:
    """Moves a project's threads to the pool that it has now, but for those whose job is queued in another."""
    busy = select(Run.thread_id).where(Run.state.in_(LIVE))
    theirs = Thread.team == team, Thread.kind == Kind.CODER, Thread.target == project
    await session.execute(update(Thread).where(*theirs, Thread.pool != pool, Thread.id.not_in(busy)).values(pool=pool))


async def place(session: AsyncSession, thread: Thread, run: Run) -> int | None:
    """A queued run's place, from 1. One that is alone in its pool has none: it is about to start."""
    if not (pool := of(thread, run)):
        return None
    count = select(func.count()).select_from(Run).join(Thread)
    ahead = await session.scalar(count.where(_waits_in(pool), Run.created_at < run.created_at)) or 0
    running = await session.scalar(count.where(_is_pooled, Thread.pool == pool, Run.state == RunState.RUNNING))
    return 1 + ahead if ahead or running else None


async def move_up(session: AsyncSession, run: Run) -> None:
    """Has the places redrawn of those behind a run that has left the queue."""
    if pool := of(await session.get_one(Thread, run.thread_id), run):
        behind = select(Run.thread_id).join(Thread).where(_waits_in(pool), Run.created_at > run.created_at)
        await outbox.redraw_all(session, CardKind.THREAD, (await session.scalars(behind)).all(), Urgency.PROGRESS)


async def beat(session: AsyncSession, worker: str, idle: Mapping[str, int]) -> None:
    await session.merge(Heartbeat(worker=worker, seen_at=now(), idle=dict(idle)))


async def overview(session: AsyncSession, teams: Collection[str]) -> list[PoolState]:
    """The pools of these teams that have any task or container, by name."""
    live = select(Thread.pool, Run.state).select_from(Run).join(Thread).where(_is_pooled, Run.state.in_(LIVE))
    tasks = Counter((str(name), state) for name, state in await session.execute(live))
    idle: Counter[str] = Counter()
    for counts in await session.scalars(select(Heartbeat.idle).where(Heartbeat.seen_at > now() - FRESH)):
        idle.update(counts)
    return [
        PoolState(name, team, tasks[name, RunState.RUNNING], tasks[name, RunState.QUEUED], idle[name])
        for name in sorted({*idle, *(name for name, _ in tasks)})
        if (team := name.partition("/")[0]) in teams
    ]


def _waits_in(pool: str) -> ColumnElement[bool]:
    return _is_pooled & (Thread.pool == pool) & (Run.state == RunState.QUEUED) & Run.stopped_by.is_(None)
