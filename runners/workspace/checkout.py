"""A clone inside a container. Git objects go in and file contents come out; nothing is mounted."""

import io
import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt

from runners.errors import Problem
from runners.remote.channel import far_source
from runners.remote.client import OUTPUT_CAP, Executor
from runners.remote.result import Result
from runners.repos import git
from runners.repos.mirror import Mirror, hash_of
from runners.sandbox.engine import PRIVATE, WORKSPACE, Container

MAX_FILE_BYTES = 5_000_000
# What can be kept of unfinished work. A changeset's own limits are lower: see limits.py.
MAX_KEPT_FILES, MAX_KEPT_BYTES = 5000, 50_000_000
UNREADABLE = "The coder's files could not be read from its container"

GIT_DIR = f"{PRIVATE}/git"
LITTER = (
    "__pycache__/ *.pyc .pytest_cache/ .ruff_cache/ .mypy_cache/ .hypothesis/ .coverage *.egg-info/ .venv/"
    " node_modules/"
)
# Aval's git directory is apart from the workspace's, so what a coder does with git cannot hide its changes.
CLONE = f"""
set -e
for dir in {GIT_DIR} .git; do
  git --git-dir=$dir --work-tree=. init -q --template= && mkdir -p $dir/info
  git --git-dir=$dir config user.name Aval && git --git-dir=$dir config user.email aval@localhost
  echo '* -text -eol -filter -ident -working-tree-encoding' > $dir/info/attributes
  (set -f; printf '%s\\n' {LITTER}) > $dir/info/exclude
  if [ -n "$BOUNDARY" ]; then echo "$BOUNDARY" > $dir/shallow; else rm -f $dir/shallow; fi
done
git --git-dir={GIT_DIR} index-pack --stdin > /dev/null
git --git-dir={GIT_DIR} --work-tree=. read-tree -u --reset "$TREE"
echo {GIT_DIR}/objects > .git/objects/info/alternates
git symbolic-ref HEAD refs/heads/work
cp {GIT_DIR}/index .git/index
if [ -n "$BASE" ]; then git reset -q "$BASE"; else git update-ref -d refs/heads/work; fi
"""
GIT = f"git --git-dir={GIT_DIR} --work-tree=."
IGNORE_UNTRACKED = rf"""
{GIT} ls-files -z --others --directory --no-empty-directory --exclude-standard | tr '\n\0' '?\n' |
  sed 's/[][*\\ ]/\\&/g; s|^|/|' > {PRIVATE}/made
cat {PRIVATE}/made | tee -a .git/info/exclude >> {GIT_DIR}/info/exclude
touch {GIT_DIR}/info/exclude
"""


@dataclass(frozen=True)
class Change:
    """What someone wants a path to be. No mode means deleted."""

    path: str
    mode: str | None
    content: bytes = b""
    too_large: bool = False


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


@dataclass(frozen=True)
class Collected:
    changes: list[Change]
    left_out: int
    """How many more files differ than were asked for, or can be kept."""
    sizes: dict[str, int]
    """The bytes of text in each file that differs, those left out too. 0 for one that is deleted or binary."""
    ignored: list[str]
    """New text files that the repository has git ignore."""
    ignored_folders: list[str]
    """Those of their folders that it ignores whole."""


class Workspace:
    container: Container
    """Set by whoever started the container."""

    def __init__(self, executor: Executor, env: Mapping[str, str] | None = None) -> None:
        self.executor = executor
        self.env = dict(env or {})
        self.setup_failure: str | None = None
        """Why the project's setup, services or extra repositories are not all here."""
        self.services_down: list[str] = []
        self._base = self._tree = ""
        self._ignores_untracked = False

    async def clone(self, mirror: Mirror, base: str, tree: str) -> None:
        """HEAD is `base` and the files are `tree`, so `git diff` shows the change so far."""
        with tempfile.TemporaryFile() as pack:
            boundary = await mirror.pack(base, tree, pack, known=self._tree)
            env = {"BASE": base, "TREE": tree, "BOUNDARY": "\n".join(boundary), "GIT_DEFAULT_HASH": hash_of(tree)}
            result = await self.executor.run(CLONE, cwd=WORKSPACE, env=env, stdin=pack, timeout=900)
        if not result.ok:
            raise Problem(
                f"The repository could not be cloned into the container: {result.text.strip()[-500:]}",
                "The image needs bash, git and python3, and the repository must fit `coders.disk_mb`.",
            )
        self._base, self._tree = base, tree

    async def move_to(self, mirror: Mirror, base: str, tree: str) -> None:
        """Brings a clone that nobody has touched to another base and tree, sending only what it lacks."""
        if (base, tree) != (self._base, self._tree):
            await self.clone(mirror, base, tree)
            if self._ignores_untracked:
                await self.ignore_untracked()

    async def ignore_untracked(self) -> None:
        """Keeps the files that are here now, and not in the cloned tree, out of `collect` and `git status`."""
        await self.executor.run(IGNORE_UNTRACKED, cwd=WORKSPACE)
        self._ignores_untracked = True

    async def rewritten(self) -> list[str]:
        """The files of the cloned tree that are no longer as they were."""
        result = await self.executor.run(f"{GIT} ls-files -z --modified", cwd=WORKSPACE, timeout=300)
        return git.fields(result.output) if result.ok else ["(they could not be compared)"]

    async def replace(self, files: Mapping[str, bytes | None]) -> None:
        """Writes or removes files, as if they had been cloned so."""
        for path, content in files.items():
            if content is None:
                await self.executor.run(["rm", "-f", "--", path], cwd=WORKSPACE)
            else:
                await self.write(path, content)
        await self.executor.run([*GIT.split(), "update-index", "--add", "--remove", "--", *files], cwd=WORKSPACE)

    async def bash(self, command: str, timeout: float = 120, cap: int = OUTPUT_CAP) -> Result:
        return await self.executor.run(command, cwd=WORKSPACE, env=self.env, timeout=timeout, cap=cap)

    async def read(self, path: str, cap: int = MAX_FILE_BYTES) -> Result:
        return await self.executor.run(["head", "-c", str(cap + 1), "--", path], cwd=WORKSPACE, cap=cap, timeout=20)

    async def write(self, path: str, content: bytes) -> Result:
        script = 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"'
        return await self.executor.run(["bash", "-c", script, "write", path], cwd=WORKSPACE, stdin=content, timeout=20)

    async def beside(self, path: str) -> list[str]:
        """All that is in the folders on the way to a path."""
        folders = [f"./{folder}" for folder in PurePosixPath(path).parents]
        script = 'shopt -s nullglob dotglob; for folder; do printf "%s\\0" "$folder"/*; done'
        command = ["bash", "-c", script, "beside", *folders]
        result = await self.executor.run(command, cwd=WORKSPACE, cap=MAX_FILE_BYTES)
        return [name.removeprefix("./").removeprefix("./") for name in git.fields(result.output) if name]

    async def is_ignored(self, path: str) -> bool:
        command = ["git", f"--git-dir={GIT_DIR}", "--work-tree=.", "check-ignore", "-q", "--", path]
        return (await self.executor.run(command, cwd=WORKSPACE)).ok

    async def collect(self, max_bytes: int = MAX_KEPT_BYTES) -> Collected:
        """How the files differ from the cloned tree."""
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
