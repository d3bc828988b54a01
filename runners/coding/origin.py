"""A project's real repository. Reading fills the mirror; `push` is the only thing that ever writes to it."""

import asyncio
import base64
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from runners import outbound
from runners.coding import git
from runners.coding.mirror import Mirror
from runners.errors import Problem
from runners.teams.settings import ExtraRepo

LOOK_SECONDS, PUSH_SECONDS, FETCH_SECONDS = 45, 120, 1800
PUSH = ("push", "--porcelain", "--no-follow-tags", "--no-signed", "--no-recurse-submodules")
REFUSALS = re.compile(
    r"\[(remote )?rejected\]|Authentication failed|did not accept|returned error: 40[134]|Permission.* denied"
    r"|[Rr]epository.* not found|not allowed to push|read.only|\bERROR: |Host key verification failed"
)

_fetching: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)


class Unreadable(Problem):
    """The origin could not be read."""


class PushRefused(Exception):
    """The host said no, so nothing arrived."""


class PushUnknown(Exception):
    """No answer came: the push may have arrived or not."""


class Origin:
    def __init__(self, source: ExtraRepo, mirror_folder: Path, env: Mapping[str, str]) -> None:
        self.source, self.mirror = source, Mirror(mirror_folder)
        self.token = env.get(source.token_env or "")
        self.branches: dict[str, str] = {}
        """Each branch's commit, as `base` last saw it."""

    async def base(self) -> tuple[str, str]:
        """The project's branch and its commit, fetched. The commit is "" if the repository has none yet."""
        head, branches = await self._look()
        self.branches = branches
        branch = self.source.branch or head or "main"
        if not branches:
            return branch, ""
        if branch not in branches and not self.source.branch and len(branches) == 1:
            [branch] = branches  # HEAD names a branch that was never pushed
        if branch not in branches:
            if all(name.startswith("aval/") for name in branches):
                return branch, ""
            raise Unreadable(
                f"The repository has no branch `{branch}`. It has: {', '.join(sorted(branches)[:10])}.",
                "Set the project's `branch` in aval.toml.",
            )
        return branch, await self._fetch(branch, branches[branch])

    async def tip(self, branch: str) -> str:
        """Where a branch is now, fetched; "" if there is no such branch."""
        _, branches = await self._look(f"refs/heads/{branch}")
        return await self._fetch(branch, branches[branch]) if branch in branches else ""

    async def push(self, commit: str, branch: str) -> None:
        """Creates or fast-forwards one of Aval's branches."""
        assert branch.startswith("aval/")
        ran = await self._remote(*PUSH, refs=[f"{commit}:refs/heads/{branch}"], timeout=PUSH_SECONDS)
        if ran.status:
            rejections = [line.rpartition("\t")[2] for line in os.fsdecode(ran.stdout).splitlines() if line[:1] == "!"]
            said = _said("\n".join([ran.stderr, *rejections]))
            raise PushRefused(said) if REFUSALS.search(said) else PushUnknown(said)

    async def _look(self, *patterns: str) -> tuple[str | None, dict[str, str]]:
        """The branch that the origin's HEAD names, and the commit of each branch."""
        await self.mirror.create()
        listing = await self._read(
            "ls-remote", "--symref", refs=list(patterns or ("HEAD", "refs/heads/*")), timeout=LOOK_SECONDS
        )
        head = re.search(r"^ref: refs/heads/(.+)\tHEAD$", listing, re.MULTILINE)
        branches = re.findall(r"^([0-9a-f]+)\trefs/heads/(.+)$", listing, re.MULTILINE)
        return head and head[1], {name: commit for commit, name in branches}

    async def _fetch(self, branch: str, seen: str) -> str:
        # Named in hex, since `a` and `a/b` can each exist on the origin in turn but not together here.
        ref = f"refs/origin/{os.fsencode(branch).hex()[-200:]}"
        async with _fetching[self.mirror.folder]:
            fetched = await git.attempt(self.mirror.folder, "rev-parse", "--verify", "-q", ref)
            if fetched.stdout.decode().strip() != seen:
                await self._read(
                    "fetch", "--quiet", "--no-tags", refs=[f"+refs/heads/{branch}:{ref}"], timeout=FETCH_SECONDS
                )
                return await self.mirror.text("rev-parse", ref)
        return seen

    async def _read(self, *command: str, refs: list[str], timeout: float) -> str:
        ran = await self._remote(*command, refs=refs, timeout=timeout)
        if ran.status:
            raise Unreadable(
                f"The repository `{self.source.repo}` could not be read: {_said(ran.stderr)}",
                outbound.advice_on(ran.stderr)
                or "Check that its host is up, the project's `repo` in aval.toml, and its token or SSH key.",
            )
        return os.fsdecode(ran.stdout)

    async def _remote(self, *command: str, refs: list[str], timeout: float) -> git.Ran:
        if self.source.token_env and not self.token:
            raise Unreadable(
                f"`{self.source.token_env}` is not set.", "Put the token in Aval's environment and restart it."
            )
        env = {"GIT_SSH_COMMAND": os.environ.get("GIT_SSH_COMMAND", "ssh -o BatchMode=yes -o ConnectTimeout=20")}
        if self.token:  # in the environment, where neither `ps` nor an error message shows it
            credentials = base64.b64encode(f"x-access-token:{self.token}".encode()).decode()
            env["AVAL_HEADER"] = f"Authorization: Basic {credentials}"
            command = (f"--config-env=http.{self.source.repo}.extraHeader=AVAL_HEADER", *command)
        return await git.attempt(self.mirror.folder, *command, "--", self.source.repo, *refs, env=env, timeout=timeout)


def _said(stderr: str) -> str:
    """The host's own words, without git's boilerplate."""
    if stderr == git.TIMED_OUT:
        return "the host did not answer in time."
    if "could not read Username" in stderr:  # what git makes of a 401 when it may not prompt
        return "The host did not accept the project's token: it is missing, wrong or revoked."
    noise = ("hint:", "error: failed to push", "Please make sure", "and the repository exists", "Could not read from")
    lines = (line.strip().removeprefix("remote:").removeprefix("fatal:").strip() for line in stderr.splitlines())
    return " ".join(line for line in lines if line and not line.startswith(noise))[:1000]
