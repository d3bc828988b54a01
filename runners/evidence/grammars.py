"""Tree-sitter grammars, loaded when first needed."""

import importlib
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath

from tree_sitter import Language, Node, Parser

_SUFFIXES = {
    "python": ".py .pyi .pyw",
    "javascript": ".js .jsx .mjs .cjs",
    "typescript:language_typescript": ".ts .mts .cts",
    "typescript:language_tsx": ".tsx",
    "go": ".go",
    "rust": ".rs",
    "c_sharp": ".cs",
    "java": ".java",
    "ruby": ".rb .rake .gemspec",
    "php:language_php": ".php",
    "c": ".c",
    "cpp": ".h .cc .cpp .cxx .hh .hpp",
}
GRAMMARS = {suffix: grammar for grammar, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
FUNCTIONS = {
    "function_definition", "function_declaration", "generator_function_declaration", "function_item",
    "method_declaration", "method_definition", "method",
}  # fmt: skip
BODIES = FUNCTIONS | {"arrow_function", "function_expression", "lambda", "func_literal"}


def suffix_of(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def is_python(path: str) -> bool:
    return GRAMMARS.get(suffix_of(path)) == "python"


def is_javascript(path: str) -> bool:
    """TypeScript too."""
    return GRAMMARS.get(suffix_of(path), "").startswith(("javascript", "typescript"))


def parse(path: str, content: bytes) -> Node:
    return parse_as(GRAMMARS[suffix_of(path)], content)


def parse_as(grammar: str, content: bytes) -> Node:
    return Parser(_language(grammar)).parse(f"{decoded(content)}\n".encode()).root_node


def decoded(content: bytes) -> str:
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return content.decode(encoding, errors="replace").replace("\N{REPLACEMENT CHARACTER}", "x")


def walk(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(node.named_children)


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def text_of(node: Node | None, field: str = "") -> str:
    node = node.child_by_field_name(field) if node and field else node
    return (node.text or b"").decode() if node else ""


def first_string(call: Node) -> str | None:
    """The first argument of a JavaScript call, if it is a plain string."""
    arguments = call.child_by_field_name("arguments")
    first = arguments.named_children[0] if arguments and arguments.named_children else None
    return text_of(first)[1:-1] if first and first.type == "string" else None


@cache
def _language(grammar: str) -> Language:
    module, _, function = grammar.partition(":")
    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function or "language")())
