"""The agent on a read-only root, with small disks that fill up."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from bot.playground.samples import sample_server
from runners.remote.orders import NotDelivered, NotRun, OutcomeUnknown
from tests.remote.kit import Host, begin, gate, order, run

pytestmark = pytest.mark.docker

SMALL = "size=256k,nr_inodes=60"
CONTAINER = {
    "read_only": True,
    "ipc_mode": "none",
    "tmpfs": {"/run": "", "/home/deploy": f"{SMALL},uid=1000,mode=700", "/dev/shm": f"{SMALL},mode=1777"},
}
HOME, MEMORY = "/home/deploy", "/dev/shm"


def fill(*disks: str) -> str:
    return "".join(f"cat /dev/zero >{disk}/filler 2>&-; " for disk in disks) + "true"


def exhaust(*disks: str) -> str:
    """Leaves no room even for an empty file, just as on a read-only disk."""
    return fill(*disks) + "".join(f"; touch {disk}/filler{{1..60}} 2>&-" for disk in disks) + "; true"


@pytest.fixture
def host(tmp_path: Path, request: pytest.FixtureRequest) -> Iterator[Host]:
    """One for each test, since a supervisor that holds a result would write it to the next test's disks."""
    with sample_server(tmp_path, **CONTAINER | getattr(request, "param", {})) as sample:
        yield Host(sample, tmp_path / "data")


@pytest.mark.parametrize("spoil", [fill(HOME, MEMORY), exhaust(HOME), exhaust(HOME, MEMORY)], ids=range(3))
async def test_a_full_disk_is_diagnosed_and_freed(host: Host, spoil: str) -> None:
    host.root(spoil)
    async with host.connect() as link:
        look = order(link, f"df --output=pcent {HOME}; echo $RANDOM$RANDOM", keep=("/etc/passwd",))
        seen = await link.run(look)
        assert "100%" in seen.text and "no copy of /etc/passwd" in seen.text
        assert (await run(link, f"sudo rm {HOME}/filler*")).ok
        assert (await run(link, f"echo room >{HOME}/file")).ok
    async with host.connect() as link:
        assert await link.run(look) == seen


async def test_a_disk_that_fills_and_is_freed_between_commands(host: Host) -> None:
    async with host.connect() as link:
        sent = order(link, "echo $RANDOM$RANDOM")
        host.root(exhaust(HOME))
        with pytest.raises(NotDelivered):
            await link.run(sent)
        sent = replace(sent, journal=link.journal)
        result = await link.run(sent)
        host.root(f"rm {HOME}/filler*")
        assert result.ok and await link.run(sent) == result


async def test_an_order_is_refused_when_all_its_places_have_just_filled(host: Host) -> None:
    async with host.connect() as link:
        host.root(exhaust(HOME, MEMORY))
        with pytest.raises(NotRun, match="unwritable"):
            await run(link, "true")
        assert (await run(link, "true")).ok


async def test_a_result_waits_in_memory_while_the_disk_is_full_and_aval_away(host: Host) -> None:
    async with host.connect() as link:
        sent = order(link, f"echo ready; {gate('/run/go')}; {exhaust(HOME)}; echo filled")
        (await begin(link, sent)).cancel()
    host.root("touch /run/go")
    await host.until(f"ls {MEMORY}/aval-1000/journal/*.result")
    host.root(f"rm -rf {MEMORY}/*")  # as systemd does at the last logout
    async with host.connect() as link:
        assert (await link.run(sent)).text == "ready\nfilled\n"


async def test_a_claim_that_only_memory_held_is_not_run_again_on_the_freed_disk(host: Host) -> None:
    host.root(exhaust(HOME))
    async with host.connect() as link:
        sent = order(link, "echo $PPID")
        supervisor = int((await link.run(sent)).text)
    host.root(f"kill -9 {supervisor}; rm -rf {MEMORY}/* {HOME}/filler*")  # as a restart would
    async with host.connect() as link:
        with pytest.raises(OutcomeUnknown):
            await link.run(sent)


@pytest.mark.parametrize("host", [{"tmpfs": {"/run": ""}}], indirect=True, ids=["read-only"])
async def test_with_nowhere_to_write_an_order_is_good_for_its_connection_only(host: Host) -> None:
    async with host.connect() as link:
        unsent, sent = order(link, "true"), order(link, "touch /etc/file")
        assert "Read-only file system" in (await link.run(sent)).text
    async with host.connect() as link:
        assert "Read-only file system" in (await link.run(sent)).text
        with pytest.raises(OutcomeUnknown):
            await link.run(unsent)


async def test_a_folder_that_another_account_made_is_not_used(host: Host) -> None:
    host.root(f"install -d -o nobody -m 777 {MEMORY}/aval-1000")
    async with host.connect() as link:
        assert (await run(link, "true")).ok
    assert host.root(f"ls -A {MEMORY}/aval-1000") == ""
