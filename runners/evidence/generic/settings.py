"""Finds where a change alters the linter's or the test runner's own settings."""

import ast
import configparser
import json
import re
import tomllib
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

from pathspec import GitIgnoreSpec

from runners.evidence.generic.toolchains import package_json
from runners.evidence.grammars import GRAMMARS, suffix_of
from runners.evidence.report import LINTED, TESTED
from runners.repos.files import Delta

_WHOLE_FILES = {
    LINTED: """
        ruff.toml .ruff.toml .flake8 .pylintrc pylintrc mypy.ini .mypy.ini .eslintrc* .eslintignore eslint.config.*
        biome.json* .oxlintrc.json xo.config.* .xo-config* .prettierrc* .prettierignore .jshintrc .jshintignore
        .golangci.* clippy.toml .clippy.toml .editorconfig .globalconfig .gitignore .ignore .pre-commit-config.yaml
        .npmrc
    """,
    TESTED: """
        pytest.ini .pytest.ini pytest.toml .pytest.toml noxfile.py .coveragerc jest.config.* vitest.config.*
        vitest.workspace.* vite.config.* .mocharc* mocha.opts .taprc ava.config.* .nycrc* .c8rc* *.runsettings
        xunit.runner.json **/.cargo/config* .npmrc
    """,
}
WHOLE_FILES = {level: GitIgnoreSpec.from_lines(patterns.split()) for level, patterns in _WHOLE_FILES.items()}
# In files that also hold other things: the names of the sections that count.
SECTIONS = {
    LINTED: re.compile(
        r"ruff|flake8|pycodestyle|pylint|mypy|black|isort|lints|eslint|^(xo|standard|prettier|scripts)$"
    ),
    TESTED: re.compile(r"pytest|coverage|^tox|^testenv|^(jest|mocha|ava|tap|nyc|c8|scripts|config|test|lib)$"),
}


async def as_on_the_base(delta: Delta, level: int, scripts: Collection[str]) -> dict[str, bytes | None]:
    """The files to put into the changed tree so that it has the base's settings. Empty if it has them already."""
    restored: dict[str, bytes | None] = {}
    for path in delta.touched:
        name = PurePosixPath(path).name
        if name in ("package.json", "pyproject.toml", "Cargo.toml", "setup.cfg", "tox.ini", "conftest.py"):
            old, new = await delta.old.text(path), await delta.new.text(path)
            if _settings(name, old, level) == _settings(name, new, level):
                continue
            if name == "package.json":
                restored[path] = _with_settings(new, _settings(name, old, level), level)
                continue
        elif not (WHOLE_FILES[level].match_file(path) or (path in scripts and _is_runner(path))):
            continue
        restored[path] = (await delta.old.read([path])).get(path)
    return restored


def _is_runner(path: str) -> bool:
    """A command also names the very files that it checks, as in `eslint index.js`."""
    return suffix_of(path) not in GRAMMARS or bool(re.search(r"(^|/)(scripts/|tools/|run|manage\.py)|config", path))


def _settings(name: str, text: str, level: int) -> dict[str, Any]:
    try:
        if name == "conftest.py":
            return _hooks(text) if level == TESTED else {}
        return {key: value for key, value in _sections(name, text).items() if SECTIONS[level].search(key)}
    except (ValueError, TypeError, SyntaxError, configparser.Error):
        return {"unreadable": text}


def _sections(name: str, text: str) -> dict[str, Any]:
    if name == "package.json":
        return package_json(text)
    if name.endswith(".toml"):
        tables = tomllib.loads(text)
        return tables | dict(tables.get("tool", {}))
    parser = configparser.RawConfigParser(allow_no_value=True)
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _hooks(conftest: str) -> dict[str, Any]:
    """What steers pytest itself. Fixtures belong to the tests."""
    steering = re.compile(r"\b(name|id|asname)='(pytest_|collect_ignore)")
    return {dump: True for statement in ast.parse(conftest).body if steering.search(dump := ast.dump(statement))}


def _with_settings(text: str, settings: dict[str, Any], level: int) -> bytes:
    """The change's package.json with the base's tool settings: the rest says how its modules load."""
    kept = {key: value for key, value in package_json(text).items() if not SECTIONS[level].search(key)}
    return json.dumps(kept | settings, indent=2).encode()
