"""A team with 1,000 projects and 1,000 servers. None exists, so a thread ends as soon as it has begun."""

import pytest

from tests.support.bot import eventually
from tests.support.in_process import world
from tests.support.menus import offered, pick
from tests.support.messages import forwarded

PROJECTS = [f"customer-portal-{number:03}" for number in range(1000)]
SERVERS = [f"web{number:03}" for number in range(1000)]


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        for name in PROJECTS:
            bot.declare(name)
        server = {"host": "127.0.0.1", "user": "deploy", "key_file": "none", "known_hosts": "none"}
        bot.team["servers"] = {name: dict(server) for name in SERVERS}
        bot.team["servers"]["web900"]["default_in"] = bot.team["projects"][PROJECTS[900]]["default_in"] = ["#ops"]
        bot.team["servers"]["web007"]["only"] = ["UOWNER"]
        flow = {"description": "x" * 200, "start": "it", "nodes": {"it": {"type": "ops", "server": "web900"}}}
        bot.team["workflows"] = {f"flow{number:02}": flow for number in range(60)}
        await bot.start()
        yield bot


async def asked(bot, text):
    """The question that only the developer sees."""
    return await bot.slack.wait_for(lambda m: m.visible_to == bot.developer.id and text in m.shown, timeout=20)


def started(bot, request):
    return bot.rows("select target, mode from threads where request like ?", f"%{request}%")


async def test_the_last_of_a_thousand_can_be_picked_after_a_command_or_a_mention(bot):
    await bot.developer.command("/coder tidy up")
    assert await pick(bot.developer, await asked(bot, "tidy up"), PROJECTS[-1]) == 2
    await bot.developer.say("@Aval have a look")
    await pick(bot.developer, await asked(bot, "have a look"), "web999 (server)")
    assert started(bot, "tidy up") == [(PROJECTS[-1], "modify")] and started(bot, "have a look") == [("web999", "plan")]


async def test_the_form_opens_on_the_default_and_reaches_the_rest(bot):
    await bot.developer.command("/ops", "COPS")
    form = await bot.developer.modal("Not ready")
    assert offered(form)[0] == "web900"
    await pick(bot.developer, form, "web998")
    assert not await bot.developer.submit({"Request": "compare it with web001"})
    assert started(bot, "compare it with") == [("web998", "plan")]


@pytest.mark.parametrize(
    ("line", "named", "default", "mode"),
    [
        ("/ops auto restart nginx on web002", "web002", "web900", "auto"),
        ("@Aval ops ask is web003.example.com up?", "web003", "web900", "ask"),
        (f"/coder fix the footer of {PROJECTS[2]}.", PROJECTS[2], PROJECTS[900], "fix"),
        (f"@Aval coder in `{PROJECTS[3]}`, add a logo", PROJECTS[3], PROJECTS[900], "modify"),
    ],
)
async def test_a_request_that_names_another_place_asks_before_it_starts(bot, line, named, default, mode):
    await (bot.developer.command if line.startswith("/") else bot.developer.say)(line, "COPS")
    question = await asked(bot, f"This speaks of {named}")
    assert offered(question)[:2] == [named, default] and not started(bot, named)
    await bot.developer.choose(question, named)
    assert started(bot, named) == [(named, mode)]


async def test_nor_does_it_start_on_the_default_from_a_form_a_workflow_or_for_want_of_access(bot):
    await bot.developer.command("/ops", "COPS")
    await bot.developer.modal("Not ready")
    await bot.developer.submit({"Request": "drain web004", "Mode": "Auto: approve only risky commands"})
    form = await bot.developer.modal("This speaks of web004")
    await bot.developer.command("/ops auto reboot web007", "COPS")
    await asked(bot, "web007 (not open to you)")
    await bot.developer.command("/aval run flow01 ship it to web005")
    doubt = await asked(bot, "flow01 works on web900")
    assert not started(bot, "web004") + started(bot, "web007") + started(bot, "web005")

    await bot.developer.choose(form, "web004")
    assert not await bot.developer.submit()
    await bot.developer.click(doubt, "Run it anyway")
    assert started(bot, "drain") == [("web004", "auto")] and started(bot, "ship it") == [("web900", "plan")]


async def test_a_forwarded_alert_names_its_server_too(bot):
    await bot.developer.say("@Aval ops auto mend this", "COPS", attachments=[forwarded("The disk of web006 is full")])
    await bot.developer.choose(await asked(bot, "This speaks of web006"), "web006")
    assert started(bot, "mend this") == [("web006", "auto")]


async def test_a_request_that_names_only_the_default_starts_there(bot):
    await bot.developer.command("/ops auto reload nginx on web900", "COPS")
    assert started(bot, "reload nginx") == [("web900", "auto")]


async def test_long_lists_of_names_can_be_read_to_their_end(bot):
    await bot.developer.command("/aval run")
    page = await asked(bot, "flow00")
    await bot.developer.click(page, page.buttons[0])
    await eventually(lambda: "flow59" in page.shown)
    await bot.developer.command("/aval history wbe998")
    await asked(bot, "It has: web998")
