"""Git LFS. Aval fetches and uploads none of its files, and so has only their pointers."""

from collections.abc import Collection, Mapping

from runners.repos.mirror import SUBMODULE, Item, Mirror

LFS_POINTER = b"version https://git-lfs.github.com/spec/"


async def tracked(mirror: Mirror, tree: str, paths: Collection[str]) -> set[str]:
    """Those of the paths that the tree's attributes send to LFS."""
    if not paths or not await _is_used(mirror, await mirror.items(tree)):
        return set()
    attributes = await mirror.attributes(tree, paths, "filter")
    return {path for path in paths if attributes[path]["filter"] == "lfs"}


async def _is_used(mirror: Mirror, items: Mapping[str, Item]) -> bool:
    rules = {items[path] for path in items if path.endswith(".gitattributes")}
    oids = {item.oid for item in rules if item.mode != SUBMODULE}
    return bool(oids) and any(b"filter=lfs" in content for content in (await mirror.read(oids)).values())
