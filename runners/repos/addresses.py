"""The addresses that .gitmodules gives. A repository wrote them, so none is handed to git as it stands."""

import posixpath
import re

from runners.repos.upstream import without_login

ON_A_HOST = (
    re.compile(r"(?P<scheme>https?|ssh|git)://(?:[^/]*@)?(?P<host>[^/:]+)(?P<port>:\d+)?/(?P<path>.*)"),
    re.compile(r"(?P<scheme>)(?:[^/:]*@)?(?P<host>[^/:]+)(?P<port>):(?![:]|//)/?(?P<path>.*)"),
)
PLAIN = re.compile(r"https://([a-z0-9-]+\.)+[a-z][a-z0-9-]*(:\d{1,5})?/[\w.~%+/-]+", re.ASCII)
"""With a host's name, and no number in its place."""


def resolved(address: str, parent: str) -> str:
    """A relative one starts at the address of the repository that names it."""
    if not address.startswith(("./", "../")):
        return address
    parent = without_login(parent)
    found = _on_a_host(parent)
    start = found.start("path") if found else len("file://") * parent.startswith("file://")
    return parent[:start] + posixpath.normpath(posixpath.join(parent[start:], address))


def identity(address: str) -> str:
    """The same for each way to write one repository."""
    found = _on_a_host(address)
    place = f"{found['host']}:{found['path']}".lower() if found else address.removeprefix("file://")
    return place.rstrip("/").removesuffix(".git")


def over_https(address: str) -> str | None:
    """Where the repository is if it is public. None for a local path, another transport, or an odd address."""
    if not (found := _on_a_host(address)):
        return None
    port = found["port"] if found["scheme"] == "https" else None
    public = f"https://{found['host'].lower()}{port or ''}/{found['path']}"
    return public if PLAIN.fullmatch(public) else None


def _on_a_host(address: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(address) for pattern in ON_A_HOST)), None)
