"""Finds a thread's commits that the origin has and the database lacks, as after a restore from a backup."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from runners.coding.origin import Origin
from storage import changesets, outbox
from storage.database import Database
from storage.models import Changeset, ChangesetState, Person, Thread

FORMAT = "%H |%T |%P |%(trailers:key=Approved-by,valueonly,separator=%x20)"
LOG = ("rev-list", "--no-commit-header", "--max-count=50", f"--format={FORMAT}")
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


async def adopt(db: Database, origin: Origin, thread_id: str, branches: Iterable[str]) -> None:
    """Makes such a branch, among the origin's, the thread's own, and tells the thread."""
    async with db.read() as session:
        known = await changesets.branches(session, thread_id)
    # A thread's first branch has no number, and each later one that of the version which began it.
    named = (re.fullmatch(rf"aval/(?:.*-)?{thread_id[:6]}(?:-v(\d+))?", branch) for branch in branches)
    numbers = {found[0]: int(found[1] or 0) for found in named if found}
    if not numbers or (branch := max(numbers, key=numbers.__getitem__)) in known:
        return
    if not (commits := await _approved_commits(origin, branch)):
        return
    async with db.write() as session:
        if branch not in await changesets.branches(session, thread_id):
            await _take_up(session, await session.get_one(Thread, thread_id), branch, commits)


async def _approved_commits(origin: Origin, branch: str) -> list[Commit]:
    """Newest first."""
    if not (tip := await origin.tip(branch)):
        return []
    log = await origin.mirror.text(*LOG, tip)
    commits = (Commit(*line.split(" |", 3)) for line in log.split("\n"))
    return [commit for commit in commits if commit.approver]


async def _take_up(session: AsyncSession, thread: Thread, branch: str, commits: list[Commit]) -> None:
    ahead = f"⚠️ The origin is ahead of Aval: this thread has already committed to `{branch}`. {RESTORED}"
    waiting = await changesets.latest(session, thread.id)
    if waiting and waiting.state not in (ChangesetState.REVIEW, ChangesetState.COMMITTING):
        waiting = None
    same = next((commit for commit in commits if waiting and _is_commit_of(commit, waiting)), None)
    approver = await _person_behind(session, same.approver) if same else None
    if waiting and same and approver:
        outbox.notice(session, thread.id, f"{ahead} v{waiting.version} is there, and is not committed again.")
        await changesets.committed(session, waiting, {"commit": same.id, "branch": branch, "by": approver.id})
        return
    older = f"v{waiting.version} is older, and can no longer be approved. " if waiting else ""
    outbox.notice(session, thread.id, f"{ahead} {older}Work goes on from that branch: say here what it still lacks.")
    await changesets.overtaken(session, thread, waiting, branch)


def _is_commit_of(commit: Commit, changeset: Changeset) -> bool:
    return (commit.parents, commit.tree) == (changeset.snapshot.base, changeset.snapshot.tree)


async def _person_behind(session: AsyncSession, trailer: str) -> Person | None:
    return next((person for person in await session.scalars(select(Person)) if signature(person) == trailer), None)
