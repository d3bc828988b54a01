"""The branches that work may start from, besides the project's own."""

import difflib
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from runners.repos import branches, git
from runners.wording import first_few

MAX_NEAR = 5


def is_listed(branch: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(branch, pattern) for pattern in patterns)


def is_allowed(branch: str, usual: str, patterns: Sequence[str]) -> bool:
    return branch == usual or not patterns or is_listed(branch, patterns)


def offered(existing: Collection[str], usual: str, patterns: Sequence[str]) -> list[str]:
    """The project's own comes first. Aval's proposals can be named, but are not offered."""
    allowed = (name for name in existing if is_allowed(name, usual, patterns))
    others = sorted(name for name in allowed if name != usual and not branches.looks_like_avals(name))
    return [usual, *others] if usual in existing else others


def near(branch: str, names: Sequence[str]) -> str:
    """A sentence with the names that may have been meant, or else with the first few."""
    by_lower = {name.lower(): name for name in names}
    close = [by_lower[name] for name in difflib.get_close_matches(branch.lower(), by_lower, MAX_NEAR)]
    holding = [name for name in names if branch.lower() in name.lower()]
    if meant := list(dict.fromkeys(close + holding))[:MAX_NEAR]:
        return f"Did you mean {' or '.join(map(git.quoted, meant))}?"
    return f"You can work from {first_few(map(git.quoted, names), MAX_NEAR)}." if names else ""
