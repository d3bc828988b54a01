"""Plants a crash before a changed statement. Each one parses, compiles and lints, and fails only when it is run."""

import random
import re
from collections.abc import Iterator

from tree_sitter import Node

from runners.evidence import grammars
from runners.repos.files import Delta
from runners.repos.mirror import Item

CRASHES = {
    ".py": "divmod(1, 0)",
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"), "String.fromCodePoint(-1);"),
    ".go": "_ = []int{}[0]",
    ".rs": "let _ = [0_u8].chunks(0);",
}
TESTS = re.compile(r"(^|/)((\w*tests?|__tests__|testdata)/|(test_[^/]*|conftest|tests?|[^/]*[._](test|spec))\.\w+$)")
BLOCKS = {"module", "program", "block", "statement_block", "statement_list"}
NOT_RUN = re.compile(r"comment|import|export|definition|_item|(function|class|use|interface|type|type_alias)_decl")
NOT_RUN_INSIDE = re.compile(r"if (\w+\.)?TYPE_CHECKING|(pub\S* )?(const (unsafe )?fn|mod tests?)\b")


async def plant(delta: Delta, seed: str) -> tuple[str, str] | None:
    """The tree with the crash, and its `path:line`. None if the change has no line for one."""
    mirror = delta.new.mirror
    sources = await delta.new.read(
        path for path in delta.written if grammars.suffix_of(path) in CRASHES and not TESTS.search(path)
    )
    places = set()
    for path, content in sources.items():
        patch = await mirror.text(
            "diff-tree", "-pM", "-U0", delta.old.tree, delta.new.tree, "--", path, delta.written[path]
        )
        places |= {(path, row) for row in statements(path, content, _added_rows(patch))}
    if not places:
        return None
    path, row = random.Random(seed).choice(sorted(places))
    [oid] = await mirror.store([with_crash(path, sources[path], row)])
    return await mirror.build(delta.new.tree, {path: Item(delta.new.items[path].mode, oid)}), f"{path}:{row + 1}"


def statements(path: str, content: bytes, rows: Iterator[int]) -> Iterator[int]:
    """The first row of the statement that each row is part of. Rows count from 0."""
    root = grammars.parse(path, content)
    lines = content.split(b"\n")
    for row in rows:
        start = (row, len(_indent(lines[row])))
        leaf = root.named_descendant_for_point_range(start, start)
        if not lines[row].strip() or "comment" in leaf.type or leaf.type in BLOCKS:
            continue
        around = (leaf, *grammars.ancestors(leaf))
        statement = next((node for node in around if node.parent and node.parent.type in BLOCKS), None)
        if statement and _is_run(statement):
            first, column = statement.start_point
            if column == len(_indent(lines[first])):
                yield first


def with_crash(path: str, content: bytes, row: int) -> bytes:
    lines = content.split(b"\n")
    lines.insert(row, _indent(lines[row]) + CRASHES[grammars.suffix_of(path)].encode())
    return b"\n".join(lines)


def _is_run(statement: Node) -> bool:
    is_docstring = statement.type == "expression_statement" and statement.children[0].type == "string"
    earlier = statement.prev_named_sibling
    has_attribute = earlier and earlier.type == "attribute_item"
    if is_docstring or has_attribute or NOT_RUN.search(statement.type):
        return False
    return not any(NOT_RUN_INSIDE.match(grammars.text_of(node)) for node in grammars.ancestors(statement))


def _added_rows(patch: str) -> Iterator[int]:
    for first, count in re.findall(r"^@@ \S+ \+(\d+),?(\d*) @@", patch, re.MULTILINE):
        yield from range(int(first) - 1, int(first) - 1 + int(count or 1))


def _indent(line: bytes) -> bytes:
    return line.removesuffix(line.lstrip())
