"""Finds the issues and pull requests that a person's words name by number."""

import re
from dataclasses import dataclass

from runners.repos.forges import Reference

NUMBER = r"[1-9]\d{0,8}"
PULL_REQUEST = r"(?:pull[ -]request|merge[ -]request|pr|mr)"
NAMED = re.compile(
    rf"(?:\b(?:(?P<issue>issue)|(?P<pull>{PULL_REQUEST})) ?[#!]?|(?<![\w&/#!=$])(?P<sign>[#!]))"
    rf"(?P<number>{NUMBER})(?![\w%]|[.,-]\d)",
    re.IGNORECASE | re.ASCII,
)
NOT_PROSE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|https?://\S+", re.DOTALL)
FRAME = re.compile(r"^[ \t]*#\d+ ", re.MULTILINE)
FIRST_FRAME = re.compile(r"^[ \t]*#0 ", re.MULTILINE)
OF_COLOURS = re.compile(r"colou?r|background|border|\b(?:fill|stroke|gr[ae]y|shade|hex|s?css|font)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Named:
    reference: Reference
    is_bare: bool = False
    """Whether only a sign, as in `#12`, says what it is."""
    may_be_colour: bool = False

    def __str__(self) -> str:
        return f"{'pull request ' if self.reference.is_pull_request else '#'}{self.reference.number}"


def named_in(text: str) -> list[Named]:
    """Not in code, in addresses, in another repository's `owner/name#12`, or as the frames of a backtrace."""
    prose = NOT_PROSE.sub(" ", re.sub(r"`([#!]\d{1,9})`", r"\1", text))
    if FIRST_FRAME.search(prose):
        prose = FRAME.sub("", prose)
    speaks_of_colours = bool(OF_COLOURS.search(text))
    found = []
    for match in NAMED.finditer(prose):
        reference = Reference(int(match["number"]), bool(match["pull"]) or match["sign"] == "!")
        is_like_a_colour = match["sign"] == "#" and len(match["number"]) in (3, 4, 6, 8)
        found.append(Named(reference, bool(match["sign"]), speaks_of_colours and is_like_a_colour))
    return found
