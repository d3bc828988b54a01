"""What has become of approved work on the base. By content, so that a squash or a rebase counts as a merge does."""

import os

from runners.repos import git
from runners.repos.mirror import MAX_MERGES_TRIED, MAX_PATHS, Mirror
from runners.wording import first_few, sendable, some
from storage.models import Snapshot

MOST_COMMITS = 8


async def has_arrived(mirror: Mirror, base: str, head: str) -> bool:
    """Whether the base has, or once had, all that a branch with this head changed."""
    fork = await mirror.fork_point(base, head)
    return fork == head or await mirror.has_merged(base, fork, head)


async def is_taken_out(mirror: Mirror, base: str, work: Snapshot, arrival: str | None) -> bool:
    """Whether some of the work is again as it was before. A later edit of the same lines is no revert.

    Such an edit hides what was under it, so the newest commit without one decides. None before `arrival` does.
    """
    paths = await _paths(mirror, work.fork, work.tree)
    since = [f"^{work.fork}"] if work.fork else []
    touching = await _touching(mirror, paths, "--first-parent", f"--max-count={MAX_MERGES_TRIED}", base, *since)
    for commit in dict.fromkeys([base, *touching]):
        if arrival and not await mirror.is_ancestor(arrival, commit):
            break
        merged, conflicts = await mirror.merge(work.fork, commit, work.tree)
        if {each.path for each in await mirror.compare(commit, merged)}.difference(conflicts):
            return True
        if not conflicts:
            break
    return False


async def adds_to(mirror: Mirror, head: str, work: Snapshot, base_before: str) -> bool:
    """Whether a branch's head has more than the work. Bringing it up to date with the base adds nothing."""
    merged, conflicts = await mirror.merge(work.fork, await mirror.fork_point(base_before, head), work.tree)
    return bool(conflicts) or merged != await mirror.tree_of(head)


async def before(mirror: Mirror, base: str, head: str, work: Snapshot) -> str:
    """A commit of the base that does not have `head` in its history, and is otherwise as late as can be."""
    if not await mirror.is_ancestor(head, base):
        return base
    own_line = await mirror.text("rev-list", "--first-parent", "--parents", f"{head}..{base}")
    for line in own_line.splitlines():
        _, parent, *merged = line.split()
        if merged and not await mirror.is_ancestor(head, parent):
            return parent
    return work.fork  # it was fast-forwarded


async def lacking(mirror: Mirror, commit: str, earlier: str) -> str:
    """In Markdown. Empty if the commit has the earlier one, or its work by a squash or a rebase."""
    fork = await mirror.fork_point(commit, earlier)
    if fork == earlier or await mirror.has_merged(commit, fork, earlier):
        return ""
    merged, conflicts = await mirror.merge(fork, commit, earlier)
    paths = sorted({*await _paths(mirror, commit, merged), *conflicts})
    return await _listed(mirror, paths, "--cherry-pick", "--right-only", f"{commit}...{earlier}")


async def besides(mirror: Mirror, base: str, work: Snapshot, own_commit: str) -> str:
    """In Markdown. Empty if the base's files are just those of the work."""
    paths = await _paths(mirror, work.tree, base)
    seen = [f"^{each}" for each in (work.base, own_commit) if each]
    return await _listed(mirror, paths, "--ignore-missing", base, *seen) if paths else ""


async def _listed(mirror: Mirror, paths: list[str], *revisions: str) -> str:
    """The end of a sentence: the files, and those of the revisions that touch them."""
    log = await _touching(mirror, paths, "--no-merges", "--no-commit-header", "--format=%h %s", *revisions)
    rows = [f"- {git.quoted(some([line]))}" for line in log[:MOST_COMMITS]]
    if len(log) > MOST_COMMITS:
        rows.append(f"- and {len(log) - MOST_COMMITS:,} more")
    files = first_few((git.quoted(sendable(path)) for path in paths), 5)
    return "\n".join([f"in {files}{':' if rows else '.'}", *rows])


async def _paths(mirror: Mirror, old: str, new: str) -> list[str]:
    return sorted({path for each in await mirror.compare(old, new) for path in (each.path, each.old_path)})


async def _touching(mirror: Mirror, paths: list[str], *arguments: str) -> list[str]:
    """The lines of `git rev-list`, for the commits that touch these files."""
    stdin = os.fsencode("".join(f"{line}\n" for line in ["--", *paths[:MAX_PATHS]]))
    return (await mirror.text("rev-list", *arguments, "--stdin", stdin=stdin)).splitlines()
