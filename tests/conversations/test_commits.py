"""From Approve to the origin: pushes, follow-ups, and branches that others have moved."""

import asyncio
import contextlib
import sqlite3

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.bot import eventually
from tests.support.in_process import world
from tests.support.model import Hold, call, propose, say
from tests.support.projects import FIXED, NOTES, PROJECT, edit_notes, provide_for_calc, under_review

UNSENT = "select id from cards where urgency is not null and thread_id in (?, ?)"


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory):
    async def slow_forge(request):
        await bot.forge_may_answer.wait()
        return web.Response(status=503)

    async with RawTestServer(slow_forge) as forge, world(tmp_path_factory.mktemp("bot")) as bot:
        bot.forge_may_answer = asyncio.Event()
        forged = {"repo": f"file://localhost{bot.repo(NOTES, 'forged').path}", "token_env": "FORGE_TOKEN"}
        bot.declare("forged", **forged, forge="github", forge_api_url=str(forge.make_url("")))
        bot.settings.pop("database_url", None)  # one test copies SQLite's file
        bot.declare_spares()
        bot.env["FORGE_TOKEN"] = "forge-token"
        await bot.start()
        yield bot


@pytest.fixture
async def review(bot):
    return await under_review(bot)


def copy_database(source, target):
    with contextlib.closing(sqlite3.connect(source)) as one, contextlib.closing(sqlite3.connect(target)) as other:
        one.backup(other)


async def test_a_hook_that_refuses_leaves_the_changeset_in_review_with_its_own_words(bot, review):
    repo, thread, card = review
    repo.hook("pre-receive", "echo 'Not on a Friday.'; exit 1")
    await bot.developer.click(card, "Approve")
    await thread.sees("Changeset v1", "Not on a Friday.", button="Approve")
    assert not repo.aval_branches()


async def test_abandon_waits_for_a_push_that_is_still_on_its_way(bot):
    repo, thread, card = await under_review(bot)
    hook = repo.path / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\ncp -r $GIT_QUARANTINE_PATH/* objects; cat > held; kill -KILL $PPID\n")
    hook.chmod(0o755)
    await bot.developer.click(card, "Approve")
    await thread.sees("An earlier push may have arrived", button="Abandon")
    await bot.developer.click(card, "Abandon")
    await bot.developer.submit()
    await thread.sees("may still arrive")
    _, commit, ref = (repo.path / "held").read_text().split()
    repo.git("update-ref", ref, commit)
    await thread.sees("Committed v1")
    assert not any("Nothing was committed" in message.shown for message in thread.messages)


async def test_a_follow_up_fast_forwards_the_branch_and_starts_afresh_once_it_is_merged(bot, review):
    repo, thread, _ = review
    await thread.commit()
    branch = repo.aval_branch()
    first = repo.branches()[branch]
    await thread.reply("more", *edit_notes("one", "ONE"))
    assert b"+TWO" not in await thread.file("v2.diff")
    await thread.commit(2)
    assert repo.aval_branch() == branch and repo.text("rev-parse", f"{branch}^") == first

    merged = repo.commit({"notes.txt": "ONE\nTWO\nthree\n"}, "Squash")
    repo.git("update-ref", "-d", f"refs/heads/{branch}")
    await thread.reply("last", *edit_notes("three", "THREE"))
    await thread.commit(3)
    assert repo.text("rev-parse", f"{repo.aval_branch()}^") == merged


async def test_a_colleagues_commit_on_avals_branch_is_never_overwritten(bot, review):
    repo, thread, _ = review
    await thread.commit()
    branch = repo.aval_branch()
    await thread.reply("more", *edit_notes("one", "ONE"))
    card = await thread.card(2)
    theirs = repo.commit({"other.txt": "theirs\n"}, branch=branch)
    await bot.developer.click(card, "Approve")
    await thread.commit(2, "Commit anyway")
    assert repo.branches()[branch] == theirs and len(repo.aval_branches()) == 2


async def test_a_version_approved_while_the_next_is_being_made_becomes_its_base(bot, review):
    repo, thread, _ = review
    edit, proposal = edit_notes("TWO", "TWO!")
    hold = Hold(proposal)
    await thread.reply("louder", edit, hold)
    await hold.reached.wait()
    await thread.commit()
    first = repo.branches()[repo.aval_branch()]
    thread.script.then(proposal)
    hold.release.set()
    await thread.commit(2)
    assert b"-TWO\n+TWO!\n" in await thread.file("v2.diff")
    assert repo.text("rev-parse", f"{repo.aval_branch()}^") == first


async def test_a_follow_up_does_not_pass_the_threads_own_breakage_off_as_old(bot):
    provide_for_calc(bot.sandbox)
    repo = bot.repo({"calc.py": FIXED, "test_calc.py": PROJECT["test_calc.py"] + "\n\ndef test_other():\n    pass\n"})
    breaking = call("edit_file", path="calc.py", old="+", new="-")
    thread = await bot.ask(f"/coder {repo.name} change it", breaking, propose(), say("I could not mend it."))
    assert "Made the change.\n\nI could not mend it." in (await thread.card()).shown
    await thread.commit()
    await thread.reply("comment", call("edit_file", path="calc.py", old="- b", new="- b  # less"), propose(), propose())
    card = await thread.card(2)
    assert "1 failed" in card.shown and "already failing" not in card.shown and "🟢" not in card.shown


async def test_after_a_merge_that_keeps_the_branch_a_follow_up_gets_a_new_one(bot, review):
    repo, thread, _ = review
    await thread.commit()
    merged = repo.commit({"notes.txt": "one\nTWO\nthree\n", "later.txt": "x\n"}, "Squash")
    await thread.reply("more", *edit_notes("one", "ONE"))
    await thread.commit(2)
    [branch] = [name for name in repo.aval_branches() if name.endswith("-v2")]
    assert repo.text("rev-parse", f"{branch}^") == merged


async def test_a_question_does_not_bring_stopped_work_back_as_a_changeset(bot, review):
    _, thread, _ = review
    hold = Hold(say("Never sent."))
    await thread.reply("delete the other", bot.sandbox.bash("rm other.txt", files={"other.txt": None}), hold)
    await hold.reached.wait()
    await thread.reply("stop")
    await thread.sees("Stopped")
    await thread.commit()
    await thread.reply("where is it?", say("On the branch."))
    await thread.sees("Answer", "On the branch.", "Unfinished changes")


async def test_a_branch_that_was_merged_before_the_base_changed_the_same_line_is_left_behind(bot):
    repo, thread, _ = await under_review(bot)
    await thread.commit()
    repo.commit({"notes.txt": "one\nTWO\nthree\n"}, "Squash")
    tip = repo.commit({"notes.txt": "one\n2\nthree\n"})
    await thread.reply("more", *edit_notes("three", "3"))
    await thread.commit(2)
    [branch] = [name for name in repo.aval_branches() if name.endswith("-v2")]
    assert repo.text("rev-parse", f"{branch}^") == tip
    assert not any("was not merged" in message.shown for message in thread.messages)


async def test_a_branch_of_another_thread_is_not_taken_up_for_its_name(bot):
    repo, theirs, _ = await under_review(bot)
    await theirs.commit()
    ours = await bot.ask(f"/coder {repo.name} more", *edit_notes("one", "ONE"))
    await ours.card()
    repo.git("branch", "--move", repo.aval_branch(), f"aval/theirs-{ours.id[:6]}")
    await ours.commit()
    assert len(repo.aval_branches()) == 2


async def test_after_a_restore_aval_takes_up_its_own_branches_and_answers_in_threads_it_lost(bot, tmp_path):
    database = bot.folder / "data" / "aval.sqlite"
    same_repo, same, _ = await under_review(bot)
    await same.commit()
    await same.reply("more", *edit_notes("one", "ONE"))
    await same.card(2)
    later_repo, later, later_card = await under_review(bot)
    stale = later_card.copy()
    await eventually(lambda: not bot.rows(UNSENT, same.id, later.id))
    copy_database(database, tmp_path / "backup")
    await same.commit(2)
    await later.reply("more", *edit_notes("one", "ONE"))
    await later.commit(2)
    lost = await bot.ask(f"/coder {same_repo.name} what is here?", say("Notes."))
    await lost.sees("Notes.")
    [reply] = [message for message in bot.slack.thread(later.root) if message.text == "more"]
    bot.slack.delete(reply)  # or it would be caught up on
    await bot.stop()
    copy_database(tmp_path / "backup", database)
    await bot.start()

    first = same_repo.branches()[same_repo.aval_branch()]
    await same.reply("more", *edit_notes("three", "THREE"))
    await same.sees("The origin is ahead", "v2 is there")
    await same.commit(3)
    assert same_repo.text("rev-parse", f"{same_repo.aval_branch()}^") == first

    before = later_repo.branches()
    await bot.developer.click(stale, "Approve")
    await later.sees("The origin is ahead", "v1 is older")
    await eventually(lambda: "The origin has later work" in later.root.shown)
    assert later_repo.branches() == before
    await later.reply("what is there?", call("read_file", path="notes.txt"), say("All of it."))
    await later.sees("All of it.")
    assert later.script.results[-1] == "1\tONE\n2\tTWO\n3\tthree"

    await lost.reply("and now?")
    await bot.whisper(bot.developer, "no record of this thread")


async def test_a_second_click_gives_no_other_worker_a_pull_request_to_open(bot):
    """The forge holds its answers, as long as two workers would need to both find nothing."""
    thread = await bot.ask("/coder forged shout", *edit_notes())
    done = await thread.commit()
    jobs = "select workflow_uuid from workflow_status where queue_name = 'light'"
    before = set(bot.rows(jobs))
    for _ in range(2):
        await bot.developer.click(done, "Open pull request")
    assert len(set(bot.rows(jobs)) - before) == 1
    bot.forge_may_answer.set()
    await thread.sees("No pull request was opened", "503")
    await bot.developer.click(done, "Open pull request")
    await eventually(lambda: len(set(bot.rows(jobs)) - before) == 2)
    await eventually(lambda: not bot.rows(f"{jobs} and status != 'SUCCESS'"))  # or stopping would wait for it
