import asyncio

import pytest

from runners.config.settings import ExtraRepo
from runners.repos.files import Delta, Files
from runners.repos.git import GitFailed
from runners.repos.mirror import FILE, Item, Mirror
from runners.repos.origin import Origin
from tests.support.repos import Repo


async def test_a_cancelled_read_ends_git_and_its_ssh(tmp_path, monkeypatch):
    began, ended = tmp_path / "began", tmp_path / "ended"
    ssh = f"trap 'touch {ended}; exit' TERM; sh -c 'touch {began}; exec sleep 60' & wait #"
    monkeypatch.setenv("GIT_SSH_COMMAND", ssh)
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    reading = asyncio.create_task(Origin(ExtraRepo(repo="git@127.0.0.1:a.git"), tmp_path / "mirror.git", {}).base())
    while not (began.exists() or reading.done()):
        await asyncio.sleep(0.01)
    reading.cancel()
    await asyncio.wait([reading])
    assert reading.cancelled() and ended.exists()


async def test_the_hosts_git_settings_change_no_diff_and_no_search(tmp_path, monkeypatch):
    (tmp_path / "attributes").write_text("* -diff\n")
    (tmp_path / "config").write_text(f"[color]\nui = always\n[core]\nattributesFile = {tmp_path}/attributes\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    mirror = Mirror(tmp_path / "mirror.git")
    await mirror.create()
    tree = await mirror.build("", {"a.txt": Item(FILE, *await mirror.store([b"needle\n"]))})
    assert b"+needle" in await mirror.patch("", tree)
    assert await (await Delta.between(mirror, "", tree)).new.containing(["needle"]) == ["a.txt"]


async def test_the_hosts_git_settings_keep_no_push_from_arriving(tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[push]\ngpgSign = true\nrecurseSubmodules = only\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    repo = Repo(tmp_path / "origin.git", {"a.txt": "a\n"})
    remote = Origin(ExtraRepo(repo=str(repo.path)), tmp_path / "mirror.git", {})
    _, base = await remote.base()
    await remote.push(base, "aval/x-0a1b2c")
    assert repo.branches()["aval/x-0a1b2c"] == base


async def test_a_search_that_fails_does_not_pass_for_one_that_found_nothing(tmp_path):
    mirror = Mirror(Repo(tmp_path / "r.git", {"a.txt": "a\n"}).path)
    assert await Files(mirror, "main", {}).containing(["needle"]) == []
    with pytest.raises(GitFailed):
        await Files(mirror, "1" * 40, {}).containing(["needle"])


async def test_the_index_that_a_git_hook_names_is_not_the_mirrors(tmp_path, monkeypatch):
    repo, index = Repo(tmp_path / "theirs.git", {"a.txt": "a\n"}), str(tmp_path / "index")
    repo.git("read-tree", "main", env={"GIT_INDEX_FILE": index})
    monkeypatch.setenv("GIT_INDEX_FILE", index)
    mirror = Mirror(tmp_path / "mirror.git")
    await mirror.create()
    assert await mirror.text("ls-files") == ""
