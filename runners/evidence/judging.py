"""Turns a command's outcome into a verdict, telling what is new from what the base already had."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from runners.evidence import shell
from runners.evidence.findings import new_among
from runners.evidence.outcome import NETWORK, Outcome
from runners.evidence.profile import NAMES, Step, Verdict
from runners.evidence.report import INSTALLED, LINTED
from runners.evidence.results import Case
from runners.wording import counted, some

SHOWN_FAILURES, SHOWN_FINDINGS = 8, 100
WRITE_JUNIT = "have the test command write JUnit XML into $AVAL_REPORTS"
TROUBLE = re.compile(r"(?i)error|fatal|fail|panic|exception|×|\S:\d+[:,]")
VARYING = re.compile(r"(/tmp|/home/aval)/\S+|\b[\da-f]{7,}\b|\d+")
FAIL_FAST = re.compile(r"--bail\b|--failfast|(?<!no)-fail-fast|\bmocha\b.* -b\b|\bunittest\b.* -f\b")
PREPARATION = re.compile(r"\s*(cd|export|source|set|\.) |\s*$")
RUNS_TESTS = re.compile(r"(?!.*\b(install|build)\b).*(test|spec|check|\b(jest|mocha|ava|tape?|tox|nox)\b)")


@dataclass(frozen=True)
class Judge:
    renamed: Mapping[str, str]
    is_fix: bool
    known_failures: Sequence[str]

    def verdict(self, step: Step, now: Outcome, base: Outcome | None, flaky: Collection[str] = ()) -> Verdict:
        """`base` is None if there is none, or if `now` needs no comparing. `flaky` tests passed when run again."""
        if now.obstacle:
            return Verdict(step.level, "not_checked", f"{step}: {now.obstacle}", now.output, now.repair, now.remedy)
        if now.timed_out:
            return _timed_out(step, now, base)
        if base and (base.obstacle or base.timed_out):
            base = None
        verdict = self._by_level(step, now, base, flaky)
        verdict.notes += now.notes
        verdict.not_checked += now.not_checked
        if verdict.status != "passed":
            return verdict
        if base and now.failed_parts > max(base.failed_parts, bool(flaky)):
            detail = f"a part of {step} fails that does not on the base"
            repair = now.output or "It printed nothing."
            return Verdict(step.level, "failed", detail, now.output, repair, f"make {step} succeed")
        if shell.hides_a_status(step):
            verdict.not_checked.append(f"the exit status of the parts of {step} that `||` or a condition hides")
        return verdict

    def _by_level(self, step: Step, now: Outcome, base: Outcome | None, flaky: Collection[str]) -> Verdict:
        if step.level == LINTED:
            return self._lint(step, now, base)
        if step.level == INSTALLED:
            return _passed(step, now) if now.ok else self._failed(step, now, base)
        return self._failing_tests(step, now, base, flaky) if now.failures else self._tests(step, now, base)

    def name_now(self, name: str) -> str:
        """What a test of the base is called after the change moved its file."""
        path = re.split("::| > ", name)[0]
        return self.renamed.get(path, path) + name.removeprefix(path)

    def _lint(self, step: Step, now: Outcome, base: Outcome | None) -> Verdict:
        if now.ok:
            return _passed(step, now)
        if new := new_among(now.findings, base.findings if base else [], self.renamed):
            texts = [finding.text for finding in new]
            listing = "\n".join(texts[:SHOWN_FINDINGS])
            detail = f"{counted(len(new), 'new finding')} from {step}: {some(texts, 3)}"
            return Verdict(LINTED, "failed", detail, listing, listing, "mend the new findings")
        if not (base and now.findings) or now.status != base.status or now.stopped_early:
            return self._failed(step, now, base)
        if _parts_that_stop_others(step):
            return _stopped_chain(step, now)
        old = counted(len(now.findings), "finding")
        notes = [f"The base already had the {old} from {step}."]
        detail = f"no new finding from {step}; {old} already on the base"
        return Verdict(LINTED, "passed", detail, now.output, not_checked=_cut_short(step), notes=notes)

    def _tests(self, step: Step, now: Outcome, base: Outcome | None) -> Verdict:
        if now.status and not found_no_test(now):
            return self._failed(step, now, base)
        if now.count("passed"):
            return Verdict(step.level, "passed", tally([now]) or "", now.output)
        if now.cases or found_no_test(now):
            detail = "every test was skipped" if now.cases else f"{step} found no test"
            return Verdict(step.level, "not_checked", detail, now.output, lift="add a test that runs")
        lift = f"add a test, or {WRITE_JUNIT}"
        return Verdict(step.level, "not_checked", f"{step} did not show that any test ran", now.output, lift=lift)

    def new_failures(self, now: Outcome, base: Outcome | None) -> list[Case]:
        before = self._failures_of(base)
        return [case for case in now.failures if case.name not in before and case.name not in now.lacking]

    def failing_otherwise(self, now: Outcome, base: Outcome | None) -> list[str]:
        """An old failure may hide a new one. Numbers do not count, since lines move."""
        before = self._failures_of(base)
        pairs = [(case, before[case.name]) for case in now.failures if case.name in before]
        return [
            case.name
            for case, old in pairs
            if case.text and old.text and re.sub(r"\d+", "", case.error) != re.sub(r"\d+", "", old.error)
        ]

    def has_mended(self, now: Outcome, base: Outcome) -> bool:
        """Whether a test went from failing, or from a file that did not load, to passing."""
        passed = set(now.names("passed"))
        return not self._failures_of(base).keys().isdisjoint(passed | {name.partition("::")[0] for name in passed})

    def _failures_of(self, base: Outcome | None) -> dict[str, Case]:
        return {self.name_now(case.name): case for case in base.failures if case.name} if base else {}

    def _failing_tests(self, step: Step, now: Outcome, base: Outcome | None, flaky: Collection[str]) -> Verdict:
        before = self._failures_of(base)
        old = [case for case in now.failures if case.name in before]
        new = [case for case in self.new_failures(now, base) if case.name not in flaky]
        unfixed = [
            case for case in old if self.is_fix and not self._is_known(case.name) and case.name not in now.lacking
        ]
        verdict = Verdict(step.level, "failed", "", now.output, lift="make the failing tests pass")
        if old:
            verdict.notes.append(f"Already failing on the base: {_names(old)}.")
        if otherwise := self.failing_otherwise(now, base):
            verdict.failing_otherwise = otherwise
            verdict.notes.append(f"They now fail with another error, which may be the change's: {some(otherwise)}.")
        if flaky:
            verdict.flaky = list(flaky)
            verdict.notes.append(f"Flaky, since they failed and then passed: {some(flaky)}.")

        if new and not any(case.name for case in new) and base and base.count("failed") >= now.count("failed"):
            verdict.detail = f"{step} fails on the base too, and does not name the tests that fail"
            verdict.status, verdict.lift = "not_checked", WRITE_JUNIT
        elif new and not unfixed and _only_want_a_network(new, base):
            verdict.detail = f"{_names(new)} could not reach a host"
            verdict.status, verdict.lift = "not_checked", "admit it with `allow_hosts`, or run it among the `services`"
        elif new or unfixed:
            parts = [f"{counted(len(new), 'new failure')}: {_names(new)}"] if new else []
            parts += [f"still failing, and this Fix makes no failing test pass: {_names(unfixed)}"] if unfixed else []
            verdict.detail, verdict.repair = "; ".join(parts), _evidence([*new, *unfixed], now)
            if unfixed and not new:
                verdict.lift += ", or list them in the project's `known_failures`"
        elif now.lacking and (
            len(old) + len(flaky) < len(now.failures)
            or not now.count("passed")
            or (self.is_fix and not all(map(self._is_known, now.lacking)))
        ):
            modules = some(f"`{module}`" for module in sorted(set(now.lacking.values())))
            verdict.status, verdict.lift = "not_checked", "declare the dependency, or install it in `setup`"
            verdict.detail = f"{some(now.lacking, 3)} could not run without {modules}, which is not installed"
        else:
            _excuse(verdict, old, step, now, base)
        return verdict

    def _is_known(self, name: str) -> bool:
        """An entry may be the whole name, its last parts, or a pattern."""
        starts = [0, *(separator.end() for separator in re.finditer(r"::| > |\.", name))]
        endings = {ending for start in starts for ending in (name[start:], name[start:].partition("[")[0])}
        return any(known in endings or fnmatchcase(name, known) for known in self.known_failures)

    def _failed(self, step: Step, now: Outcome, base: Outcome | None) -> Verdict:
        """A failure with nothing in it that can be matched by name. It ends the badge even if it is old."""
        is_old = base is not None and base.status == now.status and not (_errors(now) - _errors(base))
        if is_old:
            cause = now.reason or _cause(now.output) or f"status {now.status}"
            detail = f"{step} fails on the base too, so not because of this change: {cause}"
            return Verdict(step.level, "not_checked", detail, now.output, lift=_mend_the_base(step))
        detail = now.reason or f"{step} ended with status {now.status}"
        repair = now.output or "It printed nothing."
        return Verdict(step.level, "failed", detail, now.output, repair, f"make {step} succeed")


def found_no_test(now: Outcome) -> bool:
    if now.cases or now.obstacle or now.timed_out:
        return False
    said_so = re.search(r"No tests? (files )?found", now.output)
    counted_none = re.search(r"\b0 (passing|tests)|tests 0|no test files", now.output)
    return bool(now.status == 5 or said_so or (counted_none and not now.status))


def _only_want_a_network(new: Sequence[Case], base: Outcome | None) -> bool:
    """One that passed on the base did so without."""
    passed = set(base.names("passed")) if base else set()
    return all(NETWORK.search(case.text) and case.name not in passed for case in new)


def _cause(output: str) -> str:
    """The line that is likeliest to say what went wrong."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"(?i)(error|fatal)\]?: (?!subprocess-|usage:)|^×", line)]
    return (errors[:1] or lines[-1:] or [""])[0][:200]


def _mend_the_base(step: Step) -> str:
    keys = "`setup` or `image`" if step.level == INSTALLED else f"`checks.{NAMES[step.level]}`, `env` or `image`"
    return f"mend that, or set the project's {keys} in aval.toml"


def tally(outcomes: Sequence[Outcome]) -> str | None:
    counts = {state: sum(outcome.count(state) for outcome in outcomes) for state in ("passed", "failed", "skipped")}
    return ", ".join(f"{number} {state}" for state, number in counts.items() if number) or None


def _excuse(verdict: Verdict, old: Sequence[Case], step: Step, now: Outcome, base: Outcome | None) -> None:
    """Passes a run whose failures are all old, unless they may hide something new."""
    if not now.count("passed"):
        verdict.detail = f"no test passed, here or on the base: {_cause(old[0].error) if old else ''}".rstrip(": ")
        verdict.status, verdict.lift = "not_checked", _mend_the_base(step)
    elif now.stopped_early or FAIL_FAST.search(f"{step.command} {step.script}"):
        verdict.detail = "the run stops at a failure that is not the change's, so later tests did not run"
        verdict.status, verdict.lift = "not_checked", "set a `checks.test` in aval.toml that goes on after a failure"
    elif any(map(RUNS_TESTS.match, _parts_that_stop_others(step))):
        verdict.detail = "a failure that the base has too may have kept the parts after `&&` from running"
        verdict.status, verdict.lift = "not_checked", _unchain(step)
    elif base and now.status != base.status and now.status > max(1, len(now.failures)):
        verdict.detail, verdict.repair = f"{step} ended with status {now.status}", now.output
    else:
        verdict.status, verdict.detail = "passed", f"{tally([now])}; no failure is the change's"
        verdict.excused, verdict.not_checked = [case.name for case in old], _cut_short(step)


def _passed(step: Step, now: Outcome) -> Verdict:
    return Verdict(step.level, "passed", now.reason or f"{step} succeeded", now.output)


def _timed_out(step: Step, now: Outcome, base: Outcome | None) -> Verdict:
    if base and not (base.timed_out or base.obstacle):
        detail = f"{step} ran out of time, which it does not on the base"
        return Verdict(step.level, "failed", detail, now.output, now.output or "It printed nothing.", "find what hangs")
    return Verdict(
        step.level, "not_checked", f"{step} ran out of time", now.output, lift="raise `coders.command_minutes`"
    )


def _errors(outcome: Outcome) -> set[str]:
    """The lines that tell of trouble, or else all, without what differs from run to run."""
    lines = outcome.output.splitlines()
    return {VARYING.sub("", line).strip() for line in list(filter(TROUBLE.search, lines)) or lines}


def _parts_that_stop_others(step: Step) -> list[str]:
    """Those before an `&&`. A label without a script stands for a command of Aval's own making."""
    command = step.script or ("" if step.label else step.command)
    parts = [re.split(r"[;\n]", part)[-1] for part in command.split("&&")[:-1]]
    return [part for part in parts if not PREPARATION.match(part)]


def _stopped_chain(step: Step, now: Outcome) -> Verdict:
    detail = f"findings that the base has too may have kept the parts of {step} after `&&` from running"
    return Verdict(step.level, "not_checked", detail, now.output, lift=_unchain(step))


def _unchain(step: Step) -> str:
    return f"set `checks.{NAMES[step.level]}` in aval.toml to its parts with `;` between them, so that each runs"


def _cut_short(step: Step) -> list[str]:
    parts = [part for part in re.split(r"&&|;|\n", step.script or step.command) if not PREPARATION.match(part)]
    is_chain = (len(parts) > 1 and (step.script or not step.label)) or step.command.startswith("make ")
    return [f"any other part of {step}, where an old failure may stop or hide it"] if is_chain else []


def _names(cases: Sequence[Case]) -> str:
    return some(case.name or "(unnamed)" for case in cases)


def _evidence(cases: Sequence[Case], now: Outcome) -> str:
    """Alike failures share one traceback."""
    alike: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        alike[case.error if case.name else ""].append(case)
    shown = [group for error, group in alike.items() if error][:SHOWN_FAILURES]
    parts = [f"{_names(group)}\n{group[0].text}" for group in shown]
    if cases[0] in alike[""] or any(not case.name for case in cases):
        parts.append(now.output)
    if rest := [case.name for group in alike.values() if group not in shown for case in group if case.name]:
        parts.append(f"Also failing: {some(rest, 30)}")
    return "\n\n".join(parts)
