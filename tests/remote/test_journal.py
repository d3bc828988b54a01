"""A command runs at most once, whatever becomes of the connection, of Aval or of the journal."""

import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from runners.remote import link as link_module
from runners.remote.link import SshLink
from runners.remote.orders import NotRun, OutcomeUnknown, OutOfReach
from tests.remote.kit import JOURNALS, Host, Proxy, begin, gate, order, run, scratch

pytestmark = pytest.mark.docker


async def test_a_cut_in_mid_command_loses_nothing_and_repeats_nothing(host: Host, proxy: Proxy) -> None:
    count, go = scratch(), scratch()
    chunks: list[bytes] = []
    async with host.connect(port=proxy.port) as link:
        sent = order(link, f"echo x >>{count}; echo before; {gate(go)}; echo after; exit 4")
        running = await begin(link, sent, chunks.append)
        proxy.cut()
        host.root(f"touch {go}")
        result = await running
    assert (result.status, result.output, chunks[-1]) == (4, b"before\nafter\n", b"before\nafter\n")
    assert host.root(f"cat {count}") == "x"


@pytest.mark.parametrize("lost", ["requests", "answers"])
async def test_a_lost_order_or_result_comes_to_one_run(host: Host, proxy: Proxy, lost: str) -> None:
    count = scratch()
    async with host.connect(port=proxy.port) as link:
        proxy.swallow = lost
        assert (await run(link, f"echo x >>{count}; cat {count}")).text == "x\n"
    assert proxy.swallow is None


async def test_stop_reconnects_too(host: Host, proxy: Proxy) -> None:
    async with host.connect(port=proxy.port) as link:
        sent = order(link, "echo ready; sleep 931")
        running = await begin(link, sent)
        proxy.cut()
        assert await link.stop(sent.id)
        assert (await running).ended_by == "stop"


async def test_a_restarted_aval_reattaches_even_after_the_expiry(host: Host) -> None:
    count, go = scratch(), scratch()
    async with host.connect() as link:
        sent = order(link, f"echo x >>{count}; echo ready; {gate(go)}; cat {count}")
        (await begin(link, sent)).cancel()
    expired = replace(sent, expires_at=datetime.now(UTC) - timedelta(hours=1))
    async with host.connect() as link:
        running = await begin(link, expired)
        host.root(f"touch {go}")
        assert (await running).text == "ready\nx\n"
        assert (await link.run(expired)).text == "ready\nx\n"


async def test_two_connections_that_race_run_it_once(host: Host, link: SshLink) -> None:
    async with host.connect() as other:
        for _ in range(8):
            count = scratch()
            sent = order(link, f"echo x >>{count}; cat {count}")
            results = await asyncio.gather(link.run(sent), other.run(sent))
            assert [result.text for result in results] == ["x\n", "x\n"]


async def test_a_server_that_stays_away_leaves_the_outcome_unknown(
    host: Host, link: SshLink, proxy: Proxy, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(link_module, "RECONNECT_SECONDS", 0.5)
    monkeypatch.setattr("runners.remote.ssh.TURNED_AWAY_SECONDS", 0)
    async with host.connect(port=proxy.port) as fragile:
        sent = order(fragile, "echo ready; sleep 941")
        running = await begin(fragile, sent)
        proxy.down = True
        proxy.cut()
        with pytest.raises(OutOfReach, match="cannot be reached"):
            await running
        assert not await fragile.stop(sent.id)
    assert await link.stop(sent.id)


async def test_a_killed_supervisor_leaves_the_outcome_unknown(host: Host, link: SshLink) -> None:
    sent = order(link, "kill -9 $PPID; sleep 951")
    with pytest.raises(OutcomeUnknown, match="agent was killed"):
        await link.run(sent)
    assert not await link.stop(sent.id)
    assert not host.runs("sleep 951")


async def test_an_id_is_good_for_one_command(link: SshLink) -> None:
    sent = order(link, "echo ready; sleep 961")
    running = await begin(link, sent)
    for _ in ("running", "finished"):
        with pytest.raises(NotRun, match="another command"):
            await link.run(replace(sent, command="true"))
        await link.stop(sent.id)
        await running


async def test_a_lost_journal_is_not_taken_for_an_empty_one(host: Host) -> None:
    count = scratch()
    async with host.connect() as link:
        sent = order(link, f"echo x >>{count}; echo $PPID")
        supervisor = int((await link.run(sent)).text)
    await host.until(f"test ! -e /proc/{supervisor}")
    host.root(f"rm -rf {JOURNALS}")
    async with host.connect() as link:
        assert link.journal != sent.journal
        await link.stop(sent.id)
        with pytest.raises(OutcomeUnknown, match="journal was lost"):
            await link.run(sent)
        assert (await run(link, f"cat {count}")).text == "x\n"


async def test_a_command_that_wipes_the_journal_is_still_heard(host: Host) -> None:
    async with host.connect() as link:
        assert (await run(link, f"rm -rf {JOURNALS}; echo gone")).text == "gone\n"
        assert (await run(link, "true")).ok


async def test_a_result_outlives_the_emptying_of_shared_memory(host: Host) -> None:
    async with host.connect() as link:
        sent = order(link, "echo $RANDOM$RANDOM")
        result = await link.run(sent)
    host.root("rm -rf /dev/shm/*")
    async with host.connect() as link:
        assert await link.run(sent) == result


async def test_pruning_opens_no_second_run(host: Host, monkeypatch: pytest.MonkeyPatch) -> None:
    count, real_time = scratch(), time.time
    async with host.connect() as link:
        sent = order(link, f"echo x >>{count}")
        await link.run(sent)
    with monkeypatch.context() as patch:  # Aval's clock jumps ahead, and is then set right
        patch.setattr(time, "time", lambda: real_time() + 40 * 86400)
        async with host.connect():
            await host.until(
                "! ls /home/deploy/.aval/journal/*.result /dev/shm/aval-1000/journal/*.claim 2>&- | grep ."
            )
    async with host.connect() as link:
        with pytest.raises(OutcomeUnknown):
            await link.run(sent)
    assert host.root(f"cat {count}; rm -rf {JOURNALS}") == "x"
