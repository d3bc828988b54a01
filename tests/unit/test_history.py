"""What a clone is sent of a repository's history."""

import random

from runners.config.settings import ExtraRepo
from runners.repos import history
from runners.repos.origin import Origin
from runners.repos.upstream import Upstream, without_login
from tests.support.projects import NOTES
from tests.support.repos import Repo


async def sent(origin, max_bytes=10**6, commit=None):
    commit = commit or (await origin.base())[1]
    async with history.packed(origin.mirror, commit, max_bytes) as (packed, _, _):
        return packed, sorted(await history.tags(origin.mirror, commit, packed))


def origin_of(repo, folder):
    return Origin(ExtraRepo(repo=str(repo.path)), folder / "mirror", {})


async def test_tags_follow_the_origin_and_only_those_that_the_base_reaches_are_sent(tmp_path):
    repo = Repo(tmp_path / "origin", NOTES, "trunk")
    origin = origin_of(repo, tmp_path)
    repo.git("tag", "-am", "One", "v1")
    repo.git("tag", "elsewhere", repo.commit(NOTES, branch="other"))
    assert (await sent(origin))[1] == ["v1"]
    assert Upstream.of(origin.mirror).branch == "trunk"
    repo.git("tag", "-d", "v1")
    repo.git("tag", "v1/again")
    assert (await sent(origin))[1] == ["v1/again"]


async def test_a_pack_serves_later_commits_and_never_earlier_ones(tmp_path):
    repo = Repo(tmp_path / "origin", NOTES)
    origin = origin_of(repo, tmp_path)
    first = repo.branches()["main"]
    second = repo.commit({"a": "a"})
    await sent(origin)
    repo.commit({"b": "b"})
    assert (await sent(origin))[0].commit == second
    assert (await sent(origin, commit=first))[0].commit == first


async def test_a_history_that_does_not_fit_keeps_its_nearest_tag_if_it_can(tmp_path):
    repo = Repo(tmp_path / "origin", NOTES | {"dump": random.Random(1).randbytes(50_000)})
    origin = origin_of(repo, tmp_path)
    repo.git("tag", "-am", "One", "v1")
    repo.commit({"dump": None})
    repo.git("tag", "-am", "Two", "v2", repo.commit({"a": "a"}))
    last = repo.commit({"b": "b"})
    packed, tags = await sent(origin, 20_000)
    assert packed.boundary and tags == ["v2"]
    packed, tags = await sent(origin, 10)
    assert (packed.boundary, tags) == ([last], [])


def test_a_clone_is_told_its_origin_without_a_token():
    assert without_login("https://token@git.test/a.git?key=token") == "https://git.test/a.git"
    assert without_login("git@git.test:a.git") == "git@git.test:a.git"
