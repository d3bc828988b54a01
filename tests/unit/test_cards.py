"""What cards show, of any text and of many files."""

import random

import pytest

from handlers.cards.markdown import fitted
from runners.teams.masking import PLACEHOLDER
from storage.models import Kind
from tests.support.board import DIFF, changed, open_board
from tests.support.bot import PATIENCE, ROLES
from tests.support.work import calls_in
from tests.unit.test_markdown import PIECES

MARKS = [
    *(piece for piece in PIECES if piece != "\udcff"),
    *'*_[]()\\&"\t\r\0\x1b\u202e',
    "&amp;",
    "[a](https://b.example/",
]
MOVED = {"fingerprint": "f", "moved": {"tip": "2", "rewritten": False, "count": 1, "commits": ["c"], "overlap": []}}


@pytest.fixture(scope="module")
async def board(tmp_path_factory):
    async with open_board(tmp_path_factory.mktemp("board"), ROLES) as board:
        yield board


def any_text(chance):
    """Runs of repeated marks, which is what makes parsers nest and backtrack."""
    runs = ("".join(chance.choices(MARKS, k=chance.randint(1, 3))) * chance.choice([1, 1, 9, 700]) for _ in range(9))
    return "".join(runs)[: chance.choice([40, 2400, 2900, 8000, 50_000])]


@pytest.mark.parametrize("seed", range(8))
async def test_any_text_makes_cards_that_slack_takes_as_drawn(board, seed):
    chance, coder, copilot = random.Random(seed), await board.topic(), await board.topic(Kind.OPS)
    await coder.changeset(any_text(chance), files=[changed(any_text(chance)[:200]) for _ in range(14)])
    for post in (coder.tool_call, coder.answer, copilot.plan, copilot.command, copilot.notice):
        await post(any_text(chance))
    for topic in (coder, copilot):
        await topic.notice("The end")
        await topic.sees("The end")
    assert not board.slack.rejected
    posted = [message for message in coder.messages + copilot.messages if message.blocks]
    assert len(posted) == 8 and not any("could not" in message.shown for message in posted)
    assert {who for message in posted for who in message.mentions} == {"UDEVELOPER"}


def calls_to_draw(text, room=10**7):
    return calls_in(fitted, text, room)


@pytest.mark.parametrize("seed", range(3))
def test_the_work_grows_no_faster_than_the_text(seed):
    chance = random.Random(seed)
    for _ in range(15):
        unit = "".join(chance.choices(MARKS, k=3))
        assert calls_to_draw(unit * 160) <= 5 * calls_to_draw(unit * 40), unit


def test_a_list_far_too_long_for_its_card_costs_little_more_than_one_that_just_overflows():
    assert calls_to_draw("- a\n" * 2500, 9000) <= 8 * calls_to_draw("- a\n" * 200, 9000)


async def test_the_largest_and_the_pointed_out_files_come_first(board):
    topic = await board.topic()
    files = [changed(f"locale/{number:02}.po") for number in range(13)]
    await topic.changeset(files=[*files, changed("src/rates.py", 40), changed("x.yml", note="runs in CI")])
    shown = (await topic.sees("15 files")).shown
    assert shown.index("x.yml") < shown.index("src/rates.py") < shown.index("locale/00.po") and "3 more" in shown


@pytest.mark.parametrize(("refusal", "way_on"), [(None, "Re-run checks"), (MOVED, "Rebase and re-check")])
async def test_a_later_version_has_five_buttons_and_the_sixth_in_its_diff(board, refusal, way_on):
    topic = await board.topic()
    await topic.changeset(state="superseded")
    await topic.changeset("Adds __rrshift__", since_previous=b"+newer\n", refusal=refusal)
    card = await topic.sees("Changeset v2")
    assert len(card.buttons) == 5 and way_on in card.buttons and card.shown.count("__rrshift__") == 2
    await board.developer.click(card, "View diff")
    await board.developer.click(await board.developer.modal("Diff of v2"), "Changes since v1")
    [file] = (await topic.sees(lambda message: any("changes" in file.name for file in message.files))).files
    assert file.content == b"+newer\n"


async def test_view_diff_of_a_large_deletion_hides_a_secret_that_only_its_end_gives_away(board):
    topic = await board.topic()
    diff = DIFF + b"+connect('Xy7-kq93-Lm2v')\n" + b"-an old line\n" * 6000 + b"-password = Xy7-kq93-Lm2v\n"
    await topic.changeset(diff=diff)
    await board.developer.click(await topic.sees("to review"), "View diff")
    modal = await board.developer.modal("an old line", PATIENCE)
    assert f"connect('{PLACEHOLDER}')" in modal.text and "only its start" in modal.text
