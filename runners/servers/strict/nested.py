"""Finds the script that a command hands to another shell, as in `sudo sh -c '...'`, and writes it back quoted."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from runners.risk import runs_as_script
from runners.risk.syntax import QUOTED, Arithmetic, Parameter, Simple, Substitution, Word

EXPANSION = "@aval@"
"""Stands for what the outer shell expands."""

Edit = tuple[int, int, str]
"""From where to where a text is replaced, and by what."""

_MARKER = "aval_marker"
_MAX_TRIES = 4
"""Each rates the command again. A wrapper may have a `-c` of its own, as `ionice` does."""
_COMMAND_OPTION = re.compile(r"(^| )(-[a-z]*c( --)?|--command)\Z")
# These read the script as more than text, keep it for later, or hand it to a shell that may be of any kind.
_MEDDLERS = re.compile(r"(^|[\s/])(ssh|xargs|find|parallel|watch|systemd-run|run|create)\s")
_EXPANDS_AGAIN = re.compile(r"\bsudo(\s+-\S+(\s+[^-\s]\S*)?)*?\s+(-[A-Za-z]*[is]|--login|--shell)")
# In a script that comes as input, such a command reads the lines below it, and would get the checks in them.
_READS_INPUT = re.compile(
    r"^(?!.*(<|\||\s-\w*[ce]\s)).*((?<![\w.-])(?<!/etc/)(su|(ba|da|s|z|mongo)?sh|python[\d.]*|perl|php|node|psql|mysql|mariadb"
    r"|sqlite3|redis-cli|s?ftp|chroot|fdisk|parted|passwd|read|tee|cat\s*(>.*)?$)(\s|$)|\bsudo .*-\w*[is]\b)",
    re.MULTILINE,
)
_STARTS_A_COMMAND = re.compile(rf"(^|[;&|({{\n]|\b(then|else|do))\s*{EXPANSION}")
_UNQUOTED_OR_UNKNOWN = re.compile(r"[\x01-\x08\x0e-\x1f]")


@dataclass
class Nested:
    word: Word
    is_document: bool
    text: str = ""
    """The script as the other shell gets it."""
    takes_checks: bool = True
    """If not, options can still be put before it."""
    expansions: list[Parameter | Substitution | Arithmetic] = field(default_factory=list)

    def prefixed(self, options: str) -> list[Edit]:
        return [(self.word.start, self.word.start, self._quote(options))]

    def replaced(self, text: str) -> list[Edit]:
        """Replaces what stands between the expansions, which may get checks of their own."""
        base = self.word.start if self.is_document else 0
        quote = "" if self.is_document else '"'
        *pieces, last = map(self._quote, text.split(EXPANSION))
        edits = []
        done = self.word.start
        closing = ""
        for piece, expansion in zip(pieces, self.expansions, strict=True):
            edits.append((done, base + expansion.start, closing + piece + quote))
            done = base + expansion.start + len(expansion.source)
            closing = quote
        return [*edits, (done, self.word.start + len(self.word.source), closing + last)]

    @property
    def _quote(self) -> Callable[[str], str]:
        if not self.is_document:
            return shlex.quote
        if self.word.parts == [QUOTED + self.word.source]:  # its end marker is quoted
            return str
        return lambda text: re.sub(r"[\\$`]", r"\\\g<0>", text)


def nested_script(simple: Simple) -> Nested | None:
    sources = [word.source for word in simple.words]
    after_option = [number for number in range(len(sources)) if _COMMAND_OPTION.search(" ".join(sources[:number]))]
    for number in after_option[:_MAX_TRIES]:
        head = " ".join(sources[:number])
        if sources[number] != "--" and _hands_over(head, _MARKER):
            return _read(Nested(simple.words[number], is_document=False, takes_checks=not _EXPANDS_AGAIN.search(head)))
    inputs = [redirect for redirect in simple.redirects if redirect.operator.startswith("<<")]
    if len(inputs) == 1 and _hands_over(" ".join(sources), f"<<< {_MARKER}"):
        nested = _read(Nested(inputs[0].target, is_document=inputs[0].operator != "<<<"))
        if nested and _READS_INPUT.search(nested.text):
            nested.takes_checks = False
        return nested
    return None


def _hands_over(head: str, rest: str) -> bool:
    return not _MEDDLERS.search(head) and runs_as_script(f"{head} {rest}", _MARKER)


def _read(nested: Nested) -> Nested | None:
    for part in nested.word.parts:
        match part:
            case str():
                nested.text += part.replace(QUOTED, "")
            case Parameter(quoted=True) | Substitution(quoted=True, as_file=False) | Arithmetic():
                nested.text += EXPANSION
                nested.expansions.append(part)
            case _:
                return None
    is_foreign = not nested.text.replace(EXPANSION, "").strip()  # as in `sh -c "$(curl ...)"`
    if is_foreign or _UNQUOTED_OR_UNKNOWN.search(nested.text) or nested.text.count(EXPANSION) > len(nested.expansions):
        return None
    if _STARTS_A_COMMAND.search(nested.text):  # it may stand for any syntax, or for nothing
        nested.takes_checks = False
    if any(isinstance(part, Parameter) and "@" in (part.name, part.index) for part in nested.expansions):
        nested.takes_checks = False  # it ends the word, and with it the script
    return nested
