"""Imports in Python, JavaScript and TypeScript, and whether a tree holds what they name."""

import posixpath
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from pathspec import GitIgnoreSpec
from tree_sitter import Node

from runners.evidence import grammars
from runners.evidence.grammars import text_of
from runners.repos.files import Files

Presence = Literal["present", "built", "missing", "foreign"]
"""`built`: a build may make it. `foreign`: not known to be the project's own."""

JS_SUFFIXES = ("", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".d.ts", ".json", ".node", ".vue")
BUILT = re.compile(r"(^|/)(dist|build|out|node_modules|_*generated_*|\.\w[^/]*|\$types|\+types)(/|$)|_pb2(_grpc)?$")
ANY_NAME = re.compile(rb"import\s+\*|__getattr__|__path__|sys\.modules|globals\(\)|setattr\(")


class Reference(NamedTuple):
    module: str
    name: str = ""
    """In Python's `from module import name`, which may name a submodule."""

    def __str__(self) -> str:
        return f"`{self.name}` in `{self.module}`" if self.name else f"`{self.module}`"


def references(path: str, content: bytes) -> dict[Reference, int]:
    """Each with its first line. An import whose failure the code catches is optional, and left out."""
    found: dict[Reference, int] = {}
    named_by = _python_references if grammars.is_python(path) else _javascript_references
    for node in grammars.walk(grammars.parse(path, content)):
        for reference in named_by(node):
            if not any(map(_catches, grammars.ancestors(node))):
                found.setdefault(reference, node.start_point.row + 1)
    return found


def _catches(node: Node) -> bool:
    if node.type == "with_statement":
        return bool(re.search("ImportError|ModuleNotFoundError", text_of(node).partition("\n")[0]))
    handlers = (text_of(child).partition(":")[0] for child in node.children if node.type == "try_statement")
    return any(re.match(r"catch|except$|except.*(Import|ModuleNotFound|\bException)", text) for text in handlers)


def _python_references(node: Node) -> list[Reference]:
    if node.type not in ("import_statement", "import_from_statement"):
        return []
    names = [text_of(name, "name") or text_of(name) for name in node.children_by_field_name("name")]
    if module := text_of(node, "module_name"):
        return [Reference(module), *(Reference(module, name) for name in names)]
    return [Reference(name) for name in names]


def _javascript_references(node: Node) -> list[Reference]:
    target = None
    if node.type in ("import_statement", "export_statement", "import_require_clause"):
        target = text_of(node, "source")[1:-1]
    elif node.type == "call_expression" and text_of(node, "function") in ("require", "import"):
        target = grammars.first_string(node)
    return [Reference(target)] if target and re.match(r"\.\.?(/|$)", target) else []


@dataclass(frozen=True)
class Modules:
    files: Files
    packages: Mapping[str, bytes]
    """Each `__init__.py`."""
    dependency_words: set[str]
    ignores: Mapping[str, GitIgnoreSpec]
    """By the folder that they apply to, with its slash."""

    def find(self, source: str, reference: Reference) -> Presence:
        folder = posixpath.dirname(source)
        if not grammars.is_python(source):
            return self._javascript(joined(folder, re.split(r"[?#]", reference.module)[0]))
        dotted = reference.module.lstrip(".")
        if dots := len(reference.module) - len(dotted):
            return self._python(joined(folder, *[".."] * (dots - 1), *dotted.split(".")), reference.name)
        top = dotted.partition(".")[0]
        if top in sys.stdlib_module_names:
            return "foreign"
        answers = {self._under(root, top, dotted, reference.name) for root in self._roots(folder)}
        order: tuple[Presence, ...] = ("present", "built", "missing")
        return next((answer for answer in order if answer in answers), "foreign")

    @cached_property
    def _stems(self) -> set[str]:
        """Paths without suffix, of what can be imported or is compiled into something that can."""
        modules = (re.fullmatch(r"(.*?[^/.]+)(\.[^/]*)?\.(py[iwx]?|so|pyd|c|cpp)", path) for path in self.files.items)
        return {module[1] for module in modules if module}

    def _roots(self, folder: str) -> Iterator[str]:
        """Where absolute imports may start: any folder above the file that is not itself a package."""
        yield from ("", "src", "lib")
        while folder:
            if f"{folder}/__init__.py" not in self.files:
                yield folder
            folder = posixpath.dirname(folder)

    def _under(self, root: str, top: str, dotted: str, name: str) -> Presence:
        start = joined(root, top)
        if start not in self.files.folders:
            return "present" if start in self._stems else "foreign"
        answer = self._python(joined(root, *dotted.split(".")), name)
        if answer == "missing" and f"{start}/__init__.py" not in self.files:
            # A plain folder may just share its name with a library, as `alembic/` and `docker/` often do.
            holds_python = any(stem.startswith(f"{start}/") for stem in self._stems)
            return "missing" if holds_python and top.lower() not in self.dependency_words else "foreign"
        return answer

    def _python(self, path: str, name: str) -> Presence:
        if path in self._stems:
            return "present"
        if path not in self.files.folders:
            parent = posixpath.dirname(path)
            is_dynamic = parent in self._stems or re.search(rb"__path__|sys\.modules", self._init(parent))
            return "built" if is_dynamic or name else self._absent(path, ".py")  # a name's module is reported itself
        if not name or (member := joined(path, name)) in self._stems or member in self.files.folders:
            return "present"
        if re.search(rb"\b%b\b" % name.encode(), self._init(path)) or name.startswith("__"):
            return "present"
        return "built" if ANY_NAME.search(self._init(path)) else self._absent(member, ".py")

    def _init(self, folder: str) -> bytes:
        return self.packages.get(joined(folder, "__init__.py"), b"")

    def _javascript(self, path: str) -> Presence:
        stems = (path, re.sub(r"\.[cm]?jsx?$", "", path), joined(path, "index"))  # TypeScript is imported as `.js`
        candidates = [stem + suffix for stem in stems for suffix in JS_SUFFIXES]
        if path.endswith(("js", "jsx")):
            candidates = [name for name in candidates if name.startswith(path) or re.search(r"tsx?$", name)]
        candidates += [joined(path, "package.json"), *(f"{path}.{kind}.js" for kind in ("ios", "web", "native"))]
        return "present" if any(name in self.files for name in candidates) else self._absent(path, ".js")

    def is_ignored(self, path: str, suffix: str = "") -> bool:
        return any(
            path.startswith(folder) and spec.match_file(path.removeprefix(folder) + ending)
            for folder, spec in self.ignores.items()
            for ending in ("", "/", suffix)
        )

    def _absent(self, path: str, suffix: str) -> Presence:
        is_ignored = self.is_ignored(path, suffix)
        in_submodule = any(f"{path}/".startswith(f"{folder}/") for folder in self.files.items.submodules)
        is_native = suffix == ".py" and posixpath.basename(path).startswith("_") and "Cargo.toml" in self.files
        is_version = suffix == ".py" and path.endswith("/_version")
        return "built" if is_ignored or in_submodule or is_native or is_version or BUILT.search(path) else "missing"


def joined(*parts: str) -> str:
    path = posixpath.normpath(posixpath.join(*parts))
    return "" if path == "." else path
