"""Which ways into a server a file, a service or a package decides, by `tools/access.toml`."""

import fnmatch
import re
from collections.abc import Collection
from functools import cache, lru_cache

from runners.risk import tables
from runners.risk.values import FROM_GLOB, GLOBS, WORDS, may_be

_BACKUP = re.compile(r"(\.(bak|bck|bkp|orig|original|old|backup|save)[-_.\d\x01-\x04]{0,40}|[^/]~)(/|$)")
_PROCESS_LOOKUP = re.compile(r"\b(?:pidof|p?grep|MainPID)\b([^|;&)`\n]{1,80})|(/[\w-]{1,40}\.pid)\b")
_MOST_STEPS = 8  # no listed file lies deeper
_LONGEST_NAME = 256  # of a unit or a package
_GLOB = re.compile(f"[{GLOBS}]")
_UNIT = re.compile(r"/etc/systemd/system/(?:[^/]+\.wants/)?([^/]+\.(?:service|socket))(\.d(/.*)?)?")
_SAME_PLACES = [
    (re.compile(r"^(.*/)?authorized_keys2?(\.d)?(/.*)?$"), "~/.ssh/authorized_keys"),
    (re.compile(r"^.*/\.ssh(?=/|$)"), "~/.ssh"),
    (re.compile(r"^(~[^/]*|/root|/home/(?!\x05\.\w+$)[^/]+)(?=/|$)"), "/home/user"),
    (re.compile(r"^(/usr/lib|/lib|/run)/systemd/system/"), "/etc/systemd/system/"),
    (re.compile(r"^/var/run/"), "/run/"),
]


@cache
def _ways() -> dict[str, dict[str, list[str]]]:
    ways = tables.load("access")
    return {way: {kind: names.split() for kind, names in table.items()} for way, table in ways.items()}


@lru_cache(maxsize=1024)
def _files(start: tuple[str, ...] = ()) -> list[tuple[str, list[str]]]:
    """Each listed file whose first steps fit these, as its way and its steps."""
    if not start:
        return [(way, file.split("/")) for way, table in _ways().items() for file in table["files"]]
    at = len(start) - 1
    return [(way, steps) for way, steps in _files(start[:-1]) if at >= len(steps) or _fits(start[at], steps[at])]


@cache
def _names(kind: str) -> list[tuple[str, list[str], re.Pattern[str]]]:
    """Each way that has such a list: the list, and a pattern for any name on it."""
    lists = {way: table[kind] for way, table in _ways().items() if kind in table}
    return [(way, names, re.compile("|".join(map(fnmatch.translate, names)))) for way, names in lists.items()]


def in_words(ways: Collection[str]) -> str:
    """Such as "sshd, sudo and the firewall"."""
    ordered = [way for way in _ways() if way in ways]
    return " and ".join(filter(None, [", ".join(ordered[:-1]), *ordered[-1:]]))


def of_service(word: str) -> set[str]:
    """The word is a unit, a process or its pid file."""
    return _listing("services", re.sub(r"^.*/|@.*|\.(service|socket|pid)$", "", word))


@lru_cache(maxsize=1)
def of_processes(command: str) -> frozenset[str]:
    """By the processes that any part of the command looks up, as `pidof sshd` does."""
    lookups = " ".join(map(" ".join, _PROCESS_LOOKUP.findall(command)))
    return frozenset(way for word in re.findall(r"[\w./@-]+", lookups) for way in of_service(word))


def of_installing(package: str) -> set[str]:
    return _listing("active_packages", re.split("[:=]", package)[0])


def of_removing(package: str) -> set[str]:
    return of_installing(package) | _listing("packages", re.split("[:=]", package)[0])


def _listing(kind: str, name: str) -> set[str]:
    glob = name[:_LONGEST_NAME].translate(FROM_GLOB)  # these tools expand a quoted glob themselves
    if re.search(r"[*?[]", glob):
        return {way for way, names, _ in _names(kind) if fnmatch.filter(names, glob)}
    return {way for way, _, pattern in _names(kind) if pattern.match(name)}


def of_path(path: str, deep: bool) -> set[str]:
    """The path is a resolved one. With `deep`, what lies below it counts too."""
    if _BACKUP.search(path) and "/interfaces.d/" not in path:  # only there is such a copy read too
        return set()
    for spelling, place in _SAME_PLACES:
        path = spelling.sub(place, path)
    if unit := _UNIT.fullmatch(path):
        return of_service(unit[1])
    steps = tuple(path.rstrip("/").split("/")[:_MOST_STEPS])
    return {way for way, listed in _files(steps) if deep or len(steps) >= len(listed)}


def is_folder(path: str) -> bool:
    """By the names that the listed folders have."""
    return path.endswith((".d", "/netplan", "/ufw", "/firewalld", "/iptables", "/network", "/security", "/wireguard"))


def _fits(step: str, listed: str) -> bool:
    if fnmatch.fnmatchcase(step, listed):
        return True
    is_glob = bool(_GLOB.search(step)) and WORDS not in step
    return is_glob and bool(listed) and step.startswith(".") == listed.startswith(".") and may_be(step, listed)
