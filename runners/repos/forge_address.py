"""Finds a project's forge. Where `repo` leaves doubt, each likely address is asked in turn."""

import asyncio
import re
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from urllib.parse import SplitResult, urlsplit

from runners.config.settings import Project
from runners.errors import Problem
from runners.repos.forges import Api, Forge, Limited, Reference, Refused
from runners.repos.origin import ssh_command

KNOWN_HOSTS = {"github": "github", "gitlab": "gitlab", "gitea": "gitea", "forgejo": "gitea", "codeberg": "gitea"}
OTHER_NAMES = {"ssh.github.com": "github.com", "www.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
API_PATHS = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
SSH_SECONDS = 10
PAGE = re.compile(
    r"https?://(?P<host>[\w.-]+)(?::\d+)?/(?P<path>[\w./~-]{1,500}?)/(?:-/)?"
    r"(?P<kind>issues|work_items|pulls?|merge_requests)/(?P<number>\d{1,9})\b"
)


def is_offered(project: Project) -> bool:
    """Over SSH the host may be an alias, and a token has no other use."""
    address = _address(project)
    return bool(candidates(project, address.hostname or "")) or bool(address.scheme == "ssh" and project.token_env)


@asynccontextmanager
async def connect(project: Project, token: str | None) -> AsyncIterator[Api]:
    if not token:
        raise Problem("That needs a token for the host's API.", "Set the project's `token_env` in aval.toml.")
    async with (await locate(project, token)).connect(token) as api:
        yield api


async def references(project: Project, text: str) -> list[Reference]:
    """The issues and pull requests of this project whose addresses are in the text. Asks no forge."""
    own_path = _address(project).path.strip("/").removesuffix(".git").lower()
    # An address for SSH lacks the folder that the site may be in.
    pages = [page for page in PAGE.finditer(text) if _is_same(page["path"].lower(), own_path, _is_ssh(project))]
    if not pages:
        return []
    api_host = urlsplit(project.forge_api_url or "").hostname or ""
    hosts = {_usual_name(host) for host in [*await _hosts(project), api_host.removeprefix("api.")]}
    return list(dict.fromkeys(_reference(page) for page in pages if _usual_name(page["host"]) in hosts))


def number_in(address: str) -> int | None:
    """Of the pull request with this web address."""
    found = re.search(r"/(\d{1,9})$", address)
    return int(found[1]) if found else None


async def locate(project: Project, token: str) -> Forge:
    hosts = await _hosts(project)
    problems = []
    for forge in dict.fromkeys(forge for host in hosts for forge in candidates(project, host)):
        try:
            await forge.require_answer(token)
            return forge
        except Limited:
            raise
        except Problem as problem:
            problems.append(problem)
    if not problems:
        raise Problem("Aval cannot tell what sort of host `repo` is on.", "Set the project's `forge` in aval.toml.")
    raise max(problems, key=_is_about_the_token)


def candidates(project: Project, host: str) -> list[Forge]:
    """The kind is the `forge` key's, or else follows from the host's name."""
    address = _address(project)
    host = OTHER_NAMES.get(host, host)
    named = next((KNOWN_HOSTS[part] for part in host.split(".") if part in KNOWN_HOSTS), None)
    kind = project.forge or named
    if not kind or not host:
        return []
    site = f"https://{host}" if address.scheme == "ssh" else f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
    parts = address.path.strip("/").removesuffix(".git").split("/")
    found = []
    for length in _prefix_lengths(project, kind, host, parts):
        folder = "/".join([site, *parts[:length]])
        usual = "https://api.github.com" if host == "github.com" else folder + API_PATHS[kind]
        api_url = project.forge_api_url or usual
        found.append(Forge(kind, api_url.rstrip("/"), "/".join(parts[length:])))
    return found


def _prefix_lengths(project: Project, kind: str, host: str, parts: list[str]) -> list[int]:
    """How many parts of the path may be the site's own folder. GitLab's groups nest, so there it can be several."""
    longest = max(len(parts) - 2, 0)
    if kind != "gitlab":
        return [longest]
    if host == "gitlab.com" or _address(project).scheme == "ssh":
        return [0]
    if not project.forge_api_url:
        return list(range(longest + 1))
    prefix = urlsplit(project.forge_api_url).path.rstrip("/").removesuffix(API_PATHS[kind]).split("/")[1:]
    return [len(prefix) if parts[: len(prefix)] == prefix else 0]


def _reference(page: re.Match[str]) -> Reference:
    return Reference(int(page["number"]), is_pull_request=page["kind"] not in ("issues", "work_items"))


def _is_same(path: str, own_path: str, may_be_in_folder: bool) -> bool:
    return path == own_path or (may_be_in_folder and path.endswith(f"/{own_path}"))


def _usual_name(host: str) -> str:
    return OTHER_NAMES.get(host.lower(), host.lower())


async def _hosts(project: Project) -> list[str]:
    hosts = [_address(project).hostname or ""]
    if _is_ssh(project):
        hosts.append(await asyncio.to_thread(_behind_alias, project.repo))
    return hosts


def _is_ssh(project: Project) -> bool:
    return _address(project).scheme == "ssh"


def _address(project: Project) -> SplitResult:
    return urlsplit(re.sub(r"^([\w.@-]+):(?!//)/?", r"ssh://\1/", project.repo))


def _behind_alias(repo: str) -> str:
    """The host that git's ssh would connect to. `ssh -G` prints its settings and connects to nothing."""
    destination = re.split("[:/]", repo.removeprefix("ssh://"))[0]  # as written, since ssh minds an alias's capitals
    command = ["sh", "-c", f'{ssh_command()} -G -- "$1"', "ssh", destination]
    try:
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SSH_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return ""
    found = re.search(r"^hostname (\S+)$", ran.stdout.decode(errors="replace"), re.MULTILINE)
    return found[1] if found else ""


def _is_about_the_token(problem: Problem) -> bool:
    """Such an answer says more than that of an address where there is no API."""
    return isinstance(problem, Refused) and problem.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
