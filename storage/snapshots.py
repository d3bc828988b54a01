"""Stored trees: the unfinished work of a thread, and the files of its changesets."""

from collections.abc import Mapping

from sqlalchemy import delete, exists, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from storage.models import Card, Changeset, Content, Kind, Snapshot, Thread


async def add(session: AsyncSession, snapshot: Snapshot, contents: Mapping[str, bytes]) -> None:
    session.add(snapshot)
    await session.flush()
    session.add_all(Content(snapshot_id=snapshot.id, oid=oid, content=content) for oid, content in contents.items())


async def set_work(session: AsyncSession, thread: Thread, snapshot_id: str | None) -> None:
    """Moves the thread's work on, and drops the state before unless someone was shown it."""
    before, thread.work_id = thread.work_id, snapshot_id
    await session.flush()
    if before and before != snapshot_id:
        shown = exists().where(Changeset.thread_id == thread.id, Changeset.snapshot_id == before) | exists().where(
            Card.thread_id == thread.id, Card.subject == before
        )
        await session.execute(delete(Snapshot).where(Snapshot.id == before, ~shown))


async def fill_in_repo(session: AsyncSession, team: str, project: str, repo: str) -> None:
    """Ties the snapshots that were stored without an address to the one that their project has now."""
    theirs = (Thread.team == team) & (Thread.kind == Kind.CODER) & (Thread.target == project)
    proposed = select(Changeset.snapshot_id).join(Thread, Thread.id == Changeset.thread_id).where(theirs)
    await session.execute(update(Snapshot).where(Snapshot.repo.is_(None), Snapshot.id.in_(proposed)).values(repo=repo))


async def contents(session: AsyncSession, snapshot_id: str) -> dict[str, bytes]:
    """File contents by git object id."""
    rows = await session.scalars(select(Content).where(Content.snapshot_id == snapshot_id))
    return {row.oid: row.content for row in rows}


async def files(session: AsyncSession, snapshot: Snapshot) -> dict[str, bytes]:
    """File contents by path."""
    by_oid = await contents(session, snapshot.id)
    return {file["path"]: by_oid[file["oid"]] for file in snapshot.files if file["oid"] in by_oid}


async def diff(session: AsyncSession, snapshot_id: str) -> bytes:
    return (await session.execute(select(Snapshot.diff).where(Snapshot.id == snapshot_id))).scalar_one()
