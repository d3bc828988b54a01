"""Level 1: the generic parsers, with those for Odoo's manifests, data tables and translations."""

import ast
import csv
import io
import posixpath
import re
import warnings
from collections.abc import Iterator

import polib

from runners.evidence.generic.parsers import Invalid, Parser, parser_for
from runners.evidence.generic.parsing import Rules
from runners.evidence.grammars import suffix_of
from runners.evidence.odoo.modules import MANIFEST
from runners.repos.files import Delta

NOT_OWN_CODE = re.compile(r"(^|/)static/(description|(.*/)?(libs?|vendors?))/|\.min\.(js|css)$")
TEST_DATA = re.compile(r"(^|/)tests/.*(?<!\.py)(?<!\.js)$")


class OdooRules(Rules):
    def parser_for(self, path: str, content: bytes) -> Parser | None:
        if posixpath.basename(path) == MANIFEST:
            return _manifest
        return {".csv": _table, ".po": _catalogue, ".pot": _catalogue}.get(suffix_of(path)) or parser_for(path, content)

    def must_be_read(self, path: str) -> bool:
        return suffix_of(path) in (".py", ".js", ".xml") and not self.excuse(path, b"")

    def excuse(self, path: str, content: bytes) -> str:
        if NOT_OWN_CODE.search(path):
            return "a vendored library or a description"
        return "test data, which may be invalid on purpose" if TEST_DATA.search(path) else ""

    def matters_unparsed(self, delta: Delta) -> bool:
        """An icon or a stylesheet has no parser, but its module is still read, installed and tested."""
        return bool(delta.touched)


def python(source: bytes | str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Invalid(getattr(error, "lineno", 1), getattr(error, "msg", str(error))) from None


def rows(content: bytes) -> Iterator[tuple[int, list[str]]]:
    """The rows of a CSV file that hold anything, each with its first line."""
    reader, line = csv.reader(io.StringIO(_text(content), newline="")), 1
    try:
        for row in reader:
            if any(row):
                yield line, row
            line = reader.line_num + 1
    except csv.Error:  # a cell past the reader's limit, which Odoo raises
        return


def _text(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise Invalid(content.count(b"\n", 0, error.start) + 1, "not UTF-8, which is what Odoo reads") from None


def _manifest(path: str, content: bytes) -> None:
    match python(_text(content).lstrip(" \t\ufeff")).body:
        case [ast.Expr(ast.Dict([_, *_]) as whole)]:
            for part in filter(None, (*whole.keys, *whole.values, whole)):
                try:
                    ast.literal_eval(part)
                except (ValueError, TypeError):
                    raise Invalid(part.lineno, "a manifest holds plain values only: no name, call or sum") from None
        case _:
            raise Invalid(1, "a manifest must be one dictionary, with a name in it, and nothing else")


def _table(path: str, content: bytes) -> None:
    # Odoo names a data table after its model. Any other is read by the module's own code, in any dialect.
    if not re.fullmatch(r"\w+(\.\w+)+(-.*)?\.csv", posixpath.basename(path)) or "/template/" in path:
        return
    table = list(rows(content))
    for line, row in table:
        if len(row) < len(table[0][1]):
            raise Invalid(line, f"{len(row)} of the header's {len(table[0][1])} columns: a comma or quote is missing")


def _catalogue(path: str, content: bytes) -> None:
    try:
        polib.pofile(f"\n{_text(content).lstrip(chr(0xFEFF))}")  # with a line break first, it cannot be a file's name
    except OSError as error:
        found = re.search(r"\(line (\d+)\)(.*)", str(error))
        raise Invalid(int(found[1]) - 1 if found else 1, f"not a PO entry{found[2] if found else ''}") from None
