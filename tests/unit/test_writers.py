"""Writers that wait: for another process's lock on SQLite, and for each other."""

import asyncio
import contextlib
import sqlite3

import pytest

from storage import inbox
from storage.database import CAN_WAIT
from storage.models import Inbound


@pytest.fixture
async def other_writer(db):
    await claim(db, "earlier")  # Aval's first connection turns the write-ahead log on
    with contextlib.closing(sqlite3.connect(db.url.database, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield connection


async def claim(db, key):
    async with db.write() as session:
        return await inbox.claim(session, key)


async def test_reads_go_on_while_a_writer_waits_for_the_lock(db, other_writer):
    waiting = asyncio.create_task(claim(db, "a"))
    await asyncio.sleep(0.1)
    async with db.read() as session:
        assert await session.get(Inbound, "a") is None
    assert not waiting.done()
    other_writer.rollback()
    assert await waiting


async def test_a_writer_that_cannot_wait_goes_before_a_queue_of_runs(db):
    order = []

    async def write(name, can_wait):
        CAN_WAIT.set(can_wait)
        await claim(db, name)
        order.append(name)

    await asyncio.gather(*(write(f"run {number}", True) for number in range(5)), write("ack", False))
    assert order == ["run 0", "ack", "run 1", "run 2", "run 3", "run 4"]


async def test_a_writer_cancelled_while_it_waits_leaves_no_lock(db, other_writer):
    waiting = asyncio.create_task(claim(db, "a"))
    await asyncio.sleep(0.1)
    waiting.cancel()
    await asyncio.sleep(0.1)
    other_writer.rollback()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    assert await claim(db, "a")


async def test_a_writer_gets_a_connection_while_readers_hold_all_of_theirs(db):
    async with contextlib.AsyncExitStack() as reads:
        for _ in range(20):
            await (await reads.enter_async_context(db.read())).get(Inbound, "a")
        assert await claim(db, "a")
