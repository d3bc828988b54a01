"""Where a project's forge is, and the way to its API."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from runners.repos import http_status
from runners.repos.forges.api import Api
from runners.repos.forges.client import Client, Memory
from runners.repos.forges.gitea import Gitea
from runners.repos.forges.github import GitHub
from runners.repos.forges.gitlab import GitLab

ANSWER_SECONDS = 30
APIS: dict[str, Callable[[Client, str], Api]] = {"github": GitHub, "gitlab": GitLab, "gitea": Gitea}


@dataclass(frozen=True)
class Forge:
    kind: str
    api_url: str
    path: str
    """`owner/name`, or `group/subgroup/name` on GitLab."""

    @asynccontextmanager
    async def connect(self, token: str, memory: Memory | None = None) -> AsyncIterator[Api]:
        async with http_status.session(f"Bearer {token}", ANSWER_SECONDS) as http:
            http.headers["Accept"] = "application/json"
            if self.kind == "github":
                http.headers["X-GitHub-Api-Version"] = "2022-11-28"
            yield APIS[self.kind](Client(http, self.kind, self.api_url, memory or Memory()), self.path)

    async def require_answer(self, token: str) -> None:
        async with self.connect(token) as api:
            await api.require_answer()
