"""What git answers in a container."""

from dataclasses import replace

import pytest

from runners.config.settings import Project
from runners.evidence.planning import environment_for
from runners.repos.mirror import SUBMODULE
from runners.repos.origin import Origin
from runners.workspace.checkout import Change
from runners.workspace.context import TreeUnderTest, quietly
from tests.support.projects import NOTES
from tests.support.repos import Repo, submodule

pytestmark = pytest.mark.docker


async def said(workspace, command):
    ran = await workspace.bash(f"set -e; {command}")
    assert ran.ok, ran.text
    return ran.text.splitlines()


async def changing(lab, repo, change, **project):
    project = Project(repo=str(repo.path), **project)
    _, base = await Origin(project, lab.mirror.folder, {}).base()
    return TreeUnderTest("shop", "web", project, lab.mirror, base, await lab.tree(base, change))


async def test_checks_get_a_commit_and_a_coder_its_edits_on_the_whole_history(lab, tmp_path):
    repo = Repo(tmp_path / "web.git", NOTES | {".gitattributes": "*.txt text\n"}, "trunk")
    repo.git("tag", "-am", "One", "v1")
    for number in range(22):
        repo.commit({"count": str(number)})
    under_test = await changing(lab, repo, {"new.py": "x = 1\n", "count": None})
    others_work = await lab.mirror.commit(await lab.tree(under_test.base, {"other": "other"}), under_test.base, "Other")
    await lab.mirror.text("update-ref", "refs/heads/other", others_work)

    async with (await environment_for(lab.context, under_test)).workspace(under_test.tree, quietly) as workspace:
        asked = "git status -sb; git ls-files '*.py'; git rev-parse HEAD^{tree} origin/HEAD; git check-attr text a.txt"
        answers = ["## trunk...origin/trunk [ahead 1]", "new.py", under_test.tree, under_test.base, "a.txt: text: set"]
        assert await said(workspace, asked) == answers
        version = await said(workspace, f"git fsck --no-dangling; git describe; ! git cat-file -e {others_work}")
        assert version[0].startswith("v1-23-g")

        await workspace.check_out(lab.mirror, under_test.base, under_test.tree)
        assert await said(workspace, "git diff --name-status") == ["D\tcount", "A\tnew.py"]
        await workspace.check_out(lab.mirror, under_test.base, under_test.tree, as_commit=True)
        assert await said(workspace, "git describe") == version

        repo.git("tag", "-am", "Two", "v2", repo.commit({"later": "later"}))
        moved = await changing(lab, repo, {})
        await workspace.check_out(lab.mirror, moved.base, moved.tree, as_commit=True)
        assert await said(workspace, "git fsck --no-dangling; git status -s; git describe") == ["v2"]
        await workspace.replace({"later": None, "added": b"added"})
        assert await said(workspace, "git status -s; git diff --name-only v2") == ["added", "later"]


async def test_a_whole_folder_is_one_commit_on_its_history(lab, tmp_path):
    repo = Repo(tmp_path / "web.git", NOTES)
    repo.git("tag", "v1")
    under_test = await changing(lab, repo, {"new": "new"})
    under_test = replace(under_test, base="", history=under_test.base)
    async with (await environment_for(lab.context, under_test)).workspace(under_test.tree, quietly) as workspace:
        assert await said(workspace, "git status -s; git rev-list --count v1..") == ["1"]


async def test_submodules_are_there_for_the_setup_and_are_no_part_of_a_change(lab, tmp_path):
    inner = Repo(tmp_path / "inner.git", NOTES)
    lib = Repo(tmp_path / "lib.git", NOTES)
    pin = lib.commit(NOTES | submodule("deep", "../inner.git", inner.branches()["main"]), branch="side")
    repo = Repo(tmp_path / "web.git", submodule("vendor/lib", "../lib.git", pin))
    extras = {"lib": {"repo": str(lib.path)}, "inner": {"repo": str(inner.path)}}
    under_test = await changing(lab, repo, {}, extra_repos=extras, setup="cp vendor/lib/deep/notes.txt ~/seen")
    async with (await environment_for(lab.context, under_test)).workspace(under_test.tree, quietly) as workspace:
        states = await said(
            workspace, "cmp ~/seen vendor/lib/notes.txt; git status -s; git submodule status --recursive"
        )
        assert [line[:41] for line in states] == [f" {pin}", f" {inner.branches()['main']}"]
        await said(workspace, "git submodule update --init --recursive; touch vendor/lib/built")
        assert not (await workspace.collect()).changes
        await workspace.write("vendor/lib/notes.txt", b"edited")
        assert not await workspace.rewritten()
        assert (await workspace.collect()).changes == [Change("vendor/lib", SUBMODULE)]
