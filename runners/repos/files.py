"""The two trees that are compared, read from the mirror."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from runners.repos import git
from runners.repos.lfs import LFS_POINTER
from runners.repos.mirror import EXECUTABLE, FILE, Difference, Listing, Mirror


def folders_of(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


@dataclass(eq=False, repr=False)
class Files:
    mirror: Mirror
    tree: str
    items: Listing
    _blobs: dict[str, bytes] = field(default_factory=dict, init=False)

    def __contains__(self, path: object) -> bool:
        return path in self.items

    @cached_property
    def folders(self) -> set[str]:
        return {""} | folders_of(self.items)

    async def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Those of the paths that are regular files here."""
        found = {path: self.items[path] for path in paths if path in self.items}
        oids = {path: item.oid for path, item in found.items() if item.mode in (FILE, EXECUTABLE)}
        if unread := set(oids.values()) - self._blobs.keys():
            self._blobs |= await self.mirror.read(unread)
        return {path: self._blobs[oid] for path, oid in oids.items()}

    async def text(self, path: str) -> str:
        return (await self.read([path])).get(path, b"").decode("utf-8-sig", errors="replace")

    async def containing(self, words: Iterable[str]) -> list[str]:
        """The text files in which any of the words occurs."""
        patterns = "".join(f"{word}\n" for word in words if word).encode(errors="surrogateescape")
        if not patterns:
            return []
        ran = await git.attempt(self.mirror.folder, "grep", "-lzIF", "-f", "-", self.tree, stdin=patterns)
        if ran.status not in (0, 1):
            raise git.GitFailed(f"git grep: {ran.stderr}")
        return [line.partition(":")[2] for line in git.fields(ran.stdout)]

    async def lfs_pointers(self) -> list[str]:
        suspects = await self.read(await self.containing([LFS_POINTER.decode()]))
        return [path for path, content in suspects.items() if content.startswith(LFS_POINTER)]


@dataclass(frozen=True)
class Delta:
    old: Files
    new: Files
    differences: list[Difference]

    @classmethod
    async def between(cls, mirror: Mirror, base: str, tree: str) -> "Delta":
        old = Files(mirror, await mirror.tree_of(base), await mirror.items(base))
        new = Files(mirror, tree, await mirror.items(tree))
        return cls(old, new, await mirror.compare(base, tree))

    @cached_property
    def written(self) -> dict[str, str]:
        """Each added or changed file, with the path that it had on the base."""
        return {difference.path: difference.old_path for difference in self.differences if difference.mode}

    @cached_property
    def renamed(self) -> dict[str, str]:
        """New paths by old."""
        return {old: new for new, old in self.written.items() if old != new}

    @cached_property
    def removed(self) -> list[str]:
        """Paths that are no more, renamed ones too."""
        return [path for path in self.old.items if path not in self.new]

    @cached_property
    def touched(self) -> list[str]:
        return [*self.written, *self.removed]
