"""Builds a change's tree, and describes one. Both read every changed file, so they are work for `heavy.run_async`."""

from collections.abc import Sequence
from dataclasses import asdict

from runners.coding import damage, line_endings
from runners.coding.paths import PathPolicy, deserves_a_look
from runners.repos.mirror import SUBMODULE, Difference, Item, Mirror
from runners.workspace.checkout import Change
from storage.models import Json


async def build(
    mirror: Mirror, policy: PathPolicy, changes: Sequence[Change], base: str, on: str
) -> tuple[str, list[Json]]:
    """The tree `on` with the changes that the policy accepts, and those that it refuses."""
    accepted, refused = await policy.screen(changes, mirror, on)
    tree = await _changed(mirror, on, accepted)
    if converted := await line_endings.converted(accepted, mirror, base, tree):
        tree = await _changed(mirror, tree, converted)
    return tree, [asdict(each) for each in refused]


async def describe(mirror: Mirror, base: str, differences: Sequence[Difference]) -> list[Json]:
    """Each file with what the card should point out."""
    items = await mirror.items(base)
    written = [each for each in differences if each.mode != SUBMODULE and each.oid]
    old_oids = {each.path: items[each.old_path].oid for each in written if each.old_mode not in (None, SUBMODULE)}
    contents = await mirror.read({*old_oids.values(), *(str(each.oid) for each in written)})

    def note(file: Difference) -> str | None:
        content = contents.get(file.oid or "", b"")
        kind = deserves_a_look(file.path, file.mode, content)
        if b"\0" in content:
            return kind
        unseen = damage.remarks(contents.get(old_oids.get(file.path, ""), b""), content)
        return ", ".join(filter(None, [kind, *unseen])) or None

    return [asdict(file) | {"note": note(file)} for file in differences]


async def _changed(mirror: Mirror, tree: str, changes: Sequence[Change]) -> str:
    oids = await mirror.store([change.content for change in changes])
    items = {c.path: Item(c.mode, oid) if c.mode else None for c, oid in zip(changes, oids, strict=True)}
    return await mirror.build(tree, items)
