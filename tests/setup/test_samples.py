import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import asyncssh
import docker
import pytest
from docker.errors import NotFound

from bot.playground.samples import create_repository, sample_server


def run_tests(clone: Path) -> str:
    command = [sys.executable, "-B", "-m", "pytest", "-q"]
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=clone, env=environment, capture_output=True, text=True).stdout


def test_the_repository_has_one_failing_test_that_one_line_mends(tmp_path: Path) -> None:
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "--quiet", "--branch=main", create_repository(tmp_path), clone], check=True)
    assert (clone / "AGENTS.md").exists()
    assert "1 failed, 2 passed" in run_tests(clone)

    cart = clone / "shop/cart.py"
    cart.write_text(cart.read_text().replace("price + quantity", "price * quantity"))
    assert "3 passed" in run_tests(clone)


@pytest.mark.docker
async def test_the_server_takes_its_own_keys_on_loopback_and_is_removed(tmp_path: Path) -> None:
    with sample_server(tmp_path, tmpfs={"/scratch": "size=1m"}) as server:
        assert [port["HostIp"] for port in server.container.ports["22/tcp"]] == ["127.0.0.1"]
        async with asyncssh.connect(
            server.host,
            server.port,
            username=server.user,
            client_keys=[server.key_file],
            known_hosts=([asyncssh.import_public_key(server.host_key)], [], []),
            agent_path=None,
            config=None,
        ) as connection:
            seen = await connection.run("sudo -n whoami; curl -s 127.0.0.1; du -h /var/log/shop/app.log; df /scratch")
    for expected in ("root", "The shop is open", "M\t/var/log/shop/app.log", "tmpfs"):
        assert expected in seen.stdout
    assert not docker.from_env().containers.list(all=True, filters={"id": server.container.id})


HOLD_A_SERVER = """
import pathlib, sys
from bot.playground.samples import sample_server
with sample_server(pathlib.Path(sys.argv[1])) as server:
    print(server.container.id, flush=True)
    sys.stdin.read()
"""


@pytest.mark.docker
def test_the_server_does_not_outlive_a_killed_owner(tmp_path: Path) -> None:
    command = [sys.executable, "-c", HOLD_A_SERVER, tmp_path]
    client = docker.from_env()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        container = client.containers.get(owner.stdout.readline().strip())
        owner.kill()
    with suppress(NotFound):
        container.wait(condition="removed", timeout=30)
    assert not client.containers.list(all=True, filters={"id": container.id})
