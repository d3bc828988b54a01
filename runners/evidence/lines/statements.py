"""What there is to run in a source file: its statements, and the lines that belong to each."""

import re
from collections import defaultdict
from collections.abc import Callable

from tree_sitter import Node

from runners.evidence import grammars
from runners.evidence.grammars import text_of

Place = tuple[int, int]
"""A line, from 1, and a column in bytes, from 0."""
LANGUAGES = {
    **dict.fromkeys((".py", ".pyw"), "python"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"), "node"),
    ".go": "go",
    ".rs": "rust",
}
MERE_SYNTAX = {*"{}()[];,:", "\n", "else", "finally"}
NEVER_CODE = {"comment", "line_comment", "block_comment", "hash_bang_line", "line_continuation", "empty_statement"}
TEXTS = {"string", "string_literal", "raw_string_literal", "interpreted_string_literal"}
BLOCKS = {"module", "program", "block", "statement_block", "statement_list"}
CLAUSES = {
    "except_clause", "except_group_clause", "case_clause", "catch_clause", "switch_case", "switch_default",
    "expression_case", "type_case", "default_case", "communication_case",
}  # fmt: skip
TYPESCRIPT_TYPES = {
    "interface_declaration", "type_alias_declaration", "ambient_declaration", "function_signature", "method_signature",
    "abstract_method_signature", "index_signature", "type_annotation", "type_parameters", "type_arguments",
}  # fmt: skip
RUST_MERE_BLOCKS = {"loop_expression", "unsafe_block"}
RUST_FOR_TESTS = re.compile(r"#!?\[(cfg\((all\()?test\b|(\w+::)*(test|bench)\b)")


def language_of(path: str) -> str | None:
    return LANGUAGES.get(grammars.suffix_of(path))


def statements(path: str, content: bytes) -> dict[Place, set[int]] | None:
    """The lines of each, by the place that must be reached for it to have run. None if the file does not parse."""
    root = grammars.parse(path, content)
    if root.has_error:
        return None
    is_idle, start_of = RULES[language_of(path) or ""]
    found: defaultdict[Place, set[int]] = defaultdict(set)
    pending: list[tuple[Node, Node | None]] = [(root, None)]
    while pending:
        node, owner = pending.pop()
        if node.type in NEVER_CODE or (node.is_named and is_idle(node)):
            continue
        if node.is_named:
            owner = start_of(node) or owner
        if node.children and node.type not in TEXTS:
            pending += [(child, owner) for child in node.children]
        elif owner and node.type not in MERE_SYNTAX and text_of(node).strip():
            place = owner.start_point.row + 1, owner.start_point.column
            found[place].update(range(node.start_point.row + 1, node.end_point.row + 2))
    return found


def _parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type not in NEVER_CODE]


def _is_in_a_block(node: Node) -> bool:
    return bool(node.parent and node.parent.type in BLOCKS and node.type not in BLOCKS)


def _first_inside(node: Node) -> Node | None:
    """A clause or a signature has run once its first statement has."""
    body = node.child_by_field_name("body") or next((part for part in _parts(node) if part.type in BLOCKS), None)
    while body and body.type in BLOCKS and _parts(body):
        body = _parts(body)[0]
    return body


def _is_idle_python(node: Node) -> bool:
    if node.type == "expression_statement":
        first = _parts(node)[0]
        is_only_a_type = first.type == "assignment" and not first.child_by_field_name("right")
        is_local = next((up.type for up in grammars.ancestors(node) if up.type in grammars.FUNCTIONS), None)
        is_text = first.type in ("string", "concatenated_string") and not re.match(r"(?i)r?f", text_of(first))
        return is_text or first.type == "ellipsis" or bool(is_only_a_type and is_local)
    if node.type == "block" and node.parent:
        return bool(re.fullmatch(r"(\w+\.)?TYPE_CHECKING", text_of(node.parent, "condition")))
    return node.type in ("future_import_statement", "global_statement", "nonlocal_statement")


def _start_in_python(node: Node) -> Node | None:
    if node.parent and node.parent.type == "lambda" and node.parent.child_by_field_name("body") == node:
        return node.parent
    start = _first_inside(node) if node.type in CLAUSES else node
    if start and (_is_in_a_block(start) or start.type == "elif_clause"):
        return start.child_by_field_name("definition") or start
    return None


def _is_idle_node(node: Node) -> bool:
    if node.type in ("import_statement", "export_statement"):
        declaration = node.child_by_field_name("declaration")
        is_a_type = declaration is not None and declaration.type in TYPESCRIPT_TYPES
        return is_a_type or any(child.type == "type" for child in node.children)
    return node.type in TYPESCRIPT_TYPES


def _start_in_node(node: Node) -> Node | None:
    if node.type in CLAUSES or node.type in grammars.FUNCTIONS:
        return _first_inside(node)
    parent = node.parent
    is_arrows_body = parent and parent.type == "arrow_function" and parent.child_by_field_name("body") == node
    is_statement = node.type.endswith(("_statement", "_declaration")) and parent and parent.type != "export_statement"
    if node.type == "parenthesized_expression" and is_arrows_body:
        return _parts(node)[0]
    if node.type in ("field_definition", "public_field_definition"):
        return node.child_by_field_name("value")
    return node if (is_statement or is_arrows_body) and node.type not in BLOCKS else None


def _is_idle_go(node: Node) -> bool:
    return node.type in ("type_declaration", "const_declaration")


def _start_in_go(node: Node) -> Node | None:
    if node.type in CLAUSES or node.type in grammars.FUNCTIONS:
        return _first_inside(node)
    is_a_call = node.type == "var_spec" and any(each.type == "call_expression" for each in grammars.walk(node))
    return node if is_a_call or _is_in_a_block(node) else None


def _is_idle_rust(node: Node) -> bool:
    if node.type in ("attribute_item", "use_declaration", "const_item", "struct_item", "enum_item", "type_item"):
        return True
    before = node.prev_named_sibling
    while before and (before.type == "attribute_item" or before.type in NEVER_CODE):
        if RUST_FOR_TESTS.match(text_of(before)):
            return True
        before = before.prev_named_sibling
    return False


def _start_in_rust(node: Node) -> Node | None:
    parent = node.parent
    if node.type == "match_arm":
        value = node.child_by_field_name("value")
        return _parts(value)[0] if value and value.type == "block" and _parts(value) else value
    if node.type == "expression_statement" and _parts(node)[0].type in RUST_MERE_BLOCKS:
        return _first_inside(_parts(node)[0])
    if node.type in RUST_MERE_BLOCKS:
        return _first_inside(node)
    is_closures_body = parent and parent.type == "closure_expression" and parent.child_by_field_name("body") == node
    is_branch = parent and parent.type == "else_clause"
    is_outer_macro = node.type == "macro_invocation" and parent and parent.type in ("source_file", "declaration_list")
    if node.type in ("function_item", "macro_definition") or is_outer_macro:
        return node.child_by_field_name("name") or node
    return node if (is_closures_body or is_branch or _is_in_a_block(node)) and node.type != "block" else None


RULES: dict[str, tuple[Callable[[Node], bool], Callable[[Node], Node | None]]] = {
    "python": (_is_idle_python, _start_in_python),
    "node": (_is_idle_node, _start_in_node),
    "go": (_is_idle_go, _start_in_go),
    "rust": (_is_idle_rust, _start_in_rust),
}
"""For each language: whether a node has nothing to run, and the start of the statement that it opens, if any."""
