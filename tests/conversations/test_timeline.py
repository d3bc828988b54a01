"""`/aval servers` and `/aval changes`."""

import pytest

from tests.support.bot import eventually, server_settings
from tests.support.copilot import approve, edit, plan, press, run, undo
from tests.support.in_process import world
from tests.support.model import say


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.team["servers"] = {name: server_settings(server, groups=["web"]) for name in ("Web1", "web2")}
        await bot.start()
        yield bot


async def answer(bot, person, typed, text):
    await person.command(f"/aval {typed}")
    return await bot.whisper(person, text)


async def test_the_timeline_says_who_asked_and_who_approved_what(bot, server, tmp_path):
    conf = tmp_path / "shop.conf"
    conf.write_text("password = hunter2-s3cret\nlevel = debug\n")
    server.allow("uptime", "mkdir /tmp/t/own")
    steps = run("uptime"), plan(edit(conf, "debug", "info")), say("Quiet.")
    thread = await bot.ask("/ops web1 quieten", *steps, by=bot.member)
    card = await approve(thread, bot.owner)
    await undo(thread, card)
    await press(thread, "Run", "*Undo* on")
    await eventually(lambda: "The Undo has finished" in thread.root.shown)
    private = await bot.ask("/ops web2 auto x", run("mkdir /tmp/t/own"), say("Made."), channel=bot.developer.dm)
    await private.sees("Made.")

    timeline = await answer(bot, bot.viewer, "changes web 1h", "Changes on web since")
    _, hidden, undone, edited = (str(block) for block in timeline.blocks)
    assert "private conversation" in hidden and "mkdir" not in hidden
    assert "Undo" in undone and "UMEMBER" not in undone and "+level = debug" in undone
    assert "Asked by @Member · approved by @Owner" in timeline.shown and thread.root.ts.replace(".", "") in edited
    assert "uptime" not in timeline.shown and "hunter2" not in timeline.shown
    assert "ran unasked" in (await answer(bot, bot.owner, "changes web2", "mkdir /tmp/t/own")).shown
    listed = await answer(bot, bot.viewer, "servers", "Servers")
    assert listed.shown.count("in web · last changed by Aval") == 2

    await bot.change("update commands set sent_at = '2020-01-01 00:00:00' where sent_at is not null")
    await answer(bot, bot.viewer, "changes today", "Aval changed nothing")
    await answer(bot, bot.viewer, "changes web3", "It has: Web1, web2, web")
    await answer(bot, bot.viewer, "changes web1 lately", "no time that Aval knows")


async def test_older_changes_are_a_click_away_and_none_is_skipped(bot, server):
    made = [f"mkdir /tmp/t/{number}x" for number in range(12)]
    server.allow(*made)
    await (await bot.ask("/ops web2 auto x", *map(run, made), say("Made."))).sees("Made.")
    first = await answer(bot, bot.viewer, "changes 5m", "/11x")
    shown = first.shown
    await bot.viewer.command("/aval changes 5m")
    await bot.viewer.click(await bot.slack.wait_for(lambda message: "Older" in message.buttons), "Older")
    shown += (await bot.whisper(bot.viewer, "/0x")).shown
    assert [line for line in shown.splitlines() if line in made] == made[::-1]
