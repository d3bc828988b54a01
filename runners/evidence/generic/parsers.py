"""One parser for each language. None of them runs what it reads."""

import configparser
import io
import json
import re
import shutil
import subprocess
import sys
import tokenize
import tomllib
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath
from xml.parsers import expat

import json5
import tinycss2  # type: ignore[import-untyped]
import yaml
from tree_sitter import Node

from runners.evidence import grammars
from runners.evidence.generic import grammar_gaps, markup, prose

PARSER_SECONDS = 30
MAX_SQL_BYTES = 300_000
WITH_COMMENTS = re.compile(
    r"(^|/)([tj]sconfig[^/]*|\.[^/]*|devcontainer|deno|biome|tslint|typedoc|turbo|appsettings[^/]*|launchSettings)"
    r"\.json$|(^|/)\.(vscode|devcontainer)/|\.json[c5]$"
)
DOCKERFILE = re.compile(r"(^|/)((Docker|Container)file([.-][\w.-]+)?|[^/]+\.(?i:docker|container)file|dockerfile)$")
BESIDE_A_DOCKERFILE = re.compile(r"\.(dockerignore|md|rst|txt|j2|jinja2?|in|m4|erb|ejs|te?mpl(ate)?|tpl|patch|diff)$")
INSTRUCTION = re.compile(
    r"(?i)\s*(add|arg|cmd|copy|entrypoint|env|expose|from|healthcheck|label|maintainer|onbuild|run|shell|stopsignal"
    r"|user|volume|workdir)\b"
)


class Invalid(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        self.line, self.message = line or 1, " ".join(message.split())[:200]


class Unsure(Exception):
    """The parser cannot say whether the file is valid."""


Parser = Callable[[str, bytes], None]


def parser_for(path: str, content: bytes) -> Parser | None:
    suffix = grammars.suffix_of(path)
    interpreter = re.match(rb"#![^\n]*\b(python|bash|sh|dash|node|zsh)[\d.]*\b", content)
    if interpreter and suffix in ("", ".sh"):
        return {b"python": _python, b"node": _node_script, b"zsh": None}.get(interpreter[1], _shell)
    if grammars.is_python(path):
        return _python
    if suffix == ".ts" and content.lstrip().startswith(b"<?xml"):  # Qt's translations
        return _xml
    if PurePosixPath(path).name in ("setup.cfg", "tox.ini", "pytest.ini", ".flake8", ".coveragerc"):
        return _ini
    if suffix in prose.MARKDOWN and prose.is_prose(path):
        return _markdown
    if suffix in grammars.GRAMMARS:
        return _tree_sitter
    is_dockerfile = DOCKERFILE.search(path) and not BESIDE_A_DOCKERFILE.search(path)
    return _BY_SUFFIX.get(suffix, _dockerfile if is_dockerfile else None)


def _python(path: str, content: bytes) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(content, "<source>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        if not _is_newer_python(content):
            raise Invalid(getattr(error, "lineno", 1), getattr(error, "msg", str(error))) from None


def _is_newer_python(content: bytes) -> bool:
    """Whether the source is valid in a later Python than the one that Aval runs on. Ruff's parser knows them all."""
    try:
        source = content.decode(tokenize.detect_encoding(io.BytesIO(content).readline)[0]).encode()
    except (SyntaxError, ValueError):
        return False
    rules = "--select=E9,F404,F407,F62,F70,PLE0115,PLE0117,PLE0118,PLE1142,PLE1700,PLE2514"
    ruff = [sys.executable, "-I", "-m", "ruff", "check", "--isolated", "--no-cache", "--ignore-noqa", rules]

    def accepts(version: str) -> bool:
        command = [*ruff, f"--target-version={version}", "-"]
        return subprocess.run(command, input=source, capture_output=True, timeout=PARSER_SECONDS).returncode == 0

    # If ruff finds no fault for Aval's own version either, the fault is of a kind that it does not look for.
    return accepts("py314") and not accepts(f"py3{sys.version_info.minor}")


def _json(path: str, content: bytes) -> None:
    try:
        json.loads(content, parse_constant=_no_constant)
    except json.JSONDecodeError as error:
        if not WITH_COMMENTS.search(path):
            raise Invalid(error.lineno, error.msg) from None
        _json5(content)
    except ValueError as error:
        raise Invalid(1, str(error)) from None


def _no_constant(name: str) -> None:
    raise json.JSONDecodeError(f"{name} is not JSON", "", 0)


def _json5(content: bytes) -> None:
    try:
        json5.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        found = re.match(r"<string>:(\d+) (.*)", str(error))
        raise (Invalid(int(found[1]), found[2]) if found else Invalid(1, str(error))) from None


def _json_lines(path: str, content: bytes) -> None:
    for number, line in enumerate(content.splitlines(), 1):
        try:
            json.loads(line.strip() or b"0")
        except ValueError as error:
            raise Invalid(number, getattr(error, "msg", str(error))) from None


def _toml(path: str, content: bytes) -> None:
    try:
        tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        message, _, place = str(error).partition(" (at line ")
        raise Invalid(int(place.partition(",")[0] or content.count(b"\n")), message) from None


def _yaml(path: str, content: bytes) -> None:
    try:
        list(yaml.compose_all(content, yaml.SafeLoader))  # builds no objects, so any tag will do
    except yaml.MarkedYAMLError as error:
        raise Invalid(error.problem_mark.line + 1 if error.problem_mark else 1, error.problem or "not YAML") from None
    except yaml.YAMLError as error:
        raise Invalid(1, str(error)) from None


def _xml(path: str, content: bytes) -> None:
    try:
        expat.ParserCreate().Parse(content, True)
    except expat.ExpatError as error:
        raise Invalid(error.lineno, expat.ErrorString(error.code)) from None
    except (ValueError, LookupError):
        raise Unsure("an encoding that the parser lacks") from None


def _ini(path: str, content: bytes) -> None:
    try:
        configparser.RawConfigParser(allow_no_value=True).read_string(content.decode("utf-8-sig", errors="replace"))
    except configparser.Error as error:
        raise Invalid(getattr(error, "lineno", 1), error.message.splitlines()[0]) from None


def _css(path: str, content: bytes) -> None:
    # CSS closes open blocks at the end of the file. A last rule of our own shows whether one was open.
    rules, _ = tinycss2.parse_stylesheet_bytes(content + b"\n@end;", skip_comments=True, skip_whitespace=True)
    pending = list(rules)
    for node in pending:
        if node.type == "error":
            raise Invalid(node.source_line, node.message)
        pending += [part for field in ("prelude", "content", "arguments") for part in getattr(node, field, None) or ()]
    if not rules or getattr(rules[-1], "at_keyword", "") != "end":
        raise Invalid(rules[-1].source_line if rules else 1, "a block or comment is never closed")


def _shell(path: str, content: bytes) -> None:
    if not (bash := shutil.which("bash")):
        raise Unsure("no bash to parse it with")
    command = [bash, "--noprofile", "--norc", "-O", "extglob", "-n"]
    ran = subprocess.run(command, input=content, capture_output=True, env={}, timeout=PARSER_SECONDS)
    if ran.returncode:
        found = re.search(r"line (\d+): (.*)", ran.stderr.decode(errors="replace"))
        raise Invalid(int(found[1]), found[2]) if found else Invalid(1, "syntax error")


def _markdown(path: str, content: bytes) -> None:
    """Any text is Markdown: only its links can be at fault, which the next level tells."""
    if len(content) > markup.MAX_BYTES:
        raise Unsure("too large")
    markup.links(path, content)


def _sql(path: str, content: bytes) -> None:
    from runners.evidence.generic import sql  # slow to import, and seldom needed

    if len(content) > MAX_SQL_BYTES:
        raise Unsure("too large")
    text = grammars.decoded(content)
    if fault := sql.sure_fault(text):
        raise Invalid(*fault)
    if not sql.parses(text):
        raise Unsure("a fault, a template or SQL that the parser does not know")


def _hcl(path: str, content: bytes) -> None:
    root = _tree("hcl", content)
    if not root.has_error:
        return
    if grammars.suffix_of(path) == ".hcl" and re.search(rb'(?m)^\s*"[^"\n]*"\s*[={]', content):
        raise Unsure("may be the first version of HCL")
    raise _first_fault(root)


def _dockerfile(path: str, content: bytes) -> None:
    """The grammar is stricter than Docker, so only a line that starts with no instruction is surely a fault."""
    if not grammars.parse_as("containerfile", content).has_error:
        return
    text = grammars.decoded(content)
    if re.search(r"(?im)^#\s*(escape\s*=|syntax\s*=(?!.*docker/dockerfile))|\{%|<%|^\s*\{\{", text):
        raise Unsure("a template, or a syntax of its own")
    goes_on, heredocs = False, list[str]()
    for number, line in enumerate(text.split("\n"), 1):
        if heredocs and not goes_on:
            heredocs = heredocs[1:] if line.strip() == heredocs[0] else heredocs
        elif line.strip() and not line.lstrip().startswith("#"):
            if not goes_on and not INSTRUCTION.match(line) and line.strip() != "\\":
                raise Invalid(number, f"unknown instruction: {line.split()[0]}")
            goes_on = line.rstrip().endswith("\\")
            heredocs += re.findall(r"""<<-?\s*["']?([^\s"'<]+)""", line)
    raise Unsure("a fault, or syntax that the parser does not know")


def _node_script(path: str, content: bytes) -> None:
    _tree_sitter(f"{path}.js", content)


def _tree_sitter(path: str, content: bytes) -> None:
    grammar = grammars.GRAMMARS[grammars.suffix_of(path)]
    node = _tree(grammar, content)
    if not node.has_error:
        return
    if grammar in ("c", "cpp"):
        raise Unsure("may need the preprocessor")
    if b"@flow" in content[:1000]:
        raise Unsure("Flow types")
    raise _first_fault(node)


def _tree(grammar: str, content: bytes) -> Node:
    root = grammars.parse_as(grammar, content)
    if not root.has_error:
        return root
    return grammars.parse_as(grammar, grammar_gaps.respelled(grammar, grammars.decoded(content)).encode())


def _first_fault(node: Node) -> Invalid:
    while faulty := next((child for child in node.children if child.has_error), None):
        node = faulty
    near = grammars.text_of(node).strip().partition("\n")[0][:40]
    return Invalid(node.start_point.row + 1, f"missing {node.type}" if node.is_missing else f"syntax error at: {near}")


_SUFFIXES: dict[Parser, str] = {
    _json: ".json .jsonc .json5 .ipynb .webmanifest .geojson",
    _json_lines: ".jsonl .ndjson",
    _toml: ".toml",
    _yaml: ".yaml .yml",
    _xml: ".xml .svg .xsd .xsl .xslt .xaml .resx .csproj .fsproj .vbproj .props .targets .slnx",
    _css: ".css",
    _shell: ".sh .bash",
    _sql: ".sql",
    _hcl: ".tf .tfvars .tofu .hcl",
}
_BY_SUFFIX = {suffix: parser for parser, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
