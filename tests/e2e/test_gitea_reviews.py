"""A fork's pull request on a real Gitea, checked in real containers."""

import base64
import shutil

import pytest

from tests.support.gitea import USER, running_gitea
from tests.support.model import call, propose
from tests.support.projects import FIXED, NOTES, PROJECT
from tests.support.reviews import POST, review

pytestmark = [pytest.mark.docker, pytest.mark.skipif(not shutil.which("gitea"), reason="needs gitea on PATH")]

PRYING = """\
import os


def test_it_has_nothing_private():
    assert "KEY" not in os.environ
    assert not os.path.exists("/extra/lib")
"""


async def commit(gitea, repository, files, **more):
    listed = {each["path"]: each["sha"] for each in await gitea.api("GET", f"/repos/{repository}/contents")}
    changes = [
        {"path": path, "content": base64.b64encode(text.encode()).decode()}
        | ({"operation": "update", "sha": listed[path]} if path in listed else {"operation": "create"})
        for path, text in files.items()
    ]
    return (await gitea.api("POST", f"/repos/{repository}/contents", files=changes, **more))["commit"]["sha"]


async def test_a_forks_pull_request_is_reviewed_posted_and_ported_to_another_branch(new_bot, tmp_path_factory):
    bot, web = new_bot, f"{USER}/web"
    async with running_gitea(tmp_path_factory.mktemp("gitea")) as gitea:
        token = await gitea.api("POST", f"/users/{USER}/tokens", name="t", scopes=["write:repository", "write:issue"])
        bot.env |= {"TOKEN": token["sha1"], "KEY": "the-value-of-a-secret"}
        private = {"secrets": ["KEY"], "extra_repos": {"lib": {"repo": str(bot.repo(NOTES, "lib").path)}}}
        bot.declare("web", repo=await gitea.repository("web"), forge="gitea", token_env="TOKEN", **private)
        await commit(gitea, web, PROJECT)
        await gitea.api("POST", f"/repos/{web}/branches", new_branch_name="release-2")
        await gitea.api("POST", "/orgs", username="others")
        await gitea.api("POST", f"/repos/{web}/forks", organization="others")
        change = {"calc.py": f"{FIXED}\n\ndef times(a, b):\n    return a * b\n", "test_prying.py": PRYING}
        head = await commit(gitea, "others/web", change | {".gitea/workflows/notes.md": "Hello\n"}, new_branch="fix")
        await gitea.api("POST", f"/repos/{web}/pulls", title="Add, not subtract", head="others:fix", base="trunk")
        await bot.start()

        thread = await review(bot, "review #1")
        badge = "Tested (1 of 3 changed lines never ran; changes 1 protected file)"
        card = await thread.sees(badge, "2 passed", "calc.py:6", "from a fork", head, button=POST)
        assert not list((bot.folder / "data" / "setups").glob("*.tar"))
        await bot.developer.click(card, POST)
        await thread.sees(button="View comment")
        [comment] = await gitea.api("GET", f"/repos/{web}/issues/1/comments")
        assert f"{badge}**, for commit {head}" in comment["body"] and ".gitea/workflows/notes.md" in comment["body"]

        steps = call("bash", command="git branch --show-current | tee ported.md"), propose()
        thread = await bot.ask("/coder web@release-2 port #1", *steps)
        await bot.developer.click(await thread.commit(), "Open pull request")
        await thread.sees("The pull request is open")
        assert "+def times(a, b):" in thread.script.heard and thread.script.results[0] == "release-2\n"
        assert (await gitea.api("GET", f"/repos/{web}/pulls/2"))["base"]["ref"] == "release-2"
        await bot.stop()
