"""Whatever keeps a card or a file from Slack, somebody is told, nothing is approved unseen, and the thread goes on."""

import pytest

from handlers import cards, delivery, uploading
from handlers.cards import essentials
from storage.models import Changeset, Kind
from storage.outbox import CardKind
from tests.support.board import DIFF, open_board
from tests.support.bot import PATIENCE, ROLES

LONG_DIFF = DIFF + "".join(f"+línea {number}\n" for number in range(1000)).encode()
DECISIONS = {"changeset": "Approve", "plan": "Approve plan", "command": "Run", "tool_call": "Allow"}


@pytest.fixture(scope="module")
async def shared_board(tmp_path_factory):
    async with open_board(tmp_path_factory.mktemp("board"), ROLES) as board:
        yield board


@pytest.fixture
def board(shared_board, monkeypatch):
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(uploading, "SHARING_PAUSES", (0, 0.05, 0.1))
    yield shared_board
    shared_board.developer.form = None
    assert not shared_board.slack.rejected


async def broken(context):
    raise RecursionError


def with_button(label):
    return lambda message: label in message.buttons


async def read_all(person, surface):
    await person.click(surface, "Read it all")
    pages = []
    while True:
        modal = await person.modal(f"Page {len(pages) + 1} of")
        pages.append(modal.blocks[-1]["elements"][0]["elements"][0]["text"])
        if "Next" not in modal.buttons:
            return "".join(pages)
        await person.click(modal, "Next")


async def test_an_answer_of_many_stars_holds_no_approval_back(board):
    topic, stars = await board.topic(Kind.OPS), "*" * 700 + "word" + "*" * 700
    await topic.answer(stars)
    await topic.plan("touch a")
    await topic.sees(with_button("Approve plan"))
    assert stars in topic.messages[0].shown


@pytest.mark.parametrize("trouble", ["renderer", "invalid_blocks", "msg_blocks_too_long"])
@pytest.mark.parametrize("kind", DECISIONS)
async def test_a_card_in_trouble_is_plain_text_and_can_be_decided(board, monkeypatch, kind, trouble):
    topic = await board.topic(Kind.OPS if kind in ("plan", "command") else Kind.CODER)
    if trouble == "renderer":
        monkeypatch.setitem(cards.RENDERERS, kind, broken)
    else:
        board.slack.fail("chat.postMessage", trouble)
    await getattr(topic, kind)("touch __init__.py")
    card = await topic.sees(with_button(DECISIONS[kind]))
    assert "plain text" in card.shown and "touch __init__.py" in card.shown and card.mentions == ["UDEVELOPER"]


async def test_a_plain_card_can_be_read_to_its_end_and_loses_its_buttons_once_decided(board, monkeypatch):
    monkeypatch.setitem(cards.RENDERERS, CardKind.PLAN, broken)
    topic = await board.topic(Kind.OPS)
    await topic.plan("touch " + "é😀" * 1500 + " \u202elast")
    card = await topic.sees(with_button("Reject"))
    assert "last" not in card.shown
    assert (await read_all(board.developer, card)).endswith("é😀" * 1500 + " ⟨U+202E⟩last\n")
    await board.developer.click(card, "Reject")
    assert not (await topic.sees("rejected")).buttons


async def test_a_card_with_no_form_left_has_no_buttons_and_holds_nothing_back(board, monkeypatch):
    topic = await board.topic(Kind.OPS)
    board.slack.fail("chat.postMessage", "invalid_blocks", times=2)
    await topic.plan("touch refused")
    refused = await topic.sees("touch refused")
    monkeypatch.setitem(cards.RENDERERS, CardKind.COMMAND, broken)
    monkeypatch.setattr(essentials, "of", broken)
    await topic.command("touch undrawn")
    await topic.notice("The next card")
    await topic.sees("The next card")
    undrawn = await topic.sees("could not draw")
    assert all("Reply here" in card.shown and not card.buttons for card in (refused, undrawn))


async def test_an_unknown_refusal_is_waited_out_and_then_gone_round(board):
    topic = await board.topic(Kind.OPS)
    board.slack.fail("chat.postMessage", "a_new_objection", times=2)
    await topic.plan("touch a")
    assert "plain text" in (await topic.sees(with_button("Approve plan"))).shown


async def test_a_diff_that_cannot_be_drawn_cannot_be_approved(board, monkeypatch):
    monkeypatch.setitem(cards.RENDERERS, CardKind.DIFF, broken)
    topic = await board.topic()
    await topic.changeset()
    card = await topic.sees("its diff cannot be shown")
    assert "Approve" not in card.buttons and "Abandon" in card.buttons


@pytest.mark.parametrize(
    ("method", "error", "times", "reason"),
    [
        ("upload", 500, 2, "500"),
        ("files.getUploadURLExternal", "file_uploads_disabled", 1, "file_uploads_disabled"),
        ("files.completeUploadExternal", "restricted_action", 1, "restricted_action"),
        (None, None, 0, "has not shown it"),
    ],
)
async def test_a_diff_that_cannot_be_attached_is_read_and_approved(board, monkeypatch, method, error, times, reason):
    if method:
        board.slack.fail(method, error, times)
    else:
        monkeypatch.setattr(board.slack, "share_later", lambda share: None)
    topic = await board.topic()
    changeset = await topic.changeset(diff=LONG_DIFF)
    card = await topic.sees(with_button("Approve"))
    [note] = topic.messages[:-1]
    assert "Diff of v1" in note.shown and reason in note.shown and note.mentions == ["UDEVELOPER"]
    assert await read_all(board.developer, note) == LONG_DIFF.decode()
    await board.developer.click(card, "View diff")
    assert await read_all(board.developer, await board.developer.modal("only its start")) == LONG_DIFF.decode()
    await board.developer.click(card, "Approve")
    assert (await board.db.get(Changeset, changeset.id)).state == "committing"


async def test_the_requester_hears_once_that_aval_may_not_post_and_nothing_is_lost(board):
    def is_told(message):
        return message.channel == board.developer.dm and "restricted_action" in message.shown

    topic, channel = await board.topic(channel="COPS"), board.slack.channels["COPS"]
    channel.restricted = True
    await topic.answer("Kept for you.")
    told = await board.slack.wait_for(is_told, timeout=PATIENCE)
    board.slack.fail("chat.postMessage", "restricted_action")
    channel.restricted = False
    await topic.sees("Kept for you.")
    assert "#ops" in told.shown and list(filter(is_told, board.slack.messages)) == [told]


async def test_approvers_who_are_listed_by_email_are_mentioned(tmp_path):
    roles = {
        "owner": ["Owner@example.com"],
        "developer": ["nobody@example.com", "developer@example.com"],
        "member": ["member@example.com"],
    }
    async with open_board(tmp_path, roles) as board:
        topic = await board.topic(by="UMEMBER")
        await topic.changeset()
        assert (await topic.sees("to review")).mentions == ["UDEVELOPER", "UOWNER"]
