"""What a change does to the tests themselves: it may weaken old ones, or add ones that prove nothing."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from runners.evidence import sources
from runners.evidence.outcome import Outcome
from runners.repos.files import Delta
from runners.wording import counted, some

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


async def by_reading(delta: Delta, renamed: Collection[str]) -> list[str]:
    """Notes that hold whether or not the tests can run. A test that is `renamed` is not called deleted."""
    was = {path: old for path, old in delta.written.items() if is_test_file(old) and old in delta.old}
    new, old = await delta.new.read(was), await delta.old.read(was.values())
    pairs = {path: (old.get(was[path], b""), content) for path, content in new.items()}
    found = [each for path, pair in pairs.items() for each in _compare(path, *pair)]
    found += [("deletes", path) for path in delta.removed if is_test_file(path) and path not in delta.renamed]
    return [
        f"The change {verb} existing tests: {some(names)}."
        for verb in ("deletes", "skips", "edits")
        if (names := [name for done, name in found if done == verb and name not in renamed])
    ]


def _compare(path: str, old: bytes, new: bytes) -> Iterator[tuple[str, str]]:
    before, after = _tests_in(path, old), _tests_in(path, new)
    changed = {name: text for name, text in before.items() if after.get(name) != text}
    for name, text in changed.items():
        verb = "deletes" if name not in after else "skips" if adds_skip(text, after[name]) else "edits"
        yield verb, f"{name} in {path}"
    added = b"\n".join(text for name, text in after.items() if name not in before)
    if not changed and adds_skip(old + added, new):
        yield "skips", f"some in {path}"
    elif not changed and any(not IMPORT.match(line) for line in set(old.splitlines()) - set(new.splitlines())):
        yield "edits", path


def adds_skip(old: bytes, new: bytes) -> bool:
    return len(SKIP.findall(new)) > len(SKIP.findall(old))


def _tests_in(path: str, content: bytes) -> dict[str, bytes]:
    """The source of each test, by name."""
    tests: dict[str, bytes] = {}
    for test in sources.read(path, content).tests:
        name = test.label
        tests[f"{name} (again)" if name in tests else name] = test.text.encode()
    return tests


def new_tests(now: Outcome, base: Outcome, name_now: Callable[[str], str]) -> list[str]:
    """The tests that pass with the change, and that the base does not have. Empty names where they are only counted."""
    if any(not case.name for case in now.cases if case.state == "passed"):
        return [""] * (0 if now.failures else now.count("passed") - base.count("passed") - base.count("failed"))
    before = {name_now(case.name) for case in base.cases}
    unloaded = tuple(name for name in before if is_file(name))
    return [
        c.name for c in now.cases if c.state == "passed" and c.name not in before and not c.name.startswith(unloaded)
    ]


def newly_skipped(now: Outcome, base: Outcome, name_now: Callable[[str], str]) -> list[str]:
    """The skipped tests that the base does not have."""
    before = {name_now(case.name) for case in base.cases}
    return [name for name in now.names("skipped") if name not in before]


def on_the_base(names: Sequence[str], tried: Outcome, base: Outcome) -> str:
    """A note on how the new tests fare when they are put beside the base's code."""
    which = counted(len(names), "new test")
    if tried.timed_out:
        return f"{which}. The run on the base did not finish in time."
    if tried.obstacle:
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


def fails_on_the_base(names: Sequence[str], tried: Outcome) -> bool:
    """Whether a new test shows what the change mends."""
    failed = set(tried.names("failed"))
    unloaded = tuple(filter(is_file, failed))
    return tried.timed_out or any(name in failed or name.startswith(unloaded) for name in names)


def is_file(name: str) -> bool:
    """A runner names a file in place of its tests when it cannot load it."""
    return bool(re.fullmatch(r"\S+\.(py|[cm]?[jt]sx?)", name))
