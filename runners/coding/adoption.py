"""Finds a thread's commits that the origin has and the database lacks, as after a restore from a backup."""

import re
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from runners.coding import git
from runners.coding.origin import Origin
from storage import changesets, outbox
from storage.database import Database
from storage.models import Changeset, ChangesetState, Person, Thread
from storage.outbox import CardKind

FORMAT = "%H |%T |%P |%(trailers:key=Approved-by,valueonly,separator=%x20)"
LOG = ("rev-list", "--no-commit-header", "--first-parent", "--fixed-strings", "--max-count=50", f"--format={FORMAT}")
COMMITTER = git.ENVIRONMENT["GIT_COMMITTER_EMAIL"]
RESTORED = "Aval has no record of that, so its database may have been restored from an earlier backup."


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    parents: str
    approver: str
    """Empty unless Aval made it."""


def signature(person: Person) -> str:
    """How a commit's trailers name someone."""
    name = " ".join(re.sub(r"[<>]", "", person.name).split())
    return f"{name} <{person.email}>" if person.email else f"{name} (Slack {person.id})"


async def adopt(db: Database, origin: Origin, thread_id: str, base: str) -> None:
    """Makes the branch with such commits the thread's own, and tells the thread. Call it after `origin.base`."""
    # A thread's first branch has no number, and each later one that of the version which began it.
    named = (re.fullmatch(rf"aval/(?:.*-)?{thread_id[:6]}(?:-v(\d+))?", branch) for branch in origin.branches)
    numbers = {found[0]: int(found[1] or 0) for found in named if found}
    if not numbers:
        return
    branch = max(numbers, key=numbers.__getitem__)
    async with db.read() as session:
        if origin.branches[branch] in await changesets.commits(session, thread_id):
            return
    if not (commits := await _approved_commits(origin, branch, base)):
        return
    async with db.write() as session:
        newest = commits[0].id
        # Another thread's id can start the same way, and its branch is not to be taken.
        is_known = await changesets.has_commit(session, newest)
        is_known |= newest in await changesets.commits(session, thread_id)
        if not is_known and not await outbox.find(session, CardKind.NOTICE, newest):
            await _take_up(session, await session.get_one(Thread, thread_id), branch, commits)


async def _approved_commits(origin: Origin, branch: str, base: str) -> list[Commit]:
    """Newest first. One that a person has rebased or picked has them as its committer, and so does not count."""
    if not (tip := await origin.tip(branch)):
        return []
    log = await origin.mirror.text(*LOG, f"--committer=<{COMMITTER}>", tip, *([f"^{base}"] if base else []))
    commits = (Commit(*line.split(" |", 3)) for line in log.split("\n") if line)
    return [commit for commit in commits if commit.approver]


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
    return (commit.parents, commit.tree) == (changeset.snapshot.base, changeset.snapshot.tree)


async def _person_behind(session: AsyncSession, trailer: str) -> Person | None:
    return next((person for person in await session.scalars(select(Person)) if signature(person) == trailer), None)
