"""The guards that stand between Approve and the push."""

import hashlib

from runners.coding.repository import Repository
from runners.repos import branches
from runners.repos.origin import Unreadable
from storage.models import Changeset, Json, Snapshot

MAX_COMMITS = 10


async def refusal(repository: Repository, changeset: Changeset, project_branch: str | None) -> Json | None:
    """Why the changeset should not be committed as it stands. Its fingerprint differs whenever the reasons do."""
    snapshot, report = changeset.snapshot, changeset.report or {}
    if repository.is_elsewhere(snapshot):
        return {"elsewhere": f"repository is now `{repository.project.repo}`", "fingerprint": "elsewhere"}
    is_on_own_branch = branches.is_of(changeset.thread_id, snapshot.branch)
    if project_branch and snapshot.branch != project_branch and not is_on_own_branch:
        return {"elsewhere": f"branch is now `{project_branch}`", "fingerprint": "elsewhere"}
    found: Json = {}
    if (report.get("base"), report.get("tree")) != (snapshot.base, snapshot.tree):
        found["unchecked"] = True
    try:
        read, tip = await _read_and_present(repository, snapshot)
        if tip != read:
            found["moved"] = await _movement(repository, snapshot, read, tip) | {"is_base": read == snapshot.base}
    except Unreadable as problem:
        tip, found["unreadable"] = "unreadable", problem.cause
    if not found:
        return None
    return found | {"fingerprint": hashlib.sha256(f"{changeset.id} {sorted(found)} {tip}".encode()).hexdigest()[:16]}


def is_overridden(found: Json, changeset: Changeset) -> bool:
    """An approval is for the repository and branch that its card showed, so nothing overrides a change of those."""
    return "elsewhere" not in found and found["fingerprint"] == changeset.override


def in_words(found: Json) -> str:
    reasons = {
        "elsewhere": "the project now has another repository or branch",
        "unchecked": "its files changed since they were checked",
        "moved": "the base branch changed since the coder read it",
        "unreadable": "the base branch cannot be read",
    }
    why = " and ".join(text for key, text in reasons.items() if key in found)
    return f"Not committed, since {why}. Its card shows the ways on."


async def _read_and_present(repository: Repository, snapshot: Snapshot) -> tuple[str, str]:
    """Where the branch that matters was, and is.

    What a merge brings in may have grown since. If it was rewritten, the merge would bring dropped commits back.
    """
    if snapshot.merge:
        base = await repository.origin.tip(snapshot.branch)
        if not await repository.mirror.is_ancestor(snapshot.base, base):
            return snapshot.base, base
    return snapshot.parents[0], await repository.origin.tip(snapshot.parent_branch)


async def _movement(repository: Repository, snapshot: Snapshot, read: str, tip: str) -> Json:
    mirror = repository.mirror
    if not tip:
        return {"tip": "", "rewritten": False, "count": 0, "commits": [], "overlap": []}
    since = [tip, f"^{read}"] if read else [tip]
    log = await mirror.text(
        "rev-list", "--no-commit-header", "--format=%h %s (%an)", f"--max-count={MAX_COMMITS}", *since
    )
    theirs = {path for each in await mirror.compare(read, tip) for path in (each.path, each.old_path)}
    ours = {path for file in snapshot.files for path in (file["path"], file["old_path"])}
    return {
        "tip": tip,
        "rewritten": bool(read) and not await mirror.is_ancestor(read, tip),
        "count": int(await mirror.text("rev-list", "--count", *since)),
        "commits": log.splitlines(),
        "overlap": sorted(theirs & ours),
    }
