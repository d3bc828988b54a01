"""A call of an MCP server's tool that waits for a person."""

from unittest import mock

import pytest

from tests.support import handbook
from tests.support.bot import eventually
from tests.support.in_process import world
from tests.support.memory_sandbox import Answer
from tests.support.model import Hold, call, together
from tests.support.projects import NOTES


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory):
    async with world(tmp_path_factory.mktemp("bot")) as bot, handbook.on_a_port(bot.folder) as url:
        bot.declare("shop")
        bot.repo(NOTES, "shop")
        bot.declare("paired", second_approver=True)
        bot.repo(NOTES, "paired")
        bot.team["mcp_servers"] = {"handbook": {"url": url}}
        with mock.patch("bot.app.EXPIRE_SECONDS", 0.2):
            await bot.start()
        yield bot


def close(number, comment=""):
    return call("handbook__close_ticket", number=number, comment=comment)


async def test_a_tool_that_is_not_read_only_waits_for_a_second_person_and_is_called_once(bot):
    comment = "<!channel> \u202e" + "long " * 1000 + "end"
    write = bot.sandbox.bash("echo kept > draft", files={"draft": "kept\n"})
    read = bot.sandbox.bash("cat draft", lambda files: Answer(files["draft"].decode()))
    thread = await bot.ask(
        "/coder paired close it",
        together(write, close(1, comment), read),
        close(1, comment),
        call("ask_human", question="Anything else?"),
    )
    card = await thread.sees("close_ticket", "read-only", "teams.shop.mcp_servers.handbook.tools", button="Allow")
    assert b"long end" in await thread.file("arguments.json") and "⟨U+202E⟩" in card.shown
    assert "run without asking, and the coder gets no other tool" in card.shown
    await eventually(lambda: not bot.sandbox.open)
    await bot.owner.command("/aval status")
    assert "A tool call is waiting" in (await bot.whisper(bot.owner, "Waiting for you")).shown.split("Running")[0]

    await bot.member.click(card, "Allow")
    await bot.whisper(bot.member, "ai.commit")
    await bot.developer.click(card, "Allow")
    await bot.whisper(bot.developer, "second person")
    assert not handbook.closed(bot, 1)
    await bot.owner.click(card, "Allow")
    await thread.sees("Allowed by")
    await bot.member.click(await thread.sees("close_ticket", button="Deny"), "Deny")
    await thread.sees("Anything else?")

    _, made, draft, denied = thread.script.results
    assert "Closed 1." in made and draft == "kept\n" and "A person denied it" in denied
    assert handbook.closed(bot, 1) == [f"1 {len(comment)}"] and "container was lost" not in str(
        thread.script.requests[-1]
    )
    trail = bot.rows("select actor, action from audit where action like 'call.%' order by id")[-4:]
    assert [action for _, action in trail] == ["call.approved", "call.made", "call.waiting", "call.denied"]
    assert trail[0][0] == bot.owner.id
    recorded = [str(details) for (details,) in bot.rows("select details from audit where action like 'call.%'")]
    assert all("arguments_sha256" in details and "long long" not in details for details in recorded)


async def test_talk_leaves_a_call_waiting(bot):
    thread = await bot.ask("/coder shop close it", close(6))
    card = await thread.sees('"number": 6', button="Allow")
    await thread.reply(
        "why that one?",
        thinking := Hold(call("ask_human", question="It is done. Keep it?")),
        call("ask_human", question="More?"),
    )
    await thinking.reached.wait()
    await bot.developer.click(card, "Allow")
    await bot.whisper(bot.developer, "reading a reply")
    thinking.release.set()
    await thread.sees("It is done.")
    await bot.developer.click(await thread.sees("A reply came since", button="Allow"), "Allow")
    await thread.sees("More?")
    assert handbook.closed(bot, 6) == ["6 0"] and "Closed 6." in thread.script.heard


async def test_the_coder_the_deadline_and_stop_each_end_the_wait(bot):
    thread = await bot.ask("/coder shop close them", hold := Hold(close(2)), close(3), call("withdraw"), close(4))
    await hold.reached.wait()
    await thread.reply("not number two")
    await eventually(lambda: len(bot.rows("select 1 from inputs where thread_id = ? and not read", thread.id)))
    hold.release.set()
    await thread.sees('"number": 3', button="Allow")
    await thread.reply("nor three", close(5))
    await thread.sees('"number": 4', button="Allow")
    await bot.change("update tool_calls set expires_at = '2020-01-01 00:00:00' where state = 'waiting'")
    await thread.sees('"number": 5', button="Allow")
    await thread.reply("stop")
    await thread.sees("Not made", "The run ended first")
    remarks = bot.rows("select remark from tool_calls where thread_id = ? order by created_at", thread.id)
    assert [remark.split()[0] for (remark,) in remarks] == ["Something", "It", "Nobody", "The"]
    assert not handbook.closed(bot, 2, 3, 4, 5)
