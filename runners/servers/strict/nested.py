"""Finds the script that a command hands to another shell, as in `sudo sh -c '...'`, and writes it back quoted."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from runners.servers.risk import runs_as_script
from runners.servers.risk.syntax import QUOTED, Arithmetic, Parameter, Simple, Substitution, Word

_MARKER = "aval_marker"
_MAX_TRIES = 4
"""Each rates the command again. A wrapper may have a `-c` of its own, as `ionice` does."""
_COMMAND_OPTION = re.compile(r"-[a-z]*c|--command")
# These read the script as more than text, keep it for later, or hand it to a shell that may be of any kind.
_MEDDLERS = re.compile(
    r"(^|[\s/])(ssh|xargs|find|parallel|watch|systemd-run|run|create)\s"
    r"|\bsudo(\s+-\S+(\s+[^-\s]\S*)?)*?\s+(-[A-Za-z]*[is]|--login|--shell)\S*\s.*\s-[a-z]*c$"
)
_UNQUOTED_OR_UNKNOWN = re.compile(r"[\x01-\x08\x0e-\x1f]")
_EXPANSION = re.compile(r"@aval(\d+)@")


@dataclass(frozen=True)
class Nested:
    word: Word
    text: str
    """The script as the other shell gets it, with `@aval0@`, `@aval1@`... for what this shell expands."""
    quote: Callable[[str], str]
    expansions: list[str]

    def written(self, text: str) -> str:
        """Another script in this one's place, with the same quoting and expansions."""
        pieces = _EXPANSION.split(text)
        pieces[::2] = map(self.quote, pieces[::2])
        pieces[1::2] = (self.expansions[int(number)] for number in pieces[1::2])
        return "".join(pieces)


def nested_script(simple: Simple) -> Nested | None:
    sources = [word.source for word in simple.words]
    after_option = [number for number in range(1, len(sources)) if _COMMAND_OPTION.fullmatch(sources[number - 1])]
    for number in after_option[:_MAX_TRIES]:
        if _hands_over(" ".join(sources[:number]), _MARKER):
            return _read(simple.words[number], shlex.quote, '"{}"')
    documents = [redirect.target for redirect in simple.redirects if redirect.operator in ("<<", "<<-")]
    if len(documents) == 1 and _hands_over(" ".join(sources), f"<<< {_MARKER}"):
        is_literal = documents[0].parts == [QUOTED + documents[0].source]
        return _read(documents[0], str if is_literal else _escaped, "{}")
    return None


def _hands_over(head: str, rest: str) -> bool:
    return not _MEDDLERS.search(head) and runs_as_script(f"{head} {rest}", _MARKER)


def _read(word: Word, quote: Callable[[str], str], expansion: str) -> Nested | None:
    text = ""
    expansions: list[str] = []
    for part in word.parts:
        match part:
            case str():
                text += part.replace(QUOTED, "")
            case Parameter(quoted=True) | Substitution(quoted=True, as_file=False) | Arithmetic():
                text += f"@aval{len(expansions)}@"
                expansions.append(expansion.format(part.source))
            case _:
                return None
    if _UNQUOTED_OR_UNKNOWN.search(text) or _EXPANSION.search(word.source):
        return None
    return Nested(word, text, quote, expansions)


def _escaped(text: str) -> str:
    return re.sub(r"[\\$`]", r"\\\g<0>", text)
