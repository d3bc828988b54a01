"""Finds where the secrets of a text stand, by handing its lines to each kind of structure."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import Protocol

from runners.teams.masking import arguments, assignments, blocks, directives, dumps, hints, keys, names, tables, tokens
from runners.teams.masking.lines import Line, Span
from runners.teams.masking.values import PLACEHOLDER

_UNSEEN = re.compile(r"(?:\x1b|\^\[|#033|\\u001b)(?:\[[\d;?]{0,40}+[A-Za-z]|\(B)|\ufeff")
_BETWEEN_VARIABLES = re.compile(r"[\0\ufffd](?=[A-Za-z_]\w{0,100}+=)|\r(?!\n)")
_MODULES = (names, tokens, keys, directives, arguments, blocks, tables, dumps, hints)
_CUES = [re.compile(cue.encode()) for cue in {cue for module in _MODULES for cue in module.CUES}]
"""Most lines have none of these, and are passed over unread. That is what makes a large log quick."""
PIECE = 200_000
"""How much is searched for cues at a time."""
_LINE_IN_A_STRING = re.compile(r"(?:\\{1,4}r)?\\{1,4}n")


class Structure(Protocol):
    @property
    def is_open(self) -> bool:
        """Whether the next line may belong to it, and so has to be read."""

    def read(self, line: Line) -> Iterator[Span]: ...


class Reader:
    """For one text, since its structures remember what they have read."""

    def __init__(self, values: Sequence[str], source_code: bool = False, command: str = "") -> None:
        self._values = values
        self._source_code = source_code
        self._structures: list[Structure] = []
        if not source_code:
            hinted = hints.Hinted(command)
            nested = blocks.Nested()
            self._structures += [hinted, nested, blocks.Pairs(nested), blocks.SecretData(nested, hinted.dumps_secrets)]
            self._structures += [blocks.NextLine(), keys.Keys(), tables.Tables(), dumps.Dumps(), arguments.Arguments()]

    def secrets(self, text: str) -> list[Span]:
        """In order, and none overlaps another."""
        visible = _Visible(text)
        spans = [*self._configured(visible.text), *tokens.unmistakable(visible.text)]
        # Both keep the length. An earlier mask becomes one word, and each variable of /proc/PID/environ a line.
        lines = _BETWEEN_VARIABLES.sub("\n", visible.text.replace(PLACEHOLDER, PLACEHOLDER.replace(" ", "_")))
        spans += self._by_line(lines)
        return [visible.in_the_original(span) for span in _merged(spans)]

    def _configured(self, text: str) -> Iterator[Span]:
        for value in self._values:
            end = 0
            while (start := text.find(value, end)) >= 0:
                end = start + len(value)
                yield start, end

    def _by_line(self, text: str, is_in_a_string: bool = False) -> Iterator[Span]:
        cues = _cues(text)
        at = 0
        while at < len(text):
            if not any(structure.is_open for structure in self._structures):
                if (cue := next((cue for cue in cues if cue >= at), None)) is None:
                    return
                at = text.rfind("\n", 0, cue) + 1
            line = Line.at(text, at)
            at = line.end + 1
            yield from self._in_line(line)
            if not self._source_code and not is_in_a_string and "\\n" in line.body:
                yield from _in_strings(line)

    def _in_line(self, line: Line) -> Iterator[Span]:
        yield from tokens.in_context(line.text, line.start, line.end)
        yield from assignments.secrets(line, self._source_code)
        if not self._source_code:
            yield from directives.secrets(line)
        for structure in self._structures:
            yield from structure.read(line)


def _cues(text: str) -> Iterator[int]:
    """Where each starts, in order. Many simple searches are far quicker than one for all."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + PIECE) + 1 or len(text)
        lower = text[start:end].encode("ascii", "replace").lower()  # unlike str.lower, it keeps each position
        yield from sorted(start + found.start() for cue in _CUES for found in cue.finditer(lower))
        start = end


def _in_strings(line: Line) -> Iterator[Span]:
    """A file that is quoted in JSON, with `\\n` between its lines."""
    lines = _LINE_IN_A_STRING.sub(lambda found: "\n".rjust(len(found[0])), line.body)
    lines = lines.replace('": "', '": \n').replace('":"', '":\n').replace('\\"', ' "')
    for start, end in Reader(())._by_line(lines, is_in_a_string=True):
        yield line.body_at + start, line.body_at + end


def settled(text: str) -> int:
    """How much of a growing text can be masked for good. What follows could show the rest to be a secret."""
    end = text.rfind("\n") + 1
    for _ in range(keys.MOST_LINES):
        start = text.rfind("\n", 0, max(end - 1, 0)) + 1
        before = text.rfind("\n", 0, max(start - 1, 0)) + 1
        last = Line.at(_UNSEEN.sub("", text[before:end]), len(_UNSEEN.sub("", text[before:start])))
        if not (keys.may_be_of_a_key(last) or blocks.may_await_its_name(last)):
            break
        end = start
    return end


class _Visible:
    """A text without its colours, which grep puts even into the middle of a word."""

    def __init__(self, original: str) -> None:
        self.text = _UNSEEN.sub("", original)
        self._places: list[int] = []
        self._removed = [0]
        if len(self.text) < len(original):
            for found in _UNSEEN.finditer(original):
                self._places.append(found.start() - self._removed[-1])
                self._removed.append(self._removed[-1] + len(found[0]))

    def in_the_original(self, span: Span) -> Span:
        start, end = span
        before_start = self._removed[bisect_right(self._places, start)]
        before_end = self._removed[bisect_left(self._places, end)]
        return start + before_start, end + before_end


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return merged
