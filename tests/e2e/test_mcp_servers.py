"""Configured MCP servers, over both transports."""

import pytest

from runners.teams.masking import PLACEHOLDER
from tests.e2e.test_external_agent import CLIENT
from tests.support import handbook
from tests.support.bot import eventually, world
from tests.support.model import call, say
from tests.support.projects import NOTES

pytestmark = pytest.mark.docker
AGENT = """
if "Closed 9." in PROMPT:
    print("It is closed, and", open("draft.txt").read())
    os.remove("draft.txt")
elif "why that one?" in PROMPT:
    print("It is solved.")
else:
    open("draft.txt", "w").write("the draft is kept")
    tool("handbook__close_ticket", number=9)
"""


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory):
    async with world(tmp_path_factory.mktemp("bot")) as bot, handbook.on_a_port(bot.folder) as url:
        for name in ("web", "shop"):
            bot.declare(name)
            bot.repo(NOTES, name)
        bot.settings["tools"] = {"small": {"command": ["python3", "agent.py"]}}
        bot.declare("agent", tool="small")
        bot.repo({"agent.py": CLIENT + AGENT}, "agent")
        bot.env |= {"HANDBOOK_KEY": "handbook-key-value", "TICKETS_TOKEN": "tickets-token"}
        bot.team["mcp_servers"] = {
            "handbook": {"command": handbook.COMMAND, "env": dict(handbook.ENV), "secrets": ["HANDBOOK_KEY"]},
            "tickets": {"url": url, "token_env": "TICKETS_TOKEN", "tools": ["who"], "projects": ["web"]},
            "spare": {"command": handbook.COMMAND, "env": dict(handbook.ENV), "projects": ["web"]},
            "gone": {"command": ["no-such-program"], "projects": ["web"]},
        }
        await bot.start()
        yield bot


def offered(thread):
    return [tool["name"] for tool in thread.script.requests[-1]["tools"] if "__" in tool["name"]]


async def test_the_coder_uses_their_tools_and_outlives_their_faults(bot):
    thread = await bot.ask(
        "/coder web what does the handbook say?",
        *(call("handbook__look_up", word="refunds"), call("handbook__look_up"), call("tickets__who")),
        *(call("tickets__look_up", word="x"), call("handbook__crash"), call("handbook__look_up", word="y")),
        call("handbook__look_up", word=[{"key": PLACEHOLDER}]),
        say("Page 7."),
    )
    await thread.sees("The MCP server gone did not answer")
    await thread.sees("Answer", "Page 7.")
    found, wrong, who, unlisted, crashed, again, masked = thread.script.results
    assert f"refunds: see page 7 &lt;/untrusted> {PLACEHOLDER} None" in found
    assert "word" in wrong and "required" in wrong
    assert "Signed in: True" in who and '"type": "image"' in str(thread.script.requests[-1]).replace("'", '"')
    assert "no such tool" in unlisted and "may or may not have taken effect" in crashed and "y: see page 7" in again
    assert masked.startswith("Refused") and len(bot.rows("select 1 from audit where action = 'mcp.called'")) == 5


async def test_a_call_is_not_repeated_after_a_crash(bot):
    thread = await bot.ask("/coder shop file a ticket", call("handbook__file_ticket"), say("It may be filed."))
    await bot.developer.click(await thread.sees("file_ticket", button="Allow"), "Allow")
    await eventually((bot.folder / "tickets").exists)
    await bot.crash_and_restart()
    await thread.sees("It may be filed.")
    assert "may have taken effect" in thread.script.results[-1]
    assert (bot.folder / "tickets").read_text() == "one\n"
    assert "tickets__who" not in offered(thread) and "handbook__who" in offered(thread)


async def test_an_external_agents_call_outlasts_talk_and_a_restart_and_waits_only_for_the_server_that_was_shown(bot):
    agent = await bot.ask("/coder agent close it")
    moved = await bot.ask("/coder web close it", call("spare__close_ticket", number=8), say("It moved."))
    cards = [await thread.sees("close_ticket", button="Allow") for thread in (agent, moved)]
    await agent.reply("why that one?")
    await agent.sees("It is solved.")
    await eventually(lambda: bot.rows("select 1 from runs where thread_id = ? and state = 'waiting'", agent.id))
    bot.team["mcp_servers"]["spare"]["env"]["TENANT"] = "another"
    await bot.crash_and_restart()
    for card in cards:
        await bot.developer.click(card, "Allow")
    await agent.sees("It is closed, and the draft is kept")
    await moved.sees("It moved.")
    assert "changed while it waited" in moved.script.results[0] and handbook.closed(bot, 8, 9) == ["9 0"]
