"""Text whose value is only partly known.

A value is a plain string in which a control character stands for each unknown stretch. A command that
itself holds such a character is never trusted, so the marks cannot be forged.
"""

import re
from functools import lru_cache

TRUSTED = "\x01"  # a number, or a value from the server's environment: the command cannot steer it
NAME = "\x02"  # a file name: any text, but it does not start with a dash
DATA = "\x03"  # any text, within one word
WORDS = "\x04"  # any text, as any number of words
STAR, QUESTION, BRACKET = "\x05", "\x06", "\x07"  # the unquoted *, ? and [ of a glob
ROWS = TRUSTED + WORDS  # a listing, of which only the first column is trusted

GLOBS = STAR + QUESTION + BRACKET
TO_GLOB = str.maketrans("*?[", GLOBS)
FROM_GLOB = str.maketrans(GLOBS, "*?[")

_MARK = re.compile("[\x01-\x07]")
_STEERABLE = re.compile("[\x02-\x07]")
_SHOWN = str.maketrans("\x01\x02\x03\x04" + GLOBS + "`\n\t", "…………*?['  ")
_ALPHANUMERIC_SET = re.compile(r"\x07(?:\w(?:-\w)?)++]")
_PIECE = re.compile("\x07[!^]?]?[^]]*]|.", re.DOTALL)


def known(value: str) -> bool:
    return not _MARK.search(value)


def steerable(value: str) -> bool:
    """Whether part of the value comes from a file, a file's name or another command."""
    return bool(_STEERABLE.search(value))


def may_be_several(value: str) -> bool:
    """Whether the value could be several words: it is split, or a glob."""
    return any(mark in value for mark in WORDS + GLOBS)


def replace_globs(value: str, instead: str) -> str:
    return re.sub(f"[{GLOBS}]", instead, value)


def may_be_option(value: str) -> bool:
    """Whether an unknown part of the value could turn it into an option."""
    if WORDS in value:
        return True
    if _ALPHANUMERIC_SET.match(value):
        return False
    return value.startswith((DATA, STAR, QUESTION, BRACKET)) or (value.startswith("-") and not known(value))


def may_be(value: str, text: str) -> bool:
    """Whether the value could turn out to be this text."""
    if known(value):
        return value == text
    if WORDS in value or len(value) > 2000:
        return True
    if value.startswith((TRUSTED, NAME)) and text.startswith("-"):
        return False
    return bool(_pattern(value).fullmatch(text))


@lru_cache(maxsize=512)
def _pattern(value: str) -> re.Pattern[str]:
    # Atomic groups keep a value with many wildcards from backtracking for ever.
    stretches = re.split("[\x01-\x05]+", value)
    first, *others = ("".join(map(_one_character, _PIECE.findall(stretch))) for stretch in stretches)
    middle = "".join(f"(?>.*?{stretch})" for stretch in others[:-1])
    last = f".*{others[-1]}" if others else ""
    return re.compile(first + middle + last, re.DOTALL)


def _one_character(piece: str) -> str:
    if _ALPHANUMERIC_SET.match(piece):
        return "[^-./]"
    return "." if piece[0] in GLOBS else re.escape(piece)


def shown(value: str, limit: int = 60) -> str:
    """The value as a short, single line for a person."""
    text = "".join(char if char.isprintable() else "?" for char in value[: limit + 1].translate(_SHOWN))
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return re.sub("…[… ]*…", "…", text)
