"""The names of Aval's branches: a prefix, some words, and the start of the thread's id.

A thread's first branch ends there, and each later one adds the version which began it. So a branch is known by its
end, whatever `branch_prefix` was when it was made.
"""

import itertools
import re
import unicodedata
from collections.abc import Collection

_ENDING = re.compile(r"[-/](?P<thread>[0-9a-f]{6})(?:-v(?P<version>\d{1,6}))?$")


def looks_like_avals(branch: str) -> bool:
    return bool(_ENDING.search(branch))


def is_of(thread_id: str, branch: str) -> bool:
    ending = _ENDING.search(branch)
    return ending is not None and thread_id.startswith(ending["thread"])


def first_version(branch: str) -> int:
    """0 for a thread's first branch."""
    ending = _ENDING.search(branch)
    return int(ending["version"] or 0) if ending else 0


def new_name(prefix: str, subject: str, thread_id: str, version: int | None, existing: Collection[str]) -> str:
    """One that git can create beside the existing branches, also where capitals make no difference."""
    taken = {branch.casefold() for branch in existing}
    folders = {branch[: slash.start()] for branch in taken for slash in re.finditer("/", branch)}
    taken |= folders
    start = usable_prefix(prefix, existing) + _words(subject)
    ending = f"{thread_id[:6]}-v{version}" if version else thread_id[:6]
    numbered = (f"{start}-{number}-{ending}" for number in itertools.count(2))
    names = itertools.chain([f"{start}-{ending}"], numbered)
    return next(name for name in names if name.casefold() not in taken)


def usable_prefix(prefix: str, existing: Collection[str]) -> str:
    """Git cannot hold both `aval` and `aval/x`, so beside a branch `aval` the prefix becomes `aval-`."""
    taken = {branch.casefold() for branch in existing}
    usable, *parts = prefix.split("/")
    for part in parts:
        usable += "-" if usable.casefold() in taken else "/"
        usable += part
    return usable


def _words(subject: str) -> str:
    plain = unicodedata.normalize("NFKD", subject).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]{1,20}", plain.lower())[:6]) or "change"
