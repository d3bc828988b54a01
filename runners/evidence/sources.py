"""Reads the tests in a source file, and the names that it declares, without running it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from tree_sitter import Node

from runners.evidence import assertions, grammars
from runners.evidence.assertions import Assertion
from runners.evidence.grammars import BODIES, FUNCTIONS, text_of

TYPES = {
    "class_definition", "class_declaration", "class", "interface_declaration", "type_spec", "struct_item",
    "enum_item", "enum_declaration", "trait_item", "mod_item",
}  # fmt: skip
MEMBERS = {
    "variable_declarator", "const_spec", "var_spec", "const_item", "static_item", "field_declaration",
    "property_declaration", "enum_variant", "assignment", "assignment_expression", "pair",
}  # fmt: skip
LITERAL = re.compile(r"string_(content|fragment)|.*_literal(_content)?|integer|float|number|true|false|none|null|nil")
LAYOUT = {",", ";", "'", '"', "`", "\n"}
TEST_MARK = re.compile(r"\[(Fact|Theory|Test)|@Test|#\[(\w+::)?\w*test\b")
SET_UP = re.compile(r"(?i)set_?up(_?class|_method)?|before(Each|All)?")
OPTION_OR_ROUTE = re.compile(r"""["'`](--[a-z][\w-]++|/[a-z][\w/-]++)""")
ODOO_NAME = re.compile(r"""(?:\b_name = |<(?:record|template|menuitem)\b[^<>]{0,200}?\bid=)["']([\w.]++)""")


class Name(NamedTuple):
    text: str
    owner: str = ""
    """The class of a member, or the function of a parameter."""


@dataclass(frozen=True)
class Definition:
    """A test, or something beside the tests that they may use."""

    path: str
    scope: tuple[str, ...]
    """The classes or `describe` blocks around it."""
    name: str
    text: str
    """With its decorators, and without regard to layout."""
    names: frozenset[str]
    literals: frozenset[str]
    tokens: tuple[str, ...]
    """Without its own name, comments and layout."""
    assertions: tuple[Assertion, ...]
    rows: int
    is_titled: bool = False

    @property
    def label(self) -> str:
        return f'"{self.name}"' if self.is_titled else self.name

    def __str__(self) -> str:
        return f"{self.label} in {self.path}"


@dataclass
class Source:
    tests: list[Definition] = field(default_factory=list)
    helpers: list[Definition] = field(default_factory=list)
    declared: set[Name] = field(default_factory=set)
    """What other code can use: functions, types, fields, constants, options, routes, and parameters as `name=`."""


def read(path: str, content: bytes) -> Source:
    source = Source()
    source.declared.update(map(Name, ODOO_NAME.findall(content.decode(errors="replace"))))
    if grammars.suffix_of(path) in grammars.GRAMMARS:
        _read_tree(source, path, grammars.parse(path, content))
    return source


def _read_tree(source: Source, path: str, root: Node) -> None:
    pending: list[tuple[Node, tuple[str, ...], bool]] = [(root, (), False)]
    while pending:
        node, scope, is_local = pending.pop()
        callee = text_of(node, "function") if node.type == "call_expression" else ""
        title = grammars.first_string(node) if callee else None
        name = _declared_name(node)
        if title and re.fullmatch(r"(?s)x?(it|test)(\.\w+)*(\(.*\))?", callee):
            source.tests.append(_definition(path, scope, title, node, is_titled=True))
        elif node.type in FUNCTIONS and not is_local and _is_test(name, node):
            source.tests.append(_definition(path, scope, name, node))
            continue
        elif SET_UP.fullmatch(callee):
            source.helpers.append(_definition(path, scope, callee, node))
        elif name and not is_local:
            owner = scope[-1] if scope else ""
            called = owner if name in ("__init__", "constructor") else name
            source.declared.add(Name(name, owner))
            source.declared.update(Name(parameter, called) for parameter in _parameters(node))
            if node.type not in TYPES:
                source.helpers.append(_definition(path, scope, name, node))
        elif "string" in node.type and (found := OPTION_OR_ROUTE.match(text_of(node))):
            source.declared.add(Name(found[1]))

        if node.type in TYPES:
            scope = (*scope, name)
        elif title and re.match(r"x?(describe|context|suite|it|test)\b", callee):
            scope = (*scope, title)
        is_local = is_local or node.type in BODIES
        pending += [(child, scope, is_local) for child in reversed(node.named_children)]


def _declared_name(node: Node) -> str:
    if node.type not in FUNCTIONS and node.type not in TYPES and node.type not in MEMBERS:
        return ""
    target = text_of(node, "name") or text_of(node, "left") or text_of(node, "key")
    name = target.rpartition(".")[2]  # as in `exports.sum = ...`
    return name if name.isidentifier() else ""


def _parameters(function: Node) -> Iterator[str]:
    listed = function.child_by_field_name("parameters")
    for parameter in listed.named_children if listed else ():
        if found := re.match(r"\w+", text_of(parameter)):
            yield f"{found[0]}="


def _is_test(name: str, function: Node) -> bool:
    return name.lower().startswith("test") or any(TEST_MARK.match(text_of(part)) for part in _parts(function))


def _parts(node: Node) -> list[Node]:
    """A definition together with its decorators or attributes."""
    if node.parent and node.parent.type == "decorated_definition":
        return [node.parent]
    attributes = takewhile(lambda before: before.type == "attribute_item", _earlier_siblings(node))
    return [*attributes, node]


def _earlier_siblings(node: Node) -> Iterator[Node]:
    while node.prev_named_sibling:
        node = node.prev_named_sibling
        yield node


def _definition(path: str, scope: tuple[str, ...], name: str, node: Node, is_titled: bool = False) -> Definition:
    parts = _parts(node)
    leaves = [leaf for part in parts for leaf in grammars.walk(part) if not leaf.named_child_count]
    names = {text_of(leaf) for leaf in leaves if leaf.type.endswith(("identifier", "name", "constant"))}
    literals = {text_of(leaf) for leaf in leaves if LITERAL.fullmatch(leaf.type) and not _is_docstring(leaf)}
    text = " ".join(word for part in parts for word in text_of(part).split())
    return Definition(
        path,
        scope,
        name,
        text,
        names=frozenset(names - {name}),
        literals=frozenset(literals - {name}),
        tokens=tuple(token for token in _tokens(parts, name) if token not in LAYOUT),
        assertions=tuple(assertions.read(node)),
        rows=sum(map(assertions.rows_in, parts)),
        is_titled=is_titled,
    )


def _tokens(parts: list[Node], own_name: str) -> Iterator[str]:
    pending = parts[::-1]
    while pending:
        node = pending.pop()
        if "comment" in node.type or _is_docstring(node) or node.type in ("string_start", "string_end"):
            continue
        if node.type in ("string_content", "interpreted_string_literal") or not node.children:
            if text_of(node) == own_name:
                own_name = ""  # a test may be called as the function that it calls
            else:
                yield text_of(node)
        else:
            pending += reversed(node.children)


def _is_docstring(leaf: Node) -> bool:
    string = leaf.parent
    return bool(string and string.type == "string" and string.parent and string.parent.type == "expression_statement")
