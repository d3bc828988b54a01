"""The coder's file tools. A write that the path policy would refuse is refused at once."""

import posixpath
from pathlib import PurePosixPath

from runners.coding import editing, ignored, module_paths
from runners.coding.keeper import Keeper
from runners.coding.mirror import FILE
from runners.coding.paths import PathPolicy
from runners.coding.workspace import MAX_FILE_BYTES, Change, Workspace
from runners.errors import Problem
from runners.evidence.odoo.modules import MANIFEST
from runners.sandbox.engine import WORKSPACE
from runners.teams.masking import Masker, is_code

PAGE_CHARACTERS = 40_000


class Files:
    def __init__(self, workspace: Workspace, policy: PathPolicy, masker: Masker, keeper: Keeper) -> None:
        self._workspace, self._policy, self._masker = workspace, policy, masker
        self._keeper = keeper

    async def read(self, path: str, from_line: int) -> str:
        content = await self._content(path)
        if b"\0" in content:
            raise Problem(f"{path} is a binary file of {len(content):,} bytes.")
        text = self._masker.mask(content.decode(errors="replace").replace("\r\n", "\n"), source_code=is_code(path))
        rest = "\n".join(text.split("\n")[from_line - 1 :])
        if len(rest) <= PAGE_CHARACTERS:
            return rest
        page = rest[:PAGE_CHARACTERS].rpartition("\n")[0] or rest[:PAGE_CHARACTERS]
        next_line = from_line + page.count("\n") + 1
        return f"{page}\n[The file goes on: read it with from_line={next_line}.]"

    async def write(self, path: str, text: str) -> str:
        path = await self._writable(path)
        existing = await self._workspace.read(path)
        before = existing.output if existing.ok else b""
        return await self._put(path, before, editing.with_endings_of(before, text))

    async def edit(self, path: str, old: str, new: str) -> str:
        path = await self._writable(path)
        before = await self._content(path)
        return await self._put(path, before, editing.replace_once(before, old, new))

    async def _content(self, path: str) -> bytes:
        result = await self._workspace.read(path)
        if result.dropped:
            raise Problem(f"{path} is larger than {MAX_FILE_BYTES // 10**6} MB.", "Look at parts of it with bash.")
        if not result.ok:
            raise Problem(f"{path} cannot be read:{result.text.rpartition(':')[2]}")
        return result.output

    async def _writable(self, path: str) -> str:
        path = posixpath.normpath(path).removeprefix(f"{WORKSPACE}/")
        if reason := self._policy.refusal_of_path(path):
            raise Problem(f"Refused: {path} cannot be changed, because {reason}.")
        if self._policy.needs_a_module(path) and (
            reason := module_paths.refusal_of_place(path, await self._manifests(path))
        ):
            advice = "For a new module, write its manifest first." if reason == module_paths.OUTSIDE else ""
            raise Problem(f"Refused: {path} cannot be changed, because {reason}.", advice)
        return path

    async def _manifests(self, path: str) -> list[str]:
        above = (str(folder / MANIFEST) for folder in PurePosixPath(path).parents)
        return [manifest for manifest in above if (await self._workspace.read(manifest)).ok]

    async def _put(self, path: str, before: bytes, after: bytes) -> str:
        change = Change(path, FILE, after, too_large=len(after) > MAX_FILE_BYTES)
        reason = self._policy.refusal(change, Change(path, FILE, before))
        if not reason and not before:
            reason = await self._policy.refusal_of_new_file(change)
        if reason:
            raise Problem(f"Refused: {path} cannot be written, because {reason}.")
        result = await self._workspace.write(path, after)
        if not result.ok:
            raise Problem(f"{path} cannot be written: {result.text}")
        if await self._workspace.is_ignored(path):
            self._keeper.known_to_be_ignored.add(path)
            return f"Wrote {path}, but it will not be part of the changeset: {ignored.REASON}."
        return f"Wrote {path}."
