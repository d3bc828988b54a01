"""Values that stand apart from their names, in YAML, JSON, HCL and XML."""

import re
from collections.abc import Iterator

from runners.teams.masking import names
from runners.teams.masking.lines import Line, Span
from runners.teams.masking.values import NAME, QUOTED, is_encoded, is_key_like, secret_at

CUES = (r"data\\?\"?:", "securestring", "sensitive", r"\[\.\.\. ")

_BLOCK_SIGN = r"[|>][\d+-]{0,2}|!\w++ \|"
_OPENS = re.compile(
    rf"""["']?(?P<name>{NAME})["']?\s*+[:=]\s*+"""
    rf"""(?:(?P<block>{_BLOCK_SIGN})|<<[-~]?["']?(?P<until>\w++)["']?|(?P<quotes>"{{3}}|'{{3}})|[\[{{(]|)$"""
    rf"|<(?P<element>{NAME})>$"
    rf"|(?P<section>{NAME}) \{{$"
    rf'|\w++ "(?P<label>{NAME})" \{{$'
)
_ENTRY = re.compile(rf"""(?P<key>{QUOTED}|[\w./-]++)\s*+(?::(?=\s|$|(?<=":))|=(?=\s))\s*+(?P<value>.*?),?$""")
_CONTINUED = re.compile(rf"(?P<name>{NAME})\s*+[:=].*\\$")
_NAME_ALONE = re.compile(rf"""\d++\) "(?P<listed>{NAME})"$|(?:requirepass|masterauth|tls-[\w-]+-pass)$""")
_NUMBER = re.compile(r"(?:\d++\) )?")


class Nested:
    """What is indented under a secret's name, or follows it up to a closing word."""

    def __init__(self) -> None:
        self.is_open = False
        self._indent = 0
        self._is_text = False
        self._until = ""

    def read(self, line: Line) -> Iterator[Span]:
        if self.is_open and self._until:
            self.is_open = not line.body.startswith(self._until)
            if self.is_open:
                yield from secret_at(line.text, line.body_at, line.body_end)
        elif self.is_open and line.body and line.indent <= self._indent:
            self.is_open = False
        elif self.is_open:
            yield from self._inside(line)
        found = not (self.is_open and self._is_text) and line.match(_OPENS)
        if not found:
            return
        name = found["name"] or found["element"] or found["label"] or found["section"]
        if names.is_secret(name) or name == "tokens":
            self.open(line, is_text=bool(found["block"]), until=found["until"] or found["quotes"] or "")

    def open(self, line: Line, is_text: bool, until: str = "") -> None:
        self.is_open = True
        self._indent = line.indent
        self._is_text = is_text
        self._until = until

    def _inside(self, line: Line) -> Iterator[Span]:
        if self._is_text:
            yield from secret_at(line.text, line.body_at, line.body_end)
        elif entry := line.match(_ENTRY):
            key = entry["key"].strip("\"'")
            is_random = names.may_be_secret(f"secret_{key}") and is_key_like(entry["value"].strip("\"'"))
            if is_random or key.lower() in ("value", "default", "data", "plain"):
                yield from secret_at(line.text, *entry.span("value"))
        elif not line.body.startswith(("#", "<", "{", "}", "]")) and (line.body[:1] in "\"'" or " " not in line.body):
            yield from secret_at(line.text, line.body_at, line.body_end - line.body.endswith(","))


class NextLine:
    """The line after a secret's name, as Redis lists its settings, or after a secret's backslash."""

    def __init__(self) -> None:
        self.is_open = False

    def read(self, line: Line) -> Iterator[Span]:
        if self.is_open:
            number = line.match(_NUMBER)
            assert number  # it also matches nothing
            yield from secret_at(line.text, number.end(), line.body_end)
            self.is_open = line.body.endswith("\\")
        elif found := line.match(_NAME_ALONE):
            self.is_open = not found["listed"] or (
                names.is_secret(found["listed"]) and line.body.split(")")[0][-1] in "13579"
            )
        elif found := line.match(_CONTINUED):
            self.is_open = names.is_secret(found["name"]) and not found["name"].isupper()


_OF = r"(?<!\w)(?<![a-z]-)(?i:parameter|option|variable|setting|config|key)?_?"
_NAME_OR_VALUE = re.compile(
    rf"""{_OF}(?i:name|key)\\?["']?\s*+[:=|>]\s*+\\?["']?"""
    r"""(?P<name>[\w./:-]++)"""
    rf"""|(?:{_OF}(?i:value)\\?["']?\s*+[:=|]\s*+(?P<value>)"""
    r"""|(?<=<)(?:value|string)>(?P<text>[^<]*+))"""
    r"""|(?P<marked>SecureString|"sensitive": ?true)"""
)
_VALUE = re.compile(rf"{QUOTED}|[^,}}]*+(?=[,}}] ?(?:\w++:|[{{\]]|$))|.*+")
_IS_BLOCK = re.compile(_BLOCK_SIGN)
_VALUE_FIRST = re.compile(r"""["']?[Vv]alue["']?: (?P<value>.*?)(?P<comma>,?)$""")
LINES_APART = 6


class Pairs:
    """`name: DB_PASSWORD` with `value: ...`, on one line or on two."""

    def __init__(self, nested: Nested) -> None:
        self._nested = nested
        self._lines_left = 0
        self._name = ""

    @property
    def is_open(self) -> bool:
        return self._lines_left > 0

    def read(self, line: Line) -> Iterator[Span]:
        self._lines_left -= 1
        if line.is_gap:  # the name may be among what is missing
            self._name = "secret"
            self._lines_left = 2
        at = line.body_at
        while found := _NAME_OR_VALUE.search(line.text, at, line.body_end):
            at = found.end()
            if found["name"] or found["marked"]:
                self._name = found["name"] or "secret"
                self._lines_left = LINES_APART * (names.is_secret(self._name) or names.may_be_secret(self._name))
                if names.is_secret(self._name) and found.start() <= line.body_at + 1:
                    yield from _value_before(line)
            elif self.is_open:
                self._lines_left = 0
                value = _VALUE.match(line.text, at, line.body_end)
                assert value  # it also matches nothing
                start, at = found.span("text") if found["text"] is not None else value.span()
                yield from self._value(line, start, at)

    def _value(self, line: Line, start: int, end: int) -> Iterator[Span]:
        if _IS_BLOCK.fullmatch(line.text, start, end):
            self._nested.open(line, is_text=True)
        elif names.is_secret(self._name) or is_key_like(line.text[start:end].strip("\"'")):
            yield from secret_at(line.text, start, end)


def may_await_its_name(line: Line) -> bool:
    found = line.match(_VALUE_FIRST)
    return bool(found and (line.starts_item or found["comma"]))


def _value_before(line: Line) -> Iterator[Span]:
    before = line.before()
    if not line.starts_item and may_await_its_name(before) and (found := before.match(_VALUE_FIRST)):
        yield from secret_at(line.text, *found.span("value"))


_DATA = re.compile(r""""?(?P<name>data|stringData)"?:(?: \{)?$""")
_DATA_ON_ONE_LINE = re.compile(r""""(?P<name>data|stringData)\\?": ?\{(?P<entries>[^{}]*+)""")
_ENTRY_ON_ONE_LINE = re.compile(r""": ?(\\"[^"\\]*+\\"|"(?:\\.|[^"\\])*+")""")


class SecretData:
    """The `data` of a Kubernetes Secret. Its `kind` is printed after it, so base64 has to give it away."""

    def __init__(self, nested: Nested, is_all_secret: bool) -> None:
        self.is_open = False
        self._nested = nested
        self._is_all_secret = is_all_secret
        self._is_plain = False
        self._indent = 0
        self._entry_indent = 0

    def read(self, line: Line) -> Iterator[Span]:
        for found in line.search(_DATA_ON_ONE_LINE):
            for entry in _ENTRY_ON_ONE_LINE.finditer(line.text, *found.span("entries")):
                yield from self._value(line, entry.span(1), found["name"] == "stringData")
        if found_data := line.match(_DATA):
            self.is_open = True
            self._is_plain = found_data["name"] == "stringData"
            self._indent = line.indent
            self._entry_indent = 0
        elif self.is_open and line.body and line.indent <= self._indent:
            self.is_open = False
        elif self.is_open and line.body:
            self._entry_indent = self._entry_indent or line.indent
            if line.indent == self._entry_indent and (entry_found := line.match(_ENTRY)):
                yield from self._value(line, entry_found.span("value"), self._is_plain)

    def _value(self, line: Line, span: Span, is_plain: bool) -> Iterator[Span]:
        if _IS_BLOCK.fullmatch(line.text, *span):
            if self._is_all_secret or is_encoded(line.after().body):
                self._nested.open(line, is_text=True)
            return
        for start, end in secret_at(line.text, *span):
            if is_plain or self._is_all_secret or is_encoded(line.text[start:end]):
                yield start, end
