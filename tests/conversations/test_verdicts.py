"""A workflow's node on a server succeeds only by the copilot's verdict."""

import pytest

from tests.support.bot import server_settings
from tests.support.copilot import approve, plan, report, run
from tests.support.in_process import world
from tests.support.memory_server import Answer
from tests.support.model import call, say


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.team["servers"]["web1"] = server_settings(server)
        nodes = {mode: {"type": "ops", "server": "web1", "mode": mode} for mode in ("ask", "plan", "auto")}
        bot.team["workflows"] = {mode: {"start": mode, "nodes": {mode: node}} for mode, node in nodes.items()}
        await bot.start()
        yield bot


@pytest.mark.parametrize(
    ("mode", "steps", "ending"),
    [
        ("ask", [run("uptime"), say("It is up."), report("fine")], "success at"),
        ("ask", [run("false"), report("problem")], "reported a problem"),
        ("ask", [run("false"), say("It is down."), say("As I said.")], "gave no verdict"),
        ("ask", [report("fine")], "ran no command"),
        ("auto", [run("mkdir -p /tmp/t"), call("give_up", reason="Stuck.")], "reported a problem"),
        ("plan", [plan("false"), report("problem")], "reported a problem"),
        ("plan", [plan("ls /nonexistent"), say("The shop is DOWN."), say("As I said.")], "gave no verdict"),
        ("plan", [say("I could."), plan("false"), say("It is up."), report("fine")], "success at"),
    ],
)
async def test_a_node_succeeds_only_by_a_verdict_which_is_asked_for_once(bot, server, mode, steps, ending):
    server.allow("uptime", "mkdir -p /tmp/t")
    server.on("false", Answer(status=1))
    server.on("ls /nonexistent", Answer("No such file or directory\n", 2))
    flow = await bot.ask(f"/aval run {mode} Is the shop up?", *steps)
    if mode == "plan":
        await approve(flow)
    await flow.sees(ending)
    [(verdict, account)] = bot.rows("select verdict, account from visits where workflow_id = ?", flow.id)
    assert verdict == ("success" if ending == "success at" else "failure") and not flow.script.steps
    assert all(step.content[0].get("text", "") in account for step in steps[-2:])


async def test_a_conversation_with_older_tools_is_opened_anew(bot, server):
    server.allow("true")
    flow = await bot.ask("/aval run plan Do it", plan("true"), report("fine"))
    await flow.sees(button="Approve plan")
    for key, content in bot.rows("select id, cast(content as text) from entries where role = 'opening'"):
        older = content.replace("State your verdict", "Older words")
        await bot.change("update entries set content = ? where id = ?", older, key)
    await approve(flow)
    await flow.sees("ended in success")
    assert "Your tools changed" in flow.script.heard
