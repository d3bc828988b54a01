"""The part of a long text that the coder is shown. The whole is masked first, so that no cut halves a secret."""

from collections.abc import Iterator

from runners.errors import Problem
from runners.teams.masking import PLACEHOLDER

PAGE_CHARACTERS = 40_000


def page(text: str, masked: str, from_line: int, to_line: int | None) -> str:
    """Each line after its number and a tab."""
    if not text:
        return "[The file is empty.]"
    lines = list(_numbered(text, masked))
    total = text.removesuffix("\n").count("\n") + 1
    if from_line > total:
        raise Problem(f"The file ends at line {total}.")
    if to_line and to_line < from_line:
        raise Problem("`to_line` is less than `from_line`.", "Both are line numbers, and both lines are shown.")
    shown: list[str] = []
    room = PAGE_CHARACTERS
    for number, line in lines:
        if number < from_line:
            continue
        if number > (to_line or total) or (shown and len(line) > room):
            shown.append(f"[The file goes on to line {total}: read it with from_line={number}.]")
            break
        cut = " [The line goes on: see the rest with bash.]" if len(line) > room else ""
        shown.append(f"{number}\t{line[:room]}{cut}")
        room -= len(shown[-1]) + 1
    return "\n".join(shown) or PLACEHOLDER


def _numbered(text: str, masked: str) -> Iterator[tuple[int, str]]:
    """The masked lines, with the numbers that they have in the file: one placeholder may stand for many lines."""
    real, shown = text.removesuffix("\n").split("\n"), masked.removesuffix("\n").split("\n")
    hidden = 0
    for index, line in enumerate(shown):
        while hidden < len(real) - len(shown) and not _stands_for(line, real[index + hidden]):
            hidden += 1
        yield index + hidden + 1, line


def _stands_for(shown: str, real: str) -> bool:
    start, placeholder, _ = shown.partition(PLACEHOLDER)
    return real.startswith(start) if placeholder else real == shown
