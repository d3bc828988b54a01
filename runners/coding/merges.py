"""Merging the base into a thread's branch.

The version that does it has the base's commit as its base, so its diff is the whole pull request as it will stand, and
it is checked as that. Its commit has both parents. Nothing is rewritten, so commits of other people stay.
"""

from collections.abc import Sequence

from runners.coding.paths import PathPolicy
from runners.errors import Problem
from runners.repos import git
from runners.repos.mirror import EXECUTABLE, FILE, Mirror
from storage.models import Snapshot


class Unresolvable(Problem):
    """A conflict that only a person can resolve."""


async def by_git_alone(mirror: Mirror, snapshot: Snapshot, work: str | None = None) -> str:
    """The tree before anyone resolved a conflict. `work` is a tree that stands in for the thread's branch."""
    own, base = snapshot.parents
    tree, _ = await mirror.merge(await mirror.fork_point(own, base), base, work or own)
    return tree


async def require_resolvable(mirror: Mirror, policy: PathPolicy, tree: str, paths: Sequence[str]) -> None:
    """Or the version would hold conflict markers, or silently take one side."""
    items = await mirror.items(tree)
    files = {path: items[path] for path in paths if path in items}
    contents = await mirror.read({item.oid for item in files.values() if item.mode in (FILE, EXECUTABLE)})
    for path in paths:
        reason = policy.refusal_of_path(path)
        if path in files and b"\0" in contents.get(files[path].oid, b"\0"):
            reason = "it is not a text file"
        if reason:
            cause = f"The coder may not resolve the conflict in {git.quoted(path)}, because {reason}."
            raise Unresolvable(cause, "Merge the base in by hand, and push. Aval goes on from that.")
