"""The strings that an SQL INSERT puts into a secret's column. A dump names the columns only in CREATE TABLE."""

import re
from collections.abc import Iterator

from runners.teams.masking import names
from runners.teams.masking.lines import Line, Span
from runners.teams.masking.values import QUOTED, secret_at

CUES = ("create table", "insert into")

_STATEMENT = re.compile(
    r"(?i:create table (?:if not exists )?)(?P<created>[^\s(]++) ?(?=\()"
    r"|(?i:insert into )(?P<table>[^\s(]++) ?(?:\((?P<columns>[^()]*+)\))?\s*+(?i:values)"
)
_PART = re.compile(rf"{QUOTED}|[(),;]|\w++")


class Dumps:
    def __init__(self) -> None:
        self.is_open = False
        self._secret_columns: dict[str, set[int]] = {}
        self._columns: set[int] = set()
        self._is_definition = False
        self._is_named = False
        self._column = 0
        self._depth = 0

    def read(self, line: Line) -> Iterator[Span]:
        at = line.body_at
        if statement := _STATEMENT.search(line.text, at, line.end):
            self._begin(statement)
            at = statement.end()
        elif not self._depth and not line.body.startswith("("):
            self.is_open = False
        if self.is_open:
            for part in _PART.finditer(line.text, at, line.end):
                yield from self._take(part)

    def _begin(self, statement: re.Match[str]) -> None:
        self._is_definition = bool(statement["created"])
        self._is_named = False
        self._column = self._depth = 0
        if self._is_definition:
            self._columns = self._secret_columns[statement["created"]] = set()
        elif statement["columns"]:
            titles = statement["columns"].split(",")
            self._columns = {column for column, title in enumerate(titles) if names.is_secret(title)}
        else:
            self._columns = self._secret_columns.get(statement["table"], set())
        self.is_open = self._is_definition or bool(self._columns)

    def _take(self, part: re.Match[str]) -> Iterator[Span]:
        if part[0] in "()":
            self._depth += 1 if part[0] == "(" else -1
        elif part[0] == ";":
            self.is_open = False
        elif part[0] == ",":
            self._column = self._column + (self._depth == 1) if self._depth else 0
            self._is_named = self._depth != 1
        elif self._is_definition:
            if not self._is_named and names.is_secret(part[0]):
                self._columns.add(self._column)
            self._is_named = True
        elif self._column in self._columns and part[0][0] in "\"'":
            yield from secret_at(part.string, *part.span())
