"""A workspace for an image without git, such as Odoo's official one."""

from collections.abc import Sequence

from runners.errors import Problem
from runners.repos.mirror import Mirror
from runners.sandbox import trees
from runners.sandbox.engine import PRIVATE, WORKSPACE
from runners.workspace.cloned import ClonedWorkspace

TREE = f"{PRIVATE}/tree"
SUMS = f"{PRIVATE}/sums"
NOTE_SUMS = f"find . -type f -exec sha256sum {{}} + > {SUMS}"


class CopiedWorkspace(ClonedWorkspace):
    """The files alone. It serves checks: nothing can be collected from it."""

    async def _put(self, mirror: Mirror, base: str, tree: str) -> None:
        await trees.put(self.executor, mirror.folder, tree, TREE)
        script = f"{NOTE_SUMS} && cp -a . {WORKSPACE} && rm -r {TREE}"
        if not (result := await self.executor.run(script, cwd=TREE, timeout=900)).ok:
            raise Problem(
                f"The repository could not be copied into the container: {result.text.strip()[-500:]}",
                "It must fit `coders.disk_mb`.",
            )
        for submodule in self._submodules:
            await trees.put(self.executor, submodule.mirror.folder, submodule.commit, f"{WORKSPACE}/{submodule.path}")

    async def _show(self, as_commit: bool) -> None:
        """There is no git to show them to."""

    async def rewritten(self) -> list[str]:
        script = f"[ ! -s {SUMS} ] || sha256sum --check --quiet {SUMS} 2> /dev/null"
        result = await self.executor.run(script, cwd=WORKSPACE, timeout=300)
        named = [line.rpartition(": ")[0].removeprefix("./") for line in result.text.splitlines()]
        return [] if result.ok else named or ["(they could not be compared)"]

    async def _note_replaced(self, paths: Sequence[str]) -> None:
        await self.executor.run(NOTE_SUMS, cwd=WORKSPACE, timeout=300)
