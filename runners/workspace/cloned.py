"""A clone inside a container. Git objects go in and file contents come out; nothing is mounted."""

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import PurePosixPath
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt

from runners.config.settings import Service
from runners.errors import Problem
from runners.remote.channel import far_source
from runners.remote.client import OUTPUT_CAP
from runners.remote.result import Result
from runners.repos import git
from runners.repos.mirror import Mirror
from runners.sandbox import services
from runners.sandbox.engine import PRIVATE, WORKSPACE, Container
from runners.sandbox.refusals import Refused
from runners.workspace.checkout import MAX_FILE_BYTES, MAX_KEPT_BYTES, MAX_KEPT_FILES, Change, Collected
from runners.workspace.cloning import Clone
from runners.workspace.submodules import Submodule

UNREADABLE = "The coder's files could not be read from its container"

HISTORY_SHARE = 4
"""The history may fill one part in so many of `coders.disk_mb`, and the submodules' histories another."""
GIT_DIR = f"{PRIVATE}/git"
"""Aval's git directory is apart from the workspace's, so what a coder does with git cannot hide its changes."""
MODULES = f"{PRIVATE}/modules"
GIT = f"git --git-dir={GIT_DIR} --work-tree=."
IGNORE_UNTRACKED = rf"""
{GIT} ls-files -z --others --directory --no-empty-directory --exclude-standard | tr '\n\0' '?\n' |
  sed 's/[][*\\ ]/\\&/g; s|^|/|' > {PRIVATE}/made
cat {PRIVATE}/made | tee -a .git/info/exclude >> {GIT_DIR}/info/exclude
touch {GIT_DIR}/info/exclude
"""


class _File(BaseModel):
    path: Any  # not `str`, which pydantic would refuse for a name that is not UTF-8
    mode: Literal["100644", "100755", "120000", "160000"] | None
    length: NonNegativeInt = 0
    too_large: bool = False


class _Collected(BaseModel):
    files: list[_File]
    left_out: int
    sizes: list[tuple[Any, NonNegativeInt]]
    ignored: list[Any]
    ignored_folders: list[Any]


class ClonedWorkspace:
    def __init__(
        self,
        container: Container,
        env: dict[str, str],
        submodules: Sequence[Submodule] = (),
        history: str = "",
        branch: str = "",
    ) -> None:
        """`history` is the commit whose history it gets when there is no base."""
        self.container = container
        self.executor = container.executor
        self.env = env
        self.setup_failure: str | None = None
        self.services_down: list[str] = []
        self.refused_so_far: dict[str, str] = {}
        self.holds_a_setup = False
        """Whether the project's setup has left files here, which are no part of any change."""
        self._submodules = submodules
        self._history = history
        room = container.engine.limits.disk_mb * 2**20 // HISTORY_SHARE
        self._clone = Clone(self.executor, WORKSPACE, GIT_DIR, room, branch)
        self._inner_clones = [
            Clone(self.executor, f"{WORKSPACE}/{submodule.path}", f"{MODULES}/{number}", room // len(submodules))
            for number, submodule in enumerate(submodules)
        ]
        self._base = ""
        self._tree = ""
        self._as_commit = False

    async def check_out(self, mirror: Mirror, base: str, tree: str, as_commit: bool = False) -> None:
        is_new = (base, tree) != (self._base, self._tree)
        if is_new:
            await self._put(mirror, base or self._history, tree)
        if is_new or as_commit != self._as_commit:
            await self._show(as_commit)
        self._base = base
        self._tree = tree
        self._as_commit = as_commit

    async def _show(self, as_commit: bool) -> None:
        await self._clone.show(as_commit)

    async def _put(self, mirror: Mirror, base: str, tree: str) -> None:
        await self._clone.put(mirror, base, tree)
        for submodule, clone in zip(self._submodules, self._inner_clones, strict=True):
            await clone.put(submodule.mirror, submodule.commit, await submodule.mirror.tree_of(submodule.commit))
            await clone.show_as_submodule_of(f"{WORKSPACE}/{submodule.parent}")
        if self.holds_a_setup:
            await self.executor.run(IGNORE_UNTRACKED, cwd=WORKSPACE)

    def service(self, name: str, service: Service) -> AbstractAsyncContextManager[None]:
        return services.running(self.container, name, service)

    async def answers(self) -> bool:
        await self.refused()  # which asks its proxy
        return (await self.executor.run(["true"])).ok

    async def refused(self) -> Refused:
        new = await self.container.refusals.read_new() if self.container.refusals else {}
        self.refused_so_far |= new
        return new

    async def rewritten(self) -> list[str]:
        result = await self.executor.run(f"{GIT} ls-files -z --modified", cwd=WORKSPACE, timeout=300)
        return git.fields(result.output) if result.ok else ["(they could not be compared)"]

    async def replace(self, files: Mapping[str, bytes | None]) -> None:
        for path, content in files.items():
            if content is None:
                await self.executor.run(["rm", "-f", "--", path], cwd=WORKSPACE)
            else:
                await self.write(path, content)
        await self._note_replaced(list(files))

    async def _note_replaced(self, paths: Sequence[str]) -> None:
        await self.executor.run([*GIT.split(), "update-index", "--add", "--remove", "--", *paths], cwd=WORKSPACE)
        await self._clone.show(self._as_commit)

    async def bash(self, command: str, timeout: float = 120, cap: int = OUTPUT_CAP) -> Result:
        return await self.executor.run(command, cwd=WORKSPACE, env=self.env, timeout=timeout, cap=cap)

    async def read(self, path: str, cap: int = MAX_FILE_BYTES) -> Result:
        return await self.executor.run(["head", "-c", str(cap + 1), "--", path], cwd=WORKSPACE, cap=cap, timeout=20)

    async def write(self, path: str, content: bytes) -> Result:
        script = 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"'
        return await self.executor.run(["bash", "-c", script, "write", path], cwd=WORKSPACE, stdin=content, timeout=20)

    async def beside(self, path: str) -> list[str]:
        folders = [f"./{folder}" for folder in PurePosixPath(path).parents]
        script = 'shopt -s nullglob dotglob; for folder; do printf "%s\\0" "$folder"/*; done'
        command = ["bash", "-c", script, "beside", *folders]
        result = await self.executor.run(command, cwd=WORKSPACE, cap=MAX_FILE_BYTES)
        return [name.removeprefix("./").removeprefix("./") for name in git.fields(result.output) if name]

    async def is_ignored(self, path: str) -> bool:
        command = ["git", f"--git-dir={GIT_DIR}", "--work-tree=.", "check-ignore", "-q", "--", path]
        return (await self.executor.run(command, cwd=WORKSPACE)).ok

    async def collect(self, max_bytes: int = MAX_KEPT_BYTES) -> Collected:
        limits = map(str, (MAX_KEPT_FILES, MAX_FILE_BYTES, max_bytes))
        result = await self.executor.run(
            ["python3", "-I", "-S", "-", GIT_DIR, *limits],
            cwd=WORKSPACE,
            stdin=far_source("collect"),
            cap=MAX_KEPT_BYTES * 3 // 2,
        )
        stream = io.BytesIO(result.output)
        try:
            collected = _Collected.model_validate(json.loads(stream.readline()))
        except ValueError as error:
            raise Problem(f"{UNREADABLE}: {result.text[:1000][-300:]}") from error
        if stream.tell() + sum(file.length for file in collected.files) != len(result.output):
            raise Problem(f"{UNREADABLE}: they were cut short.")
        changes = [Change(str(f.path), f.mode, stream.read(f.length), f.too_large) for f in collected.files]
        sizes = {str(path): size for path, size in collected.sizes}
        ignored = [str(path) for path in collected.ignored]
        folders = [str(path) for path in collected.ignored_folders]
        return Collected(changes, collected.left_out, sizes, ignored, folders)
