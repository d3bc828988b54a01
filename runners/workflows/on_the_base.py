"""What has become of approved work on the base. By content, so that a squash or a rebase counts as a merge does."""

import os

from runners.repos.mirror import MAX_MERGES_TRIED, MAX_PATHS, Mirror
from storage.models import Snapshot


async def has_arrived(mirror: Mirror, base: str, head: str) -> bool:
    """Whether the base has, or once had, all that a branch with this head changed."""
    fork = await mirror.fork_point(base, head)
    return fork == head or await mirror.has_merged(base, fork, head)


async def is_taken_out(mirror: Mirror, base: str, work: Snapshot, arrival: str | None) -> bool:
    """Whether some of the work is again as it was before. A later edit of the same lines is no revert.

    Such an edit hides what was under it, so the newest commit without one decides. None before `arrival` does.
    """
    paths = {path for each in await mirror.compare(work.fork, work.tree) for path in (each.path, each.old_path)}
    asked = [base, *([f"^{work.fork}"] if work.fork else []), "--", *sorted(paths)[:MAX_PATHS]]
    newest = ("rev-list", "--first-parent", f"--max-count={MAX_MERGES_TRIED}", "--stdin")
    touching = await mirror.text(*newest, stdin=os.fsencode("".join(f"{line}\n" for line in asked)))
    for commit in dict.fromkeys([base, *touching.split()]):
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
