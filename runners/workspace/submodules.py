"""The base's submodules, fetched at their pinned commits if they are public or among the project's `extra_repos`."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from async_lru import alru_cache

from runners.errors import Problem
from runners.repos import addresses, git
from runners.repos.files import Delta
from runners.repos.mirror import Mirror, hash_of
from runners.repos.origin import Origin, pinned_ref
from runners.repos.upstream import Upstream
from runners.wording import some
from runners.workspace import public

MAX_SUBMODULES = 100
FAILURES_KEPT_SECONDS = 120
NAME_IT = "name its repository in the project's `extra_repos`"

_fetching: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)


@dataclass(frozen=True)
class Submodule:
    parent: str
    """The folder of the submodule that holds it, with a slash. Empty for the project itself."""
    path: str
    """From the project's root."""
    commit: str
    mirror: Mirror


@dataclass
class Submodules:
    fetched: list[Submodule] = field(default_factory=list)
    """Each after the one that holds it."""
    missing: dict[str, str] = field(default_factory=dict)
    """Why, and what mends it, by path."""

    @property
    def commits(self) -> dict[str, str]:
        return {each.path: each.commit for each in self.fetched}

    def not_fetched(self) -> list[str]:
        """For a report's list of what was not checked."""
        alike = defaultdict(list)
        for path, why in sorted(self.missing.items()):
            alike[why].append(path)
        return [f"submodules, which were not fetched ({some(paths, 3)}): {why}" for why, paths in alike.items()]


async def fetch(delta: Delta, address: str, extras: Iterable[Origin], folder: Path) -> Submodules:
    """`address` is the project's, and `folder` gets the mirrors of the public ones."""
    found = Submodules()
    configured = {addresses.identity(origin.source.repo): origin for origin in extras}
    tried: set[str] = set()

    async def fetch_those_of(mirror: Mirror, tree: str, parent: str, parents_address: str) -> None:
        items = await mirror.items(tree)
        declared = await _declared(mirror, tree) if items.submodules else {}
        fetching = []
        for path in items.submodules:
            if not parent and delta.new.items.get(path) != items[path]:
                continue
            if len(tried) >= MAX_SUBMODULES:
                found.missing[parent + path] = f"there are more than {MAX_SUBMODULES}"
            elif path not in declared:
                found.missing[parent + path] = "give its address in .gitmodules"
            else:
                tried.add(parent + path)
                its_address = addresses.resolved(declared[path], parents_address)
                fetching.append(fetch_one(parent, parent + path, items[path].oid, its_address))
        await asyncio.gather(*fetching)

    async def fetch_one(parent: str, path: str, commit: str, address: str) -> None:
        try:
            mirror = await _mirror_with(commit, address, configured.get(addresses.identity(address)), folder)
        except Problem as problem:
            found.missing[path] = str(problem).rstrip(".")
        else:
            found.fetched.append(Submodule(parent, path, commit, mirror))
            await fetch_those_of(mirror, commit, f"{path}/", address)

    for path in delta.new.items.submodules:
        if delta.old.items.get(path) != delta.new.items[path]:
            found.missing[path] = "the base has no such submodule, or another commit of it"
    if delta.old.items.submodules:
        mirror = delta.old.mirror
        await fetch_those_of(mirror, delta.old.tree, "", Upstream.of(mirror).address or address)
    return found


async def _declared(mirror: Mirror, tree: str) -> dict[str, str]:
    """Addresses by path."""
    values = await git.settings(mirror.folder, f"--blob={tree}:.gitmodules")
    names = [key.removesuffix(".url") for key in values if key.startswith("submodule.") and key.endswith(".url")]
    return {values.get(f"{name}.path", "").rstrip("/"): values[f"{name}.url"] for name in names}


async def _mirror_with(commit: str, address: str, extra: Origin | None, folder: Path) -> Mirror:
    if extra:
        await extra.fetch_commit(commit)
        return extra.mirror
    if not (url := addresses.over_https(address)):
        raise Problem(f"its address is not that of a public repository, so {NAME_IT}")
    mirror = Mirror(folder / hashlib.sha256(f"{url} {hash_of(commit)}".encode()).hexdigest()[:16])
    await mirror.create(hash_of(commit))
    if not await mirror.has(pinned_ref(commit)) and (why := await _failure_to_fetch(mirror.folder, url, commit)):
        raise Problem(f"{why}, so {NAME_IT}")
    return mirror


@alru_cache(ttl=FAILURES_KEPT_SECONDS)
async def _failure_to_fetch(folder: Path, url: str, commit: str) -> str | None:
    """Kept for a while, or each round of a task would wait for a host that does not answer."""
    try:
        async with _fetching[folder]:
            await public.fetch(Mirror(folder), url, commit)
    except Problem as problem:
        return problem.cause
    _failure_to_fetch.cache_invalidate(folder, url, commit)
    return None
