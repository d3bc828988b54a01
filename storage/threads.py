"""Threads, and what people and Aval say in them."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from storage import outbox, runs
from storage.models import Input, Kind, Task, Thread
from storage.outbox import CardKind


async def begin(session: AsyncSession, thread: Thread, first: Input) -> None:
    session.add(thread)
    await session.flush()
    await outbox.show(session, thread.id, CardKind.THREAD, thread.id)
    await say(session, thread, first)


async def say(session: AsyncSession, thread: Thread, said: Input) -> None:
    """Adds a person's words. A run in progress reads them at its next step; otherwise they start one."""
    assert said.author
    said.thread_id = thread.id
    session.add(said)
    await runs.start(session, thread, Task.TURN, said.author)


def note(session: AsyncSession, thread_id: str, text: str) -> None:
    """Leaves the model a note from Aval for its next step. A note starts no run."""
    session.add(Input(thread_id=thread_id, text=text))


async def unread(session: AsyncSession, thread_id: str) -> Sequence[Input]:
    return (
        await session.scalars(select(Input).where(Input.thread_id == thread_id, ~Input.read).order_by(Input.id))
    ).all()


async def said_by_people(session: AsyncSession, thread_id: str) -> Sequence[Input]:
    query = select(Input).where(Input.thread_id == thread_id, Input.author.is_not(None)).order_by(Input.id)
    return (await session.scalars(query)).all()


async def at(session: AsyncSession, channel: str, ts: str) -> Thread | None:
    """The thread that replies here belong to: the newest, if Aval was called into one Slack thread twice."""
    query = select(Thread).where(Thread.channel == channel, Thread.ts == ts).order_by(Thread.created_at.desc())
    return await session.scalar(query.limit(1))


async def latest_about(session: AsyncSession, team: str, kind: Kind, target: str) -> Thread | None:
    query = select(Thread).where(Thread.team == team, Thread.kind == kind, Thread.target == target)
    return await session.scalar(query.order_by(Thread.created_at.desc()).limit(1))
