"""An origin that takes a push and never answers."""

import pytest

from runners.config.settings import ExtraRepo
from runners.repos import origin
from runners.repos.origin import Origin, PushUnknown
from tests.support.repos import Repo


async def test_a_push_that_times_out_is_unknown_and_is_found_afterwards(tmp_path, monkeypatch):
    monkeypatch.setattr(origin, "PUSH_SECONDS", 3)
    repo = Repo(tmp_path / "origin.git", {"a.txt": "a\n"})
    hook = repo.path / "hooks" / "post-receive"
    hook.write_text(f"#!/bin/sh\nfor _ in $(seq 3000); do [ -e {tmp_path}/over ] || sleep 0.1; done\n")
    hook.chmod(0o755)
    remote = Origin(ExtraRepo(repo=str(repo.path)), tmp_path / "mirror.git", {})
    _, base = await remote.base()
    commit = await remote.mirror.commit(await remote.mirror.tree_of(base), base, "Nothing")
    try:
        with pytest.raises(PushUnknown, match="in time"):
            await remote.push(commit, "aval/slow-0a1b2c")
    finally:
        (tmp_path / "over").touch()
    assert await remote.tip("aval/slow-0a1b2c") == commit
