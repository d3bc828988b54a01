"""A script's outline as a tree, in which each command knows its place in the text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from runners.risk.syntax import Arithmetic, Array, Parameter, Script, Simple, Substitution, Word

_CLOSERS = frozenset({"", "then", "elif", "else", "fi", "do", "done", "}", ")", ";;", ";&", ";;&", "esac"})
_TIMED = re.compile(r"(?:\btime[ \t]+)?\Z")


class Unreadable(Exception):
    """The script's structure is not known for certain."""


@dataclass
class Node:
    """One command: a simple one, or a compound one with all that it holds."""

    kind: str
    """`simple`, `function`, or the token that opens it."""
    start: int
    """Where it begins in the whole command."""
    offset: int
    """Where the text begins that its words know their place in."""
    source: str = ""
    simples: list[Simple] = field(default_factory=list)
    """Its own words and redirects: the command, a loop's header, a function's name."""
    conditions: list[Block] = field(default_factory=list)
    bodies: list[Block] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.start + len(self.source)

    @property
    def is_loop(self) -> bool:
        return self.kind in ("for", "while", "until")

    @property
    def words(self) -> list[str]:
        return [word.source for simple in self.simples for word in simple.words]


@dataclass
class Pipeline:
    parts: list[Node]
    source: str
    is_negated: bool = False
    then: str = ";"
    """The operator that follows it."""

    @property
    def start(self) -> int:
        return self.parts[0].start

    @property
    def end(self) -> int:
        return self.parts[-1].end


Block = list[Pipeline]


def statements(script: Script) -> Block:
    parser = _Parser(script)
    block = parser.block()
    if parser.next:
        raise Unreadable
    return block


def expansions(simple: Simple) -> Iterator[Parameter | Substitution]:
    """Those in its words and redirects, but not those within a substitution."""
    for word in [*simple.words, *(redirect.target for redirect in simple.redirects)]:
        yield from _expansions_in(word)


def _expansions_in(word: Word) -> Iterator[Parameter | Substitution]:
    for part in word.parts:
        if isinstance(part, Parameter | Substitution):
            yield part
        match part:
            case Parameter(operand=Word() as inner) | Arithmetic(expression=inner):
                yield from _expansions_in(inner)
            case Array():
                for item in part.items:
                    yield from _expansions_in(item)


class _Parser:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._offset = script.offset or 0
        self._at = 0

    @property
    def next(self) -> str:
        return "".join(self._script.outline[self._at : self._at + 1])

    def block(self) -> Block:
        block = []
        while self.next not in _CLOSERS:
            is_negated = bool(self._skip("!"))
            parts = [self._command()]
            while self._skip("|", "|&"):
                parts.append(self._command())
            source = self._script.text[parts[0].start - self._offset : parts[-1].end - self._offset]
            block.append(Pipeline(parts, source, is_negated, self._skip("&&", "||", "&", ";") or ";"))
        if block and block[-1].then in ("&&", "||"):
            raise Unreadable
        return block

    def _command(self) -> Node:
        if not self.next:
            raise Unreadable
        start = self._script.spans[self._at][0]
        timed = _TIMED.search(self._script.text, max(0, start - 20), start)  # `time` is not in the outline
        assert timed
        kind = self._skip("(", "{", "if", "while", "until", "for", "case", "function") or "simple"
        node = Node(kind, self._offset + timed.start(), self._offset)
        match node.kind:
            case "(":
                node.bodies.append(self._block_until(")"))
            case "{":
                node.bodies.append(self._block_until("}"))
            case "if":
                self._branches(node)
            case "while" | "until":
                node.conditions.append(self._block_until("do"))
                node.bodies.append(self._block_until("done"))
            case "for":
                node.simples.append(self._simple())
                self._skip(";")
                self._expect("do")
                node.bodies.append(self._block_until("done"))
            case "case":
                self._cases(node)
            case _:
                self._simple_or_function(node)
        if self.next.startswith(">"):
            node.simples.append(self._simple())
        node.source = self._script.text[timed.start() : self._script.spans[self._at - 1][1]]
        return node

    def _simple_or_function(self, node: Node) -> None:
        node.simples.append(self._simple())
        if self._skip("("):
            self._expect(")")
            node.kind = "function"
        if node.kind == "function":
            body = self._command()
            node.bodies.append([Pipeline([body], body.source)])

    def _branches(self, node: Node) -> None:
        while not node.conditions or self._skip("elif"):
            node.conditions.append(self._block_until("then"))
            node.bodies.append(self.block())
        if self._skip("else"):
            node.bodies.append(self.block())
        self._expect("fi")

    def _cases(self, node: Node) -> None:
        node.simples.append(self._simple())
        self._expect("in")
        while not self._skip("esac"):
            self._skip("(")
            self._simple()
            while self._skip("|"):
                self._simple()
            self._expect(")")
            node.bodies.append(self.block())
            self._skip(";;", ";&", ";;&")

    def _block_until(self, closer: str) -> Block:
        block = self.block()
        self._expect(closer)
        return block

    def _simple(self) -> Simple:
        if not (number := re.fullmatch(r">?c(\d+)", self.next)):
            raise Unreadable
        self._at += 1
        return self._script.simples[int(number[1])]

    def _skip(self, *tokens: str) -> str:
        token = self.next
        if token not in tokens:
            return ""
        self._at += 1
        return token

    def _expect(self, token: str) -> None:
        if not self._skip(token):
            raise Unreadable
