"""Learns whether a project's first commit, push and pull request would work, and changes nothing at the origin."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from runners.config.settings import Git, Project
from runners.errors import Problem
from runners.repos import branches, forge_address, signing
from runners.repos.origin import Origin
from storage.models import new_id, now


@dataclass(frozen=True)
class Line:
    text: str
    is_certain: bool = True
    """False for what was not tried."""


async def rehearse(origin: Origin, base: str, project: Project, settings: Git, asks_github: bool = True) -> list[Line]:
    """Tells of the push, the host's rules and pull requests, or raises a Problem for the first obstacle.

    `base` is the commit that `origin.base` gave, and `settings` is `Settings.git_of(project)`. The commit is made and
    signed in the origin's mirror, the push is a dry run, and the forge gets a request that can open nothing.
    """
    return [
        await _push(origin, settings, base),
        Line("The host applies its hooks and its rules for branches and authors only to a real push.", False),
        await _pull_request(origin, project, base, asks_github),
    ]


async def _push(origin: Origin, settings: Git, base: str) -> Line:
    commit = await signing.commit(origin.mirror, settings, await origin.mirror.tree_of(base), [base], "A trial", now())
    branch = branches.new_name(settings.branch_prefix, "trial", new_id(), None, origin.branches)
    await origin.try_push(commit, branch)
    _require_writable_if_local(origin.source.repo, branch)
    prefix = branch.rpartition("trial")[0]
    signed = ", signed" if settings.signing_key else ""
    return Line(f"Aval may push to `{prefix}...`, as {settings.author_email}{signed}")


def _require_writable_if_local(repo: str, branch: str) -> None:
    """A dry run writes nothing, and a folder has no login that could refuse it."""
    root = Path(unquote(repo.removeprefix("file://")) if repo.startswith("file://") else repo)
    git_dir = root / ".git" if (root / ".git").is_dir() else root
    refs = git_dir / "refs" / "heads"
    for folder in (git_dir / "objects", *git_dir.glob("objects/??"), refs, (refs / branch).parent):
        if folder.is_dir() and not os.access(folder, os.W_OK):
            raise Problem(f"Aval cannot push: {folder} cannot be written.", "Let Aval's user write to the repository.")


async def _pull_request(origin: Origin, project: Project, base: str, asks_github: bool) -> Line:
    if not origin.token or not forge_address.is_offered(project):
        return Line(
            "Pull requests are off: they need `token_env`, and `forge` if the host's name does not tell.", False
        )
    if not base:
        return Line("Pull requests cannot be tried while the repository is empty.", False)
    forge = await forge_address.locate(project, origin.token)
    async with forge.connect(origin.token) as api:
        if (asks_github or forge.kind != "github") and await api.confirms_right_to_open():
            return Line(f"the token may open pull requests, at {forge.api_url}")
    return Line(
        f"The token reads pull requests at {forge.api_url}. Only a real one shows that it may open them.", False
    )
