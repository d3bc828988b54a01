"""How a command runs on a server, and how it is ended."""

import asyncio
from collections.abc import Iterator

import pytest

from runners.remote.link import SshLink
from runners.remote.orders import NotRun
from tests.remote.kit import Host, begin, gate, order, run, scratch

pytestmark = pytest.mark.docker

ESCAPES = (
    "sleep 901 & setsid sleep 902 & (env -i setsid sleep 903 &); sudo sleep 904 &"
    "sudo sh -c 'setsid sleep 905 &'; sudo -u nobody sleep 906 &"
    "until test $(pgrep -cxf 'sleep 90[1-6]') = 6; do sleep 0.02; done; echo ready; sudo sleep 907"
)


@pytest.fixture
def sudoers(host: Host) -> Iterator[str]:
    yield "/etc/sudoers.d/zz-test"
    host.root("rm -f /etc/sudoers.d/zz-test")


async def test_status_and_both_streams_come_back(link: SshLink) -> None:
    chunks: list[bytes] = []
    result = await link.run(order(link, "[[ a == a ]] && echo out; echo é >&2; pwd; exit 3"), chunks.append)
    assert (result.status, result.text, result.ended_by) == (3, "out\né\n/home/deploy\n", None)
    assert chunks[-1] == result.output


async def test_binary_output_arrives_intact(link: SshLink) -> None:
    result = await run(link, "python3 -c 'import sys; sys.stdout.buffer.write(bytes(range(256)) * 50)'")
    assert result.output == bytes(range(256)) * 50


async def test_a_hundred_megabytes_keep_their_start_and_end(link: SshLink) -> None:
    result = await run(link, "echo first; yes | head -c 100000000; echo last")
    assert result.ok and result.dropped > 99_000_000
    assert result.output.startswith(b"first\n") and result.output.endswith(b"last\n")
    assert b"left out" in result.output and len(result.output) < 16_100


async def test_nothing_waits_for_a_person(link: SshLink) -> None:
    result = await run(
        link, "seq 500 | less | tail -1; read answer || echo no input; tty; echo $PAGER $DEBIAN_FRONTEND"
    )
    assert result.text == "500\nno input\nnot a tty\ncat noninteractive\n"
    assert (await run(link, "command -v nginx")).text == "/usr/sbin/nginx\n"


@pytest.mark.parametrize("sudo", ["sudo", "sudo -n", "/usr/bin/sudo"])
async def test_sudo_fails_instead_of_asking_for_a_password(host: Host, link: SshLink, sudoers: str, sudo: str) -> None:
    host.root(f"echo 'deploy ALL=(ALL) PASSWD: ALL' >{sudoers}")
    result = await run(link, f"{sudo} true")
    assert (result.status, result.ended_by) == (1, None)
    assert "a password is required" in result.text


async def test_a_service_outlives_its_command_and_may_go_on_writing(host: Host) -> None:
    go, done = scratch(), scratch()
    async with host.connect() as link:
        sent = order(link, f"({gate(go)}; seq 200000 && touch {done}) & echo started")
        assert (await link.run(sent)).text == "started\n"
        assert await link.stop(sent.id)
    host.root(f"touch {go}")
    await host.until(f"test -e {done}")


async def test_stop_ends_the_whole_tree(host: Host, link: SshLink) -> None:
    after = scratch()
    sent = order(link, f"{ESCAPES}; touch {after}")
    running = await begin(link, sent)
    assert await link.stop(sent.id)
    result = await running
    assert (result.ended_by, result.survivors) == ("stop", False)
    assert not host.runs("sleep 90.")
    host.root(f"test ! -e {after}")


async def test_the_deadline_ends_a_hang_that_ignores_the_polite_signal(host: Host, link: SshLink) -> None:
    result = await run(link, f"trap '' TERM; {ESCAPES}", timeout=1)
    assert (result.ended_by, result.survivors, result.ok) == ("deadline", False, False)
    assert not host.runs("sleep 90.")


async def test_stop_admits_to_a_process_that_it_cannot_end(host: Host, link: SshLink, sudoers: str) -> None:
    host.root(f"echo 'deploy ALL=(ALL) PASSWD: ALL, NOPASSWD: /usr/bin/setsid' >{sudoers}")
    sent = order(link, "sudo setsid -f sleep 911; echo ready; sleep 912")
    running = await begin(link, sent)
    assert not await link.stop(sent.id)
    assert (await running).survivors
    assert host.runs("sleep 911") and not host.runs("sleep 912")


async def test_stop_from_another_connection_spares_other_commands(host: Host, link: SshLink) -> None:
    go = scratch()
    doomed, spared = order(link, "echo ready; sleep 921"), order(link, f"echo ready; {gate(go)}")
    first, second = await begin(link, doomed), await begin(link, spared)
    async with host.connect() as other:
        assert await other.stop(doomed.id)
    host.root(f"touch {go}")
    assert (await first).ended_by == "stop"
    assert (await second).ok


async def test_an_order_that_was_stopped_before_it_came_never_starts(host: Host, link: SshLink) -> None:
    sent = order(link, "true")
    assert await link.stop(sent.id)
    async with host.connect() as other:
        with pytest.raises(NotRun, match="stopped before"):
            await other.run(sent)


async def test_many_commands_share_a_link(link: SshLink) -> None:
    results = await asyncio.gather(*(run(link, f"echo {number}") for number in range(15)))
    assert [int(result.text) for result in results] == list(range(15))


@pytest.mark.parametrize("command", ["echo \0", "#" * 200_000], ids=["nul", "huge"])
async def test_what_no_shell_can_take_is_not_sent(link: SshLink, command: str) -> None:
    with pytest.raises(NotRun):
        await run(link, command)


async def test_files_are_copied_with_owner_and_mode_before_the_edit(host: Host, link: SshLink) -> None:
    host.root(
        "install -d -m 700 /etc/vault && echo old >/etc/vault/key && chown www-data:adm /etc/vault/key"
        "&& chmod 640 /etc/vault/key && ln -s /etc/shop/shop.conf /etc/shop/enabled"
    )
    keep = ("/etc/vault/key", "/etc/vault/absent", "/etc/absent", "/dev/null", "/etc/shop/enabled", "~/.profile")
    sent = order(link, "echo new | sudo tee /etc/vault/key", keep=keep)
    result = await link.run(sent)
    copies = dict(result.copies)
    assert result.text == "new\n"
    assert list(copies) == ["/etc/vault/key", "/etc/shop/enabled", "/home/deploy/.profile"]
    secret, linked = copies["/etc/vault/key"], copies["/etc/shop/enabled"]
    assert host.root(f"cat {secret}; stat -c '%U:%G %a' {secret}") == "old\nwww-data:adm 640"
    assert host.root(f"cmp {linked} /etc/shop/shop.conf && stat -c %F {linked}") == "regular file"
    assert secret.startswith("/home/deploy/.aval/") and host.root("stat -c %a /home/deploy/.aval") == "700"
    assert await link.run(sent) == result


async def test_a_huge_file_is_not_copied_and_the_output_says_so(host: Host, link: SshLink) -> None:
    huge = scratch()
    host.root(f"truncate -s 2G {huge}")
    result = await run(link, "echo ran", keep=(huge,))
    assert result.copies == ()
    assert result.text == f"[aval: no copy of {huge} was kept: it is larger than 50 MB]\nran\n"
