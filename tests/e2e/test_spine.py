"""From a request to a commit, and from a question to an answer, through both of Slack's transports."""

import asyncio

import pytest

from tests.support.bot import eventually, server_settings, world
from tests.support.model import Hold, call, say
from tests.support.projects import FIXED, NOTES, PROJECT, edit_notes, fix_calc

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module", params=["socket", "http"])
async def running_bot(request, tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot"), request.param) as bot:
        bot.declare_spares()
        bot.team["servers"]["web1"] = server_settings(server)
        bot.model.workspace = "wrkspc_01shop"
        (bot.folder / ".env").write_text("ANTHROPIC_WORKSPACE_ID=wrkspc_01shop\n")
        await bot.start()
        yield bot


async def test_a_request_becomes_exactly_the_approved_commit(bot):
    repo = bot.repo(PROJECT)
    base, objects = repo.branches(), repo.objects()
    thread = await bot.ask(f"/coder {repo.name} fix add in calc.py", *fix_calc(), by=bot.member)
    card = await thread.card()

    for shown in ("Add, not subtract.", "calc.py", "+1 −1", "Tested", base["main"][:7], "claude-sonnet-5-6", "2 turns"):
        assert shown in card.shown
    assert card.buttons == ["Approve", "Abandon", "Edit", "View diff"]
    assert "UDEVELOPER" in card.mentions
    assert b"-    return a - b\n+    return a + b\n" in await thread.file("v1.diff")

    await bot.member.click(card, "Approve")
    await bot.whisper(bot.member, "ai.commit")
    assert (repo.branches(), repo.objects()) == (base, objects)

    stale = card.copy()
    await asyncio.gather(*(person.click(stale, "Approve") for person in [bot.developer, bot.owner] * 2))
    done = await thread.sees("Committed v1")
    branch = repo.aval_branch()
    assert branch in done.shown
    assert repo.branches()["main"] == base["main"]
    assert repo.text("rev-list", "--parents", branch).splitlines() == [
        f"{repo.branches()[branch]} {base['main']}",
        base["main"],
    ]
    assert repo.listing(branch).keys() == PROJECT.keys() and repo.read(branch, "calc.py").decode() == FIXED
    message = repo.text("log", "-1", "--format=%B", branch)
    assert message.startswith("Fix add\n\nRequested-by: Member <member@example.com>\nApproved-by: ")
    await eventually(lambda: card.buttons == ["View diff"] and branch in thread.root.shown)
    assert sum("Committed v1" in message.shown for message in thread.messages) == 1
    approvals = bot.rows("select details from audit where action = 'changeset.approved'")
    assert sum(thread.id in details for (details,) in approvals) == 1


async def test_a_pending_card_works_after_a_crash(bot):
    repo = bot.repo(NOTES)
    thread = await bot.ask(f"/coder {repo.name} shout", *edit_notes())
    await thread.card()
    await bot.crash_and_restart()
    await thread.commit()
    assert repo.read(repo.aval_branch(), "notes.txt") == b"one\nTWO\nthree\n"
    assert sum("📦" in message.shown for message in thread.messages) == 1


async def test_a_question_about_a_server_is_answered_and_nothing_changes(bot, server):
    thread = await bot.ask(
        "/ops ask what is this machine called?",
        call("run_command", command="uname -n"),
        call("run_command", command="touch /tmp/changed"),
        say("It is **web1**."),
    )
    answer = await thread.sees("Answer", "It is web1.", "claude-sonnet-5-6")
    assert thread.script.results[0] == "web1"
    assert "Not run" in thread.script.results[1] and "Ask mode" in thread.script.results[1]
    assert server.container.exec_run("test -e /tmp/changed").exit_code == 1

    await bot.viewer.click(answer, "Show 2 commands")
    assert "$ uname -n\nweb1" in (await bot.viewer.modal("Commands")).text


async def test_a_file_that_is_attached_in_mid_run_is_there_for_the_next_command(bot):
    repo = bot.repo(NOTES)
    look = call("bash", command="cat /tmp/attachments/late.txt")
    held = Hold(look)
    thread = await bot.ask(f"/coder {repo.name} look", held, look, say("Read it."))
    await held.reached.wait()
    await thread.reply("here it is", files={"late.txt": b"late words"})
    await eventually(lambda: bot.rows("select 1 from inputs where text = 'here it is'"))
    held.release.set()
    await thread.sees("Read it.")
    before, after = thread.script.results
    assert "No such file" in before and after == "late words"
