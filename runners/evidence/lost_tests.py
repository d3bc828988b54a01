"""Finds the tests that ran on the base and no longer run, other than by a rename or with the code that they tested.

In doubt a test counts as lost, as when it is renamed and edited at once, or goes with one branch of a function.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from runners.evidence import sources
from runners.evidence.assertions import Assertion
from runners.evidence.outcome import Outcome
from runners.evidence.profile import Verdict
from runners.evidence.removals import Removals
from runners.evidence.report import TESTED
from runners.evidence.results import Case
from runners.evidence.sources import SET_UP, Definition, Source
from runners.evidence.weakening import adds_skip, is_file, is_test_file
from runners.repos.files import Delta, Files
from runners.wording import counted, some

FIXTURE = re.compile(r"(setUp|tearDown)(Class|Module)$")
NO_TEST = re.compile(rf"{FIXTURE.pattern}|_FailedTest|\"(before|after) (all|each)\" hook")
PARAMETERS = re.compile(r"\[.*\]$| ?\(.*\)$")
EXPECTS_FAILURE = re.compile(r"(it|test)\.(failing|fails)\b")
LOOPS = {"for", "foreach", "forEach", "each", "parametrize"}
NAME = "existing tests"
REPAIR = (
    "Make them run and pass again, under their old names and with all their assertions, unless the request is to "
    "remove them: then keep the change, and say so in your summary."
)


async def renamed_in_the_source(delta: Delta) -> list[str]:
    if not any(is_test_file(path) and path in delta.old for path in delta.touched):
        return []
    comparison = await Comparison.of(delta)
    return comparison.by_reading().renamed


@dataclass(frozen=True)
class Test:
    name: str
    definition: Definition | None
    """None if its file is untouched, or it cannot be found there."""
    is_skipped: bool = False

    @property
    def case(self) -> str:
        """Its parameters or its subtest, as the runner gives them."""
        if not self.definition or self.name == str(self.definition):
            return ""
        return self.name.rpartition(" ".join(self.definition.name.split()))[2]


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
        return [Verdict(TESTED, "not_checked", detail, listing, repair, lift, name=NAME, left_out=left_out)]


class Side:
    """The touched files, on the base or with the change."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self.sources = _sources(contents)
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

    def by_place(self, renamed: Mapping[str, str]) -> dict[tuple[object, ...], Definition]:
        """Tests of the same title are told apart by their order. A function replaces an earlier one of its name."""
        seen: Counter[tuple[object, ...]] = Counter()
        places: dict[tuple[object, ...], Definition] = {}
        for test in self.tests:
            place = (renamed.get(test.path, test.path), test.scope, test.name)
            seen[place] += test.is_titled
            places[(*place, seen[place])] = test
        return places

    def with_helpers(self, *definitions: Definition) -> list[Definition]:
        parts = list(definitions)
        helpers = self.sources[parts[0].path].helpers
        for part in parts:  # which grows
            parts += [helper for helper in helpers if helper.name in part.names and helper not in parts]
        return parts


class Comparison:
    def __init__(self, delta: Delta, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> None:
        self._delta = delta
        self._old = Side(old)
        self._new = Side(new)
        self._removals = Removals(delta, self._old.sources, self._new.sources)
        after = self._new.by_place({})
        self._pairs = [(test, after.pop(place, None)) for place, test in self._old.by_place(delta.renamed).items()]
        self._added = list(after.values())
        self._still_written = {before for before, same in self._pairs if same}

    @classmethod
    async def of(cls, delta: Delta) -> "Comparison":
        old = await delta.old.read(delta.touched)
        new = await delta.new.read(delta.touched)
        comparison = cls(delta, old, new)
        await comparison._read_untouched_code(old)
        return comparison

    async def _read_untouched_code(self, old: Mapping[str, bytes]) -> None:
        """It may still declare a name that a test used. Only those are looked for, since parsing takes time."""
        tests = b"".join(content for path, content in old.items() if _may_hold_tests(path)).decode(errors="replace")
        doubted = [word for word in self._removals.in_doubt() if word in tests]
        paths = set(await self._delta.new.containing(doubted)) - set(self._delta.touched)
        untouched = await self._delta.new.read(path for path in paths if not is_test_file(path))
        self._removals.spare(_sources(untouched))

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
                continue
            if name in skipped or case.state == "passed" or not self._is_mended(name, running):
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
        missing = []
        for test, same in self._pairs:
            if not same or adds_skip(test.text.encode(), same.text.encode()):
                missing.append(Test(str(test), test, is_skipped=bool(same)))
        return missing, [Test(str(test), test, _has_skip(test)) for test in self._added]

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
        for test in missing:
            if heir := next((each for each in heirs if self._is_renamed(test, each)), None):
                heirs.remove(heir)  # each new test stands for one old test
                losses.renamed.append(test.name)
            elif not test.is_skipped and (name := self._removals.tested_by(self._used_by(test))):
                losses.removed.append(f"{test.name} (`{name}`)")
            else:
                losses.lost.append(test.name)
        skipped = {test.definition for test in missing if test.is_skipped}
        for before, after in self._pairs:
            if after and before not in skipped and not _has_skip(before) and self._checks_less(before, after):
                losses.lost.append(f"{before} (it checks less)")
        return losses

    def _is_renamed(self, old: Test, new: Test) -> bool:
        """The same case of the same text, but for the names that the change replaced in the code."""
        before = old.definition
        after = new.definition
        if not (before and after and old.case == new.case and len(before.tokens) == len(after.tokens)):
            return False
        replaced = {was for was, now in zip(before.tokens, after.tokens, strict=True) if was != now}
        return replaced <= self._removals.vanished and not self._checks_less(before, after)

    def _checks_less(self, before: Definition, after: Definition) -> bool:
        """A test that keeps its name can still be emptied or switched off, in itself or in a helper of its file."""
        if EXPECTS_FAILURE.match(after.text) and not EXPECTS_FAILURE.match(before.text):
            return True  # jest and vitest report it as passed
        old = self._old.with_helpers(before)
        new = self._new.with_helpers(after)
        if self._removals.kept & _names(old) - _names(new):
            return True
        loops = any(LOOPS.intersection(part.tokens) for part in old)
        if loops and sum(part.rows for part in new) < sum(part.rows for part in old):
            return True
        needed = sorted(each.guards for each in _assertions(old) if not self._removals.tested_by(each.words))
        found = sorted(each.guards for each in _assertions(new))
        return len(found) < len(needed) or any(now > was for was, now in zip(needed, found, strict=False))

    def _used_by(self, test: Test) -> set[str]:
        """The names in a test, in the helpers that it calls, and in a set-up that went with it."""
        if not test.definition:
            return set(re.findall(r"\w+", test.name))
        if test.definition in self._still_written:  # so only this case of it went
            return set(re.findall(r"\w+", test.case))
        helpers = self._old.sources[test.definition.path].helpers
        set_ups = [helper for helper in helpers if self._is_lost_set_up(helper, test.definition)]
        parts = self._old.with_helpers(test.definition, *set_ups)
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


def _sources(contents: Mapping[str, bytes]) -> dict[str, Source]:
    return {path: sources.read(path, content) for path, content in contents.items()}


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


def _names(parts: Sequence[Definition]) -> set[str]:
    return {name for part in parts for name in part.names}


def _assertions(parts: Sequence[Definition]) -> Iterator[Assertion]:
    return (assertion for part in parts for assertion in part.assertions)


def _has_skip(test: Definition | None) -> bool:
    return bool(test and adds_skip(b"", test.text.encode()))


def _mentions(text: str) -> set[str]:
    """Keyword arguments, options and routes, as `Source.declared` has them."""
    return {*re.findall(r"\b\w++=(?!=)", text), *sources.OPTION_OR_ROUTE.findall(text)}


def _may_hold_tests(path: str) -> bool:
    return is_test_file(path) or path.endswith(".rs")
