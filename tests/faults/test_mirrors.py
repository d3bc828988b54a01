"""What a git leaves in a mirror when it dies with Aval, as in a power cut or a killed container."""

import shutil

from runners.config.settings import ExtraRepo
from runners.repos.mirror import remove_stale_locks
from runners.repos.origin import Origin
from tests.support.projects import NOTES
from tests.support.repos import Repo


def origin_in(folder):
    repo = Repo(folder / "origin.git", NOTES)
    return repo, Origin(ExtraRepo(repo=str(repo.path)), folder / "mirrors" / "shop" / "web.git", {})


async def test_a_half_made_mirror_is_finished(tmp_path):
    repo, origin = origin_in(tmp_path)
    await origin.mirror.create()
    shutil.rmtree(origin.mirror.folder / "objects")
    assert await origin.base() == ("main", repo.branches()["main"])


async def test_locks_that_were_left_behind_block_nothing(tmp_path):
    repo, origin = origin_in(tmp_path)
    await origin.base()
    [ref] = (origin.mirror.folder / "refs" / "origin").iterdir()
    ref.with_suffix(".lock").touch()
    newest = repo.commit({"new.txt": "new\n"})
    remove_stale_locks(tmp_path / "mirrors")
    assert await origin.base() == ("main", newest)
