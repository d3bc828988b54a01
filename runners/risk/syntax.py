"""The pieces that a shell script is read into."""

from __future__ import annotations

from dataclasses import dataclass, field

# Marks in a word's literal text, beside those for globs. They are gone once the word is expanded.
OPEN, COMMA, CLOSE = "\x0e", "\x0f", "\x10"  # the unquoted characters of {a,b}
QUOTED = "\x11"  # quotes stood here, so the word exists even when it is empty
BREAK = "\x12"  # the word splits here


@dataclass(slots=True)
class Parameter:
    """`$name`, or `${name[index] operator operand}`."""

    name: str
    quoted: bool
    index: str = ""
    operator: str = ""
    operand: Word | None = None
    source: str = ""
    start: int = 0
    """Where it stands in its script's `text`, or in its here-document. So too for the other expansions."""


@dataclass(slots=True)
class Substitution:
    """`$(script)` or backticks; with `as_file`, `<(script)` or `>(script)`."""

    script: Script
    quoted: bool
    as_file: bool = False
    source: str = ""
    start: int = 0


@dataclass(slots=True)
class Arithmetic:
    expression: Word
    source: str = ""
    start: int = 0


@dataclass(slots=True)
class Array:
    items: list[Word]


Part = str | Parameter | Substitution | Arithmetic | Array


@dataclass(slots=True)
class Word:
    source: str
    parts: list[Part]
    start: int = 0
    """Where it stands in its script's `text`."""


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    target: Word
    """The file, or the text of a here-document or here-string."""


@dataclass(slots=True)
class Simple:
    """A run of words and redirects: a simple command, a loop's header or a case pattern."""

    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)


@dataclass(slots=True)
class Script:
    text: str
    """The text that it was read from, or is a part of."""
    offset: int | None
    """Where that text stands in the whole command. None if it is not there as such, but with more escapes."""
    outline: list[str] = field(default_factory=list)
    """Keywords and operators, with `c0`, `c1`... standing for the items of `simples`."""
    simples: list[Simple] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)
    """Where each item of the outline starts and ends in `text`."""
