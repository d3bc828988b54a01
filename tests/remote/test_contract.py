"""The same cases against the real agent and against the server in memory, which stands in for it in the quick tier."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest

from runners.config.settings import Server
from runners.remote.orders import NotDelivered, NotRun, OutcomeUnknown
from storage.models import now
from tests.remote.kit import begin, order, run
from tests.support import memory_server
from tests.support.bot import server_settings
from tests.support.memory_server import LOST, TERMINATED, Answer, Held, MemoryServer

FAILS = "echo bad; exit 3"
DIFFERS = "date +%s%N"
WAITS = "echo started; exec sleep 600"
LONG = "seq 10000"
NUMBERS = "".join(f"{number}\n" for number in range(1, 10001))
DIES = "kill -9 $PPID"


@pytest.fixture(params=["memory", pytest.param("sshd", marks=pytest.mark.docker)])
def real_host(request):
    return request.getfixturevalue("host") if request.param == "sshd" else None


@pytest.fixture
async def link(real_host):
    if real_host:
        async with real_host.connect() as link:
            yield link
        return
    with MemoryServer().for_one_test() as server:
        server.on(FAILS, Answer("bad\n", 3))
        server.on(DIFFERS, Answer("1\n"), Answer("2\n"))
        server.on(WAITS, Held("started\n"))
        server.on(LONG, Answer(NUMBERS))
        server.on(DIES, LOST)
        async with memory_server.connect("shop", "web1", Server(**server_settings(server))) as link:
            yield link


async def test_a_result_has_the_status_and_the_output_which_is_passed_on_once(link):
    heard = []
    result = await link.run(order(link, FAILS), heard.append)
    assert (result.status, result.output, result.ended_by, heard) == (3, b"bad\n", None, [b"bad\n"])


async def test_a_long_output_loses_its_middle_and_is_kept_whole_if_it_is_watched(link):
    sent = order(link, LONG, is_watched=True)
    result = await link.run(sent)
    assert b"\n5000\n" not in result.output and result.size == result.kept == len(NUMBERS)
    assert await link.output(sent.id, link.signer, 2) == NUMBERS[2:].encode()
    assert await link.output("another", link.signer, 0) == b""


async def test_an_id_runs_once_and_gives_the_same_result_even_after_its_expiry(link):
    sent = order(link, DIFFERS)
    assert not await link.knows(sent.id, link.signer)
    first = await link.run(sent)
    assert await link.run(sent) == first == await link.run(replace(sent, expires_at=now()))
    assert await run(link, DIFFERS) != first
    assert await link.knows(sent.id, link.signer)
    assert not await link.knows(sent.id, "another worker's key")


async def test_an_id_is_refused_for_another_command(link):
    sent = order(link, DIFFERS)
    await link.run(sent)
    with pytest.raises(NotRun, match="belongs to another command"):
        await link.run(replace(sent, command=FAILS))


async def test_an_expired_order_is_refused_and_leaves_its_id_free(link):
    late = order(link, FAILS, expires_at=now() - timedelta(seconds=1))
    with pytest.raises(NotDelivered, match="had expired"):
        await link.run(late)
    assert not await link.knows(late.id, link.signer)


async def test_a_command_outlives_its_caller_until_it_is_stopped(link):
    sent = order(link, WAITS)
    (await begin(link, sent)).cancel()
    again = await begin(link, sent)
    assert not again.done()
    assert await link.stop(sent.id)
    result = await asyncio.wait_for(again, 60)
    assert (result.status, result.output, result.ended_by) == (TERMINATED, b"started\n", "stop")


async def test_a_command_is_killed_at_its_deadline(link):
    result = await run(link, WAITS, timeout=1)
    assert (result.status, result.ended_by) == (TERMINATED, "deadline")


async def test_what_is_stopped_before_it_arrives_never_starts(link):
    sent = order(link, FAILS)
    assert await link.stop(sent.id)
    with pytest.raises(NotRun, match="stopped before it began"):
        await link.run(sent)
    assert await link.knows(sent.id, link.signer)


async def test_an_order_for_another_journal_has_no_known_outcome(link):
    with pytest.raises(OutcomeUnknown, match="lost or replaced"):
        await run(link, FAILS, journal="another")


async def test_a_lost_result_stays_lost(link):
    sent = order(link, DIES)
    for _ in range(2):
        with pytest.raises(OutcomeUnknown, match="it was started"):
            await link.run(sent)
    assert not await link.stop(sent.id)


async def test_a_command_that_was_not_provided_for_fails_the_test():
    server = MemoryServer()
    with pytest.raises(AssertionError, match=r"did not provide for.*uptime"), server.for_one_test():
        async with memory_server.connect("shop", "web1", Server(**server_settings(server))) as link:
            await run(link, "uptime")
