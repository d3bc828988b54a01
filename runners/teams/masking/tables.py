"""Secrets in tables: under a secret's name in the header, or beside one in a row."""

import re
from collections.abc import Iterator
from itertools import pairwise

from runners.teams.masking import names
from runners.teams.masking.lines import Line, Span
from runners.teams.masking.values import secret_at

CUES = ("= data =",)

ALIGNED = "  "
_CELLS = {
    "|": re.compile(r"(?:^|\|)([^|]*+)"),
    "│": re.compile(r"(?:^|│)([^│]*+)"),
    "\t": re.compile(r"(?:^|\t)([^\t]*+)"),
    ",": re.compile(r'(?:^|,)("(?:""|[^"])*+"|[^,]*+)'),
    ";": re.compile(r'(?:^|;)("(?:""|[^"])*+"|[^;]*+)'),
    ALIGNED: re.compile(r"(\S++(?: \S++)*+)"),
}
_TITLE = re.compile(r"""["']?[A-Za-z_][\w.()/-]{0,60}+(?: [\w()]{1,20}+){0,2}["']?""")
_WORD = re.compile(r"\S++")
_ONE_NAME = re.compile(r'"?[A-Za-z_][\w./:-]*+"?')
_RULE = re.compile(r"[-+=|:\s\u2500-\u257f]{3,}+$")
_RECORD = re.compile(r"-?\[ RECORD ")
_FOOTER = re.compile(r"\(\d++ rows?\)$|\d++ rows? in set|\\\.$")
_COPY = re.compile(r"COPY \S++ \((?P<columns>[^()]*+)\) FROM stdin")
_NUMBER_OR_TIME = re.compile(r"[\d :.+-]++")
_VAULT_DATA = re.compile(r"=++ Data =++$")
_VAULT_ROW = re.compile(r"(?!Key\s++Value$)\S++\s++(.++)")


class Tables:
    def __init__(self) -> None:
        self._delimiter = ""
        self._header: list[Span] = []
        self._secret_columns: list[int] = []
        self._is_ruled = False
        self._is_vault_data = False

    @property
    def is_open(self) -> bool:
        return bool(self._secret_columns) or self._is_vault_data

    def read(self, line: Line) -> Iterator[Span]:
        if line.is_gap:
            yield from _without_their_header(line)
        if _is_rule(line) or line.is_gap:
            return
        if not line.body or line.match(_FOOTER):
            self._secret_columns = []
            self._is_vault_data = False
        elif self._is_vault_data and (row := line.match(_VAULT_ROW)):
            yield from secret_at(line.text, *row.span(1))
        elif line.match(_VAULT_DATA):
            self._is_vault_data = True
        elif copy := line.match(_COPY):
            self._open("\t", [(0, 0)] * (copy["columns"].count(",") + 1), copy["columns"].split(","))
        elif self._secret_columns and self._is_row(line):
            yield from self._in_columns(line)
            yield from _beside_names(line)
        elif not (self._read_header(line) and (_is_rule(line.after()) or len(self._header) > 2)):
            yield from _beside_names(line)

    def _read_header(self, line: Line) -> bool:
        self._secret_columns = []
        delimiter = _delimiter_of(line)
        cells = _cells(line, delimiter)
        titles = [line.content[start:end] for start, end in cells] if len(cells) < 200 and len(line.body) < 5000 else []
        inner = titles[1:-1] if line.body.startswith(delimiter) else titles
        if not inner or not all(map(_TITLE.fullmatch, inner)) or _is_inside_a_table(line, delimiter):
            return False
        if delimiter == ALIGNED and not (_is_rule(line.after()) or (len(inner) > 1 and _are_alike(inner))):
            return False
        if delimiter in ",;" and delimiter + " " in line.body:  # a sentence
            return False
        self._open(delimiter, cells, titles)
        self._is_ruled = _is_rule(line.after())
        return bool(self._secret_columns)

    def _open(self, delimiter: str, header: list[Span], titles: list[str]) -> None:
        self._delimiter = delimiter
        self._header = header
        self._secret_columns = [column for column, title in enumerate(titles) if names.is_secret(title)]

    def _is_row(self, line: Line) -> bool:
        if self._delimiter == ALIGNED:
            return self._is_ruled or ALIGNED in line.body
        return len(_cells(line, self._delimiter)) >= len(self._header)

    def _in_columns(self, line: Line) -> Iterator[Span]:
        cells = _cells(line, self._delimiter)
        surplus = len(cells) - len(self._header)  # a cell holds the delimiter, and it may be any
        for column in self._secret_columns:
            if self._delimiter != ALIGNED:
                spans = [(cells[column][0], cells[column + surplus][1])]
            elif surplus:
                left, right = self._header[column]
                words = (word.span() for word in _WORD.finditer(line.content))
                spans = [(start, end) for start, end in words if start < right and end > left]
            else:
                spans = [cells[column]]
            for start, end in spans:
                yield from secret_at(line.text, line.content_at + start, line.content_at + end)


def _without_their_header(gap: Line) -> Iterator[Span]:
    """The last rows of a table that began in the missing middle of an output. Any column may be a secret's."""
    rows = []
    line = gap.after()
    delimiter = _delimiter_of(line)
    while delimiter in "|│\t" and delimiter in line.body and not (line.is_gap or _is_rule(line)):
        rows.append(line)
        line = line.after()
    if not (rows and (line.match(_FOOTER) or _is_rule(line))):
        return
    above = (gap.before(), gap.before().before())  # the nearer one may be cut short
    if any(each.content.count(delimiter) == rows[-1].content.count(delimiter) for each in above):
        return  # the table began before the gap
    for row in rows:
        for start, end in _cells(row, delimiter):
            span = row.content_at + start, row.content_at + end
            if not _NUMBER_OR_TIME.fullmatch(row.text, *span):
                yield from secret_at(row.text, *span)


def _delimiter_of(line: Line) -> str:
    return next((delimiter for delimiter in _CELLS if delimiter in line.body), ALIGNED)


def _cells(line: Line, delimiter: str) -> list[Span]:
    """Counted from the start of the line's content, since prefixes differ in length."""
    content = line.content
    margin = line.indent if delimiter != "\t" or "\t" not in content[: line.indent] else 0
    cells = []
    for found in _CELLS[delimiter].finditer(" " + content[margin:]):
        start = margin - 1 + found.end(1) - len(found[1].lstrip())
        cells.append((start, start + len(found[1].strip())))
    return cells


def _is_rule(line: Line) -> bool:
    return bool(line.match(_RULE))


def _are_alike(titles: list[str]) -> bool:
    """Spaces alone make a header only of titles such as `NAME  TOKEN`, not of `password  letmein`."""
    return all(map(str.isupper, titles)) or (len(titles) > 2 and all(title[0].isupper() for title in titles))


def _is_inside_a_table(line: Line, delimiter: str) -> bool:
    before = line.before()
    if before.match(_RECORD):
        return True
    if _is_rule(before):
        before = before.before()
    return delimiter in "|│" and before.body.count(delimiter) == line.body.count(delimiter)


def _beside_names(line: Line) -> Iterator[Span]:
    delimiter = _delimiter_of(line)
    if delimiter == ALIGNED or (delimiter in ",;" and line.body.count(delimiter) > 1):
        return
    cells = [(line.content_at + start, line.content_at + end) for start, end in _cells(line, delimiter)]
    for name, value in pairwise(cells):
        is_name = _ONE_NAME.fullmatch(line.text, *name) and names.is_secret(line.text[slice(*name)])
        is_set_off = delimiter not in ",;" or line.text[value[0] - 1 : value[0]] == delimiter
        if is_name and is_set_off:
            yield from secret_at(line.text, *value)
