"""What a card, a download and the origin say is true, also after a crash, a restore or a new configuration."""

import asyncio
import contextlib
import io
import signal
import sqlite3
import zipfile

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from runners.teams.masking import PLACEHOLDER
from tests.support.bot import eventually, world
from tests.support.model import Hold, call, propose, say
from tests.support.projects import NOTES, edit_notes

pytestmark = pytest.mark.docker
PASSWORD = "Xy7-old-hunter2"
UNSENT = "select id from cards where urgency is not null and thread_id in (?, ?)"
SHOP_KEY = "3f2b8c1e-77aa-4c1d-9e55-0123456789ab"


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
        bot.declare("guarded", second_approver=True, secrets=["SHOP_KEY"])
        bot.env |= {"SHOP_KEY": SHOP_KEY, "FORGE_TOKEN": "forge-token"}
        await bot.start()
        yield bot


def bash(command):
    return call("bash", command=command)


async def shout(bot, **options):
    repo = bot.repo(NOTES)
    thread = await bot.ask(f"/coder {repo.name} shout", *edit_notes(), **options)
    return repo, thread, await thread.card()


def copy_database(source, target):
    with contextlib.closing(sqlite3.connect(source)) as one, contextlib.closing(sqlite3.connect(target)) as other:
        one.backup(other)


async def test_no_download_shows_what_the_diff_masks(bot):
    secret = f"password = {PASSWORD}\n"
    repo = bot.repo({"app.ini": f"{secret}port = 1\n", "b.conf": "passwd = Other-7", "w.ini": secret.encode("utf-16")})
    editing = call("edit_file", path="app.ini", old="= 1", new="= 2\ntoken = dummy-1234")
    thread = await bot.ask(f"/coder {repo.name} go", editing, bash("cp b.conf c.conf; mv w.ini v.ini"), propose())
    await bot.viewer.click(card := await thread.card(), "View diff")
    await bot.viewer.click(await bot.viewer.modal("Diff of v1"), "Download zip")
    await bot.viewer.close_modal()
    await bot.viewer.click(card, "View diff")
    await bot.viewer.choose(await bot.viewer.modal("Diff of v1"), "app.ini")
    expected = f"password = {PLACEHOLDER}\nport = 2\ntoken = dummy-1234\n".encode()
    archive = zipfile.ZipFile(io.BytesIO(await thread.file("v1.zip")))
    copy = f"passwd = {PLACEHOLDER}".encode()
    assert {name: archive.read(name) for name in archive.namelist()} == {"app.ini": expected, "c.conf": copy}
    assert b"+" + copy in await thread.file("v1.diff")
    assert await thread.file("app.ini") == expected
    await thread.sees("Files of v1, with secrets masked")
    await thread.commit()
    assert PASSWORD.encode() in repo.read(repo.aval_branch(), "app.ini")


async def test_an_attachment_is_stored_masked_and_a_reason_for_abandoning_is_an_instruction(bot):
    bot.repo(NOTES, "guarded")
    thread = await bot.ask("/coder guarded shout", *edit_notes(), by=bot.member)
    await bot.developer.click(await thread.card(), "Abandon")
    await bot.developer.submit({"Reason": "Write THREE instead."})
    await thread.sees("abandoned v1")
    files = {"trace.log": f"caf\xe9 sent {SHOP_KEY}\n".encode("latin-1"), "fix.patch": b"+token = all.pop(i)\n"}
    count = bash("grep -c 0123456789ab /tmp/attachments/trace.log")
    await thread.reply("again", count, *edit_notes("three", "THREE"), by=bot.member, files=files)
    await bot.whisper(bot.member, "secret in trace.log was masked")
    await bot.developer.click(await thread.card(2), "Approve")
    await bot.whisper(bot.developer, "second person")
    assert thread.script.results[-2].startswith("0\n")
    assert (f"caf\xe9 sent {PLACEHOLDER}\n".encode("latin-1"),) in bot.rows("select content from blobs")
    assert (files["fix.patch"],) in bot.rows("select content from blobs")
    assert not any(SHOP_KEY.encode() in content for (content,) in bot.rows("select content from blobs"))


async def test_ignored_source_is_named_on_every_version_and_build_output_is_not(bot):
    repo = bot.repo(NOTES | {".gitignore": "lib/\ndist/\n*.log\n"})
    writing = bash("mkdir -p web/lib dist; touch web/lib/rates.txt; cp *.txt dist; date > run.log; echo 2 > new.txt")
    thread = await bot.ask(f"/coder {repo.name} go", writing, propose(), propose())
    shown = (await thread.card()).shown
    assert "Left out: 1 file" in shown and "web/lib/rates.txt  git ignores it" in shown
    assert "'web/lib/rates.txt': git ignores it" in thread.script.heard
    await thread.reply("more", call("write_file", path="dist/by_hand.txt", content="3\n"), *edit_notes())
    shown = (await thread.card(2)).shown
    assert "Left out: 2 files" in shown and "web/lib/rates.txt" in shown and "dist/by_hand.txt" in shown


async def test_a_refinement_is_shown_the_whole_change_and_keeps_its_summary(bot):
    repo = bot.repo(NOTES)
    writing = bash("for n in $(seq 15); do echo $n > rate$n.txt; done")
    thread = await bot.ask(f"/coder {repo.name} go", writing, propose("Adds fifteen rates.", "Add the rates"))
    await thread.card()
    await thread.reply("reword it", edit_notes()[0], say("Reworded the notes."))
    shown = (await thread.card(2)).shown
    assert "Adds fifteen rates.\n\nReworded the notes." in shown and "Commit message: Add the rates" in shown
    assert all(f"A 'rate{n}.txt' +1 -0" in thread.script.heard for n in range(1, 16))
    assert "Its commit message: Add the rates" in thread.script.heard


async def test_a_fix_that_changes_nothing_is_asked_once_to_make_the_change(bot):
    repo = bot.repo(NOTES)
    thread = await bot.ask(f"/coder {repo.name} fix it", say("I changed it."), *edit_notes())
    await thread.card()
    thread = await bot.ask(f"/coder {repo.name} generate it", say("It is there."), say("It is there already."))
    await thread.sees("Answer", "It is there already.", "No change is proposed")
    assert thread.script.heard.count("No file has changed") == 1


async def test_the_work_of_a_deleted_branch_is_named_and_can_be_carried_over(bot):
    repo, thread, _ = await shout(bot)
    await thread.commit()
    repo.git("update-ref", "-d", f"refs/heads/{repo.aval_branch()}")
    await thread.reply("is it live?", say("No."))
    await thread.sees("the base lacks v1", "notes.txt", "carry it over")
    await thread.sees("Answer", "No.")
    await thread.reply("carry it over", bash("git apply /tmp/unmerged-v1.patch"), propose())
    await thread.commit(2)
    assert "git apply /tmp/unmerged-v1.patch" in thread.script.heard
    assert repo.read(repo.aval_branch(), "notes.txt") == b"one\nTWO\nthree\n"
    assert sum("was not merged" in message.shown for message in thread.messages) == 1


async def test_a_branch_that_was_merged_before_the_base_changed_the_same_line_is_left_behind(bot):
    repo, thread, _ = await shout(bot)
    await thread.commit()
    repo.commit({"notes.txt": "one\nTWO\nthree\n"}, "Squash")
    tip = repo.commit({"notes.txt": "one\n2\nthree\n"})
    await thread.reply("more", *edit_notes("three", "3"))
    await thread.commit(2)
    [branch] = [name for name in repo.aval_branches() if name.endswith("-v2")]
    assert repo.text("rev-parse", f"{branch}^") == tip
    assert not any("was not merged" in message.shown for message in thread.messages)


async def test_a_branch_of_another_thread_is_not_taken_up_for_its_name(bot):
    repo, theirs, _ = await shout(bot)
    await theirs.commit()
    ours = await bot.ask(f"/coder {repo.name} more", *edit_notes("one", "ONE"))
    await ours.card()
    repo.git("branch", "--move", repo.aval_branch(), f"aval/theirs-{ours.id[:6]}")
    await ours.commit()
    assert len(repo.aval_branches()) == 2


async def test_abandon_waits_for_a_push_that_is_still_on_its_way(bot):
    repo, thread, card = await shout(bot)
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


async def test_stop_ends_every_conversation_in_the_slack_thread(bot):
    first, second = bot.repo(NOTES), bot.repo(NOTES)
    hold = Hold(say("Never sent."))
    thread = await bot.ask(f"/coder {first.name} think", hold)
    await hold.reached.wait()
    script = bot.model.script(say("The other one."))
    await bot.developer.say(f"@Aval coder {second.name} what is here? {script.marker}", thread=thread.root)
    await thread.sees("Answer", "The other one.")
    await eventually(lambda: len(bot.rows("select id from runs where state = 'running'")) == 1)
    await bot.viewer.say("stop", thread=thread.root)
    await bot.whisper(bot.viewer, f"The work on {first.name} goes on")
    await thread.reply("stop")
    await thread.sees("Stopped")


async def test_after_a_kill_and_a_new_configuration_nothing_is_doubled_denied_or_sent_elsewhere(bot):
    """One restart serves all these cases."""
    slow, pushing, pushed_card = await shout(bot)
    moved, repointed, repointed_card = await shout(bot)
    release, retargeted, retargeted_card = await shout(bot)
    channel = bot.slack.add_channel("CPARTNERS", "partners")
    channel.shared = True
    script = bot.model.script(say("For all to see."))
    await bot.developer.command(f"/coder {slow.name} what is here? {script.marker}", channel.id)
    refusal = await bot.slack.wait_for("shared with another organisation")
    assert refusal.visible_to and "teams.shop.channels" in refusal.shown and not script.requests

    shared_later = bot.slack.add_channel("CLATER", "later")
    hold = Hold(say("Our recipe."))
    overheard = await bot.ask(f"/coder {slow.name} what is here?", hold, hold.reply, channel=shared_later.id)
    await hold.reached.wait()

    hook = slow.path / "hooks" / "pre-receive"
    hook.write_text("#!/bin/sh\nunset GIT_DIR; touch begun; until [ -e over ]; do sleep 0.1; done\n")
    hook.chmod(0o755)
    await bot.developer.click(pushed_card, "Approve")
    await eventually((slow.path / "begun").exists)
    bot.slack.share_seconds = 3600
    uploading = await bot.ask(f"/coder {moved.name} shout", *edit_notes("one", "ONE"))
    calls = len(bot.slack.calls)
    await eventually(lambda: any(each.method == "files.info" for each in bot.slack.calls[calls:]))
    await eventually(lambda: bot.rows("select id from changesets where thread_id = ?", uploading.id))
    await bot.stop(signal.SIGKILL)
    shared_later.shared = True
    bot.slack.share_seconds = 0
    slow.commit({"other.txt": "theirs\n"})
    fork = bot.repo({}, "fork")
    fork.git("fetch", str(moved.path), "main:main")
    bot.declare(moved.name, repo="origins/fork.git")
    release.git("branch", "release", "main")
    bot.declare(release.name, branch="release")
    bot.team["channels"] = ["CGENERAL", "#partners"]
    calls = len(bot.slack.calls)
    await bot.start()

    await eventually(lambda: any(each.method == "files.info" for each in bot.slack.calls[calls:]))
    bot.slack.share_now()
    await uploading.card()
    assert len(uploading.files("v1.diff")) == 1

    await bot.developer.click(repointed_card, "Approve")
    await repointed.sees("repository is now", "fork.git", button="Rebase and re-check")
    assert "Commit anyway" not in repointed_card.buttons and not fork.aval_branches()
    await bot.developer.click(repointed_card, "Rebase and re-check")
    assert "fork.git" in (await repointed.card(2)).shown
    await repointed.commit(2)
    assert fork.aval_branches() and not moved.aval_branches()

    await bot.developer.click(retargeted_card, "Approve")
    await retargeted.sees("branch is now release", button="Rebase and re-check")

    await bot.developer.click(refusal, "Retry")
    await (await bot.conversation(script)).sees("For all to see.")

    await bot.whisper(bot.developer, "holding back")
    await overheard.reply("and?")
    await bot.whisper(bot.developer, "list CLATER in")
    assert not any("recipe" in message.shown for message in overheard.messages)

    (slow.path / "over").touch()
    await pushing.sees("Committed v1")
    assert not any("ot committed" in message.shown for message in pushing.messages)


async def test_after_a_restore_aval_takes_up_its_own_branches_and_answers_in_threads_it_lost(bot, tmp_path):
    database = bot.folder / "data" / "aval.sqlite"
    same_repo, same, _ = await shout(bot)
    await same.commit()
    await same.reply("more", *edit_notes("one", "ONE"))
    await same.card(2)
    later_repo, later, later_card = await shout(bot)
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
    assert later.script.results[-1] == "ONE\nTWO\nthree\n"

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
