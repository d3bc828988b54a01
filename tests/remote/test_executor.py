"""The executor in a coder's container."""

import asyncio
import io
import uuid
from collections.abc import AsyncIterator

import pytest

from runners.config.settings import Coders
from runners.remote.channel import ChannelLost
from runners.remote.client import Executor
from runners.sandbox.engine import Engine

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def engine() -> Engine:
    return Engine(Coders(network="none"), f"test-{uuid.uuid4().hex[:8]}")


@pytest.fixture(scope="module")
async def executor(engine: Engine) -> AsyncIterator[Executor]:
    async with engine.container("aval-coder", "shop") as container:
        yield container.executor


async def until(executor: Executor, condition: str) -> None:
    assert (await executor.run(f"until {condition}; do sleep 0.02; done", timeout=60)).ok


async def test_folder_environment_input_and_status(executor: Executor) -> None:
    result = await executor.run("pwd; echo $WHO >&2; cat; exit 3", cwd="/tmp", env={"WHO": "me"}, stdin=b"\xff")
    assert (result.status, result.output) == (3, b"/tmp\nme\n\xff")
    assert (await executor.run(["no-such-program"], stdin=b"unread")).status == 127
    assert (await executor.run("kill -9 $$")).status == 137


async def test_a_large_input_may_be_read_or_ignored(executor: Executor) -> None:
    assert (await executor.run("wc -c", stdin=io.BytesIO(bytes(5_000_000)))).text == "5000000\n"
    assert (await executor.run("true", stdin=bytes(5_000_000))).ok


async def test_the_cap_keeps_start_and_end(executor: Executor) -> None:
    result = await executor.run("echo first; yes | head -c 20000000; echo last", cap=2000)
    assert result.text.startswith("first\n") and result.text.endswith("last\n")
    assert result.dropped == 20_000_011 - 2000 and len(result.output) < 2100


async def test_the_deadline_ends_children_that_left_the_group(executor: Executor) -> None:
    result = await executor.run("setsid sleep 801 & sleep 802", timeout=0.3)
    assert result.ended_by == "deadline" and not result.ok
    await until(executor, "! pgrep -xf 'sleep 80.'")


async def test_cancelling_kills_the_command(executor: Executor) -> None:
    running = asyncio.create_task(executor.run("setsid sleep 811 & sleep 812"))
    await until(executor, "pgrep -xf 'sleep 811' && pgrep -xf 'sleep 812'")
    running.cancel()
    await until(executor, "! pgrep -xf 'sleep 81.'")


async def test_an_orphan_may_go_on_writing_and_is_collected(executor: Executor) -> None:
    orphan = "(until test -e /tmp/go; do sleep 0.02; done; seq 200000 && touch /tmp/done) & echo $!"
    pid = int((await executor.run(orphan)).text)
    await until(executor, f"touch /tmp/go; test -e /tmp/done -a ! -e /proc/{pid}")


async def test_no_command_can_kill_the_executor(executor: Executor) -> None:
    await executor.run("for signal in INT TERM HUP KILL; do kill -$signal 1; done")
    assert (await executor.run("true")).ok


async def test_garbage_on_the_channel_ends_it(engine: Engine) -> None:
    async with engine.container("aval-coder", "shop") as container:
        for command in ("echo garbage garbage >/proc/1/fd/1", "true"):
            with pytest.raises(ChannelLost):
                await container.executor.run(command)
