"""A git tree's files as a tar archive, for containers that need no clone or have no git."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from runners.errors import Problem
from runners.remote.client import Executor
from runners.repos import git


async def archive(repository: Path, tree: str, into: IO[bytes], prefix: str = "", paths: Sequence[str] = ()) -> None:
    """The files exactly as they are stored, whatever the tree's own attributes ask for."""
    attributes = repository / "info" / "attributes"
    if not attributes.exists():
        attributes.parent.mkdir(exist_ok=True)
        attributes.write_text("* -export-ignore -export-subst -text -filter -ident -working-tree-encoding\n")
    options = ["--format=tar", f"--prefix={prefix}"]
    await git.run(repository, "--literal-pathspecs", "archive", *options, tree, "--", *paths, into=into)


async def put(executor: Executor, repository: Path, tree: str, folder: str, paths: Sequence[str] = ()) -> None:
    with tempfile.TemporaryFile() as file:
        await archive(repository, tree, file, paths=paths)
        command = ["bash", "-c", 'mkdir -p "$1" && tar -xf - -C "$1"', "put", folder]
        result = await executor.run(command, stdin=file, timeout=900)
    if not result.ok:
        raise Problem(
            f"The repository could not be copied into the container: {result.text.strip()[-500:]}",
            "The image needs tar, and the repository must fit `coders.disk_mb`.",
        )
