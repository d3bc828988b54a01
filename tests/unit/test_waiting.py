"""What waits for a person can be found by someone who may decide."""

import asyncio
import re
from datetime import timedelta

import pytest

from handlers.messages import read_messages
from storage import outbox
from storage.models import Kind, Plan, PlanState, Run, RunState, Thread, now
from storage.outbox import CardKind
from tests.support.board import DIFF, open_board
from tests.support.bot import PATIENCE, ROLES
from tests.support.menus import offered


@pytest.fixture
async def board(tmp_path):
    async with open_board(tmp_path, ROLES) as board:
        board.member = board.slack.people["UMEMBER"]
        yield board
        assert not board.slack.rejected


async def whisper(board, person, text):
    return await board.slack.wait_for(lambda m: m.visible_to == person.id and text in m.shown, timeout=PATIENCE)


async def test_twelve_waiting_things_can_all_be_reached_and_the_soonest_to_expire_is_first(board):
    plan = await (await board.topic(Kind.OPS)).plan("systemctl reload nginx")
    async with board.db.write() as session:
        (await session.get_one(Plan, plan.id)).expires_at = now() + timedelta(minutes=5)
    for _ in range(11):
        await (await board.topic(by="UMEMBER")).changeset()
    await board.developer.command("/aval status")
    status = await whisper(board, board.developer, "Waiting for you")
    assert re.search(r"risky · 1 step · expires in 5 minutes.*Parses · 1 file \+1 −0", status.shown, re.DOTALL)
    assert status.shown.count("A request") == 8
    await board.developer.click(status, "4 more")
    assert status.shown.count("A request") == 4
    await board.member.command("/aval status")
    assert "3 more" in (await whisper(board, board.member, "Your requests that wait for others")).buttons


async def test_a_review_in_a_direct_message_can_be_taken_to_a_channel(board):
    board.slack.add_channel("CBOARD", "board", private=True)
    board.slack.add_channel("CPARTNER", "partner")
    board.slack.channels["CBOARD"].without = (board.member.id,)
    board.slack.channels["CPARTNER"].shared = True
    topic = await board.topic(by=board.member.id, channel=board.member.dm)
    private = await topic.answer("Only for you.")
    await topic.changeset("Rename the cart.")
    card = await topic.sees("Rename the cart.")
    assert "@Developer" not in card.shown
    await board.member.click(card, "Take it to a channel")
    menu = await whisper(board, board.member, "Which channel?")
    assert offered(menu) == ["#general", "#ops"]
    await board.member.choose(menu, "#ops")

    moved = await board.slack.wait_for(lambda m: m.channel == "COPS" and "Approve" in m.buttons, timeout=PATIENCE)
    assert "@Developer" in moved.shown and "Take it to a channel" not in moved.buttons
    assert await topic.sees("This goes on in a channel") is card and not card.buttons
    root, diff, _ = [message for message in board.slack.messages if message.channel == "COPS"]
    assert [file.content for file in diff.files] == [DIFF]
    assert (await board.db.get(Thread, topic.thread.id)).ts == root.ts

    async with board.db.write() as session:
        (await session.get_one(Run, private.id)).text = "Still only for you."
        await outbox.redraw(session, CardKind.RESULT, private.id)
    assert (await topic.sees("Still only for you.")).channel == board.member.dm


async def choosing_a_channel(board):
    topic = await board.topic(by=board.member.id, channel=board.member.dm)
    plan = await topic.plan("touch a")
    await board.member.click(await topic.sees("touch a"), "Take it to a channel")
    return topic, plan, await whisper(board, board.member, "Which channel?")


async def test_what_no_longer_waits_stays_private(board):
    _, plan, menu = await choosing_a_channel(board)
    async with board.db.write() as session:
        (await session.get_one(Plan, plan.id)).state = PlanState.REPLACED
    await board.member.choose(menu, "#ops")
    assert "nothing was moved" in menu.shown and all(each.channel != "COPS" for each in board.slack.messages)


async def test_it_moves_once_and_can_still_be_stopped_where_it_began(board):
    topic, _, menu = await choosing_a_channel(board)
    await asyncio.gather(board.member.choose(menu, "#ops"), board.member.choose(menu, "#ops"))
    assert sum("needs an approval" in each.shown for each in board.slack.messages) == 1
    async with board.db.write() as session:
        (await session.get_one(Run, topic.run.id)).state = RunState.RUNNING
    for reply, answer in (("and the footer", "Reply there"), ("stop", "Stopped, in")):
        await board.member.say(reply, thread=topic.root)
        await read_messages(board.chat, f"{board.member.dm}:{topic.root.ts}")
        assert "/archives/COPS/" in (await whisper(board, board.member, answer)).shown
    assert (await board.db.get(Run, topic.run.id)).stopped_by == board.member.id


async def test_a_download_from_a_card_that_was_left_stays_private(board):
    topic, _, menu = await choosing_a_channel(board)
    await topic.changeset("An earlier try.", state="superseded")
    earlier = await topic.sees("Superseded")
    await board.member.choose(menu, "#ops")
    await board.member.click(earlier, "View diff")
    await board.member.click(await board.member.modal(), "Full report")
    assert (await board.slack.wait_for("Details of v1", timeout=PATIENCE)).channel == board.member.dm


async def test_each_kind_of_approval_offers_it_but_only_to_who_needs_it(board):
    viewer = board.slack.people["UVIEWER"]
    topic = await board.topic(Kind.OPS, viewer.id, viewer.dm)
    await topic.plan("touch a")
    await topic.command("touch b")
    await topic.tool_call("touch c")
    await (await board.topic(channel=board.developer.dm)).changeset("For oneself.")
    for text in ("touch a", "touch b", "touch c"):
        assert "Take it to a channel" in (await topic.sees(text)).buttons
    assert "Take it to a channel" not in (await board.slack.wait_for("For oneself.")).buttons
