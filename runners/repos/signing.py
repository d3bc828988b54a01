"""Makes the commits that go to an origin, with the author and the signature that `[git]` asks for."""

import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from runners.config.settings import Git, Settings
from runners.errors import Problem
from runners.repos import git
from runners.repos.mirror import Mirror
from storage.models import now

SIGNING_SECONDS = 20
USABLE_KEY = "It must be a private SSH key without a passphrase, which only the account that runs Aval can read."


class Unsigned(Problem):
    """The key could not sign."""


async def commit(mirror: Mirror, settings: Git, tree: str, parents: Sequence[str], message: str, when: datetime) -> str:
    person = {"NAME": settings.author_name, "EMAIL": settings.author_email, "DATE": f"{when.timestamp():.0f} +0000"}
    env = {f"GIT_{role}_{field}": value for role in ("AUTHOR", "COMMITTER") for field, value in person.items()}
    lineage = [part for parent in parents if parent for part in ("-p", parent)]
    if not settings.signing_key:
        return await mirror.text("commit-tree", "--no-gpg-sign", tree, *lineage, stdin=message.encode(), env=env)
    command = ["-c", "gpg.format=ssh", "-c", "gpg.ssh.program=ssh-keygen"]
    command += ["commit-tree", f"--gpg-sign={settings.signing_key}", tree, *lineage]
    env["SSH_ASKPASS_REQUIRE"] = "never"
    ran = await git.attempt(mirror.folder, *command, stdin=message.encode(), env=env, timeout=SIGNING_SECONDS)
    if ran.status:
        raise Unsigned(f"`signing_key` could not sign: {git.quoted(ran.stderr)}.", USABLE_KEY)
    return ran.stdout.decode().strip()


async def require_keys(settings: Settings) -> None:
    """Signs with each configured key, so that a bad one stops the start and not an approval."""
    sections = {"git": settings.git}
    for team_name, team in settings.teams.items():
        sections |= {f"teams.{team_name}.projects.{name}.git": project.git for name, project in team.projects.items()}
    places = {section.signing_key: place for place, section in sections.items() if section.signing_key}
    for place in places.values():
        try:
            await try_out(sections[place])
        except Unsigned as problem:
            raise Problem(f"In `{place}`, {problem.cause}", problem.next_step) from None


async def try_out(settings: Git) -> None:
    """Makes a commit that nothing keeps."""
    with tempfile.TemporaryDirectory(prefix="aval-signing-") as folder:
        mirror = Mirror(Path(folder))
        await mirror.create()
        await commit(mirror, settings, await mirror.tree_of(""), [], "A trial", now())
