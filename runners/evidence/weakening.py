"""What a change does to the tests themselves: it may weaken old ones, or add ones that prove nothing."""

import asyncio
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from tree_sitter import Node

from runners.evidence import grammars
from runners.evidence.files import Delta
from runners.evidence.grammars import text_of
from runners.evidence.outcome import Outcome
from runners.evidence.report import counted, some

TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata|[\w.]+\.Tests?)/"
    r"|(^|/)(test[_-][^/]*|tests?\.\w+|conftest\.py)$|[._-](test|spec)\.\w+$|Tests?\.(cs|java|kt|php)$"
)
SKIP = re.compile(
    rb"mark\.(skip|xfail)|pytest\.(skip|xfail|importorskip)\(|@(unittest\.)?(skip|expectedFailure)|skipTest\("
    rb"|\.(skip|todo|only)\b[(.]|\bx(it|test|describe)\(|\b(skip|todo): *(true|['\"])"
    rb"|t\.Skip|#\[ignore|\(Skip *=|\[Ignore"
)
IMPORT = re.compile(rb"\s*(import|from|use|using) |.*\brequire\(|\s*$")


def is_test_file(path: str) -> bool:
    return bool(TEST_FILE.search(path))


async def touches_tests(delta: Delta) -> bool:
    rust = await delta.new.read(path for path in delta.written if path.endswith(".rs"))
    return any(map(is_test_file, delta.touched)) or any(b"#[test]" in content for content in rust.values())


async def by_reading(delta: Delta) -> list[str]:
    """Notes that hold whether or not the tests can run."""
    was = {path: old for path, old in delta.written.items() if is_test_file(old) and old in delta.old}
    new, old = await delta.new.read(was), await delta.old.read(was.values())
    pairs = {path: (old.get(was[path], b""), content) for path, content in new.items()}
    found = await asyncio.to_thread(lambda: [each for path, pair in pairs.items() for each in _compare(path, *pair)])
    found += [("deletes", path) for path in delta.removed if is_test_file(path) and path not in delta.renamed]
    return [
        f"The change {verb} existing tests: {some(names)}."
        for verb in ("deletes", "skips", "edits")
        if (names := [name for done, name in found if done == verb])
    ]


def _compare(path: str, old: bytes, new: bytes) -> Iterator[tuple[str, str]]:
    before, after = _tests_in(path, old), _tests_in(path, new)
    changed = {name: text for name, text in before.items() if after.get(name) != text}
    for name, text in changed.items():
        verb = "deletes" if name not in after else "skips" if _adds_skip(text, after[name]) else "edits"
        yield verb, f"{name} in {path}"
    added = b"\n".join(text for name, text in after.items() if name not in before)
    if not changed and _adds_skip(old + added, new):
        yield "skips", f"some in {path}"
    elif not changed and any(not IMPORT.match(line) for line in set(old.splitlines()) - set(new.splitlines())):
        yield "edits", path


def _adds_skip(old: bytes, new: bytes) -> bool:
    return len(SKIP.findall(new)) > len(SKIP.findall(old))


def _tests_in(path: str, content: bytes) -> dict[str, bytes]:
    """The source of each test, by name."""
    tests: dict[str, bytes] = {}
    if grammars.suffix_of(path) in grammars.GRAMMARS:
        for node in grammars.walk(grammars.parse(path, content)):
            if name := _test_name(node):
                whole = node.parent if node.parent and node.parent.type == "decorated_definition" else node
                tests[f"{name} (again)" if name in tests else name] = b" ".join((whole.text or b"").split())
    return tests


def _test_name(node: Node) -> str | None:
    if node.type == "call_expression" and re.fullmatch(r"x?(it|test)(\.\w+)?", text_of(node, "function")):
        title = grammars.first_string(node)
        return f'"{title}"' if title else None
    if node.type in ("function_definition", "function_declaration", "method_declaration"):
        name = text_of(node, "name")
        is_marked = re.match(r"\[(Fact|Theory|Test)|@Test", text_of(node))
        return name if is_marked or name.lower().startswith("test") else None
    return None


def no_longer_run(now: Outcome, base: Outcome, name_now: Callable[[str], str]) -> list[str]:
    """Notes on what the runner itself shows, however it came about."""
    states = {case.name: case.state for case in now.cases}
    ran = [
        name_now(case.name) for case in base.cases if case.name and case.state != "skipped" and not _is_file(case.name)
    ]
    is_complete = "" not in states and not any(_is_file(case.name) for case in now.failures)
    lost = [name for name in ran if states.get(name) == "skipped" or (is_complete and name not in states)]
    if lost:
        return [f"Ran on the base, and no longer run: {some(lost)}."]
    fewer = base.count("passed") + base.count("failed") - now.count("passed") - now.count("failed")
    return [f"{counted(fewer, 'test')} fewer ran than on the base."] if fewer > 0 and not now.failures else []


def new_tests(now: Outcome, base: Outcome, name_now: Callable[[str], str]) -> list[str]:
    """The tests that pass with the change, and that the base does not have. Empty names where they are only counted."""
    if any(not case.name for case in now.cases if case.state == "passed"):
        return [""] * (0 if now.failures else now.count("passed") - base.count("passed") - base.count("failed"))
    before = {name_now(case.name) for case in base.cases}
    unloaded = tuple(name for name in before if _is_file(name))
    return [
        c.name for c in now.cases if c.state == "passed" and c.name not in before and not c.name.startswith(unloaded)
    ]


def on_the_base(names: Sequence[str], tried: Outcome, base: Outcome) -> str:
    """A note on how the new tests fare when they are put beside the base's code."""
    which = counted(len(names), "new test")
    if tried.obstacle or tried.timed_out:
        return f"{which} could not be tried on the base."
    if not all(names):
        fails = tried.count("failed") > base.count("failed") or (base.ok and not tried.ok)
        return f"{which}. The changed tests {'fail on the base' if fails else 'pass on the base too'}."
    states: Mapping[str, str] = {case.name: case.state for case in tried.cases}
    passing = [name for name in names if states.get(name) == "passed"]
    failing = [name for name in names if states.get(name) == "failed"]
    unloaded = [name for name in names if name not in states and not tried.ok]
    groups = {
        "Fail on the base and pass with the change": failing,
        "Cannot load on the base and pass with the change": unloaded,
        "Pass on the base too, so show nothing about the change": passing,
        "Could not be tried on the base": [name for name in names if name not in {*passing, *failing, *unloaded}],
    }
    return " ".join([f"{which}.", *(f"{heading}: {some(group, 3)}." for heading, group in groups.items() if group)])


def _is_file(name: str) -> bool:
    """A runner names a file in place of its tests when it cannot load it."""
    return bool(re.fullmatch(r"\S+\.(py|[cm]?[jt]sx?)", name))
