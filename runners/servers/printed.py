"""What a server printed or holds, as text that masking can see through."""

import re
import zlib

from anyio import CapacityLimiter

from runners.errors import Problem
from runners.teams.masking import Masker

AT_ONCE = CapacityLimiter(2)
"""Whole outputs and files that a worker fetches, masks or searches. Each lies in memory several times over, and
takes one of the processes that all ratings and masking share."""
SAMPLE = 8000
BINARY = "It is binary, so Aval cannot mask the secrets that it may hold."
UNREADABLE = "\N{REPLACEMENT CHARACTER}"
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+|[ -/]*+[0-~])")
_CONTROLS = re.compile(r"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_RETURN = re.compile(r"\r(?!\n)")


class Binary(Problem):
    pass


def text_of(content: bytes) -> str:
    """Escapes go before masking, or a colour code inside `password=` would hide it from the masker alone."""
    text = content.decode(errors="replace").replace("\0", UNREADABLE)
    text = _CONTROLS.sub("", _ESCAPES.sub("", text))
    return _RETURN.sub("\n", text)  # a progress bar's


def is_garbled(text: str) -> bool:
    return text.count(UNREADABLE) > max(len(text) // 4, 8)


def require_text(content: bytes) -> None:
    """A log that was truncated under its writer starts with NULs. Whatever is binary further on does not survive."""
    start = content.lstrip(b"\0")[:SAMPLE]
    if b"\0" in start or is_garbled(start.decode(errors="replace")):
        raise Binary(BINARY, "Copy it with `scp`.")


def packed(content: bytes, masker: Masker, command: str, end: str = "") -> tuple[int, bytes]:
    """Heavy work: its masked text's size, and that text packed. `command` is what printed it, or its path."""
    require_text(content)
    text = (masker.mask(text_of(content.lstrip(b"\0")), command=command) + end).encode()
    return len(text), zlib.compress(text, 1)
