"""Claims on what Slack sends. Slack repeats itself; a claim succeeds once."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from storage import jobs, threads
from storage.database import insert_new
from storage.models import Draft, Inbound, Json, now

KEEP = timedelta(days=7)  # Slack retries for a day at most
STUCK = timedelta(minutes=2)


async def claim(session: AsyncSession, key: str) -> bool:
    return await insert_new(session, Inbound, key=key)


async def release(session: AsyncSession, key: str) -> None:
    await session.execute(delete(Inbound).where(Inbound.key == key))


async def receive(session: AsyncSession, event: Json) -> None:
    """Stores a message and queues its handling. A mention comes twice, with two ids but one timestamp."""
    conversation = f"{event['channel']}:{event.get('thread_ts', event['ts'])}"
    key = f"{event['channel']}:{event['ts']}"
    if await insert_new(session, Inbound, key=key, conversation=conversation, event=event):
        await jobs.enqueue(session, jobs.Job.READ_MESSAGES, conversation)


async def unhandled(session: AsyncSession, conversation: str) -> Sequence[Inbound]:
    query = select(Inbound).where(Inbound.conversation == conversation, Inbound.event.is_not(None))
    return (await session.scalars(query.order_by(Inbound.key))).all()


async def handled(session: AsyncSession, key: str) -> bool:
    """Drops a message's content, and says whether it was still unhandled."""
    statement = update(Inbound).where(Inbound.key == key, Inbound.event.is_not(None)).values(event=None)
    return await session.scalar(statement.returning(Inbound.key)) is not None


async def is_expected(session: AsyncSession, channel: str, thread_ts: str) -> bool:
    """Whether a reply here may be for Aval: it has a thread here, or is about to."""
    return bool(await threads.at(session, channel, thread_ts) or await unhandled(session, f"{channel}:{thread_ts}"))


async def retry_stuck(session: AsyncSession) -> None:
    """Queues again the messages whose job gave up, as it does when Slack is down for long."""
    stuck = select(Inbound.conversation).where(Inbound.event.is_not(None), Inbound.created_at < now() - STUCK)
    for conversation in set(await session.scalars(stuck)):
        await jobs.enqueue(session, jobs.Job.READ_MESSAGES, str(conversation))


async def take_draft(session: AsyncSession, draft_id: str) -> bool:
    return await session.scalar(delete(Draft).where(Draft.id == draft_id).returning(Draft.id)) is not None


async def prune(session: AsyncSession) -> None:
    await session.execute(delete(Inbound).where(Inbound.created_at < now() - KEEP))
    await session.execute(delete(Draft).where(Draft.created_at < now() - KEEP))
