"""Each way in which a connection fails has its own words, and odd accounts do no harm."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import asyncssh
import pytest

from runners.errors import Problem
from runners.remote.ssh import log_in
from tests.remote.kit import Host, Proxy, run

pytestmark = pytest.mark.docker


async def failure(host: Host, **changes: Any) -> str:
    with pytest.raises(Problem) as caught:
        async with host.connect(**changes):
            pass
    assert caught.value.next_step
    return str(caught.value)


@contextmanager
def replaced(host: Host, program: str, script: str = "") -> Iterator[None]:
    host.root(f"mv {program} {program}-away")
    if script:
        host.root(f"printf '#!/bin/sh\\n%s\\n' '{script}' >{program}; chmod 755 {program}")
    try:
        yield
    finally:
        host.root(f"mv {program}-away {program}")


def fingerprint(host: Host) -> str:
    return asyncssh.import_public_key(host.sample.host_key).get_fingerprint()


async def test_unreachable(host: Host) -> None:
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        assert f"cannot be reached at 127.0.0.1:{port}: Connection refused" in await failure(host, port=port)


@pytest.mark.parametrize("kind", ["ssh-ed25519", "ecdsa-sha2-nistp256"])
async def test_a_changed_host_key_shows_both_fingerprints(host: Host, kind: str) -> None:
    expected = asyncssh.generate_private_key(kind)
    said = await failure(host, host_key=expected.export_public_key().decode())
    assert "has changed" in said and expected.get_fingerprint() in said and fingerprint(host) in said


async def test_known_hosts(host: Host, tmp_path: Path) -> None:
    known = tmp_path / "known_hosts"
    assert "cannot be read" in await failure(host, host_key=None, known_hosts=known)
    for content in ("", f"other.example.com {host.sample.host_key}\n"):
        known.write_text(content)
        said = await failure(host, host_key=None, known_hosts=known)
        assert "is unknown" in said and fingerprint(host) in said
    known.write_text(f"[127.0.0.1]:{host.sample.port} {host.sample.host_key}\n")
    async with host.connect(host_key=None, known_hosts=known) as link:
        assert link.journal


async def test_bad_keys(host: Host, tmp_path: Path) -> None:
    key, file = asyncssh.generate_private_key("ssh-ed25519"), tmp_path / "key"
    assert "`host_key` of `web1` cannot be read" in await failure(host, host_key="ssh-ed25519 AAAA...")
    assert "cannot be read: No such file" in await failure(host, key_file=file)
    key.write_public_key(file)
    assert "holds no private key" in await failure(host, key_file=file)
    file.write_text(host.root("ssh-keygen -q -t ed25519 -a 1 -N secret -f /tmp/locked && cat /tmp/locked") + "\n")
    assert "protected by a passphrase" in await failure(host, key_file=file)
    key.write_private_key(file)
    assert "refused the login" in await failure(host, key_file=file)


async def test_the_users_own_ssh_settings_are_ignored(
    host: Host, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/config").write_text("Host *\n  ProxyCommand false\n")
    (tmp_path / ".ssh/id_ed25519").write_bytes(host.sample.key_file.read_bytes())
    (tmp_path / ".ssh/known_hosts").write_text(f"* {host.sample.host_key}\n")
    (tmp_path / "empty").touch()
    asyncssh.generate_private_key("ssh-ed25519").write_private_key(tmp_path / "stranger")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "refused the login" in await failure(host, key_file=tmp_path / "stranger")
    assert "is unknown" in await failure(host, host_key=None, known_hosts=tmp_path / "empty")


async def test_python_that_is_missing_or_old(host: Host) -> None:
    with replaced(host, host.root("realpath /usr/bin/python3")):
        assert "has no python3" in await failure(host)
    old = 'test "$1" = -V && echo Python 3.6.8'
    with replaced(host, host.root("realpath /usr/bin/python3"), old):
        said = await failure(host)
        assert "only Python 3.6.8" in said and "dnf install python3.11" in said
    with replaced(host, "/usr/bin/python3", old):
        async with host.connect() as link:
            assert link.session.python.startswith("/usr/bin/python3.")


@pytest.mark.parametrize("script", ["", "echo usage: ssh-keygen >&2; exit 1"], ids=["missing", "old"])
async def test_no_verifier(host: Host, script: str) -> None:
    with replaced(host, "/usr/bin/ssh-keygen", script):
        assert "no `ssh-keygen -Y`" in await failure(host)


async def test_an_account_without_a_shell(host: Host) -> None:
    host.root("useradd -p '*' -s /usr/sbin/nologin locked")
    assert "account is currently not available" in await failure(host, user="locked")


@pytest.mark.parametrize("shell", ["bash", "dash"])
async def test_banners_noisy_startup_files_and_other_shells(host: Host, shell: str) -> None:
    noise = 'printf "Welcome \\377"; seq 20000; echo careful >&2; export BASH_ENV=~/.bashrc'
    host.root(
        f"useradd -m -p '*' -s /bin/{shell} {shell}; cd /home/{shell}; mkdir .ssh;"
        f"echo '{noise}' | tee .bashrc .ssh/rc;"
        "echo 'Banner /etc/os-release' >/etc/ssh/sshd_config.d/banner.conf; kill -HUP $(cat /run/sshd.pid)"
    )
    await host.until("ss -Hltn sport = 22 | grep -q .")
    async with host.connect(user=shell) as link:
        assert (await run(link, "[[ $BASH_VERSION ]] && whoami")).text == f"{shell}\n"


async def test_a_burst_of_logins_gets_past_max_startups(host: Host) -> None:
    """From ten connections that have not logged in yet, sshd drops new ones at random."""
    assert "maxstartups 10:30:100" in host.root("sshd -T")
    logins = (log_in("web1", host.settings(), host.sample.key_file) for _ in range(30))
    for connection in await asyncio.gather(*logins):
        connection.close()


async def test_a_server_that_drops_every_connection_says_so(
    host: Host, proxy: Proxy, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr("runners.remote.ssh.TURNED_AWAY_SECONDS", 0.5)
    proxy.down = True
    assert "MaxStartups" in await failure(host, port=proxy.port)
