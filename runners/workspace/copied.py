"""A workspace for an image without git, such as Odoo's official one."""

from collections.abc import Mapping

from runners.errors import Problem
from runners.repos.mirror import Mirror
from runners.sandbox import trees
from runners.sandbox.engine import PRIVATE, WORKSPACE
from runners.workspace.checkout import Workspace


class CopiedWorkspace(Workspace):
    """The files alone. It serves checks: nothing can be collected from it."""

    _TREE, _SUMS = f"{PRIVATE}/tree", f"{PRIVATE}/sums"

    async def clone(self, mirror: Mirror, base: str, tree: str) -> None:
        await trees.put(self.executor, mirror.folder, tree, self._TREE)
        script = f"find . -type f -exec sha256sum {{}} + > {self._SUMS} && cp -a . {WORKSPACE} && rm -r {self._TREE}"
        if not (result := await self.executor.run(script, cwd=self._TREE, timeout=900)).ok:
            raise Problem(
                f"The repository could not be copied into the container: {result.text.strip()[-500:]}",
                "It must fit `coders.disk_mb`.",
            )
        self._base, self._tree = base, tree

    async def ignore_untracked(self) -> None:
        """Only the tree's own files are ever compared."""

    async def rewritten(self) -> list[str]:
        script = f"[ ! -s {self._SUMS} ] || sha256sum --check --quiet {self._SUMS} 2> /dev/null"
        result = await self.executor.run(script, cwd=WORKSPACE, timeout=300)
        named = [line.rpartition(": ")[0].removeprefix("./") for line in result.text.splitlines()]
        return [] if result.ok else named or ["(they could not be compared)"]

    async def replace(self, files: Mapping[str, bytes | None]) -> None:
        await super().replace(files)
        await self.executor.run(f"find . -type f -exec sha256sum {{}} + > {self._SUMS}", cwd=WORKSPACE, timeout=300)
