"""Results of checks, kept for a month under a key that names all they depend on."""

from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.ext.asyncio import AsyncSession

from storage.database import insert_new
from storage.models import Evidence, Json, now

KEEP = timedelta(days=30)


async def find(session: AsyncSession, key: str, within: timedelta = KEEP) -> Json | None:
    query = select(Evidence.result).where(Evidence.key == key, Evidence.created_at > now() - within)
    return await session.scalar(query)


async def keep(session: AsyncSession, key: str, result: Json) -> None:
    await session.execute(delete(Evidence).where(Evidence.key == key))
    await insert_new(session, Evidence, key=key, result=result)


async def prune(session: AsyncSession) -> None:
    """A changeset has its own copy of its report, so no card loses anything."""
    await session.execute(delete(Evidence).where(Evidence.created_at < now() - KEEP))
