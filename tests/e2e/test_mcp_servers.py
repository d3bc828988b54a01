"""Configured MCP servers, over both transports."""

import socket
import subprocess
import sys
from pathlib import Path

import docker
import pytest

from bot.playground.processes import free_port
from runners.teams.masking import PLACEHOLDER
from tests.e2e.test_external_agent import CLIENT
from tests.support.bot import eventually, world
from tests.support.model import Hold, call, say, together
from tests.support.projects import NOTES

pytestmark = pytest.mark.docker
SERVER, ROOT = [sys.executable, "-m", "tests.support.mcp_server"], str(Path(__file__).parents[2])
AGENT = """
if "Closed 9." in PROMPT:
    print("It is closed, and", open("draft.txt").read())
    os.remove("draft.txt")
else:
    open("draft.txt", "w").write("the draft is kept")
    tool("handbook__close_ticket", number=9)
"""


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory):
    port = free_port()
    with subprocess.Popen([*SERVER, str(port)], cwd=ROOT, stderr=subprocess.DEVNULL) as tickets:
        async with world(tmp_path_factory.mktemp("bot")) as bot:
            for name in ("web", "shop"):
                bot.declare(name)
                bot.repo(NOTES, name)
            bot.declare("paired", second_approver=True)
            bot.repo(NOTES, "paired")
            bot.settings["tools"] = {"small": {"command": ["python3", "agent.py"]}}
            bot.declare("agent", tool="small")
            bot.repo({"agent.py": CLIENT + AGENT}, "agent")
            bot.env |= {"HANDBOOK_KEY": "handbook-key-value", "TICKETS_TOKEN": "tickets-token"}
            url = f"http://127.0.0.1:{port}/mcp"
            bot.team["mcp_servers"] = {
                "handbook": {"command": SERVER, "env": {"PYTHONPATH": ROOT}, "secrets": ["HANDBOOK_KEY"]},
                "tickets": {"url": url, "token_env": "TICKETS_TOKEN", "tools": ["who"], "projects": ["web"]},
                "spare": {"command": SERVER, "env": {"PYTHONPATH": ROOT}, "projects": ["web"]},
                "gone": {"command": ["no-such-program"], "projects": ["web"]},
            }
            await bot.start()
            await eventually(lambda: is_listening(port))
            yield bot
        tickets.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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


def close(number, comment=""):
    return call("handbook__close_ticket", number=number, comment=comment)


def closed(bot, *numbers):
    file = bot.folder / "closed"
    lines = file.read_text().splitlines() if file.exists() else []
    return [line for line in lines if int(line.split()[0]) in numbers]


def containers(bot):
    ours = {"label": f"aval.worker={(bot.folder / 'data' / 'worker').read_text()}"}
    return docker.from_env().containers.list(filters=ours, ignore_removed=True)


async def test_a_tool_that_is_not_read_only_waits_for_a_second_person_and_is_called_once(bot):
    comment = "<!channel> \u202e" + "long " * 1000 + "end"
    thread = await bot.ask(
        "/coder paired close it",
        together(call("bash", command="echo kept > draft"), close(1, comment), call("bash", command="cat draft")),
        close(1, comment),
        call("ask_human", question="Anything else?"),
    )
    card = await thread.sees("close_ticket", "read-only", "teams.shop.mcp_servers.handbook.tools", button="Allow")
    assert b"long end" in await thread.file("arguments.json") and "⟨U+202E⟩" in card.shown
    assert "run without asking, and the coder gets no other tool" in card.shown
    await eventually(lambda: not containers(bot))
    await bot.owner.command("/aval status")
    assert "A tool call is waiting" in (await bot.whisper(bot.owner, "Waiting for you")).shown.split("Running")[0]

    await bot.member.click(card, "Allow")
    await bot.whisper(bot.member, "ai.commit")
    await bot.developer.click(card, "Allow")
    await bot.whisper(bot.developer, "second person")
    assert not closed(bot, 1)
    await bot.owner.click(card, "Allow")
    await thread.sees("Allowed by")
    await bot.member.click(await thread.sees("close_ticket", button="Deny"), "Deny")
    await thread.sees("Anything else?")

    _, made, draft, denied = thread.script.results
    assert "Closed 1." in made and draft == "kept\n" and "A person denied it" in denied
    assert closed(bot, 1) == [f"1 {len(comment)}"] and "container was lost" not in str(thread.script.requests[-1])
    trail = bot.rows("select actor, action from audit where action like 'call.%' order by id")[-4:]
    assert [action for _, action in trail] == ["call.approved", "call.made", "call.waiting", "call.denied"]
    assert trail[0][0] == bot.owner.id
    recorded = [str(details) for (details,) in bot.rows("select details from audit where action like 'call.%'")]
    assert all("arguments_sha256" in details and "long long" not in details for details in recorded)


async def test_a_reply_the_deadline_and_stop_each_end_the_wait(bot):
    thread = await bot.ask("/coder shop close them", hold := Hold(close(2)), close(3), close(4), close(5))
    await hold.reached.wait()
    await thread.reply("not number two")
    await eventually(lambda: len(bot.rows("select 1 from inputs where thread_id = ? and not read", thread.id)))
    hold.release.set()
    await thread.sees('"number": 3', button="Allow")
    await thread.reply("nor three")
    await thread.sees('"number": 4', button="Allow")
    bot.rows("update tool_calls set expires_at = '2020-01-01 00:00:00' where state = 'waiting'")
    await thread.sees('"number": 5', button="Allow")
    await thread.reply("stop")
    await thread.sees('"number": 5', "The run ended first")
    early, late, expired = thread.script.results
    assert "Someone replied first" in early and "Someone replied first" in late and "in time" in expired
    assert not closed(bot, 2, 3, 4, 5)


async def test_an_external_agents_call_waits_through_a_restart_and_only_for_the_server_that_was_shown(bot):
    agent = await bot.ask("/coder agent close it")
    moved = await bot.ask("/coder web close it", call("spare__close_ticket", number=8), say("It moved."))
    cards = [await thread.sees("close_ticket", button="Allow") for thread in (agent, moved)]
    bot.team["mcp_servers"]["spare"]["env"]["TENANT"] = "another"
    await bot.crash_and_restart()
    for card in cards:
        await bot.developer.click(card, "Allow")
    await agent.sees("It is closed, and the draft is kept")
    await moved.sees("It moved.")
    assert "changed while it waited" in moved.script.results[0] and closed(bot, 8, 9) == ["9 0"]
