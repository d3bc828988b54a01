"""A person's edit: the form, and the checks that follow by themselves."""

import asyncio

import pytest

from bot.playground.slack.blocks import controls
from handlers.cards import blocks as b
from runners.coding import checking
from runners.errors import Problem
from tests.support.bot import eventually
from tests.support.model import call, propose, say
from tests.support.projects import CALC, FIXED, PROJECT, provide_for_calc, under_review

LONG = "".join(f"    line {number}\r\n" for number in range(1, 3001))


class Checks:
    """Holds every climb of the ladder until it is let go."""

    def __init__(self, climb):
        self.climb, self.go, self.running, self.problem = climb, asyncio.Event(), 0, None

    async def __call__(self, *arguments):
        self.running += 1
        try:
            await self.go.wait()
        finally:
            self.running -= 1
        if self.problem:
            raise self.problem
        return await self.climb(*arguments)


@pytest.fixture
async def being_checked(bot, monkeypatch):
    repo, thread, _ = await under_review(bot)
    monkeypatch.setattr(checking, "climb", checks := Checks(checking.climb))
    await thread.reply("", files={"notes.txt": b"edited\n"})
    card = await thread.card(2)
    await eventually(lambda: checks.running)
    assert "Not checked yet" in card.shown
    yield repo, thread, card, checks
    checks.go.set()


@pytest.fixture
async def long_file(bot):
    repo = bot.repo({"long.txt": LONG.replace("line 1502", "password = Xy7-kq93-Lm2v")})
    edits = [call("edit_file", path="long.txt", old=f"line {n}\n", new=f"LINE {n}\n") for n in (1500, 2900)]
    thread = await bot.ask(f"/coder {repo.name} shout", *edits, propose())
    await bot.developer.click(await thread.card(), "Edit")
    return repo, thread, await bot.developer.modal("Lines 1,497–")


def control(form, action):
    return next((block, element) for block, element in controls(form.blocks) if element["action_id"] == action)


def typed(form):
    return form.value(*control(form, "value"))


async def test_an_edit_is_checked_without_a_click_and_a_failure_is_asked_about(bot):
    provide_for_calc(bot.sandbox)
    repo = bot.repo({**PROJECT, "calc.py": FIXED})
    thread = await bot.ask(
        f"/coder {repo.name} go", call("edit_file", path="calc.py", old="+ b", new="+ b + 0"), propose()
    )
    first = await thread.card()
    stale = first.copy()
    await bot.member.click(first, "Edit")
    assert not await bot.member.submit({"Content": CALC + "# less"})
    await thread.sees("v2 was checked", "Failed: test")
    card = await thread.sees("Changeset v2", "edited by @Member", "🔴", "✗ test")
    await bot.developer.click(stale, "Approve")
    await bot.whisper(bot.developer, "superseded")

    block, approve = control(card, "approve")
    assert "test_add" in approve["confirm"]["text"]["text"]
    await bot.developer.act(card, block, approve | {"value": approve["value"].split()[0]}, None)
    question = await bot.whisper(bot.developer, "not approved yet")
    assert "test_add" in question.shown and not repo.aval_branches()
    await bot.developer.click(question, "Approve")
    await thread.sees("Committed v2")


async def test_a_second_edit_takes_the_place_of_the_checks_and_a_reply_follows_them(bot, being_checked):
    _, thread, card, checks = being_checked
    await bot.developer.click(card, "Re-run checks")
    await bot.whisper(bot.developer, "being checked now")
    await thread.reply("why?", say("Because."))
    await thread.reply("", files={"notes.txt": b"edited\n"})
    await thread.sees("That edit changes nothing")
    await thread.reply("", files={"notes.txt": b"edited again\n"})
    await thread.card(3)
    await eventually(lambda: checks.running == 1 and "Checking" in thread.root.shown)
    checks.go.set()
    await thread.sees("v3 was checked")
    await thread.sees("Because.")
    assert not any("Stopped" in message.shown or "v2 was checked" in message.shown for message in thread.messages)


async def test_checks_that_are_stopped_or_cannot_run_leave_the_edit_to_be_checked_again(bot, being_checked):
    _, thread, card, checks = being_checked
    await thread.reply("stop")
    await thread.sees("Stopped")
    checks.problem = Problem("Docker does not answer.")
    checks.go.set()
    await bot.developer.click(card, "Re-run checks")
    failure = await thread.sees("Docker does not answer", button="Retry")
    checks.problem = None
    await bot.developer.click(failure, "Retry")
    await thread.sees("Changeset v2", "Checked: ")


async def test_an_approve_during_the_checks_is_refused_until_they_end(bot, being_checked):
    repo, thread, card, checks = being_checked
    await bot.developer.click(card, "Approve")
    await thread.sees("changed since they were checked", button="Commit anyway")
    assert control(card, "override")[1]["confirm"] and not repo.aval_branches()
    checks.go.set()
    await thread.commit(2)
    assert repo.read(repo.aval_branch(), "notes.txt") == b"edited\n"


async def test_commit_anyway_during_the_checks_is_audited_and_their_result_is_still_told(bot, being_checked):
    _, thread, card, checks = being_checked
    await bot.developer.click(card, "Approve")
    await thread.commit(2, "Commit anyway")
    checks.go.set()
    await thread.sees("v2 was committed before its checks ended")
    overridden = bot.rows("select details from audit where action = 'changeset.overridden'")
    assert any(thread.id in details and "unchecked" in details for (details,) in overridden)


async def test_any_part_of_a_long_file_is_reached_and_only_what_was_typed_changes(bot, long_file):
    repo, thread, form = long_file
    assert "Xy7" not in typed(form) and "password = [masked by Aval #1]" in typed(form)
    await bot.developer.choose(form, "Change at line 2,900")
    await bot.developer.click(await bot.developer.modal("LINE 2900"), "↑ Earlier")
    await bot.developer.act(await bot.developer.modal("–2,896 of 3,000"), *control(form, "edit_line"), "1,501")
    await bot.developer.modal("Lines 1,498–")
    assert "nothing to save" in (await bot.developer.submit())["Content"]
    assert not await bot.developer.submit({"Content": typed(form).replace("    line 1498\n", "new\n\n")})
    await thread.sees("v2 was checked")
    await thread.commit(2)
    expected = repo.read("main", "long.txt").replace(b"    line 1498", b"new\r\n")
    expected = expected.replace(b"line 1500", b"LINE 1500").replace(b"line 2900", b"LINE 2900")
    assert repo.read(repo.aval_branch(), "long.txt") == expected


async def test_typed_text_outlives_a_move_a_wrong_line_and_a_newer_version(bot, long_file):
    _, thread, form = long_file
    await bot.developer.act(form, *control(form, "value"), typed(form) + " mine")
    await bot.developer.click(form, "↓ Later")
    assert "not saved" in form.text and typed(form).endswith(" mine")
    await bot.developer.click(form, "Discard and go on")
    await eventually(lambda: "Content" in form.text and "not saved" not in form.text)
    await bot.developer.act(form, *control(form, "value"), typed(form) + " mine")
    for wrong in ("0", "3001", "x y", ""):
        await bot.developer.act(form, *control(form, "edit_line"), wrong)
        assert form.text.count("from 1 to 3,000") == 1 and typed(form).endswith(" mine")
    await thread.reply("", files={"long.txt": b"short\n"})
    await thread.sees("v2 was checked")
    await bot.developer.click(form, "↓ Later")
    assert "superseded" in form.text and typed(form).endswith(" mine")
    assert "Copy what you typed" in (await bot.developer.submit())["Content"]
    await bot.developer.close_modal()


async def test_a_form_of_an_earlier_release_is_saved(bot):
    repo, thread, card = await under_review(bot)
    changeset = control(card, "edit")[1]["value"]
    bot.developer.open_modal(b.modal("Edit v1", [b.text_box("content 0", "Content")], "edit", "Save", f"{changeset} 0"))
    assert not await bot.developer.submit({"Content": "whole"})
    await thread.sees("v2 was checked")
    await thread.commit(2)
    assert repo.read(repo.aval_branch(), "notes.txt") == b"whole\n"
