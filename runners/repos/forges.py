"""Opens pull requests on GitHub, GitLab and Gitea. Asking twice finds the first one."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import aiohttp

from runners import outbound
from runners.errors import Problem
from runners.repos import git, http_status

MAX_TITLE = 250
MAX_BODY = 60_000
ANSWER_SECONDS = 30
ABSENT_BRANCH = "aval-trial-of-rights"
NEEDED = {
    "github": "It must name a token that may write pull requests.",
    "gitlab": "It must name an access token with the `api` scope. A deploy token cannot use the API.",
    "gitea": "It must name a token with the `write:repository` scope.",
}


class Refused(Problem):
    """The API answered with an error."""

    def __init__(self, status: int, cause: str, next_step: str) -> None:
        super().__init__(cause, next_step)
        self.status = status


@dataclass(frozen=True)
class Forge:
    kind: str
    api_url: str
    path: str
    """`owner/name`, or `group/subgroup/name` on GitLab."""

    async def open_pull_request(self, token: str, head: str, base: str, title: str, body: str) -> str:
        """Gives the pull request's web address."""
        async with self._session(token) as http:
            if found := await self._find(http, head, base):
                return found
            try:
                return await self._create(http, head, base, title[:MAX_TITLE], body[:MAX_BODY])
            except (Refused, aiohttp.ClientError, TimeoutError):
                # Someone else may have been quicker, or only the answer was lost.
                if found := await self._find(http, head, base):
                    return found
                raise

    async def require_answer(self, token: str) -> None:
        async with self._session(token) as http, http.get(self._url, params={"per_page": 1, "limit": 1}) as response:
            for pull_request in await self._body(response):
                _address(pull_request)

    async def confirms_right_to_open(self, token: str) -> bool:
        """Asks for a pull request from an absent branch into itself. Raises if the token is refused.

        The request is complete, since GitLab checks the fields first, then the right, and only then the branches.
        Gitea checks the token's scope first. GitHub documents no order, and its 422 may also mean a lack of rights.
        """
        async with self._session(token) as http:
            try:
                await self._create(http, ABSENT_BRANCH, ABSENT_BRANCH, "A trial", "")
            except Refused as refusal:
                if refusal.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
                    raise
                return self.kind != "github" and refusal.status == HTTPStatus.UNPROCESSABLE_ENTITY
        return False

    @asynccontextmanager
    async def _session(self, token: str) -> AsyncIterator[aiohttp.ClientSession]:
        try:
            async with http_status.session(f"Bearer {token}", ANSWER_SECONDS) as http:
                http.headers["Accept"] = "application/json"
                yield http
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise outbound.problem_in(error, f"`{self.api_url}`") or Problem(
                f"`{self.api_url}` did not answer as {self.kind} does.", "Try again, or set `forge_api_url`."
            ) from error

    async def _body(self, response: aiohttp.ClientResponse) -> Any:
        if response.ok:
            return await response.json()
        said = f"`{self.api_url}` answered {response.status}: {git.quoted(await response.text(errors='replace'))}."
        found = http_status.meaning(response.status, response.headers, NEEDED[self.kind], "forge_api_url")
        if found:
            raise Refused(response.status, f"{said} {found.cause}", found.next_step)
        raise Refused(response.status, said, "Mend that on the host, and try again.")

    async def _find(self, http: aiohttp.ClientSession, head: str, base: str) -> str | None:
        if self.kind == "gitea":
            async with http.get(f"{self._url}/{quote(base, safe='')}/{quote(head)}") as response:
                found = [] if response.status == 404 else [await self._body(response)]
        else:
            github = {"head": f"{self.path.partition('/')[0]}:{head}", "base": base, "state": "open"}
            gitlab = {"source_branch": head, "target_branch": base, "state": "opened"}
            async with http.get(self._url, params=gitlab if self.kind == "gitlab" else github) as response:
                found = await self._body(response)
        return next((_address(each) for each in found if each["state"] in ("open", "opened")), None)

    async def _create(self, http: aiohttp.ClientSession, head: str, base: str, title: str, body: str) -> str:
        request = {"title": title, "head": head, "base": base, "body": body}
        if self.kind == "gitlab":
            request = {"title": title, "source_branch": head, "target_branch": base, "description": body}
        async with http.post(self._url, json=request) as response:
            return _address(await self._body(response))

    @property
    def _url(self) -> str:
        if self.kind == "gitlab":
            return f"{self.api_url}/projects/{quote(self.path, safe='')}/merge_requests"
        return f"{self.api_url}/repos/{self.path}/pulls"


def _address(pull_request: Mapping[str, str]) -> str:
    return pull_request.get("web_url") or pull_request["html_url"]
