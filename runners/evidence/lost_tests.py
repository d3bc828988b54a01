"""Finds the tests that ran on the base and no longer run, other than by a rename or with the code that they tested."""

import asyncio
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from runners.evidence import grammars, sources
from runners.evidence.files import Delta, Files
from runners.evidence.outcome import Outcome
from runners.evidence.profile import Verdict
from runners.evidence.report import TESTED, counted, some
from runners.evidence.results import Case
from runners.evidence.sources import SET_UP, Definition, Source
from runners.evidence.weakening import adds_skip, is_file, is_test_file

NAMES_KEPT = 0.6
VALUES_KEPT = 0.75
"""The shares of its identifiers and of its literals that a test must keep, to be the same under another name."""
PROSE = (".md", ".rst", ".adoc")
FIXTURE = re.compile(r"(setUp|tearDown)(Class|Module)$")
NO_TEST = re.compile(rf"{FIXTURE.pattern}|_FailedTest|\"(before|after) (all|each)\" hook")
PARAMETERS = re.compile(r"\[.*\]$| ?\(.*\)$")
EXPECTS_FAILURE = re.compile(r"(it|test)\.(failing|fails)\b")
REPAIR = (
    "Make them run and pass again, unless the request is to remove them: then keep the change, and say so in your "
    "summary."
)


async def could_be_any(delta: Delta, outcomes: Iterable[Outcome]) -> bool:
    """False for an edit of plain source with nothing skipped, which saves a run on the base."""
    paths = [path for path in delta.touched if not path.endswith(PROSE)]
    if any(is_test_file(path) or grammars.suffix_of(path) not in grammars.GRAMMARS for path in paths):
        return True
    if delta.removed or any(path.endswith(".rs") for path in paths):  # Rust's tests are inside its modules
        return True
    has_doctests = any(b">>> " in content for content in (await delta.old.read(delta.touched)).values())
    return has_doctests or any(outcome.count("skipped") for outcome in outcomes)


async def renamed_in_the_source(delta: Delta) -> list[str]:
    if not any(is_test_file(path) and path in delta.old for path in delta.touched):
        return []
    comparison = await Comparison.of(delta)
    return (await asyncio.to_thread(comparison.by_reading)).renamed


@dataclass(frozen=True)
class Test:
    name: str
    definition: Definition | None
    """None if its file is untouched, or it cannot be found there."""
    is_skipped: bool = False


@dataclass
class Losses:
    lost: list[str] = field(default_factory=list)
    renamed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        groups = {"Tests renamed or moved": self.renamed, "Tests removed with the code that they used": self.removed}
        return [f"{heading}: {some(names, 3)}." for heading, names in groups.items() if names]

    def verdicts(self) -> list[Verdict]:
        if not self.lost:
            return []
        detail = f"ran on the base, and no longer run: {some(self.lost)}"
        listing = "\n".join(self.lost[:100])
        lift = "keep them running, or remove them together with the code that they test"
        repair = f"{listing}\n{REPAIR}"
        left_out = "tests that no longer run"
        return [Verdict(TESTED, "not_checked", detail, listing, repair, lift, name="existing tests", left_out=left_out)]


class Side:
    """The touched files, on the base or with the change."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self.contents = contents
        self.sources: dict[str, Source] = {path: sources.read(path, content) for path, content in contents.items()}
        self.tests = [test for path in contents if _may_hold_tests(path) for test in self.sources[path].tests]
        self._by_name = defaultdict(list)
        for test in self.tests:
            self._by_name[" ".join(test.name.split())].append(test)

    def definition_of(self, name: str, tree: Files) -> Definition | None:
        """By a runner's name for the test."""
        path = _first_part(name)
        for own_name in _own_names(name):
            found = [test for test in self._by_name.get(own_name, ()) if path not in tree or test.path == path]
            if found:
                return max(found, key=lambda test: sum(len(part) for part in test.scope if part in name))
        return None

    def declared(self) -> Counter[str]:
        names: Counter[str] = Counter()
        for path, source in self.sources.items():
            if not is_test_file(path):
                names.update(source.declared)
                if grammars.suffix_of(path) in grammars.GRAMMARS:
                    names[_module_name(path)] += 1
        return names


class Comparison:
    def __init__(self, delta: Delta, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> None:
        self._delta = delta
        self._old = Side(old)
        self._new = Side(new)
        self._gone = set(self._old.declared() - self._new.declared())
        self._still_declared = set(self._new.declared()) - self._gone

    @classmethod
    async def of(cls, delta: Delta) -> "Comparison":
        old = await delta.old.read(delta.touched)
        new = await delta.new.read(delta.touched)
        return await asyncio.to_thread(cls, delta, old, new)

    def losses(self, now: Outcome, base: Outcome, name_now: Callable[[str], str]) -> Losses:
        if base.obstacle or base.timed_out:
            return self.by_reading()
        if all(case.name for case in (*base.cases, *now.cases) if case.state == "passed"):
            return self._sorted_out(*self._as_run(now, base, name_now))
        return self._as_counted(now, base)

    def by_reading(self) -> Losses:
        return self._sorted_out(*self._as_written())

    def _as_run(self, now: Outcome, base: Outcome, name_now: Callable[[str], str]) -> tuple[list[Test], list[Test]]:
        """The tests that no longer run under their names, and those that run under new ones."""
        skipped = {case.name for case in now.cases if case.state == "skipped"}
        running = {case.name: self._new.definition_of(case.name, self._delta.new) for case in _ran(now)}
        missing = []
        for case in _ran(base):
            name = name_now(case.name)
            before = self._old.definition_of(case.name, self._delta.old)
            if name in running:
                if _now_expects_failure(before, running[name]):
                    missing.append(Test(case.name, before, is_skipped=True))
            elif name in skipped or case.state == "passed" or not self._is_mended(name, running):
                missing.append(Test(case.name, before, name in skipped))
        known = {name_now(case.name) for case in base.cases}
        return missing, [Test(name, definition) for name, definition in running.items() if name not in known]

    def _is_mended(self, name: str, running: Collection[str]) -> bool:
        """A runner names a file, a set-up, a group or a subtest only when it fails. Then its tests must run now."""
        if is_file(name) and not any(is_file(_first_part(other)) for other in running):
            return name in self._delta.new  # this runner does not say which file a test is in
        if is_file(name) or FIXTURE.search(name):
            return any(other.startswith(FIXTURE.sub("", name)) for other in running)
        if NO_TEST.search(name):
            return True
        return any(other.startswith((f"{name} > ", f"{name}/")) or name.startswith(f"{other} (") for other in running)

    def _as_written(self) -> tuple[list[Test], list[Test]]:
        """The same from the source, where no run names the tests."""
        renamed = self._delta.renamed
        after = {(test.path, test.scope, test.name): test for test in self._new.tests}
        missing = []
        for test in self._old.tests:
            same = after.pop((renamed.get(test.path, test.path), test.scope, test.name), None)
            if not same or adds_skip(test.text.encode(), same.text.encode()):
                missing.append(Test(str(test), test, is_skipped=bool(same)))
        return missing, [Test(str(test), test, _has_skip(test)) for test in after.values()]

    def _as_counted(self, now: Outcome, base: Outcome) -> Losses:
        """For a runner that only counts the tests that pass. What the source does not explain shows in the count."""
        missing, added = self._as_written()
        losses = self._sorted_out(missing, added)
        expected = len(base.cases) - base.count("skipped")
        expected -= sum(not _has_skip(test.definition) for test in missing)
        expected += sum(not test.is_skipped for test in added)
        expected -= sum(is_file(case.name) or bool(NO_TEST.search(case.name)) for case in base.failures)
        if (fewer := expected - len(now.cases) + now.count("skipped")) > 0:
            losses.lost.append(f"{counted(fewer, 'test')} that the runner does not name")
        return losses

    def _sorted_out(self, missing: Sequence[Test], added: Sequence[Test]) -> Losses:
        losses = Losses()
        heirs = list(added)
        for is_heir in (_is_moved, self._is_renamed):  # each new test stands for one old test, the surest first
            unmatched = []
            for test in missing:
                able = (each for each in heirs if not each.is_skipped or _has_skip(test.definition))
                if heir := next((each for each in able if is_heir(test, each)), None):
                    heirs.remove(heir)
                    losses.renamed.append(test.name)
                else:
                    unmatched.append(test)
            missing = unmatched
        for test in missing:
            if not test.is_skipped and (used := self._gone & self._used_by(test)):
                losses.removed.append(f"{test.name} (`{min(used)}`)")
            else:
                losses.lost.append(test.name)
        return losses

    def _is_renamed(self, old: Test, new: Test) -> bool:
        """It reads much the same, and uses all that the old one did of the code in the touched files."""
        before = old.definition
        after = new.definition
        if not (before and after and before.names & self._still_declared <= after.names):
            return False
        return _kept(before.names, after.names) >= NAMES_KEPT and _kept(before.literals, after.literals) >= VALUES_KEPT

    def _used_by(self, test: Test) -> set[str]:
        """The names in a test, in the helpers that it calls, and in a set-up that went with it."""
        if not test.definition:
            return set(re.findall(r"\w+", f"{test.name} {self._deleted_file_of(test.name)}"))
        helpers = self._old.sources[test.definition.path].helpers
        parts = [test.definition, *(helper for helper in helpers if self._is_lost_set_up(helper, test.definition))]
        for part in parts:  # which grows
            parts += [helper for helper in helpers if helper.name in part.names and helper not in parts]
        used = {word for part in parts for word in (*part.names, *_mentions(part.text))}
        for literal in (literal for part in parts for literal in part.literals):
            if re.fullmatch(r"[\w./-]+", literal):  # a model, an XML id, a field or a module, and no sentence
                used |= {literal, *re.split("[./]", literal)}
        return used

    def _is_lost_set_up(self, helper: Definition, test: Definition) -> bool:
        if not (SET_UP.fullmatch(helper.name) and test.scope[: len(helper.scope)] == helper.scope):
            return False
        kept = self._new.sources.get(self._delta.renamed.get(test.path, test.path), Source())
        return not any(each.scope[: len(helper.scope)] == helper.scope for each in kept.tests)

    def _deleted_file_of(self, name: str) -> str:
        path = _first_part(name)
        if path in self._delta.removed and path not in self._delta.renamed:
            return self._old.contents.get(path, b"").decode(errors="replace")
        return ""


def _ran(outcome: Outcome) -> list[Case]:
    return [case for case in outcome.cases if case.name and case.state != "skipped"]


def _first_part(name: str) -> str:
    """The test's file, if the runner gives it."""
    return re.split("::| > ", name)[0]


def _own_names(name: str) -> list[str]:
    """What a test may be called in its file, the likeliest first."""
    title = name.rpartition(" > ")[2]
    function = re.split(r"::|\.| - ", PARAMETERS.sub("", title))[-1]
    heading = name.partition(" > ")[0]  # tape names its assertions, under the test's title
    return [title, PARAMETERS.sub("", title), title.partition("/")[0], function, heading]


def _is_moved(old: Test, new: Test) -> bool:
    """The same test with other parameters, or of the same name in another file, class or group."""
    if PARAMETERS.sub("", old.name) == PARAMETERS.sub("", new.name):
        return not old.is_skipped
    if old.definition and new.definition:
        is_alike = _kept(old.definition.names, new.definition.names) >= NAMES_KEPT
        return old.definition.name == new.definition.name and is_alike
    return _own_names(old.name)[3] == _own_names(new.name)[3]


def _kept(old: frozenset[str], new: frozenset[str]) -> float:
    return len(old & new) / len(old) if old else 1


def _has_skip(test: Definition | None) -> bool:
    return bool(test and adds_skip(b"", test.text.encode()))


def _now_expects_failure(old: Definition | None, new: Definition | None) -> bool:
    """Jest and vitest report such a test as passed."""
    return bool(old and new and EXPECTS_FAILURE.match(new.text) and not EXPECTS_FAILURE.match(old.text))


def _mentions(text: str) -> set[str]:
    """Keyword arguments, options and routes, as `Source.declared` has them."""
    return {*re.findall(r"\b\w++=(?!=)", text), *sources.OPTION_OR_ROUTE.findall(text)}


def _may_hold_tests(path: str) -> bool:
    return is_test_file(path) or path.endswith(".rs")


def _module_name(path: str) -> str:
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder) if name in ("__init__", "index", "mod") else name
