"""A large snapshot is stored, read and dropped in pieces."""

from datetime import timedelta

from sqlalchemy import func, select

from runners import heavy
from runners.coding.repository import Captured
from storage import snapshots
from storage.models import Content, Kind, Snapshot, Thread, new_id, now

DIFF = bytes(range(256))
CONTENTS = {"a": b"1" * 80, "b": b"2" * 150, "c": b""}


def captured(hours_old):
    start, rest = snapshots.split(DIFF, snapshots.DIFF)
    snapshot = Snapshot(id=new_id(), branch="main", base="", fork="", tree="t", files=[], refused=[], diff=start)
    snapshot.created_at = now() - timedelta(hours=hours_old)
    return Captured(snapshot, CONTENTS | rest)


async def test_pieces_come_back_whole_and_go_once_nothing_refers_to_them(db, monkeypatch):
    monkeypatch.setattr(snapshots, "PIECE_BYTES", 100)
    replaced, work, _left_by_a_crash, being_stored = everything = [captured(hours) for hours in (2, 2, 2, 0)]
    for each in everything:
        await each.store_ahead(db)
    async with db.write() as session:
        thread = Thread(team="t", kind=Kind.CODER, target="w", mode="fix", request="r", started_by="U1", channel="C1")
        session.add(thread)
        await work.store(session)
        await snapshots.set_work(session, thread, replaced.snapshot.id)
        assert await snapshots.set_work(session, thread, work.snapshot.id) == replaced.snapshot.id
    await snapshots.drop_if_unused(db, work.snapshot.id)
    await snapshots.prune(db)
    async with db.read() as session:
        assert set(await session.scalars(select(Snapshot.id))) == {work.snapshot.id, being_stored.snapshot.id}
        assert await session.scalar(select(func.count()).select_from(Content)) == 2 * len(work.contents)
        assert await snapshots.diff(session, work.snapshot.id) == DIFF
        assert await snapshots.contents(session, work.snapshot.id) == CONTENTS


async def test_large_input_for_another_process_comes_back():
    assert await heavy.run(bytes.upper, b"a" * heavy.LARGE, size=heavy.LARGE) == b"A" * heavy.LARGE
