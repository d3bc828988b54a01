"""A changeset under review: guards, edits, versions and Abandon."""

import pytest

from runners.teams.masking import PLACEHOLDER
from tests.support.in_process import world
from tests.support.memory_sandbox import Answer
from tests.support.model import call, propose, say
from tests.support.projects import NOTES, edit_notes, under_review

SHOP_KEY = "3f2b8c1e-77aa-4c1d-9e55-0123456789ab"


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.declare_spares()
        bot.declare("guarded", second_approver=True)
        bot.declare("secretive", second_approver=True, secrets=["SHOP_KEY"])
        bot.env["SHOP_KEY"] = SHOP_KEY
        await bot.start()
        yield bot


@pytest.fixture
async def review(bot):
    return await under_review(bot)


def audited(bot, thread, action):
    rows = bot.rows("select actor, details from audit where action = ? order by id", action)
    return [(actor, details) for actor, details in rows if thread.id in details]


async def test_a_file_that_no_box_can_hold_is_replaced_by_dropping_one(bot):
    repo = bot.repo({"docs/long.txt": "line\r\n" * 1000 + "a\rb\r\nend\r\n"})
    thread = await bot.ask(
        f"/coder {repo.name} do it", call("edit_file", path="docs/long.txt", old="end", new="END"), propose()
    )
    card = await thread.card()
    await bot.developer.click(card, "Edit")
    await bot.developer.modal("drop it in the thread")
    await bot.developer.close_modal()
    await bot.developer.click(card, "View diff")
    await bot.developer.choose(await bot.developer.modal("Diff of v1"), "docs/long.txt")
    replacement = await thread.file("long.txt") + b"caf\xe9"

    await thread.reply("", files={"long.txt": b"ghp_" + b"a" * 36})
    await thread.sees("The edit was not made", "a secret", "v1 stands")
    await thread.reply("", files={"long.txt": replacement})
    await thread.sees("v2 was checked")
    await thread.commit(2)
    assert repo.read(repo.aval_branch(), "docs/long.txt") == replacement


async def test_a_file_with_an_instruction_goes_to_the_coder_and_an_overwritten_edit_is_pointed_out(bot, review):
    _, thread, _ = review
    await thread.reply("notes.txt", files={"mine.txt": b"TWO\nby hand\n"})
    await thread.card(2)
    rewrite = call("write_file", path="notes.txt", content="TWO\nlast\n")
    await thread.reply("take only its last line", rewrite, propose(), files={"notes.txt": b"first\nlast\n"})
    assert "changes lines of notes.txt that a person wrote" in (await thread.card(3)).shown
    assert "first\nlast" in thread.script.heard


async def test_refining_keeps_human_edits_and_a_question_keeps_the_changeset(bot, review):
    repo, thread, card = review
    repo.commit({"other.txt": "theirs\n"})
    await thread.reply("why?", say("Because."))
    await thread.sees("Answer", "Because.")
    assert "Approve" in card.buttons

    await thread.reply("", files={"notes.txt": b"one\nTWO\nthree\nby hand\n"})
    await thread.card(2)
    await thread.reply("the first too", *edit_notes("one", "ONE"))
    await bot.viewer.click(await thread.card(3), "View diff")
    await bot.viewer.click(await bot.viewer.modal("Diff of v3"), "Changes since v2")
    changes = await thread.file("v3-changes.diff")
    await bot.viewer.close_modal()
    assert b"-one\n+ONE\n" in changes and b"+TWO" not in changes and b"other.txt" not in changes
    await thread.commit(3)
    assert repo.read(repo.aval_branch(), "notes.txt") == b"ONE\nTWO\nthree\nby hand\n"
    assert repo.text("rev-parse", f"{repo.aval_branch()}^") == repo.branches()["main"]


async def test_commit_anyway_overrides_only_the_refusal_that_was_shown(bot, review):
    repo, thread, card = review
    base, plain = repo.branches()["main"], card.copy()
    repo.commit({"other.txt": "theirs\n"}, "Touch the other file")
    await bot.developer.click(card, "Approve")
    await thread.sees("1 new commit", "Touch the other file", "They touch other files", button="Commit anyway")
    await bot.developer.click(plain, "Approve")
    await bot.whisper(bot.developer, "out of date")
    await bot.member.click(card, "Commit anyway")
    await bot.whisper(bot.member, "ai.commit")

    shown = card.copy()
    repo.commit({"notes.txt": "one\ntwo\nthree\nfour\n"})
    await bot.developer.click(shown, "Commit anyway")
    await thread.sees("2 new commits", "same files: notes.txt", button="Commit anyway")
    await bot.developer.click(shown, "Commit anyway")
    await bot.whisper(bot.developer, "out of date")
    assert not repo.aval_branches()

    await thread.commit(1, "Commit anyway")
    assert repo.text("rev-parse", f"{repo.aval_branch()}^") == base
    assert len(audited(bot, thread, "changeset.overridden")) == 1


@pytest.mark.parametrize("rewrite", [False, True], ids=["moved", "force-pushed"])
async def test_a_clean_rebase_needs_no_model(bot, review, rewrite):
    repo, thread, card = review
    tip = repo.commit({"other.txt": "theirs\n"}, rewrite=rewrite)
    await bot.developer.click(card, "Approve")
    await thread.sees("was force-pushed" if rewrite else "branch moved", button="Rebase and re-check")
    await bot.member.click(card, "Rebase and re-check")
    await thread.commit(2)
    branch = repo.aval_branch()
    assert repo.text("rev-parse", f"{branch}^") == tip and len(thread.script.requests) == 2
    assert (repo.read(branch, "other.txt"), repo.read(branch, "notes.txt")) == (b"theirs\n", b"one\nTWO\nthree\n")


async def test_a_conflicting_rebase_goes_to_the_coder(bot, review):
    repo, thread, card = review
    repo.commit({"notes.txt": "one\n2\nthree\n"})
    await bot.developer.click(card, "Approve")
    thread.script.then(
        call("read_file", path="notes.txt"), call("write_file", path="notes.txt", content="merged\n"), propose()
    )
    await bot.developer.click(await thread.card(1, "Rebase and re-check"), "Rebase and re-check")
    await thread.commit(2)
    assert "Resolve the conflicts in: 'notes.txt'" in thread.script.heard and "<<<<<<<" in thread.script.results[-2]
    assert repo.read(repo.aval_branch(), "notes.txt") == b"merged\n"


async def test_a_base_that_cannot_be_read_refuses(bot, review):
    repo, thread, card = review
    repo.path.rename(repo.path.with_suffix(".away"))
    await bot.developer.click(card, "Approve")
    await thread.sees("cannot be read", button="Commit anyway")
    repo.path.with_suffix(".away").rename(repo.path)
    await thread.commit(1, "Commit anyway")
    assert not audited(bot, thread, "changeset.overridden")


async def test_a_second_approver_gave_no_instruction_and_made_no_edit(bot):
    bot.repo(NOTES, "guarded")
    thread = await bot.ask("/coder guarded shout", *edit_notes())
    assert "UDEVELOPER" not in (await thread.card()).mentions
    await thread.reply("", by=bot.owner, files={"notes.txt": b"edited\n"})
    card = await thread.card(2)
    for person in (bot.developer, bot.owner):
        await person.click(card, "Approve")
        await bot.whisper(person, "second person")
    admin = bot.slack.people["UADMIN"]
    await thread.sees("v2 was checked")
    await admin.click(card, "Approve")
    await thread.sees("Committed v2", "@Admin")


async def test_an_attachment_is_stored_masked_and_a_reason_for_abandoning_is_an_instruction(bot):
    bot.repo(NOTES, "secretive")
    thread = await bot.ask("/coder secretive shout", *edit_notes(), by=bot.member)
    await bot.developer.click(await thread.card(), "Abandon")
    await bot.developer.submit({"Reason": "Write THREE instead."})
    await thread.sees("abandoned v1")
    files = {"trace.log": f"caf\xe9 sent {SHOP_KEY}\n".encode("latin-1"), "fix.patch": b"+token = all.pop(i)\n"}
    count = bot.sandbox.bash(
        "./count", lambda held: Answer(f"{held['/tmp/attachments/trace.log'].count(b'0123456789ab')}\n")
    )
    await thread.reply("again", count, *edit_notes("three", "THREE"), by=bot.member, files=files)
    await bot.whisper(bot.member, "secret in trace.log was masked")
    await bot.developer.click(await thread.card(2), "Approve")
    await bot.whisper(bot.developer, "second person")
    assert thread.script.results[-2].startswith("0\n")
    assert (f"caf\xe9 sent {PLACEHOLDER}\n".encode("latin-1"),) in bot.rows("select content from blobs")
    assert (files["fix.patch"],) in bot.rows("select content from blobs")
    assert not any(SHOP_KEY.encode() in content for (content,) in bot.rows("select content from blobs"))


async def test_abandon_ends_it_with_its_reason_and_the_next_reply_starts_clean(bot, review):
    repo, thread, card = review
    stale = card.copy()
    await bot.viewer.click(card, "Abandon")
    await bot.whisper(bot.viewer, "ai.use")
    await bot.member.click(card, "Abandon")
    await bot.member.submit({"Reason": "Too loud <!channel>"})
    assert (await thread.sees("abandoned v1", "Too loud <!channel>")).mentions == ["UMEMBER"]
    assert "Too loud" in audited(bot, thread, "changeset.abandoned")[0][1]
    await bot.developer.click(stale, "Approve")
    await bot.whisper(bot.developer, "already abandoned")
    await thread.reply("what is there?", call("read_file", path="notes.txt"), say("The original."))
    await thread.sees("The original.")
    assert thread.script.results[-1] == "1\tone\n2\ttwo\n3\tthree" and not repo.aval_branches()


async def test_a_deleted_card_comes_back_when_it_has_something_to_say(bot, review):
    repo, thread, card = review
    stale = card.copy()
    repo.commit({"other.txt": "theirs\n"})
    bot.slack.delete(card)
    await bot.developer.click(stale, "Approve")
    await thread.commit(1, "Commit anyway")


async def test_a_download_that_slack_refuses_does_not_silence_the_thread(bot, review):
    _, thread, card = review
    await bot.viewer.click(card, "View diff")
    await bot.viewer.click(await bot.viewer.modal("Diff of v1"), "Full report")
    assert b"Not checked:" in await thread.file("v1-details.txt")
    await bot.viewer.close_modal()
    bot.slack.fail("files.getUploadURLExternal", "file_type_not_allowed")
    await bot.viewer.click(card, "View diff")
    await bot.viewer.click(await bot.viewer.modal("Diff of v1"), "Download zip")
    await thread.sees("Slack refuses", "file_type_not_allowed")
    await thread.commit()
