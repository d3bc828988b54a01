"""A forge behind an alias in ssh's settings, as the real `ssh -G` tells it. That connects to nothing."""

import pytest

from runners.config.settings import Project
from runners.errors import Problem
from runners.repos import forge_address
from runners.repos.forges import Forge
from tests.unit.test_forges import assert_found


@pytest.fixture(autouse=True)
def ssh_aliases(tmp_path, monkeypatch):
    aliases = "Host Work github.com-shop\n HostName github.com\nHost gitea.inside\n HostName 127.0.0.1\n"
    (tmp_path / "ssh").write_text(aliases)
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -F {tmp_path}/ssh")


@pytest.mark.parametrize(
    ("repo", "forge"),
    [
        ("git@github.com:acme/web.git", Forge("github", "https://api.github.com", "acme/web")),
        ("ssh://git@ssh.github.com:443/a/b.git", Forge("github", "https://api.github.com", "a/b")),
        ("Work:acme/web.git", Forge("github", "https://api.github.com", "acme/web")),
        ("git@github.com-shop:acme/web.git", Forge("github", "https://api.github.com", "acme/web")),
        ("git@gitea.inside:a/b.git", Forge("gitea", "https://gitea.inside/api/v1", "a/b")),
    ],
)
async def test_the_forge_follows_from_the_alias_or_from_the_host_behind_it(repo, forge, monkeypatch):
    await assert_found({"repo": repo}, forge, monkeypatch)


async def test_a_host_that_is_no_alias_and_of_no_known_sort_is_not_asked():
    with pytest.raises(Problem, match="Set the project's `forge`"):
        await forge_address.locate(Project(repo="git@example.com:a/b.git"), "token")
