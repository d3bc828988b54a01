"""What stands in a request's way is reported before any token is spent, and the request waits behind Retry."""

import asyncssh
import pytest

from bot.playground.processes import free_port
from tests.support.bot import server_settings
from tests.support.model import say
from tests.support.projects import NOTES


@pytest.mark.docker
async def test_each_obstacle_is_named_and_retry_works_once_it_is_gone(new_bot, server):
    bot = new_bot
    other_key = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode().strip()
    bot.declare("missing")
    bot.declare("web")
    bot.declare("nobranch", branch="release")
    bot.declare("notoken", token_env="UNSET_TOKEN")
    bot.repo(NOTES, "web"), bot.repo(NOTES, "nobranch")
    bot.team["servers"] = {
        "down": server_settings(server, port=free_port()),
        "changed": server_settings(server, host_key=other_key),
    }
    bot.env["DOCKER_HOST"] = f"unix://{bot.folder}/no-engine.sock"
    await bot.start()
    obstacles = {
        "/coder missing do it": ("could not be read", "aval.toml"),
        "/coder web do it": ("Docker engine does not answer", "Start Docker"),
        "/coder nobranch do it": ("no branch release", "It has: main"),
        "/coder notoken do it": ("UNSET_TOKEN is not set",),
        "/ops down ask hi": ("127.0.0.1", "Check"),
        "/ops changed ask hi": ("host key", "SHA256:"),
    }
    threads = [await bot.ask(line, say("It works now.")) for line in obstacles]
    errors = [
        await thread.sees(*words, button="Retry") for thread, words in zip(threads, obstacles.values(), strict=True)
    ]
    assert not any(thread.script.requests for thread in threads)

    await bot.stop()
    del bot.env["DOCKER_HOST"]
    bot.repo(NOTES, "missing")
    bot.team["servers"]["changed"] = server_settings(server)
    await bot.start()
    for number in (0, 1, 5):
        await bot.developer.click(errors[number], "Retry")
        await threads[number].sees("It works now.")
