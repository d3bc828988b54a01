"""How large a changeset may be. That is told from sizes alone, before any large file is read."""

from collections.abc import Mapping

from runners.errors import Problem
from runners.wording import first_few

MAX_FILES, MAX_BYTES = 1000, 20_000_000
MAX_OLD_BYTES = 50_000_000
"""Of the files that it deletes or changes. Its diff may hold all of them."""
SMALL_BYTES = 1_000_000
"""So much is collected before the sizes are known, and is all that is kept of a change that is too large."""
MAX_NAMED = 5
ASK_FOR_LESS = "To go on, reply here and ask for a smaller change, or for one part of it."
CUT_IT_DOWN = (
    "Make it smaller, then finish again. Leave out what is generated, and hand in the script that makes it. "
    "If all of it is needed, propose one part now, and say what is left."
)


class TooLarge(Problem):
    pass


def require_few_enough_bytes(sizes: Mapping[str, int]) -> None:
    if (total := sum(sizes.values())) > MAX_BYTES:
        raise TooLarge(
            f"The change has {total / 10**6:.1f} MB, and a changeset can have {MAX_BYTES // 10**6} MB at most. "
            f"Its largest files: {_largest(sizes)}.",
            ASK_FOR_LESS,
        )


def require_few_enough_old_bytes(sizes: Mapping[str, int]) -> None:
    if (total := sum(sizes.values())) > MAX_OLD_BYTES:
        raise TooLarge(
            f"The change deletes or alters files of {total / 10**6:.1f} MB, and a changeset can do that to "
            f"{MAX_OLD_BYTES // 10**6} MB at most. The largest: {_largest(sizes)}.",
            ASK_FOR_LESS,
        )


def require_few_enough_files(count: int) -> None:
    if count > MAX_FILES:
        raise TooLarge(
            f"The change has {count:,} files, and a changeset can have {MAX_FILES:,} files at most.",
            "The work is kept: reply here to have the coder cut it down.",
        )


def _largest(sizes: Mapping[str, int]) -> str:
    paths = sorted(sizes, key=lambda path: (-sizes[path], path))
    return first_few((f"{path!r} ({sizes[path] / 10**6:.1f} MB)" for path in paths), MAX_NAMED)
