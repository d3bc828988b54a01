"""The playground's workflow, and a few others, driven through Slack."""

import itertools

import pytest

from runners.config.workflows import MAX_NODES
from tests.support.bot import eventually, server_settings
from tests.support.copilot import plan, report, run
from tests.support.in_process import world
from tests.support.memory_server import Answer
from tests.support.model import Failure, Hold, call, say, together
from tests.support.projects import NOTES, edit_notes
from tests.support.workflows import SHIP, Flow, start

LONG_NAME = "w" * 60


def ops(server="web1", **keys):
    return {"type": "ops", "server": server, **keys}


def largest():
    names = [f"{number:030}" for number in range(MAX_NODES)]
    nodes = {name: ops(LONG_NAME, mode="ask", success=to) for name, to in itertools.pairwise(names)}
    return {"start": names[0], "nodes": nodes | {names[-1]: {"type": "notify", "message": "{request}"}}}


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.declare("shop")
        bot.origin = bot.repo(NOTES, "shop")
        bot.team["servers"] = {name: server_settings(server) for name in ("web1", "web2", LONG_NAME)}
        bot.team["servers"]["vault"] = server_settings(server, only=["UOWNER"])
        bot.team["workflows"] = SHIP | {
            "twice": {"start": "try", "nodes": {"try": ops(mode="auto", max_visits=2, failure="try")}},
            "pair": {"start": "one", "nodes": {"one": ops(success="two"), "two": ops("web2")}},
            "vault": {"start": "one", "nodes": {"one": ops(success="two"), "two": ops("vault")}},
            LONG_NAME: largest(),
        }
        await bot.start()
        yield bot


async def test_a_workflow_begun_in_a_direct_message_goes_on_in_the_channel_that_its_review_is_taken_to(bot):
    private = await bot.ask("/aval run ship Mend it quietly", *edit_notes(), by=bot.member, channel=bot.member.dm)
    await bot.member.click(await private.card(), "Take it to a channel")
    menu = await bot.slack.wait_for("Which channel?")
    await bot.member.choose(menu, "#ops")
    flow = Flow(bot, private.script, await bot.slack.wait_for("begun in a direct message"))
    await flow.commit()
    await flow.sees("Plan", button="Approve plan")
    await bot.member.say("and the footer", thread=private.root)
    assert (await bot.slack.wait_for("Reply there")).visible_to == bot.member.id
    await flow.reply("stop", by=bot.member)
    await flow.sees("Workflow", "stopped")
    assert flow.root.channel == "COPS"
    await eventually(lambda: not any(message.buttons for message in private.messages))


async def test_an_abandoned_changeset_is_a_refusal_and_a_question_waits(bot):
    flow = await start(bot, "ship Mend it", call("ask_human", question="Which line?"))
    await flow.shows("A question is waiting")
    await flow.reply("The second.", *edit_notes())
    await flow.press("Abandon", "Changeset v1")
    await bot.developer.submit({"Reason": "Not *now*"})
    await flow.sees('"review" ended in refusal', "Not *now*", "Last commit: (none)")
    assert flow.visits == [("fix", "success"), ("review", "refusal"), ("tell", "success")]


async def test_a_refused_push_waits_in_review_and_then_goes_on(bot):
    hook = bot.origin.path / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho 'Frozen for the holidays'; exit 1\n")
    hook.chmod(0o755)
    flow = await start(bot, "ship Mend it", *edit_notes())
    await flow.press("Approve", "Changeset v1")
    await flow.sees("Changeset v1", "Frozen for the holidays", button="Approve")
    hook.unlink()
    await flow.press("Approve", "Changeset v1")
    await flow.shows("A plan is waiting for approval")
    assert ("review", "success") in flow.visits


async def test_a_plan_paused_by_an_error_waits_and_an_offer_to_undo_does_not_hide_its_failure(bot, server):
    server.on("mkdir /tmp/no/such", Answer("mkdir: No such file or directory", 1))
    steps = Failure(402, "billing_error"), call("give_up", reason="No."), plan("touch /tmp/undone", title="Undo")
    flow = await start(bot, "pair Do it", plan("mkdir /tmp/no/such"), *steps)
    await flow.press("Approve plan")
    await flow.shows("Paused by an error")
    await flow.press("Retry")
    await flow.sees("Undo", button="Approve plan")
    await flow.shows("ended in failure")
    assert flow.visits == [("one", "failure")]


@pytest.mark.parametrize(
    ("step", "verdict"),
    [(call("decline", reason="No."), "refusal"), (say("Done!"), "failure"), (Failure(402, "billing_error"), "failure")],
)
async def test_a_coder_without_a_changeset(bot, step, verdict):
    flow = await start(bot, "ship Mend it", step, step)  # a coder that changed nothing is asked once more
    await flow.sees(f'"fix" ended in {verdict}')
    assert flow.visits == [("fix", verdict), ("tell", "success")]


async def test_a_rejected_plan_or_a_denied_command_with_no_arm_ends_it(bot):
    flow = await start(bot, "pair Do it", plan("touch /tmp/a"))
    await flow.press("Reject")
    await flow.sees("ended in refusal at", "The plan was rejected")
    flow = await start(bot, "twice Do it", run("rm -r /tmp/t"), report("problem"))
    await flow.press("Deny")
    await flow.sees("ended in refusal at", "A command was not approved")


async def test_a_loop_ends_at_its_bound(bot, server):
    server.on("mkdir /tmp/no/such", Answer("mkdir: No such file or directory", 1))
    server.allow("mkdir -p /tmp/undone")
    flow = await start(
        bot, "twice Do it", *[run("mkdir /tmp/no/such"), run("mkdir -p /tmp/undone"), report("fine")] * 2
    )
    await flow.sees("gave up", "max_visits")
    assert flow.visits == [("try", "failure")] * 2


async def test_a_failed_node_loses_its_retry_once_the_workflow_has_gone_on(bot):
    flow = await start(bot, "twice Do it", *[Failure(402, "billing_error")] * 2)
    await flow.sees("gave up", "max_visits")
    first, last = [card for card in flow.messages if "Check the billing" in card.shown]
    await eventually(lambda: "Retry" not in first.buttons)
    assert "Retry" in last.buttons


async def test_stop_ends_the_run_and_the_workflow_for_those_who_may(bot):
    hold = Hold(say("Too late."))
    flow = await start(bot, "pair Do it", hold)
    await hold.reached.wait()
    for person, label, refusal in [(bot.viewer, "Stop", "ops.use"), (bot.outsider, "Details", "organisation")]:
        await person.click(flow.root, label)
        await bot.whisper(person, refusal)
    await bot.member.click(flow.root, "Stop")
    await flow.sees("Stopped", "Reply here to go on")
    await flow.shows("was stopped at")

    flow = await start(bot, "pair Do it", hold := Hold(say("Too late.")))
    await hold.reached.wait()
    await flow.press("Stop", "Copilot")
    await flow.shows("was stopped at")

    flow = await start(bot, "pair Do it", plan("touch /tmp/a"))
    await flow.shows("A plan is waiting")
    card = await flow.sees(button="Approve plan")
    await flow.reply("Stop!")
    await flow.shows("was stopped at")
    await eventually(lambda: "Rejected" in card.shown and "Approve plan" not in card.buttons)
    assert flow.visits == [("one", "stopped")]


async def test_what_cannot_start_says_why(bot):
    before = bot.rows("select count(*) from workflow_runs")
    for person, line, answer in [
        (bot.viewer, "", "deploy it to web1"),
        (bot.developer, "shop it", "no workflow of that name"),
        (bot.developer, "ship", "request is empty"),
        (bot.developer, f"ship {'x' * 20_001}", "longer than"),
        (bot.viewer, "ship it", "ai.use"),
        (bot.developer, "vault it", "limited to the people"),
    ]:
        await person.command(f"/aval run {line}")
        await bot.whisper(person, answer)
    assert bot.rows("select count(*) from workflow_runs") == before


async def test_the_largest_workflow_fits_and_a_duplicate_starts_one_with_the_request_as_typed(bot, server):
    server.allow("true")
    bot.slack.duplicate = True
    script = bot.model.script(*[together(run("true"), report("fine"))] * (MAX_NODES - 1))
    request = f"{script.marker} Is A<B && {{commit}} in Shop.py?\n{'😀' * 7000}"
    await bot.developer.command(f"/aval RUN {LONG_NAME.upper()} {request}")
    flow = Flow(bot, script, (await bot.conversation(script)).root)
    await flow.shows("ended in success")
    assert request in script.heard and await flow.file("message.txt") == request.encode()
    assert bot.rows("select count(*) from workflow_runs where name = ?", LONG_NAME) == [(1,)]
    assert flow.root.buttons == ["Details"] * MAX_NODES


async def test_a_run_keeps_its_definition_but_meets_todays_permissions_and_budget(bot, server):
    server.allow("touch /tmp/b", "true", "mkdir /tmp/made")
    flow = await start(bot, "pair Do it", plan("touch /tmp/b"), report("fine"))
    await flow.shows("A plan is waiting")
    await bot.stop()
    del bot.team["workflows"]["pair"]
    bot.team["servers"]["web2"]["only"] = ["UOWNER"]
    bot.team["run_budget_usd"] = 0.002
    await bot.start()
    await flow.press("Approve plan", by=bot.owner)
    await flow.sees("could not go on to", "limited to the people")
    assert flow.visits == [("one", "success")]

    flow = await start(bot, "twice Do it", run("true"), run("mkdir /tmp/made"), report("fine"))
    await flow.shows("budget is spent")
    await flow.press("Extend budget", by=bot.owner)
    assert not await bot.owner.submit({"US dollars to add to this run's budget": "1"})
    await flow.shows("ended in success")
    assert flow.visits == [("try", "success")]
