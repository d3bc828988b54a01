"""Reads how much a test checks, to tell one that was edited from one that was emptied or switched off."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from runners.evidence import grammars
from runners.evidence.grammars import text_of

ASSERTS = re.compile(r"assert\w*|Assert|expect|should|raises|warns|fail|Fail(Now)?|Fatalf?|Errorf?")
EXITS = {"return_statement", "return_expression", "continue_statement", "break_statement"}
HANDLERS = {"except_clause", "catch_clause", "rescue"}
TABLES = {"list", "tuple", "set", "dictionary", "array", "array_expression", "literal_value"}


class Assertion(NamedTuple):
    words: frozenset[str]
    guards: int
    """How many conditions, handlers and earlier exits can keep it from failing the test."""


def read(test: Node) -> Iterator[Assertion]:
    exits = [node for node in grammars.walk(test) if node.type in EXITS]
    for node in filter(_asserts, grammars.walk(test)):
        around = [each for each in grammars.ancestors(node) if each.start_byte >= test.start_byte]
        statement = next((each for each in (node, *around) if each.type.endswith("statement")), node)
        skipping = [each for each in exits if each.end_byte <= node.start_byte and _function_of(each) in around]
        words = frozenset(re.findall(r"\w+", text_of(statement)))
        yield Assertion(words, len(skipping) + sum(map(_is_guard, around)))


def rows_in(node: Node) -> int:
    """The entries of its outermost lists, other than the values that an assertion expects."""
    rows = 0
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in TABLES:
            rows += sum(child.type != "comment" for child in node.named_children)
        elif node.type not in ("assert_statement", "expression_statement") or not _starts_by_asserting(node):
            pending += node.named_children
    return rows


def _asserts(node: Node) -> bool:
    return node.type == "assert_statement" or (
        node.type.endswith("identifier") and bool(ASSERTS.fullmatch(text_of(node)))
    )


def _starts_by_asserting(statement: Node) -> bool:
    return bool(ASSERTS.match(text_of(statement).removeprefix("self.")))


def _function_of(node: Node) -> Node | None:
    return next((each for each in grammars.ancestors(node) if each.type in grammars.BODIES), None)


def _is_guard(node: Node) -> bool:
    if node.type == "with_statement":
        return "suppress(" in text_of(node.named_children[0])
    return node.type in ("if_statement", "if_expression") or any(child.type in HANDLERS for child in node.children)
