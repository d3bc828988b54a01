"""Opens pull requests on GitHub, GitLab and Gitea. Asking twice finds the first one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp

from runners import outbound
from runners.coding.bearer import bearer
from runners.errors import Problem
from runners.teams.settings import Project

KNOWN_HOSTS = {"github": "github", "gitlab": "gitlab", "gitea": "gitea", "forgejo": "gitea", "codeberg": "gitea"}
OTHER_NAMES = {"ssh.github.com": "github.com", "www.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
API_PATHS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
MAX_TITLE, MAX_BODY = 250, 60_000


@dataclass(frozen=True)
class Forge:
    kind: str
    api_url: str
    path: str
    """`owner/name`, or `group/subgroup/name` on GitLab."""

    async def open_pull_request(self, token: str, head: str, base: str, title: str, body: str) -> str:
        """Gives the pull request's web address."""
        http = aiohttp.ClientSession(
            headers={"Accept": "application/json"},
            middlewares=[bearer(token)],
            timeout=aiohttp.ClientTimeout(30),
            connector=aiohttp.TCPConnector(ssl=outbound.tls()),
            trust_env=True,
        )
        try:
            async with http:
                found = await self._find(http, head, base)
                return found or await self._create(http, head, base, title[:MAX_TITLE], body[:MAX_BODY])
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:  # or other JSON
            raise outbound.problem_in(error, f"`{self.api_url}`") or Problem(
                f"`{self.api_url}` did not answer as {self.kind} does.", "Try again, or check `forge_api_url`."
            ) from error

    async def _find(self, http: aiohttp.ClientSession, head: str, base: str) -> str | None:
        if self.kind == "gitea":
            async with http.get(f"{self._url}/{quote(base, safe='')}/{quote(head)}") as response:
                found = [] if response.status == 404 else [await _body(response)]
        else:
            github = {"head": f"{self.path.partition('/')[0]}:{head}", "base": base, "state": "open"}
            gitlab = {"source_branch": head, "target_branch": base, "state": "opened"}
            async with http.get(self._url, params=gitlab if self.kind == "gitlab" else github) as response:
                found = await _body(response)
        return next((_address(each) for each in found if each["state"] in ("open", "opened")), None)

    async def _create(self, http: aiohttp.ClientSession, head: str, base: str, title: str, body: str) -> str:
        request = {"title": title, "head": head, "base": base, "body": body}
        if self.kind == "gitlab":
            request = {"title": title, "source_branch": head, "target_branch": base, "description": body}
        async with http.post(self._url, json=request) as response:
            return _address(await _body(response))

    @property
    def _url(self) -> str:
        if self.kind == "gitlab":
            return f"{self.api_url}/projects/{quote(self.path, safe='')}/merge_requests"
        return f"{self.api_url}/repos/{self.path}/pulls"


def forge_of(project: Project) -> Forge | None:
    """The project's forge, from its `forge` key or else its host's name."""
    address = urlsplit(re.sub(r"^([\w.@-]+):(?!//)/?", r"ssh://\1/", project.repo))
    host = address.hostname or ""
    host = OTHER_NAMES.get(host, host)
    guessed = next((KNOWN_HOSTS[part] for part in host.split(".") if part in KNOWN_HOSTS), None)
    kind = project.forge or guessed
    if not kind or not host:
        return None
    site = f"{address.scheme}://{address.netloc.rpartition('@')[2]}" if address.scheme != "ssh" else f"https://{host}"
    parts = address.path.strip("/").removesuffix(".git").split("/")
    prefix, path = ([], parts) if kind == "gitlab" else (parts[:-2], parts[-2:])
    usual = "https://api.github.com" if host == "github.com" else "/".join([site, *prefix]) + API_PATHS[kind]
    return Forge(kind, (project.forge_api_url or usual).rstrip("/"), "/".join(path))


def _address(pull_request: Mapping[str, str]) -> str:
    return pull_request.get("web_url") or pull_request["html_url"]


async def _body(response: aiohttp.ClientResponse) -> Any:
    if not response.ok:
        raise Problem(
            f"The host answered {response.status}: {(await response.text(errors='replace'))[:300].strip()}",
            "Check that the project's token may open pull requests.",
        )
    return await response.json()
