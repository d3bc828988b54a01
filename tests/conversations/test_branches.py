"""Work that starts from another branch than the project's own."""

import pytest

from runners.workspace.environment import ProjectEnvironment
from tests.support.in_process import world
from tests.support.model import say
from tests.support.projects import NOTES, edit_notes

PROJECTS = {
    "web": {},
    "gone": {},
    "listed": {"branches": ["release-*"], "setup_secrets": ["INDEX"]},
    "open": {"setup_secrets": ["INDEX"]},
    "crowded": {},
}


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.env["INDEX"] = "a-token-for-the-index"
        bot.repos = {}
        for name, settings in PROJECTS.items():
            bot.declare(name, **settings)
            bot.repos[name] = repo = bot.repo(NOTES, name)
            for branch in ("release-2", "Topic/<b>&"):
                repo.commit(NOTES | {"other.txt": f"of {branch}\n"}, branch=branch)
        await bot.start()
        yield bot


@pytest.fixture
def environments(monkeypatch):
    made = []
    make = ProjectEnvironment.__init__
    monkeypatch.setattr(ProjectEnvironment, "__init__", lambda self, *parts: make(self, *parts) or made.append(self))
    return made


async def test_the_named_branch_is_the_base_of_the_work_the_guards_and_the_commit(bot):
    repo = bot.repos["web"]
    thread = await bot.ask("/coder WEB@release-2: fix notes.txt by other.txt", *edit_notes())
    card = await thread.card()
    assert "`web@release-2` · Fix" in thread.root.shown and "Base release-2 at" in card.shown
    assert "The base branch is release-2." in thread.script.heard and "of release-2" in thread.script.heard

    repo.commit({"unrelated.txt": "on main\n"})
    tip = repo.commit({"later.txt": "later\n"}, "Prepare the release", branch="release-2")
    await bot.developer.click(card, "Approve")
    await bot.developer.click(await thread.sees("1 new commit", "Prepare the release"), "Rebase and re-check")
    await thread.commit(2)
    assert repo.text("rev-parse", f"{repo.aval_branch()}^") == tip


@pytest.mark.parametrize("channel, start", [("CGENERAL", "@Aval coder "), ("DDEVELOPER", "")])
async def test_a_mention_and_a_direct_message_name_a_branch_too(bot, channel, start):
    script = bot.model.script(say("Seen."))
    said = await bot.developer.say(f"{start}web@Topic/<b>& read other.txt {script.marker}", channel)
    await bot.slack.wait_for(lambda message: message.thread_ts == said.ts and "Seen." in message.shown)
    await bot.slack.wait_for(lambda message: message.thread_ts == said.ts and "`web@Topic/<b>&`" in message.shown)
    assert "of Topic/<b>&" in script.heard


async def test_another_branch_named_in_a_thread_starts_another_conversation(bot):
    thread = await bot.ask("/coder web look", say("On main."))
    await thread.sees("On main.")
    script = bot.model.script(say("On the release."))
    await bot.developer.say(f"@Aval coder web@release-2 look {script.marker}", thread=thread.root)
    await thread.sees("On the release.")
    assert "The base branch is release-2." in script.heard


async def test_a_misspelt_project_keeps_its_branch_and_a_mail_address_is_none(bot):
    script = bot.model.script(say("Seen."))
    await bot.developer.command(f"/coder wbe@release-2 look {script.marker}")
    await bot.developer.choose(await bot.slack.wait_for("no project named wbe."), "web")
    await (await bot.conversation(script)).sees("Seen.")
    assert "The base branch is release-2." in script.heard

    script = bot.model.script(say("Seen."))
    await bot.developer.command(f"/coder sales@example.com gets no mail {script.marker}")
    await bot.developer.choose(await bot.slack.wait_for("sales@example.com gets"), "web")
    await (await bot.conversation(script)).sees("Seen.")
    assert "The base branch is main." in script.heard and "sales@example.com gets" in script.heard


@pytest.mark.parametrize(
    "start, told",
    [
        ("web@relase-2", "has no branch relase-2, or no longer. Did you mean release-2? Start a new request"),
        ("web@--upload-pack=x", "You can work from main, Topic/<b>&, release-2."),
        ("listed@Topic/<b>&", "branches do not include Topic/<b>&. You can work from main, release-2."),
    ],
)
async def test_a_branch_that_cannot_be_had_says_so_once_and_costs_nothing(bot, start, told):
    thread = await bot.ask(f"/coder {start} look")
    failure = await thread.sees("That did not work", button="Retry")
    assert told in " ".join(failure.shown.split())
    assert len(thread.messages) == 2 and not thread.script.requests


@pytest.mark.parametrize("branch", ["", "a`b", "x" * 251])
async def test_what_can_be_no_branch_starts_nothing(bot, branch):
    await bot.developer.command(f"/coder web@{branch} look")
    await bot.whisper(bot.developer, "not a branch's name")


async def test_a_branch_that_is_deleted_stops_the_commit_and_the_next_turn(bot):
    thread = await bot.ask("/coder gone@release-2 shout", *edit_notes())
    card = await thread.card()
    bot.repos["gone"].git("branch", "-D", "release-2")
    await bot.developer.click(card, "Approve")
    await thread.sees("The base branch is gone.")
    asked = len(thread.script.requests)
    await thread.reply("shout louder")
    await thread.sees("has no branch release-2, or no longer", button="Retry")
    assert len(thread.script.requests) == asked and not bot.repos["gone"].aval_branches()


@pytest.mark.parametrize(
    "start, is_trusted", [("open@main", True), ("listed@release-2", True), ("open@release-2", False)]
)
async def test_only_the_projects_own_and_listed_branches_get_setup_secrets_and_the_shared_cache(
    bot, environments, start, is_trusted
):
    thread = await bot.ask(f"/coder {start} shout", *edit_notes())
    card = await thread.card()
    seen = {(bool(each.setup_secrets), each.archives.folder.name) for each in environments}
    assert seen == {(True, "setups") if is_trusted else (False, "apart")}
    assert ("The setup got no setup_secrets" in card.shown) != is_trusted


async def test_the_form_offers_the_allowed_branches_of_the_chosen_project(bot):
    await bot.developer.command("/coder")
    await bot.developer.choose(await bot.developer.modal("Branch"), "listed")
    form = await bot.developer.modal("Ready.")
    [menu] = [block["element"] for block in form.blocks if block["block_id"].startswith("branch ")]
    assert [option["value"] for option in menu["options"]] == ["main", "release-2"]
    script = bot.model.script(say("Seen."))
    assert not await bot.developer.submit({"Branch": "release-2", "Request": f"look {script.marker}"})
    await (await bot.conversation(script)).sees("Seen.")
    assert "The base branch is release-2." in script.heard


async def test_the_form_has_a_box_for_a_typed_branch_and_for_more_than_a_menu_holds(bot):
    await bot.developer.command("/coder web@release-2")
    await bot.developer.click(await bot.slack.wait_for("The request is empty"), "Write the request")
    script = bot.model.script(say("Seen."))
    assert not await bot.developer.submit({"Request": f"look {script.marker}"})
    assert "`web@release-2`" in (await bot.conversation(script)).root.shown

    repo = bot.repos["crowded"]
    repo.git("update-ref", "--stdin", stdin=b"".join(b"create refs/heads/b%d main\n" % n for n in range(150)))
    await bot.developer.command("/coder")
    await bot.developer.choose(await bot.developer.modal("Branch"), "crowded")
    await bot.developer.modal("Ready.")
    script = bot.model.script(say("Seen."))
    assert not await bot.developer.submit({"Branch": "b149", "Request": f"look {script.marker}"})
    await (await bot.conversation(script)).sees("Seen.")
    assert "The base branch is b149." in script.heard
