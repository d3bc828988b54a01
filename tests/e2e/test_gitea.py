"""Pushes and pull requests against a real git host."""

import asyncio
import shutil

import pytest

from runners.coding.rehearsal import rehearse
from runners.config.settings import Git, Project
from runners.errors import Problem
from runners.repos.forge_address import connect
from runners.repos.origin import Origin
from tests.support.bot import PATIENCE, server_settings, world
from tests.support.gitea import EMAIL, USER, running_gitea
from tests.support.model import call, propose
from tests.support.repos import new_key
from tests.support.workflows import start

pytestmark = [pytest.mark.docker, pytest.mark.skipif(not shutil.which("gitea"), reason="needs gitea on PATH")]
PROJECTS = ("pull", "protected", "revoked", "cut-approve", "cut-abandon", "cut-refine", "cut-edit", "lost", "signed")
SHIP = {
    "start": "fix",
    "nodes": {
        "fix": {"type": "coder", "project": "story", "success": "review"},
        "review": {"type": "review", "success": "merged"},
        "merged": {"type": "merged", "success": "deploy"},
        "deploy": {"type": "command", "server": "web1", "command": "touch /tmp/t/{commit}"},
    },
}
WORKFLOW = "on: pull_request\njobs:\n  tests:\n    runs-on: tests\n    steps:\n      - run: 'true'\n"


@pytest.fixture(scope="module")
async def gitea(tmp_path_factory):
    async with running_gitea(tmp_path_factory.mktemp("gitea")) as gitea:
        yield gitea


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, gitea, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.env |= {"TOKEN": await gitea.token("kept"), "DOOMED": await gitea.token("doomed")}
        for name in PROJECTS:
            repo = await gitea.repository(name)
            bot.declare(name, repo=repo, forge="gitea", token_env="DOOMED" if name == "revoked" else "TOKEN")
        bot.team["projects"]["signed"]["git"] = {
            "author_email": EMAIL,
            "signing_key": str(new_key(bot.folder / "commits")),
            "branch_prefix": "bots/",
        }
        bot.declare("story", repo=await gitea.repository("story"), forge="gitea", token_env="FOLLOWER")
        bot.env["FOLLOWER"] = await gitea.token("follower", "write:repository", "read:issue")
        await gitea.colleague("robot", "pull")
        bot.env["ROBOT"] = await gitea.token("robot", of="robot")
        bot.team["projects"]["pull"]["token_env"] = "ROBOT"
        bot.settings["follow_seconds"] = 1
        bot.team |= {"servers": {"web1": server_settings(server)}, "workflows": {"ship": SHIP}}
        await bot.start()
        yield bot


def write(name):
    return call("write_file", path=name, content="Hello\n"), propose("Adds a greeting, @owner.", f"Add {name}")


async def test_a_pull_request_is_opened_once_and_follow_ups_join_it(bot, gitea):
    thread = await bot.ask("/coder pull greet", *write("a.txt"))
    done = await thread.commit()
    await bot.member.click(done, "Open pull request")
    await bot.whisper(bot.member, "ai.commit")
    stale = done.copy()
    for _ in range(2):
        await bot.developer.click(stale, "Open pull request")
    await thread.sees("The pull request is open", "/pulls/1")

    await thread.reply("again", *write("b.txt"))
    assert (await thread.commit(2)).buttons == ["View pull request"]
    [pull] = await gitea.api("GET", f"/repos/{USER}/pull/pulls")
    assert (pull["title"], pull["base"]["ref"]) == ("Add a.txt", "trunk")
    assert "Adds a greeting, `@owner`." in pull["body"] and "Not checked:" in pull["body"]
    assert gitea.branches("pull").keys() == {"trunk", pull["head"]["ref"]}
    assert bot.env["ROBOT"] not in f"{bot.slack.calls} {bot.log}"

    # Its token lacks the scope for comments, which is worth a word only once there is one.
    as_approver = await gitea.colleague("approver", "pull")
    await gitea.api("POST", f"/repos/{USER}/pull/pulls/1/reviews{as_approver}", event="APPROVED")
    assert "write access" not in (await thread.sees("approver approved it")).shown
    assert not any("cannot read" in message.shown for message in thread.messages)
    await gitea.api("POST", f"/repos/{USER}/pull/issues/1/comments", body="One more thing")
    await thread.sees("cannot read the comments", "write:issue")

    await gitea.put("pull", ".gitea/workflows/ci.yml", WORKFLOW.replace("pull_request", "push"), pull["head"]["ref"])
    await gitea.fail_next_job("pull", "Only for an owner")
    await thread.sees("1 check failed", "Open at", "an owner's token")


async def test_from_an_issue_to_the_deployment_of_its_merge(bot, gitea, sh):
    repo = f"/repos/{USER}/story"
    as_reviewer = await gitea.colleague("reviewer", "story")
    await gitea.put("story", "greeting.txt", "Hi\n")
    await gitea.put("story", ".gitea/workflows/ci.yml", WORKFLOW)
    await gitea.api("POST", f"{repo}/issues", title="The greeting is curt", body="Say hello.")
    thread = await start(bot, "ship See to #1", *greet("Hello"))
    await bot.developer.click(await thread.commit(), "Open pull request")
    await thread.sees("The pull request is open", "/pulls/2")
    assert "The greeting is curt" in thread.script.heard
    [branch] = gitea.branches("story").keys() - {"trunk"}

    async def address(news, version, greeting):
        card = await thread.sees(*news, button="Address it")
        before = gitea.branches("story")[branch]
        thread.script.then(*greet(greeting))
        await bot.member.click(card, "Address it")
        await thread.card(version)
        assert gitea.branches("story")[branch] == before
        await thread.commit(version)
        pushed = await gitea.api("GET", f"{repo}/git/commits/{gitea.branches('story')[branch]}")
        assert pushed["parents"][0]["sha"] == before
        return [parent["sha"] for parent in pushed["parents"]]

    await gitea.fail_next_job("story", "Checking greeting.txt\nno full stop")
    await address(["1 check failed", "no full stop"], 2, "Hello.")

    remark = {"path": "greeting.txt", "body": "Greet whom?", "new_position": 1}
    await gitea.api("POST", f"{repo}/pulls/2/reviews{as_reviewer}", event="COMMENT", comments=[remark])
    await address(["reviewer on greeting.txt:1", "Greet whom?"], 3, "Hello, world.")

    await bot.crash_and_restart()
    theirs = await gitea.put("story", "theirs.txt", "Kept\n", branch)
    base = await gitea.put("story", "greeting.txt", "Hi!\n")
    assert await address(["has a conflict", "greeting.txt"], 4, "Hello, world!") == [theirs, base]

    await gitea.api("POST", f"{repo}/issues/2/comments{as_reviewer}", body="Thank you")
    async with asyncio.timeout(PATIENCE):
        while not (await gitea.api("GET", f"{repo}/pulls/2"))["mergeable"]:
            await asyncio.sleep(0.2)
    await gitea.api("POST", f"{repo}/pulls/2/merge", Do="squash", delete_branch_after_merge=True)
    merged = gitea.branches("story")["trunk"]
    await thread.sees("merged into trunk", merged[:7])
    await thread.sees("Thank you")
    plan = await thread.sees(merged, button="Approve plan")
    assert sh("ls /tmp/t") == ""
    await bot.developer.click(plan, "Approve plan")
    await thread.shows("ended in success")
    assert sh("ls /tmp/t") == merged
    told = (
        "select 1 from cards c join follows f on f.thread_id = c.thread_id where kind = 'pull_request' and branch = ?"
    )
    assert len(bot.rows(told, branch)) == 5


def greet(words):
    return call("write_file", path="greeting.txt", content=f"{words}\n"), propose(f"Says {words}", "Greet")


async def test_a_protected_branch_leaves_the_changeset_in_review_with_the_hosts_reason(bot, gitea):
    await gitea.api("POST", f"/repos/{USER}/protected/branch_protections", rule_name="aval/*")
    thread = await bot.ask("/coder protected greet", *write("a.txt"))
    card = await thread.card()
    await bot.developer.click(card, "Approve")
    await thread.sees("Changeset v1", "protected branch", "branch_prefix", button="Approve")
    assert list(gitea.branches("protected")) == ["trunk"]

    await gitea.api("DELETE", f"/repos/{USER}/protected/branch_protections/aval%2F*")
    await thread.commit()


async def test_a_host_that_wants_a_signature_verifies_avals(bot, gitea):
    rule = {"rule_name": "bots/*", "enable_push": True, "require_signed_commits": True}
    await gitea.api("POST", f"/repos/{USER}/signed/branch_protections", **rule)
    thread = await bot.ask("/coder signed greet", *write("a.txt"))
    await bot.developer.click(await thread.card(), "Approve")
    await thread.sees("Changeset v1", "unverified commit", "signing_key", button="Approve")

    await gitea.trust(bot.folder / "commits")
    await thread.commit()
    [made] = [commit for name, commit in gitea.branches("signed").items() if name.startswith("bots/")]
    seen = await gitea.api("GET", f"/repos/{USER}/signed/git/commits/{made}")
    assert seen["commit"]["verification"]["verified"] and seen["author"]["login"] == USER


async def test_a_rehearsal_tells_a_token_that_may_write_from_one_that_only_reads(gitea, tmp_path):
    project = Project(repo=await gitea.repository("rehearsed"), forge="gitea", token_env="TOKEN")
    writer = Origin(project, tmp_path, {"TOKEN": await gitea.token("writer")})
    _, base = await writer.base()
    push, rules, pull_request = await rehearse(writer, base, project, Git())
    assert "may push to `aval/...`" in push.text and "may open pull requests" in pull_request.text
    assert (push.is_certain, rules.is_certain, pull_request.is_certain) == (True, False, True)

    reader = Origin(project, tmp_path, {"TOKEN": await gitea.token("reader", "read:repository")})
    await reader.base()
    with pytest.raises(Problem, match=r"`token_env`.*may write"):
        await rehearse(reader, base, project, Git())
    async with connect(project, reader.token) as forge:
        with pytest.raises(Problem, match=r"`token_env`.*write:repository"):
            await forge.confirms_right_to_open()
    assert list(gitea.branches("rehearsed")) == ["trunk"]
    assert await gitea.api("GET", f"/repos/{USER}/rehearsed/pulls") == []


async def test_a_revoked_token_leaves_the_changeset_in_review(bot, gitea):
    thread = await bot.ask("/coder revoked greet", *write("a.txt"))
    card = await thread.card()
    await gitea.api("DELETE", f"/users/{USER}/tokens/doomed")
    await bot.developer.click(card, "Approve")
    await thread.sees("cannot be read", "revoked", button="Commit anyway")
    await bot.developer.click(card, "Commit anyway")
    await thread.sees("Changeset v1", "could not push", "revoked", "token_env", button="Approve")
    assert list(gitea.branches("revoked")) == ["trunk"]


async def unknown_push(bot, gitea, project, cut):
    thread = await bot.ask(f"/coder {project} greet", *write("a.txt"))
    card = await thread.card()
    gitea.cut = cut
    await bot.developer.click(card, "Approve")
    await thread.sees("not known whether the push arrived")
    await thread.sees("An earlier push may have arrived", button="Approve")
    assert not any("Committed" in message.shown for message in thread.messages)
    gitea.down = False
    return thread, card


@pytest.mark.parametrize("next_step", ["approve", "abandon", "refine", "edit"])
async def test_whatever_follows_a_cut_push_first_finds_that_it_arrived(bot, gitea, next_step):
    thread, card = await unknown_push(bot, gitea, f"cut-{next_step}", "after")
    arrived = gitea.branches(f"cut-{next_step}")
    if next_step == "approve":
        await bot.owner.click(card, "Approve")
    elif next_step == "abandon":
        await bot.owner.click(card, "Abandon")
        await bot.owner.submit()
    elif next_step == "refine":
        await thread.reply("more", *write("b.txt"))
        await thread.card(2)
        assert b"a.txt" not in await thread.file("v2.diff")
    else:
        await thread.reply("", files={"a.txt": b"Edited\n"})
        await thread.sees("already committed")
    await thread.sees("Committed v1", "approved by @Developer")
    assert len(arrived) == 2 and gitea.branches(f"cut-{next_step}") == arrived


async def test_a_push_that_never_arrived_is_made_by_the_next_approval(bot, gitea):
    thread, _ = await unknown_push(bot, gitea, "lost", "before")
    assert list(gitea.branches("lost")) == ["trunk"]
    done = await thread.commit()
    assert any(commit[:7] in done.shown for name, commit in gitea.branches("lost").items() if name != "trunk")
