"""A commit's history, packed for a clone. Making and indexing a pack is slow, so a mirror keeps its last one."""

import asyncio
import json
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from runners.repos import git
from runners.repos.mirror import Mirror
from runners.repos.upstream import TAGS

FEW_COMMITS = 20
MAX_COMMITS_BEHIND = 200

_packing: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)


@dataclass(frozen=True)
class History:
    commit: str
    boundary: list[str]
    """The commits whose parents are left out."""
    max_bytes: int
    fits: bool
    """Whether all that the mirror has of it is within `max_bytes`."""

    def can_grow_to(self, commit: str) -> bool:
        """What is added to a shallow history may need the part that was left out."""
        return commit == self.commit or not self.boundary


@asynccontextmanager
async def packed(mirror: Mirror, commit: str, max_bytes: int) -> AsyncIterator[tuple[History, IO[bytes], IO[bytes]]]:
    """The history of the commit or of a near ancestor, with its pack and that pack's index."""
    folder = mirror.folder / "history"
    async with _packing[folder]:
        history = _kept(folder, max_bytes)
        if history and history.commit != commit and not await mirror.is_ancestor(history.commit, commit):
            history = None
        if not history or not await _is_near(mirror, history, commit):
            history = await _measured(mirror, commit, max_bytes, may_fit=not history or history.fits)
            await _keep(mirror, history, folder)
        pack = (folder / "pack").open("rb")  # an open file outlasts its replacement
        index = (folder / "idx").open("rb")
    with pack, index:
        yield history, pack, index


async def pack_more(
    mirror: Mirror, wanted: Iterable[str], held: Iterable[str], boundary: Collection[str], into: IO[bytes]
) -> None:
    """Writes what is wanted, without the commits and trees that the clone holds."""
    revisions = _revisions([*wanted, *(f"^{each}" for each in held)], boundary)
    await git.run(mirror.folder, "pack-objects", "--revs", "--stdout", "--quiet", stdin=revisions, into=into)


async def tags(mirror: Mirror, commit: str, history: History) -> dict[str, str]:
    """The object of each tag that a clone with this history reaches from the commit."""
    columns = "--format=%(refname:lstrip=2) %(objectname) %(*objectname)"
    listing = await git.run(mirror.folder, "for-each-ref", f"--merged={commit}", columns, TAGS)
    rows = [line.split() for line in listing.splitlines()]
    if rows and not history.fits:
        reached = (await _walk(mirror, commit, history.boundary)).stdout
        rows = [row for row in rows if row[-1] in reached]
    return {os.fsdecode(name): oid.decode() for name, oid, *_ in rows}


def _kept(folder: Path, max_bytes: int) -> History | None:
    try:
        history = History(**json.loads((folder / "about").read_text()))
    except (FileNotFoundError, ValueError):
        return None
    return history if history.max_bytes == max_bytes else None


async def _is_near(mirror: Mirror, history: History, commit: str) -> bool:
    if history.commit == commit:
        return True
    behind = int(await mirror.text("rev-list", "--count", f"{history.commit}..{commit}"))
    return history.can_grow_to(commit) and behind <= MAX_COMMITS_BEHIND


async def _measured(mirror: Mirror, commit: str, max_bytes: int, may_fit: bool) -> History:
    """The first that fits: all of it, all since the nearest tag, a few commits, or the commit alone."""

    async def fits(boundary: list[str]) -> bool:
        size = await _walk(mirror, commit, boundary, "--objects", "--disk-usage")
        return not size.status and int(size.stdout) <= max_bytes  # a partial clone lacks old files

    if may_fit and await fits(boundary := await _boundary(mirror, commit)):
        return History(commit, boundary, max_bytes, fits=True)
    shorter = [f"--max-count={FEW_COMMITS}"]
    if tagged := await _nearest_tagged(mirror, commit):
        shorter.insert(0, f"^{tagged}^@")
    for limit in shorter:
        if await fits(boundary := await _boundary(mirror, commit, limit)):
            return History(commit, boundary, max_bytes, fits=False)
    return History(commit, [commit], max_bytes, fits=False)


async def _nearest_tagged(mirror: Mirror, commit: str) -> str:
    """An annotated tag goes first, since a plain `git describe` knows no other."""
    newest_first = (await mirror.text("rev-list", commit)).split()
    for column in ("%(*objectname)", "%(objectname)"):
        tagged = set((await mirror.text("for-each-ref", f"--format={column}", TAGS)).split())
        if found := next((each for each in newest_first if each in tagged), None):
            return found
    return ""


async def _boundary(mirror: Mirror, commit: str, *limits: str) -> list[str]:
    """Where the limits cut the history off, or the origin's own ends."""
    cut = _cut(mirror)
    if not cut and not limits:
        return []
    listed = (await mirror.text("rev-list", "--boundary", commit, *limits)).split()
    return [each.removeprefix("-") for each in listed if each.startswith("-") or each in cut]


def _cut(mirror: Mirror) -> set[str]:
    shallow = mirror.folder / "shallow"
    return set(shallow.read_text().split()) if shallow.exists() else set()


async def _walk(mirror: Mirror, commit: str, boundary: list[str], *options: str) -> git.Ran:
    with tempfile.NamedTemporaryFile("w") as shallow:
        shallow.writelines(f"{each}\n" for each in boundary)
        shallow.flush()
        return await git.attempt(mirror.folder, "rev-list", *options, commit, env={"GIT_SHALLOW_FILE": shallow.name})


async def _keep(mirror: Mirror, history: History, folder: Path) -> None:
    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
    await asyncio.to_thread(folder.mkdir)
    command = ("-c", "pack.packSizeLimit=0", "pack-objects", "--revs", "--quiet", "--delta-base-offset")
    name = await mirror.text(*command, str(folder / "new"), stdin=_revisions([history.commit], history.boundary))
    for kind in ("pack", "idx"):
        (folder / f"new-{name}.{kind}").rename(folder / kind)
    (folder / "about").write_text(json.dumps(asdict(history)))


def _revisions(wanted: Iterable[str], boundary: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in (*(f"--shallow {each}" for each in boundary), *wanted)).encode()
