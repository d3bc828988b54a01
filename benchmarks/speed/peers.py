"""The baselines, each in a process of its own. Those that Aval does not depend on get a virtual environment."""

import asyncio
import contextlib
import os
import subprocess
import sys
import venv
from pathlib import Path

from tests.support.slack import Slack

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aval" / "benchmark-peers"
PROGRAMS = Path(__file__).parent / "baselines"
# mini-swe-agent's Docker environment needs only these few of its dependencies, and none of its model clients.
INSTALLS = (
    ["--no-deps", "mini-swe-agent==2.4.6"],
    ["--no-warn-conflicts", "fabric==3.2.3", "platformdirs", "pydantic", "python-dotenv", "rich"],
)


def installed_python():
    python, done = FOLDER / "bin" / "python", FOLDER / "installed"
    if not (python.exists() and done.exists() and done.read_text() == repr(INSTALLS)):
        print(f"Installing the peers into {FOLDER}", flush=True)
        venv.create(FOLDER, clear=True, with_pip=True)
        for arguments in INSTALLS:
            subprocess.run(
                [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", *arguments], check=True
            )
        done.write_text(repr(INSTALLS))
    return python


@contextlib.asynccontextmanager
async def peer(program, *arguments):
    """Gives a function that has the peer run a command. It returns the seconds that the peer itself measured."""
    python = await asyncio.to_thread(installed_python)
    env = os.environ | {"MSWEA_SILENT_STARTUP": "1", "MSWEA_GLOBAL_CONFIG_DIR": str(FOLDER / "settings")}
    process = await asyncio.create_subprocess_exec(
        python, PROGRAMS / program, *map(str, arguments), stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
    )

    async def run(command, expected):
        process.stdin.write(f"{command}\n".encode())
        seconds, _, output = (await process.stdout.readline()).decode().partition(" ")
        assert expected in output, f"{program} answered {output!r}"
        return float(seconds)

    try:
        yield run
    finally:
        process.stdin.close()
        await process.wait()


@contextlib.asynccontextmanager
async def bare_bolt():
    """Gives a Slack of its own, whose app acknowledges everything and does nothing."""
    async with Slack() as slack:
        process = await asyncio.create_subprocess_exec(
            sys.executable, PROGRAMS / "bolt_app.py", slack.api_url, slack.bot_token, slack.app_token
        )
        try:
            await slack.connected()
            yield slack
        finally:
            process.terminate()
            await process.wait()
