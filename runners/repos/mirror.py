"""The review mirror: a bare repository in which trees are built, compared and merged. It is a cache.

A `base` is a commit id, or "" for a repository without commits.
"""

import asyncio
import hashlib
import io
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, KeysView, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from async_lru import alru_cache

from runners import heavy
from runners.repos import git

FILE, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"
MAX_PATHS = 1000
MAX_MERGES_TRIED = 30
DIFF = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")
OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Item(NamedTuple):
    mode: str
    oid: str


class Listing(Mapping[str, Item]):
    """A tree's files, by path. It holds only strings: 100,000 objects would be slow to make, and to collect."""

    def __init__(self, output: bytes) -> None:
        rows = (line.partition("\t") for line in git.fields(output))
        self._rows = {path: about for about, _, path in rows}
        self.submodules = [path for path, about in self._rows.items() if about.startswith(SUBMODULE)]

    def __getitem__(self, path: str) -> Item:
        mode, _, oid = self._rows[path].split()
        return Item(mode, oid)

    def __contains__(self, path: object) -> bool:
        return path in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def keys(self) -> KeysView[str]:
        return self._rows.keys()


@dataclass(frozen=True)
class Difference:
    """How one file differs between two trees. `mode` and `oid` are None for a deleted file."""

    path: str
    status: str
    """`A`dded, `M`odified, `D`eleted, `R`enamed, or of another `T`ype."""
    old_path: str
    old_mode: str | None
    mode: str | None
    oid: str | None
    added: int
    removed: int


async def _listing(folder: Path, tree: str) -> Listing:
    output = await git.run(folder, "ls-tree", "-rz", tree)
    return await heavy.run(Listing, output, size=output.count(b"\0"))


_kept_listing = alru_cache(maxsize=16)(_listing)
_creating: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)


class Mirror:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def hash_name(self) -> str:
        return "sha256" if b"objectformat = sha256" in (self.folder / "config").read_bytes() else "sha1"

    @property
    def empty_tree(self) -> str:
        return hashlib.new(self.hash_name, b"tree 0\0").hexdigest()

    async def create(self, hash_name: str | None = None) -> None:
        """One that was made for another hash than the given one is begun again."""
        async with _creating[self.folder]:  # git writes HEAD before the repository is whole
            if hash_name and (self.folder / "config").exists() and self.hash_name != hash_name:
                await asyncio.to_thread(shutil.rmtree, self.folder)
            if not all((self.folder / part).exists() for part in ("HEAD", "config", "objects", "refs")):
                self.folder.mkdir(parents=True, exist_ok=True)
                options = ["--template=", "--initial-branch=unused"]
                env = {"GIT_DEFAULT_HASH": hash_name or "sha1"}
                await git.run(self.folder, "init", "--quiet", "--bare", *options, env=env)

    async def text(self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return (await git.run(self.folder, *arguments, stdin=stdin, env=env)).decode(errors="replace").strip()

    async def has(self, name: str) -> bool:
        return (await git.attempt(self.folder, "cat-file", "-e", name or self.empty_tree)).status == 0

    async def is_ancestor(self, commit: str, of: str) -> bool:
        return (await git.attempt(self.folder, "merge-base", "--is-ancestor", commit, of)).status == 0

    async def fork_point(self, one: str, other: str) -> str:
        """The newest commit that both have, or "" if they share none."""
        return (await git.attempt(self.folder, "merge-base", one, other)).stdout.decode().strip()

    async def tree_of(self, base: str) -> str:
        return await self.text("rev-parse", f"{base}^{{tree}}") if base else self.empty_tree

    async def items(self, tree: str) -> Listing:
        """Every file of a tree or a base, by path."""
        if OBJECT_ID.fullmatch(tree):  # only what an id names never changes
            return await _kept_listing(self.folder, tree)
        return await _listing(self.folder, tree or self.empty_tree)

    async def attributes(self, tree: str, paths: Collection[str], *names: str) -> dict[str, dict[str, str]]:
        """What the tree's .gitattributes files say of each path: `set`, `unset`, `unspecified` or a value."""
        with tempfile.TemporaryDirectory() as folder:  # the mirror's own attributes would override the tree's
            scratch = Path(folder)
            await Mirror(scratch).create(self.hash_name)
            env = {"GIT_OBJECT_DIRECTORY": str(self.folder / "objects")}
            await git.run(scratch, "read-tree", await self.tree_of(tree), env=env)
            asked = b"".join(os.fsencode(f"{path}\0") for path in paths)
            output = await git.run(scratch, "check-attr", "--cached", "-z", "--stdin", *names, stdin=asked, env=env)
        rows = git.fields(output)
        found: dict[str, dict[str, str]] = {path: {} for path in paths}
        for path, name, value in zip(rows[::3], rows[1::3], rows[2::3], strict=True):
            found[path][name] = value
        return found

    async def sizes(self, oids: Collection[str]) -> dict[str, int]:
        answer = await self.text("cat-file", "--batch-check=%(objectsize)", stdin=_lines(oids))
        return dict(zip(oids, map(int, answer.split()), strict=True))

    async def read(self, oids: Collection[str]) -> dict[str, bytes]:
        stream = io.BytesIO(await git.run(self.folder, "cat-file", "--batch", stdin=_lines(oids)))
        contents = {}
        for oid in oids:
            size = int(stream.readline().split()[2])
            contents[oid] = stream.read(size)
            stream.read(1)  # the newline after it
        return contents

    async def read_through_links(self, tree: str, path: str) -> bytes | None:
        """None if the path leads to no file inside the tree."""
        wanted = os.fsencode(f"{tree}:{path}\n")
        answer = await git.run(self.folder, "cat-file", "--batch", "--follow-symlinks", stdin=wanted)
        header, _, content = answer.partition(b"\n")
        return content[:-1] if header.split()[1] == b"blob" else None

    async def store(self, contents: Collection[bytes]) -> list[str]:
        """Writes blobs, and gives their ids in the same order."""
        script = b"".join(
            b"blob\nmark :1\ndata %d\n%b\nget-mark :1\n" % (len(content), content) for content in contents
        )
        return (await self.text("fast-import", "--quiet", stdin=script)).split()

    async def build(self, on: str, items: Mapping[str, Item | None]) -> str:
        """The tree that comes of putting these files into another. None removes a file."""
        gone = Item("0", "0" * len(self.empty_tree))
        ordered = sorted(items.items(), key=lambda pair: pair[1] is not None)
        lines = b"".join(os.fsencode(f"{' '.join(item or gone)}\t{path}\0") for path, item in ordered)
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            await git.run(self.folder, "read-tree", on or self.empty_tree, env=env)
            await git.run(self.folder, "update-index", "-z", "--index-info", stdin=lines, env=env)
            return await self.text("write-tree", env=env)

    async def compare(self, old: str, new: str) -> list[Difference]:
        output = await git.run(self.folder, *DIFF, "-z", "--raw", "--numstat", old or self.empty_tree, new)
        parts = iter(git.fields(output))
        raw = []
        counts = []
        for part in parts:
            if part.startswith(":"):
                old_mode, mode, _, oid, status = part[1:].split()
                old_path = next(parts)
                path = next(parts) if status[0] == "R" else old_path
                raw.append((path, status[0], old_path, _unless_zero(old_mode), _unless_zero(mode), _unless_zero(oid)))
            else:
                added, removed, path = part.split("\t", 2)
                counts.append((int(added.strip("-") or 0), int(removed.strip("-") or 0)))
                if not path:  # a rename: its two paths follow
                    next(parts), next(parts)
        return [Difference(*file, *count) for file, count in zip(raw, counts, strict=True)]

    async def patch(self, old: str, new: str, *options: str) -> bytes:
        return await git.run(self.folder, *DIFF, "--patch", *options, old or self.empty_tree, new)

    async def has_merged(self, base: str, fork: str, work: str) -> bool:
        """Whether `base` has, or once had, what `work` changed in `fork`. By content, so that a squash counts too."""
        paths = {path for each in await self.compare(fork, work) for path in (each.path, each.old_path)}
        since = [base, f"^{fork}"] if fork else [base]
        stdin = _lines([*since, "--", *sorted(paths)[:MAX_PATHS]])
        touching = await self.text("rev-list", "--first-parent", "--reverse", "--stdin", stdin=stdin) if base else ""
        for commit in dict.fromkeys([base, *touching.split()[:MAX_MERGES_TRIED]]):
            merged, conflicts = await self.merge(fork, commit, work)
            if not conflicts and merged == await self.tree_of(commit):
                return True
        return False

    async def merge(self, ancestor: str, base: str, work: str) -> tuple[str, list[str]]:
        """Carries what `work` changed in `ancestor` over to `base`. Gives the tree, and the paths in conflict.

        The three get a history of their own, so it does not matter whether the base was force-pushed.
        """
        root = await self.commit(await self.tree_of(ancestor), "", "ancestor")
        sides = [await self.commit(await self.tree_of(side), root, "side") for side in (base, work)]
        return await self.merge_commits(*sides)

    async def merge_commits(self, *sides: str) -> tuple[str, list[str]]:
        """As `merge`, but by the two commits' own history, as a forge does. This is why Aval needs git 2.38."""
        options = ("--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories")
        ran = await git.attempt(self.folder, "merge-tree", *options, *sides)
        if ran.status not in (0, 1) or not ran.stdout:
            raise git.GitFailed(f"git merge-tree: {ran.stderr}")
        tree, *conflicts = git.fields(ran.stdout)
        return tree, conflicts

    async def commit(self, tree: str, parent: str, message: str, env: Mapping[str, str] | None = None) -> str:
        parents = ("-p", parent) if parent else ()
        return await self.text("commit-tree", "--no-gpg-sign", tree, *parents, stdin=message.encode(), env=env)

    async def keep(self, branch: str, base: str, tree: str) -> None:
        """Commits work to a branch of the mirror, which also keeps its objects from being collected."""
        await self.text("update-ref", f"refs/heads/{branch}", await self.commit(tree, base, "Work so far"))


def hash_of(oid: str) -> str:
    return "sha256" if len(oid) == 64 else "sha1"


def remove_stale_locks(folder: Path) -> None:
    """In all mirrors under the folder, before any is used. A git that died with Aval would block its ref for ever."""
    for parent, folders, files in os.walk(folder):
        if "HEAD" in files and "objects" in folders:
            folders.remove("objects")
        for name in files:
            if name.endswith(".lock"):
                Path(parent, name).unlink(missing_ok=True)


def _lines(lines: Collection[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _unless_zero(field: str) -> str | None:
    return field if field.strip("0") else None
