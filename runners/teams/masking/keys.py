"""Private keys, line by line: behind a prefix, indented, or without their first or last line."""

import re
from collections.abc import Iterator

from runners.teams.masking.lines import Line, Span

MOST_LINES = 120
"""Of a key whose first line is missing. That is RSA with 8,192 bits."""
_FIRST_BYTES = (
    "b3BlbnNzaC1rZXktdjE",
    "MII[A-Za-z0-9+/]{3}IBA(?:AK|DANBg)",
    "MHcCAQEE",
    "MIGHAgEAMB",
    "MC4CAQAwBQ",
)
CUES = ("b3blbnnzac1", "mii", "mhccaqee", "mighage", "mc4caqaw", "ls0tls1", "private-lines")

_BEGIN = re.compile(
    r"-----BEGIN (?:[A-Z0-9 ]{0,30}PRIVATE KEY|OpenVPN [\w -]{0,30}key)[\w ]{0,10}-----\W*+$|Private-Lines: "
)
_END = re.compile(r"-----END [A-Z0-9 ]{0,30}PRIVATE KEY")
_ENCODED_BEGIN = "LS0tLS1CRUdJTiB(?:SU0EgUFJJVkFURS|QUklWQVRFIEtFW|FQyBQUklWQVRF|PUEVOU1NIIFBSSVZBVEU|FTkNSWVBURUQg)"
_WITHOUT_BEGIN = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(_FIRST_BYTES)}|{_ENCODED_BEGIN})[A-Za-z0-9+/=]{{20,}}+")
_LONG = re.compile(r"(?<![A-Za-z0-9+/=])[A-Za-z0-9+/=]{32,}+(?=\W{0,5}$|\\n)")
_SHORT = re.compile(r"[A-Za-z0-9+/=]++$")
_HEADER = re.compile(r"(?:Proc-Type|DEK-Info|Version|Comment): |$")


class Keys:
    def __init__(self) -> None:
        self.is_open = False

    def read(self, line: Line) -> Iterator[Span]:
        if starts := line.search(_WITHOUT_BEGIN):
            yield from (found.span() for found in starts)
            self.is_open = starts[-1].end() == line.body_end
        elif line.search(_BEGIN):
            self.is_open = True
        elif line.search(_END):
            if not self.is_open:
                yield from _lines_before(line)
            self.is_open = False
        elif self.is_open and not (line.match(_HEADER) or line.is_gap):
            parts = _parts(line)
            yield from parts
            self.is_open = bool(parts) and parts[0][1] - parts[0][0] >= 32


def may_be_of_a_key(line: Line) -> bool:
    return bool(line.search(_LONG) or (line.match(_SHORT) and line.before().search(_LONG)))


def _parts(line: Line) -> list[Span]:
    if line.match(_SHORT):
        return [(line.body_at, line.body_end)]
    return [found.span() for found in line.search(_LONG)]


def _lines_before(line: Line) -> Iterator[Span]:
    for _ in range(MOST_LINES):
        line = line.before()
        if not may_be_of_a_key(line):
            return
        yield from _parts(line)
