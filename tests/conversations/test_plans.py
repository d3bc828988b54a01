"""Plans: their approval and repair, people who speak up, a server that is busy, and one that goes away."""

import pytest

from runners.servers import turn
from tests.support.bot import eventually, server_settings
from tests.support.copilot import approve, plan, run
from tests.support.in_process import world
from tests.support.memory_server import LOST, TIMED_OUT, Answer, Held
from tests.support.model import Failure, Hold, call, say, together

FIRST = "echo one >> /tmp/t/log"
NO_FOLDER = Answer("No such file or directory\n", 1)
EXISTS = Answer("File exists\n", 1)


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.team["servers"] = {
            "web1": server_settings(server, default_in=["CGENERAL"]),
            "impatient": server_settings(server, wait_minutes=0.002),
            "strict": server_settings(server, second_approver=True, destructive=["UOWNER"]),
        }
        await bot.start()
        yield bot


async def at_first_step(bot, server, *steps, line="/ops do it", by=None):
    """Gives the thread, its plan's card, and the event that ends the first step."""
    held = Held()
    server.on(FIRST, held)
    thread = await bot.ask(line, plan(FIRST, *steps))
    card = await approve(thread, by)
    await eventually(held.reached.is_set)
    return thread, card, held.release


async def heard(bot, thread, text, *steps, by=None):
    await thread.reply(text, *steps, by=by)
    await eventually(lambda: bot.rows("select 1 from inputs where text = ? and thread_id = ?", text, thread.id))


async def test_a_plan_is_not_shown_before_it_can_be_approved(bot, server, monkeypatch):
    held, converse = Held(), turn.converse

    async def slow_to_end(*arguments):
        ending = await converse(*arguments)
        held.reached.set()
        await held.release.wait()
        return ending

    monkeypatch.setattr(turn, "converse", slow_to_end)
    server.allow("mkdir /tmp/t/soon")
    thread = await bot.ask("/ops do it", plan("mkdir /tmp/t/soon"), say("Made it."))
    await eventually(held.reached.is_set)
    cards = bot.rows("select kind from cards where thread_id = ?", thread.id)
    held.release.set()
    assert cards == [("thread",)]
    await approve(thread)
    await thread.sees("Made it.")


async def test_a_revised_plan_voids_the_older_one_and_a_question_does_not(bot, server):
    thread = await bot.ask("/ops do it", plan("mkdir /tmp/t/first"))
    first = await thread.sees("first", button="Approve plan")
    stale = first.copy()
    await thread.reply("why?", say("Because."))
    await thread.sees("Because.")
    assert "Approve plan" in first.buttons
    await thread.reply("rename it", plan("mkdir /tmp/t/second"))
    second = await thread.sees("second", button="Approve plan")
    await bot.developer.click(stale, "Approve plan")
    await bot.whisper(bot.developer, "replaced")
    await bot.developer.click(second, "Reject")
    await eventually(lambda: "Rejected" in second.shown and "Approve plan" not in first.buttons)
    assert not server.orders


async def test_denying_a_step_ends_the_plan(bot, server):
    thread = await bot.ask("/ops clean", plan("rm -rf /tmp/t/x", "mkdir /tmp/t/after"), say("Nothing was done."))
    card = await approve(thread)
    await bot.developer.click(await thread.sees(button="Deny"), "Deny")
    await thread.sees("Nothing was done.")
    await eventually(lambda: card.shown.count("skipped") == 2)
    assert not server.orders


async def test_a_server_can_require_a_second_person_and_keep_destruction_to_some(bot, server):
    server.allow("rm -rf /tmp/t/x")
    thread = await bot.ask("/ops strict plan clean", plan("rm -rf /tmp/t/x"), say("Cleaned."))
    await approve(thread)
    await bot.whisper(bot.developer, "second person")
    assert bot.rows("select state from plans where thread_id = ?", thread.id) == [("proposed",)]
    await approve(thread, bot.member)
    question = await thread.sees(button="Run")
    await bot.member.click(question, "Run")
    await bot.whisper(bot.member, "destructive")
    assert not server.orders
    await bot.owner.click(question, "Run")
    await thread.sees("Cleaned.")
    assert server.ran == ["rm -rf /tmp/t/x"]
    assert {order.approver for order in server.orders} == {"UOWNER"}


async def test_a_second_approver_may_ask_a_question_and_those_who_may_destroy_are_called(bot, server):
    server.allow("mkdir /tmp/t/two")
    steps = "mkdir /tmp/t/two", "rm -r /tmp/t/two"
    thread, _, go = await at_first_step(bot, server, *steps, line="/ops strict plan do it", by=bot.member)
    await heard(bot, thread, "how long?", say("Soon."), by=bot.member)
    go.set()
    assert set((await thread.sees("rm -r", button="Run")).mentions) == {"UOWNER"}
    assert server.ran == [FIRST, "mkdir /tmp/t/two"]


async def test_a_plan_gives_up_after_the_fifth_repair_and_offers_an_undo(bot, server):
    failing = "echo try >> /tmp/t/tries; false"
    server.allow("mkdir /tmp/t/made")
    server.on(failing, Answer(status=1))
    retries = [call("retry_step")] * 5
    thread = await bot.ask(
        "/ops do it",
        plan("mkdir /tmp/t/made", failing, "mkdir /tmp/t/never"),
        *retries,
        plan("rmdir /tmp/t/made", title="Undo"),
    )
    card = await approve(thread)
    await thread.sees("Undo", button="Approve plan")
    await eventually(lambda: "Failed" in card.shown)
    assert "2. Step 2 · failed, 5 repairs" in card.shown and "3. Step 3 · skipped" in card.shown
    assert server.ran == ["mkdir /tmp/t/made", *[failing] * 6]
    assert "offer a plan to undo" in thread.script.heard


async def test_a_step_has_all_five_repairs_even_if_they_are_the_same(bot, server):
    server.on("mkdir /tmp/no/such", NO_FOLDER)
    thread = await bot.ask("/ops do it", plan("mkdir /tmp/no/such"), *[call("retry_step")] * 5, say("It never worked."))
    await approve(thread)
    await thread.sees("It never worked.")
    assert "same call" not in thread.script.heard
    assert server.ran == ["mkdir /tmp/no/such"] * 6


async def test_a_question_during_a_repair_is_answered_and_the_repair_goes_on(bot, server):
    server.on("echo y > /tmp/t/d/file", NO_FOLDER, Answer())
    command = "mkdir /tmp/t/d && echo x > /tmp/t/d/marker"
    server.allow(command)
    mend = together(say("The folder is missing."), run(command))
    thread = await bot.ask("/ops do it", plan("echo y > /tmp/t/d/file"), mend)
    await approve(thread)
    card = await thread.sees("The folder is missing.", button="Run")
    await thread.reply("why?", say("To hold the file."), call("retry_step"), say("Written."))
    await thread.sees("To hold the file.")
    await bot.developer.click(card, "Run")
    await thread.sees("Written.")
    assert server.ran == ["echo y > /tmp/t/d/file", command, "echo y > /tmp/t/d/file"]


async def test_a_denied_retry_ends_the_plan_and_the_undo_comes_with_an_account(bot, server):
    server.on("mkdir /tmp/t/a", Answer(), EXISTS)
    undo = together(say("Step 1 made a folder."), plan("rmdir /tmp/t/a", title="Undo"))
    thread = await bot.ask("/ops do it", plan("mkdir /tmp/t/a", "mkdir /tmp/t/a", "mkdir /tmp/t/c"))
    thread.script.then(call("retry_step", command="rm -r /tmp/t/a"), undo)
    card = await approve(thread)
    await bot.developer.click(await thread.sees(button="Deny"), "Deny")
    await thread.sees("Undo", "Step 1 made a folder.", button="Approve plan")
    await eventually(lambda: "2. Step 2 · failed\n" in card.shown)
    assert server.ran == ["mkdir /tmp/t/a"] * 2


async def test_a_person_can_accept_a_repair_that_hides_the_failure(bot, server):
    server.on("mkdir /tmp/t", EXISTS)
    server.allow("mkdir /tmp/t || true")
    hiding = call("retry_step", command="mkdir /tmp/t || true")
    thread = await bot.ask("/ops web1 plan do it", plan("mkdir /tmp/t"), hiding, say("It was there."))
    card = await approve(thread)
    await bot.developer.click(await thread.sees("replaces the approved command", button="Run"), "Run")
    await thread.sees("It was there.")
    await eventually(lambda: "done, 1 repair, by another command" in card.shown)


async def test_a_retry_after_a_timeout_asks_again(bot, server):
    step = {"command": "echo try >> /tmp/t/log; sleep 600", "timeout": 1}
    server.on(step["command"], TIMED_OUT)
    thread = await bot.ask("/ops do it", plan(step), call("retry_step"), say("Gave up."))
    await approve(thread)
    await bot.developer.click(await thread.sees("timed out", button="Deny"), "Deny")
    await thread.sees("Gave up.")
    assert server.ran == [step["command"]]
    assert [order.timeout for order in server.orders if not order.keep] == [1]
    assert "killed after 1 seconds" in thread.script.heard


async def test_a_step_of_unknown_outcome_asks_before_anything_else_runs(bot, server):
    server.on(FIRST, LOST)
    thread = await bot.ask("/ops do it", plan(FIRST, "mkdir /tmp/t/next"), say("Unsure."))
    card = await approve(thread)
    await bot.developer.click(await thread.sees("no known outcome", button="Deny"), "Deny")
    await thread.sees("Unsure.")
    await eventually(lambda: "1. Step 1 · unknown" in card.shown)
    assert server.ran == [FIRST]


async def test_a_plan_stands_still_until_a_reply_is_answered_even_through_an_error(bot, server):
    thread, card, go = await at_first_step(bot, server, "echo two >> /tmp/t/log")
    steps = Failure(402, "billing_error"), call("give_up", reason="As you wish."), say("Only step 1 ran.")
    await heard(bot, thread, "do not run step 2", *steps)
    go.set()
    error = await thread.sees("billing", button="Retry")
    await eventually(lambda: "paused" in card.shown)
    await bot.developer.click(error, "Retry")
    await thread.sees("As you wish.")
    await thread.sees("Only step 1 ran.")
    assert server.ran == [FIRST]


async def test_a_plan_keeps_its_place_through_refusals(bot, server):
    server.allow("true", "mkdir /tmp/later")
    server.on("mkdir /tmp/later/on", NO_FOLDER, Answer())
    refusal = say("", "refusal")
    thread = await bot.ask("/ops do it", plan("true", "mkdir /tmp/later/on"), refusal)
    await approve(thread)
    error = await thread.sees("refused", button="Retry")
    thread.script.then(run("mkdir /tmp/later"), call("retry_step"), refusal)
    await bot.developer.click(error, "Retry")
    await eventually(lambda: not thread.script.steps and "Retry" not in error.buttons)
    assert "Step 2 failed: mkdir /tmp/later/on" in thread.script.heard
    await thread.sees("refused", button="Retry")
    await thread.reply("how did it go?", say("Well."))
    await thread.sees("Well.")
    assert "done (step 1 done; step 2 done)" in thread.script.heard


async def test_stop_ends_a_paused_plan(bot, server):
    server.on("mkdir /tmp/t/no/such", NO_FOLDER)
    thread = await bot.ask("/ops do it", plan("mkdir /tmp/t/no/such"), Failure(402, "billing_error"))
    card = await approve(thread)
    await thread.sees("billing")
    await thread.reply("stop")
    await eventually(lambda: "Stopped" in card.shown and "Stopped" in thread.root.shown)


async def test_a_step_whose_server_is_cut_off_is_looked_up_and_does_not_run_again(bot, server):
    thread, _, go = await at_first_step(bot, server)
    server.is_cut.set()
    await thread.sees("may still be running")
    error = await thread.sees("cannot ask", button="Retry")
    go.set()
    server.is_cut.clear()
    thread.script.then(say("Finished."))
    await bot.developer.click(error, "Retry")
    await thread.sees("Finished.")
    assert server.ran == [FIRST] and "Step 1, done" in thread.script.heard


async def test_one_thread_at_a_time_changes_a_server_and_the_other_is_told(bot, server):
    server.allow("mkdir /tmp/t/first", "ls /tmp/t", "mkdir /tmp/t/second")
    hold = Hold(say("First done."))
    second = await bot.ask("/ops do it", plan("mkdir /tmp/t/second"), say("Second done."))
    await second.sees(button="Approve plan")
    first = await bot.ask("/ops auto do it", run("mkdir /tmp/t/first"), hold)
    await hold.reached.wait()
    await approve(second)
    await eventually(lambda: "Waiting for another thread" in second.root.shown)
    assert first.root.ts.replace(".", "") in str((await second.sees("Waiting for the thread of @Developer")).blocks)
    await (await bot.ask("/ops ask look", run("ls /tmp/t"), say("Reads go on."))).sees("Reads go on.")
    assert server.ran == ["mkdir /tmp/t/first", "ls /tmp/t"]
    hold.release.set()
    await first.sees("First done.")
    await second.sees("was changed by other commands")
    await second.sees("Second done.")


async def test_a_reply_reaches_a_plan_that_is_waiting_for_its_turn(bot, server):
    server.allow("mkdir /tmp/t/first")
    hold = Hold(say("First done."))
    await bot.ask("/ops auto do it", run("mkdir /tmp/t/first"), hold)
    await hold.reached.wait()
    thread = await bot.ask("/ops do it", plan("mkdir /tmp/t/second"))
    await approve(thread)
    await eventually(lambda: "Waiting for another thread" in thread.root.shown)
    await thread.reply("we no longer need this", call("give_up", reason="Cancelled."), say("Nothing ran."))
    await thread.sees("Nothing ran.")
    hold.release.set()
    assert server.ran == ["mkdir /tmp/t/first"]


async def test_the_wait_for_a_server_ends_at_its_deadline_and_retry_takes_it_up(bot, server):
    server.allow("mkdir /tmp/t/first", "mkdir /tmp/t/second")
    hold = Hold(say("First done."))
    first = await bot.ask("/ops auto do it", run("mkdir /tmp/t/first"), hold)
    await hold.reached.wait()
    thread = await bot.ask("/ops impatient do it", plan("mkdir /tmp/t/second"), say("Second done."))
    await approve(thread)
    try:
        error = await thread.sees("Another thread is still changing", "0.002 minutes", button="Retry")
        assert server.ran == ["mkdir /tmp/t/first"]
    finally:
        hold.release.set()
    await first.sees("First done.")
    await bot.developer.click(error, "Retry")
    await thread.sees("Second done.")
    assert server.ran == ["mkdir /tmp/t/first", "mkdir /tmp/t/second"]


async def test_a_change_that_waits_for_its_turn_is_judged_by_the_mode_at_its_dispatch(bot, server):
    server.allow("mkdir /tmp/t/first")
    hold = Hold(say("First done."))
    await bot.ask("/ops auto do it", run("mkdir /tmp/t/first"), hold)
    await hold.reached.wait()
    thread = await bot.ask("/ops auto do it", run("mkdir /tmp/t/second"), say("It needs a plan."))
    await eventually(lambda: "Waiting for another thread" in thread.root.shown)
    await bot.change("update threads set mode = 'plan' where id = ?", thread.id)
    hold.release.set()
    await thread.sees("It needs a plan.")
    assert server.ran == ["mkdir /tmp/t/first"] and "Call propose_plan" in thread.script.heard
