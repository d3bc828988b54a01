"""The git repository that a folder is in. It is read without its configuration, which could run commands."""

import asyncio
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from runners.errors import Problem
from runners.repos import git, lfs
from runners.repos.mirror import Mirror
from runners.repos.upstream import TAGS, Upstream, without_login

SHARED = ("objects", "refs", "packed-refs", "reftable", "shallow", "logs")
OF_A_WORKTREE = ("reftable", "logs", "FETCH_HEAD", "ORIG_HEAD")
NO_CONFIGURATION = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@dataclass(frozen=True)
class LocalRepository:
    root: Path
    common_dir: Path
    settings: dict[str, str]
    view: Path
    """A git directory with links to its objects and refs, and a configuration of Aval's."""

    @classmethod
    async def around(cls, folder: Path, scratch: Path) -> "LocalRepository | None":
        if not (found := _git_dirs(folder)):
            return None
        root, own_dir, common_dir = found
        settings = await git.settings(scratch, f"--file={common_dir}/config")
        settings |= await git.settings(scratch, f"--file={own_dir}/config.worktree")
        return cls(root, common_dir, settings, _view(own_dir, common_dir, settings, scratch / "view"))

    async def commit(self, revision: str) -> str:
        """Empty if there is no such commit."""
        return await self._answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    async def lend_to(self, mirror: Mirror) -> None:
        """Makes the mirror, with this repository's objects, tags, branch and origin."""
        await mirror.create(self.settings.get("extensions.objectformat"))
        (mirror.folder / "objects/info/alternates").write_bytes(os.fsencode(self.common_dir / "objects"))
        if (self.common_dir / "shallow").exists():
            shutil.copy(self.common_dir / "shallow", mirror.folder)
        each_tag = f"--format=create {TAGS}/%(refname:lstrip=2) %(objectname)"
        tags = await git.attempt(self.view, "for-each-ref", each_tag, "refs/tags")
        await git.run(mirror.folder, "update-ref", "--stdin", stdin=tags.stdout)
        branch = (await self._answer("symbolic-ref", "--quiet", "HEAD")).removeprefix("refs/heads/")
        Upstream(branch or Upstream.branch, without_login(self.settings.get("remote.origin.url", ""))).note_in(mirror)

    async def tree_with(self, folder: Path, mirror: Mirror, base: str, ignored: list[str]) -> str:
        """The base, with the folder as `git add --all` would store it. Submodules and LFS files stay as in HEAD."""
        if self.settings.get("core.sparsecheckout") == "true":
            cause = f"{self.root} is a sparse checkout, whose absent files would count as deleted."
            raise Problem(cause, "Run `git sparse-checkout disable` there.")
        if (await git.attempt(mirror.folder, "rev-list", "--quiet", "--objects", "--no-walk", base)).status:
            raise Problem(f"{self.root} is a partial clone that lacks files of {base[:7]}.", "Use a full clone.")
        inside = f"{folder.relative_to(self.root)}/".removeprefix("./")
        new = await mirror.items(await self._files_on_head(mirror, inside, ignored))
        paths = [path for path in {*await mirror.items(base), *new} if path.startswith(inside)]
        return await mirror.build(base, {path: new.get(path) for path in paths})

    async def _files_on_head(self, mirror: Mirror, inside: str, ignored: list[str]) -> str:
        """Not by `git add`, which runs git in each submodule, with that one's configuration."""

        async def run(*arguments: str, stdin: bytes = b"") -> bytes:
            line_ends = ("-c", f"core.autocrlf={self.settings.get('core.autocrlf', 'false')}")
            modes = ("-c", f"core.filemode={self.settings.get('core.filemode', 'true')}")
            options = (*line_ends, *modes, f"--work-tree={self.root}")
            return await git.run(mirror.folder, *options, *arguments, stdin=stdin, env=NO_CONFIGURATION)

        head = await mirror.tree_of(await self.commit("HEAD"))
        items = await mirror.items(head)
        await run("read-tree", head)
        if (own_rules := self.common_dir / "info/exclude").is_file():
            ignored = [*ignored, f"--exclude-from={own_rules}"]
        listed = git.fields(await run("ls-files", "-z", "--cached", "--others", *ignored))
        paths = {path for path in listed if path.startswith(inside) and not path.endswith("/")}
        tracked = [path for path in paths if path in items]
        unchanged = {*await lfs.tracked(mirror, head, tracked), *items.submodules}
        paths -= set(await asyncio.to_thread(_existing, self.root, unchanged))
        names = b"".join(os.fsencode(f"{path}\0") for path in sorted(paths))
        await run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=names)
        return (await run("write-tree")).decode().strip()

    async def _answer(self, *arguments: str) -> str:
        ran = await git.attempt(self.view, *arguments)
        return "" if ran.status else ran.stdout.decode(errors="replace").strip()


def _git_dirs(folder: Path) -> tuple[Path, Path, Path] | None:
    """The top folder, its own git directory, and the one that linked worktrees share."""
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if not root:
        return None
    own = root / ".git"
    if own.is_file():
        own = root / _line_in(own).removeprefix("gitdir: ")
    common = own / _line_in(own / "commondir") if (own / "commondir").is_file() else own
    return (root, own, common.resolve()) if (own / "HEAD").is_file() else None


def _existing(root: Path, paths: set[str]) -> list[str]:
    return [path for path in paths if (root / path).exists()]


def _line_in(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()


def _view(own_dir: Path, common_dir: Path, settings: dict[str, str], common: Path) -> Path:
    own = common if own_dir.resolve() == common_dir else common / "worktrees" / "linked"
    own.mkdir(parents=True)
    links = {common / name: common_dir / name for name in SHARED}
    links |= {own / name: own_dir / name for name in OF_A_WORKTREE}
    for link, target in links.items():
        if target.exists():
            link.symlink_to(target)
    shutil.copy(own_dir / "HEAD", own)
    if own != common:
        (own / "commondir").write_text("../..\n")
    lines = ["[core]", "repositoryformatversion = 1", "[extensions]"]
    if settings.get("extensions.objectformat") == "sha256":
        lines.append("objectformat = sha256")
    if settings.get("extensions.refstorage") == "reftable":
        lines.append("refstorage = reftable")
    (common / "config").write_text("\n".join([*lines, ""]))
    return own
