"""Slack at its worst. Plain duplicates, failed posts and a channel without the bot are in tests/conversations."""

import asyncio

import pytest

from handlers.messages import LATE_SECONDS
from tests.faults.kit import assert_at_rest, delivered, doubled_cards
from tests.support.bot import eventually, server_settings, world
from tests.support.copilot import approve, plan
from tests.support.model import Hold, say

pytestmark = [pytest.mark.docker, pytest.mark.faults]


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.team["servers"]["web1"] = server_settings(server)
        await bot.start()
        yield bot


async def answered(bot):
    thread = await bot.ask("/ops ask hi", say("Hello."))
    await thread.sees("Hello.")
    return thread


def undelivered(thread, text, *steps):
    thread.script.then(*steps)
    return thread.bot.slack.post("CGENERAL", "UDEVELOPER", text=text, thread_ts=thread.root.ts)


@pytest.mark.parametrize("fault", ["drop_sockets", "silence_sockets"])
async def test_a_lost_socket_is_replaced_and_what_it_missed_is_read_at_once(bot, fault):
    thread = await answered(bot)
    undelivered(thread, "missed", say("Caught up."))
    await getattr(bot.slack, fault)()
    await thread.sees("Caught up.")
    await thread.reply("live", say("Heard."))
    await thread.sees("Heard.")
    assert (thread.script.heard.count("missed"), thread.script.heard.count("live")) == (1, 1)


async def test_retries_of_events_that_did_arrive_start_nothing(bot, monkeypatch):
    monkeypatch.setattr(bot.slack, "loses_acks", True)
    script = bot.model.script(say("First."))
    await bot.developer.say(f"@Aval ops ask hi {script.marker}")
    thread = await bot.conversation(script)
    await thread.sees("First.")
    reply = await thread.reply("once more", say("Second."))
    await eventually(lambda: sum(each["event"]["ts"] == reply.ts for each in bot.slack.missed_acks) == 4)
    await thread.sees("Second.")
    await assert_at_rest(bot)
    assert len(script.requests) == 2 and script.heard.count("once more") == 1


async def test_replies_that_arrive_in_the_wrong_order_are_each_heard_once(bot):
    thread = await answered(bot)
    earlier, later = undelivered(thread, "earlier words"), undelivered(thread, "later words", say("One."), say("Two."))
    await bot.slack.announce(later)
    await thread.sees("One.")
    await bot.slack.announce(earlier)
    await thread.sees("Two.")
    assert (thread.script.heard.count("earlier words"), thread.script.heard.count("later words")) == (1, 1)


async def test_a_reply_that_overtakes_its_mention_is_not_lost(bot):
    script = bot.model.script(say("Heard."), say("Heard."))
    mention = bot.slack.post("CGENERAL", "UDEVELOPER", text=f"<@UAVAL> ops ask hi {script.marker}")
    await bot.developer.say("an afterthought", thread=mention)
    await asyncio.sleep(LATE_SECONDS)
    await bot.slack.announce(mention)
    await eventually(lambda: script.requests and "an afterthought" in script.heard)
    await assert_at_rest(bot)


@pytest.mark.parametrize("method", ["users.info", "conversations.info", "conversations.replies"])
@pytest.mark.parametrize("error", ["ratelimited", 503])
async def test_a_mention_outlasts_a_read_that_fails(bot, method, error):
    name = f"{method}{error}".replace(".", "").upper()  # a new person and a new channel, of which nothing is remembered
    person, channel = bot.slack.add_person(f"U{name}", name), bot.slack.add_channel(f"C{name}", name.lower())
    alert, script = await bot.slack.post_as_bot(channel.id, "The disk is full"), bot.model.script(say("Read it."))
    bot.slack.fail(method, error)
    if method == "users.info":
        await person.say("@Aval ops ask why?", thread=alert)
        await bot.whisper(person, "ops.use")
    else:
        await bot.developer.say(f"@Aval ops ask why? {script.marker}", thread=alert)
        await (await bot.conversation(script)).sees("Read it.")
        assert "The disk is full" in script.heard
    assert "could not be handled" not in bot.log
    (bot.folder / "log").write_text("")  # a job that is tried again logs an error


@pytest.mark.parametrize(("error", "after_effect"), [("ratelimited", False), (503, False), (503, True)])
async def test_buttons_are_retired_although_updates_fail(bot, sh, error, after_effect):
    thread = await bot.ask("/ops do it", plan("echo once >> /tmp/t/ran"), say("Done."))
    await thread.sees(button="Approve plan")
    bot.slack.fail("chat.update", error, times=4, after_effect=after_effect)
    card = await approve(thread)
    await thread.sees("Done.")
    await assert_at_rest(bot)
    assert "Approve plan" not in card.buttons and "Stop" not in thread.root.buttons and sh("cat /tmp/t/ran") == "once"


@pytest.mark.parametrize("after_effect", [False, True])
async def test_a_file_is_attached_once_through_server_errors_and_not_called_refused(bot, after_effect):
    bot.slack.fail("files.completeUploadExternal", 503, times=1 if after_effect else 3, after_effect=after_effect)
    thread = await bot.ask("/ops ask hi", say("a long answer\n" * 2000))
    await thread.sees("attached above")
    assert len(thread.files("answer.md")) == 1 and not any("refuses" in message.shown for message in thread.messages)


async def test_a_deleted_card_comes_back_once_although_its_post_seemed_to_fail(bot):
    thread = await bot.ask("/ops do it", plan("mkdir /tmp/never"))
    card = await thread.sees(button="Approve plan")
    await delivered(bot)
    bot.slack.delete(card)
    bot.slack.fail("chat.postMessage", 503, after_effect=True)
    await bot.developer.click(card, "Reject")
    await thread.sees("Rejected")
    await delivered(bot)
    assert not doubled_cards(bot.slack)


async def test_an_answer_outlasts_a_deleted_first_message_and_a_failed_post(bot):
    held = Hold(say("Still here."))
    thread = await bot.ask("/ops ask hi", held)
    await delivered(bot)
    bot.slack.delete(thread.root)
    bot.slack.fail("chat.postMessage", 503, after_effect=True)
    held.release.set()
    await bot.slack.wait_for("Still here.")
    await delivered(bot)
    assert not doubled_cards(bot.slack)


@pytest.mark.parametrize(("switch", "error"), [("archived", "is_archived"), ("member", "not_in_channel")])
async def test_a_channel_that_closes_in_mid_run_holds_up_no_other_and_gets_its_answer_later(bot, switch, error):
    channel, held = bot.slack.channels["COPS"], Hold(say("Kept for you."))
    thread = await bot.ask("/ops ask hi", held, channel=channel.id)
    setattr(channel, switch, not getattr(channel, switch))
    held.release.set()
    await eventually(lambda: error in bot.log)
    await answered(bot)
    setattr(channel, switch, not getattr(channel, switch))
    await thread.sees("Kept for you.")
    await assert_at_rest(bot)
