import os
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import docker
import pytest

from bot.playground.launch import play
from runners.errors import Problem


@dataclass
class Playground:
    process: subprocess.Popen[str]
    greeting: str
    folder: Path
    bot_pid: int
    server_id: str

    def is_cleaned_up(self) -> bool:
        containers = docker.from_env().containers.list(all=True, filters={"id": self.server_id})
        return not (containers or self.folder.exists() or Path(f"/proc/{self.bot_pid}").exists())


@contextmanager
def playground(*arguments: str, **variables: str) -> Iterator[Playground]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")} | variables
    command = [sys.executable, "-m", "bot", "try", "--port", "0", *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        try:
            greeting = ""
            while "Ctrl-C" not in greeting:
                line = run.stdout.readline()
                assert line, greeting
                greeting += line
            folder = Path(re.search(r"log: (.*)", greeting)[1]).parent
            ssh_port = re.search(r"^port = (\d+)", (folder / "aval.toml").read_text(), re.MULTILINE)[1]
            servers = docker.from_env().api.containers(filters={"label": "aval.sample"})
            [server] = [each for each in servers if int(ssh_port) in [port.get("PublicPort") for port in each["Ports"]]]
            bot_pid = int(subprocess.check_output(["pgrep", "-P", str(run.pid)]))
            yield Playground(run, greeting, folder, bot_pid, server["Id"])
        finally:
            run.terminate()


@pytest.mark.docker
async def test_the_link_opens_the_page_and_ctrl_c_leaves_nothing() -> None:
    with playground(SLACK_BOT_TOKEN="xoxb-from-the-shell") as started:
        assert "Set ANTHROPIC_API_KEY" in started.greeting
        link = re.search(r"^http://127\.0\.0\.1:\S+$", started.greeting, re.MULTILINE)[0]
        async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
            assert (await browser.get(link)).status == 200

        started.process.send_signal(signal.SIGINT)
        assert started.process.wait(60) == 0
        assert started.is_cleaned_up()


@pytest.mark.docker
def test_the_bots_death_is_reported_and_spares_your_repository(tmp_path: Path) -> None:
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    with playground("--repo", str(tmp_path)) as started:
        assert "really pushes" in started.greeting

        os.kill(started.bot_pid, signal.SIGKILL)
        assert started.process.wait(60) == 1
        assert "The bot stopped" in started.process.stdout.read()
        assert started.is_cleaned_up()
    assert (tmp_path / ".git").exists()


@pytest.mark.docker
def test_a_busy_port_is_refused_with_the_way_out() -> None:
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(Problem, match="Choose another with --port"):
        play(None, busy.getsockname()[1], None)


def test_a_missing_repository_is_refused_before_anything_starts(tmp_path: Path) -> None:
    with pytest.raises(Problem, match="There is no folder"):
        play(str(tmp_path / "missing"), 0, None)
