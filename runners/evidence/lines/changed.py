"""Joins what was measured with what the change wrote."""

import posixpath
import re
from collections.abc import Iterator
from itertools import groupby

from pathspec import GitIgnoreSpec

from runners.evidence.generic.prose import is_prose
from runners.evidence.generic.settings import WHOLE_FILES
from runners.evidence.lines.hits import Hits
from runners.evidence.lines.statements import language_of, statements
from runners.evidence.report import ChangedLines
from runners.evidence.weakening import is_test_file
from runners.repos import git
from runners.repos.files import Delta
from runners.repos.mirror import EXECUTABLE, FILE, Mirror

MAX_NAMED = 50
HUNK = re.compile(rb"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@")
_NOTHING_TO_RUN = """
    CODEOWNERS *.png *.jpg *.jpeg *.gif *.webp *.ico *.svg *.pdf *.po *.pot *.pyi py.typed *.d.ts
    *.d.mts *.d.cts **/static/description/
    *.lock *-lock.json *-lock.yaml *.lockb npm-shrinkwrap.json go.sum go.work.sum
    pyproject.toml setup.cfg MANIFEST.in Pipfile *requirements*.txt *requirements*.in constraints*.txt
    **/requirements/*.txt **/requirements/*.in package.json pnpm-workspace.yaml go.mod go.work Cargo.toml
    rust-toolchain rust-toolchain.toml rustfmt.toml tox.ini
"""
NOTHING_TO_RUN = [GitIgnoreSpec.from_lines(_NOTHING_TO_RUN.split()), *WHOLE_FILES.values()]


def measurable(delta: Delta) -> list[str]:
    return [path for path in with_behaviour(delta) if language_of(path) and _is_a_file(delta, path)]


def with_behaviour(delta: Delta) -> list[str]:
    """The files with new content that a test could run or use."""
    only_cut = {each.path for each in delta.differences if each.removed and not each.added}
    return [
        path
        for path, old in delta.written.items()
        if not (path in only_cut or (old in delta.old and delta.old.items[old].oid == delta.new.items[path].oid))
        and not (
            is_prose(path) or _is_hidden_setting(path) or _is_for_tests(delta, path) or _is_for_setuptools(delta, path)
        )
        and not any(patterns.match_file(path) for patterns in NOTHING_TO_RUN)
    ]


def _is_hidden_setting(path: str) -> bool:
    return path.rpartition("/")[2].startswith(".") and not language_of(path)


def _is_for_tests(delta: Delta, path: str) -> bool:
    """A folder of specs may hold a product's specifications, so it counts only if a file there is named as a test."""
    if not (specs := re.match(r"(.*/)?specs?/", path)) or is_test_file(specs[1] or ""):
        return is_test_file(path)
    beside = (other.removeprefix(specs[0]) for other in delta.new.items if other.startswith(specs[0]))
    return any(map(is_test_file, beside))


async def summary(mirror: Mirror, base: str, tree: str, hits: Hits) -> ChangedLines:
    delta = await Delta.between(mirror, base, tree)
    paths = with_behaviour(delta)
    contents = await delta.new.read(path for path in paths if language_of(path) or path in hits)
    found = ChangedLines()
    for path in paths:
        measured = hits.get(path, {})
        executable = _executable(path, contents[path], measured) if path in contents else None
        if executable is None:
            found.unmeasured.append(path)
            continue
        changed = sorted(executable & await _written_lines(delta, path, contents[path]))
        known = {line: measured[line] for line in changed if line in measured}
        found.total += len(known)
        found.missed += sum(not ran for ran in known.values())
        found.never_ran += _never_ran(path, known, executable)
        if len(known) < len(changed):
            found.unmeasured.append(path)
    del found.never_ran[MAX_NAMED:]
    return found


def _is_for_setuptools(delta: Delta, path: str) -> bool:
    """In a package, a setup.py is a module like any other."""
    folder, name = posixpath.split(path)
    return name == "setup.py" and not (folder and f"{folder}/__init__.py" in delta.new)


def _is_a_file(delta: Delta, path: str) -> bool:
    return delta.new.items[path].mode in (FILE, EXECUTABLE)


def _executable(path: str, content: bytes, measured: dict[int, bool]) -> set[int] | None:
    if not language_of(path):
        return set(measured)
    found = statements(path, content)
    return None if found is None else {line for lines in found.values() for line in lines}


async def _written_lines(delta: Delta, path: str, content: bytes) -> set[int]:
    if not (old := delta.old.items.get(delta.written[path])) or old.mode not in (FILE, EXECUTABLE):
        return set(range(1, content.count(b"\n") + 2))
    options = ("--unified=0", "--text", "--no-ext-diff", "--no-textconv", "--no-color", "--ignore-cr-at-eol")
    patch = await git.run(delta.new.mirror.folder, "diff", *options, old.oid, delta.new.items[path].oid)
    hunks = [(int(first), int(count or 1)) for first, count in HUNK.findall(patch)]
    return {line for first, count in hunks for line in range(first, first + count)}


def _never_ran(path: str, known: dict[int, bool], executable: set[int]) -> Iterator[str]:
    """A range goes on over comments and blank lines."""
    for is_missed, group in groupby(sorted(executable), key=lambda line: known.get(line) is False):
        if is_missed:
            first, *rest = group
            yield f"{path}:{first}-{rest[-1]}" if rest else f"{path}:{first}"
