"""Finds a thread's commits that the origin has and the database lacks, as after a restore from a backup."""

import re
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from runners.config.settings import Git
from runners.repos import branches
from runners.repos.origin import Origin
from storage import changesets, outbox
from storage.database import Database
from storage.models import Changeset, ChangesetState, Person, Thread
from storage.outbox import CardKind

FORMAT = "%H |%T |%P |%ae %at |%ce %ct |%(trailers:key=Approved-by,valueonly,separator=%x20)"
LOG = ("rev-list", "--no-commit-header", "--first-parent", "--max-count=50", f"--format={FORMAT}")
RESTORED = "Aval has no record of that, so its database may have been restored from an earlier backup."


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    parents: str
    authored: str
    committed: str
    """Each an email address and a time. They differ once a person has rebased or picked the commit."""
    approver: str
    """Empty unless Aval made it."""


def signature(person: Person) -> str:
    """How a commit's trailers name someone."""
    name = " ".join(re.sub(r"[<>]", "", person.name).split())
    return f"{name} <{person.email}>" if person.email else f"{name} (Slack {person.id})"


async def adopt(db: Database, origin: Origin, thread_id: str, base: str, settings: Git) -> None:
    """Makes the branch with such commits the thread's own, and tells the thread. Call it after `origin.base`."""
    own = [branch for branch in origin.branches if branches.is_of(thread_id, branch)]
    if not own:
        return
    branch = max(own, key=lambda name: (branches.first_version(name), name.startswith(settings.branch_prefix)))
    async with db.read() as session:
        known = await changesets.commits(session, thread_id) - {None}
    if origin.branches[branch] in known:
        return
    commits = await _approved_commits(origin, branch, base)
    if known:  # another author may be a person who amended a known commit. With none known, it was Aval's at the time
        authors = (settings.author_email, Git().author_email)
        commits = [commit for commit in commits if commit.authored.rpartition(" ")[0] in authors]
    if not commits:
        return
    async with db.write() as session:
        newest = commits[0].id
        # Another thread's id can start the same way, and its branch is not to be taken.
        is_known = await changesets.has_commit(session, newest)
        is_known |= newest in await changesets.commits(session, thread_id)
        if not is_known and not await outbox.find(session, CardKind.NOTICE, newest):
            await _take_up(session, await session.get_one(Thread, thread_id), branch, commits)


async def _approved_commits(origin: Origin, branch: str, base: str) -> list[Commit]:
    """Newest first."""
    if not (tip := await origin.tip(branch)):
        return []
    log = await origin.mirror.text(*LOG, tip, *([f"^{base}"] if base else []))
    commits = (Commit(*line.split(" |", 5)) for line in log.split("\n") if line)
    return [commit for commit in commits if commit.approver and commit.authored == commit.committed]


async def _take_up(session: AsyncSession, thread: Thread, branch: str, commits: list[Commit]) -> None:
    ahead = f"⚠️ The origin is ahead of Aval: this thread has committed `{commits[0].id[:7]}` to `{branch}`. {RESTORED}"
    waiting = await changesets.latest(session, thread.id)
    if waiting and waiting.state not in (ChangesetState.REVIEW, ChangesetState.COMMITTING):
        waiting = None
    same = next((commit for commit in commits if waiting and _is_commit_of(commit, waiting)), None)
    approver = await _person_behind(session, same.approver) if same else None

    def tell(text: str) -> None:
        outbox.post(session, thread.id, CardKind.NOTICE, commits[0].id, text=f"{ahead} {text}", to=None)

    if waiting and same and approver:
        tell(f"v{waiting.version} is there, and is not committed again.")
        await changesets.committed(session, waiting, {"commit": same.id, "branch": branch, "by": approver.id})
        return
    older = f"v{waiting.version} is older, and can no longer be approved. " if waiting else ""
    tell(f"{older}Work goes on from that branch: say here what it still lacks.")
    await changesets.overtaken(session, thread, waiting, branch)


def _is_commit_of(commit: Commit, changeset: Changeset) -> bool:
    return (commit.parents, commit.tree) == (" ".join(changeset.snapshot.parents), changeset.snapshot.tree)


async def _person_behind(session: AsyncSession, trailer: str) -> Person | None:
    return next((person for person in await session.scalars(select(Person)) if signature(person) == trailer), None)
