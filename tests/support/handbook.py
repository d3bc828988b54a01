"""Starts tests/support/mcp_server.py, and reads what it has done."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

from bot.playground.processes import free_port
from tests.support.bot import eventually

COMMAND = [sys.executable, "-m", "tests.support.mcp_server"]
ENV = {"PYTHONPATH": str(Path(__file__).parents[2])}


def closed(bot, *numbers):
    """What `close_ticket` noted of these tickets."""
    file = bot.folder / "closed"
    lines = file.read_text().splitlines() if file.exists() else []
    return [line for line in lines if int(line.split()[0]) in numbers]


@contextlib.asynccontextmanager
async def on_a_port(folder):
    """Starts the server, which leaves its notes in the folder, and gives its URL."""
    port = free_port()
    with subprocess.Popen(
        [*COMMAND, str(port)], cwd=folder, env=os.environ | ENV, stderr=subprocess.DEVNULL
    ) as process:
        try:
            await eventually(lambda: _is_listening(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
