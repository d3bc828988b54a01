"""Repositories that `git clone` can use, though they are not like most, and hosts that say no."""

import base64
import os
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from runners import heavy
from runners.config.settings import ExtraRepo
from runners.errors import Problem
from runners.repos.mirror import FILE, Item
from runners.repos.origin import Origin, PushFailed, PushUnknown, Unreadable
from tests.support.projects import NOTES
from tests.support.repos import Repo

BRANCH = "aval/x-0a1b2c"


def origin_at(address, folder, token=None):
    source = ExtraRepo(repo=str(address), token_env=token and "TOKEN")
    return Origin(source, folder / "mirror.git", {"TOKEN": token})


def literal(repo, kind, content):
    return repo.text("hash-object", "-w", "--literally", "-t", kind, "--stdin", stdin=content)


def shallow(repo):
    first = repo.branches()["trunk"]
    (repo.path / "shallow").write_text(repo.commit({"b.txt": "b\n"}) + "\n")
    (repo.path / "objects" / first[:2] / first[2:]).unlink()
    repo.commit({"c.txt": "c\n"})


def detached_head(repo):
    repo.commit({"b.txt": "b\n"}, branch="other")
    repo.git("update-ref", "--no-deref", "HEAD", "trunk")


def unborn_head(repo):
    repo.git("symbolic-ref", "HEAD", "refs/heads/never")


def tags_named_like_branches(repo):
    first = repo.branches()["trunk"]
    repo.commit({"b.txt": "b\n"})
    for name in ("trunk", "HEAD", "heads/trunk", BRANCH):
        repo.git("update-ref", f"refs/tags/{name}", first)


def odd_branch_names(repo):
    for name in ("-x", "HEAD", "a/HEAD", "0" * 40, os.fsdecode(b"caf\xe9"), "refs/heads/trunk", "$(x);'\"", "é" * 120):
        repo.git("update-ref", f"refs/heads/{name}", repo.branches()["trunk"])


def latin_1_and_a_submodule(repo):
    repo.commit({os.fsdecode(b"caf\xe9.txt"): b"\xe9\n", "lib": ("160000", "1" * 40)}, os.fsdecode(b"Caf\xe9"))


def history_that_fsck_refuses(repo):
    folder = bytes.fromhex(repo.text("rev-parse", "trunk^{tree}"))
    blob = bytes.fromhex(repo.text("rev-parse", "trunk:notes.txt"))
    tree = literal(repo, "tree", b"040000 docs\0%b100664 notes.txt\0%b" % (folder, blob))
    who = "Nobody nobody@example.com 1313584730 +051800"
    commit = f"tree {tree}\nparent {repo.branches()['trunk']}\nauthor {who}\ncommitter {who}\n\nOld\n"
    repo.git("update-ref", "refs/heads/trunk", literal(repo, "commit", commit.encode()))


def sha256(repo):
    assert len(repo.branches()["trunk"]) == 64


SORTS = [shallow, detached_head, unborn_head, tags_named_like_branches, odd_branch_names]
SORTS += [latin_1_and_a_submodule, history_that_fsck_refuses, sha256]


@pytest.mark.parametrize("sort", SORTS)
async def test_it_is_read_merged_and_pushed_to(sort, tmp_path):
    repo = Repo(tmp_path / "origin.git", NOTES, "trunk", "sha256" if sort is sha256 else "sha1")
    sort(repo)
    origin = origin_at(repo.path, tmp_path)
    mirror = origin.mirror
    branch, base = await origin.base()
    assert (branch, base) == ("trunk", repo.branches()["trunk"])

    tree = await mirror.build(base, {"new.txt": Item(FILE, *await mirror.store([b"new\n"])), "gone.txt": None})
    assert [each.path for each in await mirror.compare(base, tree)] == ["new.txt"]
    assert not await mirror.has_merged(base, base, tree)
    commit = await mirror.commit(tree, base, "Add")
    await origin.try_push(commit, BRANCH)
    await origin.push(commit, BRANCH)
    assert await origin.tip(BRANCH) == commit and repo.read(commit, "new.txt") == b"new\n"
    await origin.push(commit, "bots/y-3d4e5f")
    assert await origin.base() == (branch, base)


async def test_the_mirror_follows_an_empty_origins_hash(tmp_path):
    for hash_name in ("sha256", "sha1"):
        repo = Repo(tmp_path / hash_name, hash_name=hash_name)
        origin = origin_at(repo.path, tmp_path)
        await origin.base()
        commit = await origin.mirror.commit(await origin.mirror.tree_of(""), "", "Begin")
        await origin.push(commit, BRANCH)
        assert repo.branches() == {BRANCH: commit}


async def test_a_repository_with_only_avals_branches_is_still_empty_whatever_their_prefix(tmp_path):
    repo = Repo(tmp_path / "origin.git")
    assert await origin_at(repo.path, tmp_path).base() == ("main", "")
    for branch in (BRANCH, "bots/y-3d4e5f"):
        repo.commit(NOTES, "Begin\n\nApproved-by: Developer", branch)
    assert await origin_at(repo.path, tmp_path).base() == ("main", "")
    repo.commit(NOTES, branch="release-202401")
    with pytest.raises(Unreadable, match="no branch `main`"):
        await origin_at(repo.path, tmp_path).base()


async def test_a_default_branch_that_cannot_be_told_or_stored_names_the_key(tmp_path):
    repo = Repo(tmp_path / "origin.git", NOTES, os.fsdecode(b"caf\xe9"))
    with pytest.raises(Unreadable, match=r"not in UTF-8.*`branch`"):
        await origin_at(repo.path, tmp_path).base()
    repo.commit(NOTES, branch="other")
    unborn_head(repo)
    with pytest.raises(Unreadable, match=r"caf, other.*`branch`"):
        await origin_at(repo.path, tmp_path).base()


async def test_a_fault_of_git_in_the_mirror_is_shown_in_gits_words(tmp_path):
    origin = origin_at(Repo(tmp_path / "origin.git", NOTES).path, tmp_path)
    await origin.base()
    with pytest.raises(Problem, match="not a tree object") as here:
        await origin.mirror.items("1" * 40)
    with pytest.raises(Problem) as elsewhere:
        await heavy.run_async(origin.mirror.items, "1" * 40)
    assert str(elsewhere.value) == str(here.value)


async def test_a_dumb_host_is_read_with_a_deploy_token_and_a_push_to_it_is_a_sure_failure(tmp_path):
    Repo(tmp_path / "web.git", NOTES).git("update-server-info")
    login = base64.b64encode(b"gitlab+deploy-token-7:secret").decode()

    @web.middleware
    async def logged_in(request, handler):
        if request.headers.get("Authorization") != f"Basic {login}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="GitLab"'})
        return await handler(request)

    app = web.Application(middlewares=[logged_in])
    app.router.add_static("/", tmp_path)
    async with TestServer(app) as server:
        with pytest.raises(Unreadable, match="write `repo` as `https://NAME@HOST"):
            await origin_at(server.make_url("/web.git"), tmp_path, "secret").base()
        origin = origin_at(f"http://gitlab+deploy-token-7@127.0.0.1:{server.port}/web.git", tmp_path, "secret")
        _, base = await origin.base()
        assert (await origin.mirror.items(base)).keys() == NOTES.keys()
        with pytest.raises(PushFailed):
            await origin.try_push(base, BRANCH)


async def test_words_of_refusal_do_not_make_a_cut_push_a_refused_one(tmp_path):
    repo = Repo(tmp_path / "origin.git", NOTES)
    origin = origin_at(repo.path, tmp_path)
    _, base = await origin.base()
    repo.hook("pre-receive", "echo 'ERROR: Permission denied [remote rejected]'; sleep 0.2; kill $PPID")
    with pytest.raises(PushUnknown, match="Permission denied"):
        await origin.push(base, BRANCH)


async def test_a_local_origins_hook_gets_none_of_avals_settings(tmp_path):
    await heavy.run(os.getpid)
    repo = Repo(tmp_path / "origin.git", NOTES)
    (repo.path / "rules.py").write_text("")
    repo.hook("pre-receive", f"read old new ref; {sys.executable} -c 'import rules' && git grep -q one $new -- '*.txt'")
    origin = origin_at(repo.path, tmp_path)
    _, base = await origin.base()
    await origin.push(base, BRANCH)
    assert repo.branches()[BRANCH] == base
