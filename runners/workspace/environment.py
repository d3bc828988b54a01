"""A container that is ready for a project's commands: cloned, set up from the cache, with its services."""

import asyncio
import hashlib
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO

from runners import outbound
from runners.errors import Problem
from runners.repos.files import Delta
from runners.repos.origin import Origin
from runners.sandbox import archives, proxy, refusals, services, trees
from runners.sandbox.engine import HOME, WORKSPACE, Container
from runners.teams.masking import Masker
from runners.workspace.checkout import GIT_DIR, Workspace
from runners.workspace.context import CheckContext, Progress, TreeUnderTest
from runners.workspace.copied import CopiedWorkspace

CACHE_SIZE = 5
"""The setup cache's bound, in multiples of `coders.disk_mb`."""
QUIET_TOOLS = {
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
    "NO_COLOR": "1",
}
# Without a network, a download should fail at once.
OFFLINE = {"PIP_RETRIES": "0", "npm_config_fetch_retries": "0", "CARGO_NET_RETRY": "0"}
ESCAPES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\r(?=\n)")

_setting_up: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
_has_git: dict[str, bool] = {}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What a project's containers are made from."""

    image: str | None = None
    """In place of `coders.image`, for a project that names none."""
    setup: str | None = None
    setup_files: list[str] = field(default_factory=list)
    """The setup is run again when one of these changes."""


class ProjectEnvironment:
    """All that a project's containers have in common, whichever tree is put into them."""

    def __init__(
        self,
        context: CheckContext,
        under_test: TreeUnderTest,
        delta: Delta,
        recipe: Recipe,
        image_id: str,
        image: str = "",
    ) -> None:
        self.context, self.under_test, self.delta, self.recipe, self.image_id = (
            context,
            under_test,
            delta,
            recipe,
            image_id,
        )
        self.project, self.engine = under_test.project, context.engine
        self.image = image or image_id
        passed = [name for name in self.project.secrets if name not in context.withheld]
        self.variables = _without_proxies(self.project.env | _values(passed, context.env))
        self.setup_secrets = _without_proxies(_values(self.project.setup_secrets, context.env))
        self.refused_in_setup: refusals.Refused = {}
        self.extras: dict[str, tuple[Origin, str]] = {}
        self.failures: list[str] = []
        own_secrets = Masker([*_values(self.project.secrets, context.env).values(), *self.setup_secrets.values()])
        self.masked = partial(_masked, own_secrets, context.masker)
        self._setup_failed = False
        self.archives = archives.Archives(context.data_dir / "setups", CACHE_SIZE * self.engine.limits.disk_mb * 2**20)

    @classmethod
    async def survey(
        cls, context: CheckContext, under_test: TreeUnderTest, delta: Delta, recipe: Recipe, image: str = ""
    ) -> "ProjectEnvironment":
        image = image or under_test.project.image or recipe.image or context.engine.limits.image
        environment = cls(context, under_test, delta, recipe, await context.engine.image_id(image), image)
        for name, source in under_test.project.extra_repos.items():
            folder = context.data_dir / "mirrors" / under_test.team / f"{under_test.name}.extras" / name
            origin = Origin(source, folder, context.env)
            try:
                if commit := (await origin.base())[1]:
                    environment.extras[name] = origin, commit
            except Problem as problem:
                environment.failures.append(environment.masked(f"The extra repository `{name}` is missing. {problem}"))
        return environment

    @property
    def key(self) -> str:
        """Names the result of the setup."""
        old = self.delta.old.items
        inputs = {path: old[path] for path in self.recipe.setup_files if path in old}
        extras = {name: commit for name, (_, commit) in self.extras.items()}
        who = self.under_test.team, self.under_test.name, self.image_id
        network = self.engine.limits.network, self.engine.limits.allow_hosts, self.project.allow_hosts
        return digest(who, network, self.recipe.setup, inputs, extras, self.variables, self.project.setup_secrets)

    @property
    def command_seconds(self) -> float:
        return self.engine.limits.command_minutes * 60

    async def has_git(self) -> bool:
        if self.image_id not in _has_git:
            async with self.engine.container(self.image, self.under_test.team) as container:
                _has_git[self.image_id] = (await container.executor.run("command -v git")).ok
        return _has_git[self.image_id]

    @asynccontextmanager
    async def workspace(
        self,
        tree: str,
        report_progress: Progress,
        before_the_files: Callable[[Workspace], Awaitable[None]] | None = None,
        with_services: bool = True,
    ) -> AsyncIterator[Workspace]:
        async with AsyncExitStack() as stack:
            if archive := await self._cached_setup(report_progress):
                stack.enter_context(archive)
            container, workspace = await stack.enter_async_context(self._container())
            failures = list(self.failures)
            if archive:
                try:
                    await archives.unpack(archive, container.executor)
                except Problem as problem:
                    failures.append(f"The setup is incomplete. {problem}")
            workspace.setup_failure = self.masked("\n".join(failures)) or None
            if with_services:
                await self.start_services(stack, workspace, report_progress)
            if before_the_files:
                await before_the_files(workspace)
            # After the setup's files, so that the tree's own win.
            await workspace.clone(self.under_test.mirror, self.under_test.base, tree)
            if archive:
                await workspace.ignore_untracked()
            yield workspace

    async def start_services(self, stack: AsyncExitStack, workspace: Workspace, report_progress: Progress) -> None:
        for name, service in self.project.services.items():
            report_progress(f"Starting {name}")
            try:
                running = services.running(self.engine, workspace.container, self.under_test.team, name, service)
                await stack.enter_async_context(running)
            except Problem as problem:
                workspace.services_down.append(name)
                failure = self.masked(f"The service `{name}` is not running. {problem}")
                workspace.setup_failure = "\n".join(filter(None, [workspace.setup_failure, failure]))

    @asynccontextmanager
    async def _container(self) -> AsyncIterator[tuple[Container, Workspace]]:
        defaults = QUIET_TOOLS | (OFFLINE if self.engine.limits.network == "none" else {})
        async with proxy.behind_proxy(
            self.engine, self.image, self.under_test.team, defaults, self.project.services, self.project.allow_hosts
        ) as container:
            for name, (origin, commit) in self.extras.items():
                await self._put_extra(container, name, origin, commit)
            path = (await container.executor.run('printf %s "$PATH"')).text
            lacks_git = self.recipe.image and not (await container.executor.run("command -v git")).ok
            kind = CopiedWorkspace if lacks_git else Workspace
            workspace = kind(container.executor, {"PATH": f"{HOME}/.local/bin:{path}"} | self.variables)
            workspace.container = container
            yield container, workspace

    async def _put_extra(self, container: Container, name: str, origin: Origin, commit: str) -> None:
        with tempfile.TemporaryFile() as archive:
            await trees.archive(origin.mirror.folder, commit, archive, prefix=f"{name}/")
            await self.engine.unpack_extra(container, archive)

    async def _cached_setup(self, report_progress: Progress) -> IO[bytes] | None:
        if not self.recipe.setup or self._setup_failed:
            return None
        async with _setting_up[self.key]:
            if archive := self.archives.open(self.key):
                return archive
            report_progress("Setting up the project")
            try:
                await self._set_up(self.recipe.setup)
            except Problem as problem:
                await self.engine.require_answer()
                self._setup_failed = True
                self.failures.append(self.masked(f"The setup failed. {problem}"))
            return self.archives.open(self.key)

    async def _set_up(self, command: str) -> None:
        """Only ever on the base's content: this container holds the setup's secrets, and fills the cache."""
        async with self._container() as (container, workspace):
            await workspace.clone(self.under_test.mirror, self.under_test.base, self.delta.old.tree)
            env = workspace.env | self.setup_secrets
            ran = await container.executor.run(command, cwd=WORKSPACE, env=env, timeout=self.command_seconds)
            self.refused_in_setup = await container.refused()
            if not ran.ok:
                why = refusals.in_words(self.refused_in_setup) or outbound.advice_on(ran.text)
                how = "It ran out of time" if ran.ended_by else f"It ended with status {ran.status}"
                raise Problem(f"{why} {how}:\n{self.masked(ran.text).strip()[-2000:]}")
            await self.archives.save(self.key, container.executor, GIT_DIR, list(self.setup_secrets.values()))


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def _without_proxies(variables: dict[str, str]) -> dict[str, str]:
    """A container reaches no proxy but Aval's, and a company's may have a password in its address."""
    names = (*outbound.PROXY_VARIABLES, *outbound.NO_PROXY_VARIABLES)
    return {name: value for name, value in variables.items() if name not in names}


def _values(names: list[str], env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in names if name in env}


def _masked(own_secrets: Masker, masker: Masker, text: str) -> str:
    text = own_secrets.mask(ESCAPES.sub("", text), source_code=True)
    return masker.mask(text, source_code=True).encode(errors="replace").decode()
