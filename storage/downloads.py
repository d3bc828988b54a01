"""Files on their way from a server to a thread. A worker fetches each, and whoever has Slack posts it."""

from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncSession

from storage import jobs, outbox
from storage.models import Card, Command, Download, Json, new_id, now
from storage.outbox import CardKind

AGAIN_AFTER = timedelta(minutes=10)


async def ask(session: AsyncSession, command: Command, by: str, details: Json) -> bool:
    """Has a command's whole output fetched. False if that was just done, or is under way."""
    recent = select(Download.id).where(Download.command_id == command.id, Download.created_at > now() - AGAIN_AFTER)
    if await session.scalar(recent.limit(1)):
        return False
    download = new(session, command, by, details)
    await jobs.enqueue(session, jobs.Job.FETCH_OUTPUT, download.id)
    return True


def new(session: AsyncSession, command: Command, by: str, details: Json) -> Download:
    download = Download(id=new_id(), command_id=command.id, asked_by=by, details=details)
    session.add(download)
    return download


def post(session: AsyncSession, download: Download, thread_id: str, name: str, title: str, packed: bytes) -> None:
    download.packed = packed
    outbox.post(session, thread_id, CardKind.SERVER_FILE, download.id, name=name, title=title, **download.details)


async def forget(session: AsyncSession, download_id: str) -> None:
    await session.execute(delete(Download).where(Download.id == download_id))


async def prune(session: AsyncSession) -> None:
    """What Slack has, the database need not keep."""
    delivered = select(Card.id).where(Card.kind == CardKind.SERVER_FILE, Card.subject == Download.id)
    is_delivered = delivered.where(Card.urgency.is_(None)).exists()
    await session.execute(delete(Download).where(Download.created_at < now() - AGAIN_AFTER, is_delivered))
