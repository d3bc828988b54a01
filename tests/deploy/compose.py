"""deploy/compose.yaml, run as docs/operations.md says. It takes minutes, so only `make test-compose` runs it.

It needs root, since the files that the container's user gets are made here.
"""

import asyncio
import json
import os
import secrets
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from bot.images.base import base_image
from tests.support.bot import world
from tests.support.model import say
from tests.support.projects import FIXED, PROJECT, fix_calc

HERE = Path(__file__).parent
DEPLOY = HERE.parents[1] / "deploy"
COMPOSE = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
SOCKET = Path("/var/run/docker.sock")
STAND_INS = {"BASE_IMAGE": "base", "DOCKER_CLI_IMAGE": "docker-cli", "POSTGRES_IMAGE": "postgres"}

pytestmark = [pytest.mark.docker, pytest.mark.timeout(1800)]


async def output_of(*command, env=None):
    done = await asyncio.to_thread(subprocess.run, command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture
async def images(tmp_path):
    context = shutil.copytree(HERE, tmp_path / "stand-ins", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(shutil.which("docker"), context)
    shutil.copy(ssl.get_default_verify_paths().cafile, context / "certificates.pem")
    for target in STAND_INS.values():
        options = f"--build-arg=BASE={base_image()}", f"--target={target}", f"--tag=aval-test-{target}"
        await output_of("docker", "build", "--network=host", *options, context)
    return {variable: f"aval-test-{target}" for variable, target in STAND_INS.items()}


@pytest.fixture
async def bot(tmp_path):
    """Its folder is the one that the container gets."""
    (tmp_path / "config").mkdir(mode=0o700)
    shutil.chown(tmp_path / "config", 1000)
    async with world(tmp_path / "config") as bot:
        yield bot
        bot.assert_well_behaved()


@pytest.fixture
async def compose(bot, images, tmp_path):
    env = os.environ | images
    env |= {"POSTGRES_PASSWORD": secrets.token_hex(16), "DOCKER_GID": str(SOCKET.stat().st_gid)}
    env |= {"PORTS": f"{bot.slack.port} {bot.model.url.rpartition(':')[2]}"}
    moved = tmp_path / "moved.yaml"
    moved.write_text(json.dumps({"services": {"aval": {"volumes": [f"{bot.folder}:/home/aval"]}}}))
    files = (f"--file={file}" for file in (DEPLOY / "compose.yaml", HERE / "relays.yaml", moved))
    command = *COMPOSE, f"--project-name=aval-test-{secrets.token_hex(2)}", *files

    async def compose(line):
        return await output_of(*command, *line.split(), env=env)

    yield compose
    print(await compose("logs --no-color"))
    await compose("stop aval")
    await compose("down --volumes --rmi local")


async def becomes_healthy(compose):
    async with asyncio.timeout(120):
        while (state := await state_of(compose))["Health"]["Status"] != "healthy":
            assert state["Health"]["Status"] == "starting", state
            await asyncio.sleep(1)


async def state_of(compose):
    return json.loads(await output_of("docker", "inspect", "--format={{json .State}}", await compose("ps -aq aval")))


async def test_a_changeset_outlives_the_containers_and_is_committed(bot, compose):
    await compose("build")
    assert "Wrote aval.toml" in await compose("run --rm aval init")
    del bot.settings["http"]
    bot.declare("web")
    bot.repo(PROJECT, "web")
    bot.write_settings()
    (bot.folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in bot.env.items()))
    await output_of("chown", "-R", "1000", bot.folder)
    assert "aval-coder is ready" in await compose("run --rm aval image build")
    bot.model.script(say("ready")).marker = "Reply with the word ready"
    assert "Database: PostgreSQL" in await compose("run --rm aval doctor")

    await compose("up --detach")
    await becomes_healthy(compose)
    assert await compose("exec -T aval id -u") == "1000"
    thread = await bot.ask("/coder fix add", *fix_calc())
    assert "Tested" in (await thread.card()).shown
    identity = await compose("exec -T aval cat data/worker")

    await compose("stop aval")
    assert (await state_of(compose))["ExitCode"] == 0
    assert not await output_of("docker", "ps", "-aq", f"--filter=label=aval.worker={identity}")
    await compose("down")
    await compose("up --detach")
    await becomes_healthy(compose)
    assert await compose("exec -T aval cat data/worker") == identity

    await thread.commit()
    origin = "exec -T aval git --git-dir=origins/web.git"
    branch = await compose(f"{origin} branch --list aval/*")
    assert await compose(f"{origin} show {branch}:calc.py") == FIXED.strip()
    assert "is whole" in await compose("exec -T aval aval audit verify")
    assert " ERROR " not in await compose("logs --no-color aval")
