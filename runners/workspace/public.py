"""Fetches from an address that a repository chose: as a stranger would, and only from the public internet."""

import asyncio
import os
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from runners import outbound
from runners.errors import Problem
from runners.repos import git
from runners.repos.mirror import Mirror
from runners.repos.origin import FETCH, pinned
from runners.sandbox import hosts

FETCH_SECONDS = 180
INHERITED = {"PATH", "GIT_EXEC_PATH", *outbound.PROXY_VARIABLES, *outbound.NO_PROXY_VARIABLES}
INHERITED |= {"SSL_CERT_FILE", "GIT_SSL_CAINFO", "GIT_PROXY_SSL_CAINFO"}
# No configuration of this machine, and so no helper, header or rewritten address. No home, and so no .netrc.
AS_A_STRANGER = {
    "HOME": os.devnull,
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "https",
}
SETTINGS = ("http.followRedirects=false", "http.emptyAuth=false")


async def fetch(mirror: Mirror, url: str, commit: str) -> None:
    """That commit alone. Git is told the host's addresses, so that no second answer of a name server counts."""
    parts = urlsplit(url)
    host, _, port = parts.netloc.partition(":")
    found = await _addresses_of(host)
    if not all(map(is_public, found)):
        raise Problem(f"`{host}` is not on the public internet")
    written = ",".join(f"[{each}]" if each.version == 6 else str(each) for each in found)
    settings = (*SETTINGS, f"http.curloptResolve={host}:{int(port or 443)}:{written}")
    command = [*(part for setting in settings for part in ("-c", setting)), *FETCH, "--depth=1", "--", url]
    ran = await git.attempt(
        mirror.folder, *command, pinned(commit), env=AS_A_STRANGER, timeout=FETCH_SECONDS, inherited=INHERITED
    )
    if ran.status:
        raise Problem(f"it could not be read without a login: {git.quoted(ran.stderr)}")


def is_public(address: IPv4Address | IPv6Address) -> bool:
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_global and not any(address in network for network in (*hosts.NEVER, *hosts.PRIVATE))


async def _addresses_of(host: str) -> list[IPv4Address | IPv6Address]:
    try:
        answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise Problem(f"the address of `{host}` could not be looked up") from None
    return [ip_address(answer[4][0]) for answer in answers]
