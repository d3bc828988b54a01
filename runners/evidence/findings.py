"""A linter's findings, read from any output that names the project's files."""

import posixpath
import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from runners.sandbox.engine import WORKSPACE

PLACE_ON_ITS_OWN_LINE = re.compile(r"\s*(-->|[╭┌,][─-]+\[)")
UNDER_A_HEADING = re.compile(r"\s+(\S\s+)?\d+:\d+\s")
NOT_A_FINDING = re.compile(r"\s*(> |\+ |make(\[\d+\])?: |npm |Checking |Compiling )")
# A mention of a file is not enough: a linter that cannot start names its settings, and has checked nothing.
POSITION = re.compile(r"\S(:\d+|\(\d+,\d+\)|: line \d+| line \d+:)")
ABOUT_A_WHOLE_FILE = re.compile(r"(?i)would reformat|^\[warn\] |incorrectly sorted")
CRASH = re.compile(
    r"^(Oops! Something went wrong|Traceback \(most recent call last\)|ruff failed|Require stack:|panic: )"
    r"|^ +at .*\(node:internal",
    re.MULTILINE,
)


class Finding(NamedTuple):
    path: str
    text: str


def read_findings(output: str, paths: Container[str], folder: str = "") -> Iterator[Finding]:
    """`folder` is where the linter was started."""
    if CRASH.search(output):
        return
    heading, previous = "", ""
    for line in output.replace(f"{WORKSPACE}/", "").splitlines():
        word, path = _named_in(line, paths, folder)
        line = line.replace(word, path, 1)
        if heading and UNDER_A_HEADING.match(line):
            yield Finding(heading, f"{heading}:{' '.join(line.split())}")
        elif path and line.strip().removeprefix("./") == path:
            heading = path
        elif path and PLACE_ON_ITS_OWN_LINE.match(line):
            yield Finding(path, f"{line.strip(' ->')}: {previous.strip()}")
        elif path and not NOT_A_FINDING.match(line) and (POSITION.search(line) or ABOUT_A_WHOLE_FILE.search(line)):
            yield Finding(path, line.strip())
        previous = line


def new_among(findings: Sequence[Finding], old: Sequence[Finding], renamed: Mapping[str, str]) -> list[Finding]:
    """Findings are matched by file and wording, as line numbers move."""
    surplus = Counter(_identity(path, path, text) for path, text in findings)
    surplus -= Counter(_identity(renamed.get(path, path), path, text) for path, text in old)
    new = []
    for finding in sorted(findings, key=set(old).__contains__):  # those that read exactly as before come last
        if surplus[identity := _identity(finding.path, *finding)] > 0:
            surplus[identity] -= 1
            new.append(finding)
    return new


def _identity(path: str, written_as: str, text: str) -> tuple[str, str]:
    return path, re.sub(r"\b\d+\b", "", text.replace(written_as, ""))


def _named_in(line: str, paths: Container[str], folder: str) -> tuple[str, str]:
    """The first file that it names, as it is written and from the repository's root. Empty if there is none."""
    whole = re.split(r":|\(\d", line.strip(" ->"))[0]  # a name with spaces in it
    words = (word.removeprefix("./") for word in (whole, *re.findall(r"[^\s:()\[\],'\"`]+", line)))
    readings = ((word, path) for word in words for path in (posixpath.join(folder, word), word))
    return next(((word, path) for word, path in readings if path in paths), ("", ""))
