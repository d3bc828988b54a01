"""Why a git host or its API said no, told from the HTTP status. Git gives no status, so its host is asked again."""

from collections.abc import Mapping
from http import HTTPStatus

import aiohttp

from runners import outbound
from runners.errors import Problem
from runners.repos.bearer import authorized

ASK_SECONDS = 10
BAD_TOKEN = "The host did not accept the project's token: it is missing, wrong or revoked."


def session(authorization: str | None, seconds: float) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        middlewares=[authorized(authorization)] if authorization else [],
        timeout=aiohttp.ClientTimeout(seconds),
        connector=aiohttp.TCPConnector(ssl=outbound.tls()),
        trust_env=True,
    )


def is_limited(status: int, headers: Mapping[str, str]) -> bool:
    says_so = "Retry-After" in headers or headers.get("X-RateLimit-Remaining") == "0"
    return status == HTTPStatus.TOO_MANY_REQUESTS or (status == HTTPStatus.FORBIDDEN and says_so)


def meaning(status: int, headers: Mapping[str, str], needed: str, address_key: str) -> Problem | None:
    """`needed` says what sort of token would do, and `address_key` is the setting that gave the address."""
    if is_limited(status, headers):
        return Problem("The host is limiting Aval's requests.", "Try again in a few minutes.")
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return Problem("The host is in trouble.", "Try again later.")
    match status:
        case HTTPStatus.UNAUTHORIZED:
            return Problem(BAD_TOKEN, f"Check `token_env`. {needed}")
        case HTTPStatus.FORBIDDEN:
            return Problem("The project's token lacks a right.", f"Check `token_env`. {needed}")
        case HTTPStatus.NOT_FOUND:
            cause = "The host has no such repository, or hides it from this token."
            return Problem(cause, f"Check the project's `{address_key}` and `token_env`.")
        case HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            return Problem("The proxy did not let Aval through.", outbound.CHECK_THE_PROXY)
    return None


async def ask_again(repo: str, service: str, authorization: str | None) -> Problem | None:
    """Repeats the first request of a git that has failed. None if that shows nothing wrong."""
    scheme, _, rest = repo.partition("://")
    if scheme not in ("http", "https"):
        return None
    host, _, path = rest.partition("/")
    address = f"{scheme}://{host.rpartition('@')[2]}/{path}".rstrip("/")
    needed = "If a token has its own user name, as a GitLab deploy token has, write `repo` as `https://NAME@HOST/...`."
    if service == "git-receive-pack":
        needed = "It must name a token that may write to the repository, which a GitLab deploy token cannot."
    try:
        async with session(authorization, ASK_SECONDS) as http:
            response = await http.get(f"{address}/info/refs", params={"service": service})
            response.close()  # the list of refs may be long
            return meaning(response.status, response.headers, needed, "repo")
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return outbound.problem_in(error, "its host")
