"""Makes a folder of a container answer git as a plain clone would."""

import os
import tempfile
from collections.abc import Mapping
from typing import IO

from runners.errors import Problem
from runners.remote.client import Executor
from runners.repos import history
from runners.repos.history import History
from runners.repos.mirror import Mirror, hash_of
from runners.repos.upstream import Upstream
from runners.workspace.checkout import LITTER

BEGIN = f"""
rm -rf .git
[ -n "$KEEP_OBJECTS" ] || rm -rf "$STORE/objects"
mkdir -p "$STORE/info" .git/info
for dir in "$STORE" .git; do
  git --git-dir="$dir" --work-tree=. init -q --template=
  printf '[user]\\n\\tname = Aval\\n\\temail = aval@localhost\\n' >> "$dir/config"
  echo '* -text -eol -filter -ident -working-tree-encoding' > "$dir/info/attributes"
  (set -f; printf '%s\\n' {LITTER}) > "$dir/info/exclude"
done
echo "$STORE/objects" > .git/objects/info/alternates
cat > .git/packed-refs
echo "ref: refs/heads/$BRANCH" > .git/HEAD
if [ -n "$BASE" ]; then
  mkdir -p .git/refs/remotes/origin
  echo "ref: refs/remotes/origin/$BRANCH" > .git/refs/remotes/origin/HEAD
  printf '%s %s\\n' "$BASE" "refs/heads/$BRANCH" "$BASE" "refs/remotes/origin/$BRANCH" >> .git/packed-refs
fi
"""
RECEIVE = 'cat > "$STORE/objects/pack/pack-history.$KIND"'
FILES = """
for dir in "$STORE" .git; do
  if [ -n "$BOUNDARY" ]; then echo "$BOUNDARY" > "$dir/shallow"; else rm -f "$dir/shallow"; fi
done
git --git-dir="$STORE" index-pack --stdin > /dev/null
git --git-dir="$STORE" --work-tree=. read-tree -u --reset "$TREE"
cp -p "$STORE/index" .git/index
if [ -n "$ADDRESS" ]; then
  git remote add -- origin "$ADDRESS"
  git config "branch.$BRANCH.remote" origin
  git config "branch.$BRANCH.merge" "refs/heads/$BRANCH"
fi
"""
AS_EDITS = """
cp -p "$STORE/index" .git/index
cp "$STORE/info/attributes" .git/info/attributes
if [ -n "$BASE" ]; then git update-ref HEAD "$BASE"; else git update-ref -d HEAD; fi
git reset -q --intent-to-add
"""
# The files are as they are stored, so the attributes that would have changed them on their way stay switched off.
AS_COMMIT = """
cp -p "$STORE/index" .git/index
echo '* -filter -ident -working-tree-encoding' > .git/info/attributes
tree=$(git write-tree)
if [ -z "$BASE" ]; then
  [ -n "$(git ls-tree "$tree")" ] || exit 0
  date='2000-01-01T00:00:00Z'
else
  [ "$tree" != "$(git rev-parse "$BASE^{tree}")" ] || exec git update-ref HEAD "$BASE"
  date=$(git log -1 --format=%cI "$BASE")
fi
export GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date
git update-ref HEAD "$(git commit-tree --no-gpg-sign -m 'The change under review' ${BASE:+-p "$BASE"} "$tree")"
"""
AS_SUBMODULE = """
git update-ref --no-deref HEAD "$BASE"
git -C "$PARENT" --literal-pathspecs submodule --quiet init -- "$PWD" || true
"""


class Clone:
    """Its objects are in `store`, a git directory apart from the folder's own, with an index of its own."""

    def __init__(self, executor: Executor, folder: str, store: str, max_history_bytes: int, branch: str = "") -> None:
        """Without a `branch`, it is on the one that the mirror has noted."""
        self._executor = executor
        self._folder = folder
        self._store = store
        self._max_history_bytes = max_history_bytes
        self._branch = branch
        self._history: History | None = None
        self._base = ""
        self._held: set[str] = set()
        """Commits, trees and tags."""

    async def put(self, mirror: Mirror, base: str, tree: str) -> None:
        """The history of `base`, and the files of `tree`. Sends only what the clone lacks."""
        if not await self._can_grow_to(mirror, base):
            self._history = None
            self._held = set()
        self._base = base
        if base and not self._history:
            async with history.packed(mirror, base, self._max_history_bytes) as (self._history, pack, index):
                tags = await self._begin(mirror, base, tree)
                await self._run(RECEIVE, {"KIND": "pack"}, pack)
                await self._run(RECEIVE, {"KIND": "idx"}, index)
                self._held = {self._history.commit, await mirror.tree_of(self._history.commit)}
        else:
            tags = await self._begin(mirror, base, tree)
        boundary = self._history.boundary if self._history else []
        wanted = {base, tree, *tags.values()} - {""}
        upstream = Upstream.of(mirror)
        branch = self._branch or upstream.branch
        env = {"TREE": tree, "BOUNDARY": "\n".join(boundary), "BRANCH": branch, "ADDRESS": upstream.address}
        with tempfile.TemporaryFile() as more:
            await history.pack_more(mirror, wanted, self._held, boundary, more)
            await self._run(FILES, env, more)
        self._held = {base, await mirror.tree_of(base), tree} - {""}

    async def show(self, as_commit: bool) -> None:
        """Gives the folder's own git the files that the store's index has."""
        await self._run(AS_COMMIT if as_commit else AS_EDITS, {})

    async def show_as_submodule_of(self, parent: str) -> None:
        await self.show(as_commit=True)
        await self._run(AS_SUBMODULE, {"PARENT": parent})

    async def _can_grow_to(self, mirror: Mirror, base: str) -> bool:
        if not self._history or not self._history.can_grow_to(base):
            return False
        return all([await mirror.has(each) for each in self._held])

    async def _begin(self, mirror: Mirror, base: str, tree: str) -> dict[str, str]:
        """Gives the tags."""
        tags = await history.tags(mirror, base, self._history) if base and self._history else {}
        refs = "".join(f"{oid} refs/tags/{name}\n" for name, oid in tags.items())
        env = {
            "GIT_DEFAULT_HASH": hash_of(tree),
            "GIT_DEFAULT_REF_FORMAT": "files",
            "BRANCH": self._branch or Upstream.of(mirror).branch,
        }
        await self._run(BEGIN, env | {"KEEP_OBJECTS": "yes" if self._held else ""}, os.fsencode(refs))
        return tags

    async def _run(self, script: str, env: Mapping[str, str], stdin: bytes | IO[bytes] = b"") -> None:
        env = {"STORE": self._store, "BASE": self._base, **env}
        result = await self._executor.run(f"set -e\n{script}", cwd=self._folder, env=env, stdin=stdin, timeout=900)
        if not result.ok:
            raise Problem(
                f"The repository could not be cloned into the container: {result.text.strip()[-500:]}",
                "The image needs bash, git and python3, and the repository must fit `coders.disk_mb`.",
            )
