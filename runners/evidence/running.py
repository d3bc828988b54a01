"""The levels that need a container: the change first, and other trees only where a verdict depends on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from runners import heavy
from runners.evidence import reading, weakening
from runners.evidence.judging import Judge, found_no_test, tally
from runners.evidence.lines import changed, hits
from runners.evidence.outcome import Outcome
from runners.evidence.profile import NAMES, Step, Verdict
from runners.evidence.report import INSTALLED, TESTED, ChangedLines
from runners.evidence.results import Case
from runners.evidence.selection import ALL, Selection
from runners.evidence.trials import Outcomes, Trial, Trials
from runners.wording import some

GRACE_SECONDS = 30

Verdicts = dict[Step, Verdict]


def _spares(now: Outcome) -> bool:
    """Whether the base need not run what passed. Not if the run may have failed as a whole, say for low coverage."""
    return now.is_pytests and not now.timed_out and (now.ok or (bool(now.failures) and now.failed_parts <= 1))


class Running:
    def __init__(self, trials: Trials, steps: Sequence[Step]) -> None:
        self.trials = trials
        self.steps = steps
        self.environment = trials.environment
        self.under_test = self.environment.under_test
        self.delta = self.environment.delta
        self.plan = trials.plan
        self.judge = Judge(self.delta.renamed, self.under_test.is_fix, self.environment.project.known_failures)
        self.now: Outcomes = {}
        self.base: Outcomes = {}
        self.adds_no_test = False

    @property
    def tests(self) -> str | None:
        return tally(list(self.now.values()))

    @property
    def tests_run(self) -> list[str]:
        return [case.name for outcome in self.now.values() for case in outcome.cases if case.state != "skipped"]

    async def changed_lines(self) -> ChangedLines:
        found = hits.merged(outcome.hits for outcome in self.now.values())
        trees = self.under_test.mirror, self.under_test.base, self.under_test.tree
        return await heavy.run_async(changed.summary, *trees, found)

    async def verdicts(self) -> list[Verdict]:
        self.now = await self.trials.run(Trial(self.delta.new.tree, "the change", is_measured=True), self.steps)
        tested = [step for step, now in self.now.items() if step.level == TESTED and not now.obstacle]
        # Any edit can lose tests, since cases may be generated from the source. Only the base's list shows that.
        self.base = await self._on_the_base(self.now, also=tested if self.tests_run else [])
        new_tests, has_mended = await self._try_new_tests()
        await self._settle_old_failures(has_mended)
        flaky = await self._flaky()
        verdicts = {
            step: self.judge.verdict(step, now, self.base.get(step), flaky.get(step, ()))
            for step, now in self.now.items()
        }
        await self._with_the_bases_settings(verdicts)
        for step, note in new_tests.items():
            verdicts[step].notes.append(note)
        for step in self._compared():
            if skipped := weakening.newly_skipped(self.now[step], self.base[step], self.judge.name_now):
                verdicts[step].notes.append(f"New tests that were skipped: {some(skipped, 3)}.")
        # Where other projects' tests ran, one without any counts only by its lines, and by the tests that it lost.
        empty = [step for step in tested if self.tests_run and found_no_test(self.now[step])]
        lost = await self._lost_tests(verdicts, empty)
        return self._annotated({step: verdicts[step] for step in verdicts if step not in empty}) + lost

    async def verdicts_on(self, chosen: Sequence[str]) -> list[Verdict]:
        """For the coder, who wants to know of some tests only."""
        selections = dict.fromkeys(self.steps, Selection(only=tuple(chosen)))
        self.now = await self.trials.run(Trial(self.delta.new.tree, "the change", selections=selections), self.steps)
        return [self.judge.verdict(step, now, None) for step, now in self.now.items()]

    async def _on_the_base(self, outcomes: Outcomes, also: Sequence[Step] = (), may_spare: bool = True) -> Outcomes:
        """A test that passed with the change is only listed, where the runner can do that."""
        if not self.delta.old.items or self.plan.is_all_new:
            return {}
        steps = [step for step, now in outcomes.items() if step in also or not (now.ok or now.obstacle)]
        selections = {
            step: Selection(spared=tuple(now.names("passed")))
            for step, now in outcomes.items()
            if may_spare and _spares(now)
        }
        on_the_base = [step for step in steps if step.folder in self.delta.old.folders]
        return await self.trials.run(Trial(self.delta.old.tree, "the base", selections=selections), on_the_base)

    def _compared(self) -> list[Step]:
        return [
            step
            for step, base in self.base.items()
            if self.now[step].cases and not (base.obstacle or base.timed_out or self.now[step].timed_out)
        ]

    async def _try_new_tests(self) -> tuple[dict[Step, str], bool]:
        """A note for each step that has some, and whether any of them fails on the base."""
        found = {
            step: weakening.new_tests(self.now[step], self.base[step], self.judge.name_now) for step in self._compared()
        }
        added = {step: names for step, names in found.items() if names}
        self.adds_no_test = bool(found) and not added and not any(self._new_failures().values())
        if not added:
            return {}, False
        tests = {path: self.delta.new.items.get(path) for path in self.delta.touched if weakening.is_test_file(path)}
        tree = await self.under_test.mirror.build(self.delta.old.tree, tests)
        selections = {step: Selection(only=tuple(names)) for step, names in added.items() if all(names)}
        # The test of a fix for an endless loop never ends on the base.
        seconds = GRACE_SECONDS + 2 * max(self.now[step].seconds for step in added)
        trial = Trial(tree, "the base with the new tests", selections=selections, test_seconds=seconds)
        tried = await self.trials.run(trial, list(added))
        notes = {step: weakening.on_the_base(names, tried[step], self.base[step]) for step, names in added.items()}
        return notes, any(weakening.fails_on_the_base(names, tried[step]) for step, names in added.items())

    async def _settle_old_failures(self, has_mended: bool) -> None:
        """A test may fail on the base only for being run alone. So it is excused if it fails in a whole run too."""
        steps = [
            step
            for step in self._compared()
            if _spares(self.now[step]) and set(self.base[step].names("failed")) & self._failing_as_on_the_base(step)
        ]
        trial = Trial(self.delta.old.tree, "the base", selections=dict.fromkeys(steps, ALL), keeps_failures=True)
        for step, whole in (await self.trials.run(trial, steps)).items():
            passes_today = self._failing_as_on_the_base(step) & set(self.base[step].names("passed"))
            cases = [Case(case.name, "passed") if case.name in passes_today else case for case in whole.cases]
            self.base[step] = whole.model_copy(update={"cases": cases})
        if has_mended or any(self.judge.has_mended(self.now[step], self.base[step]) for step in self._compared()):
            self.judge = replace(self.judge, is_fix=False)

    def _failing_as_on_the_base(self, step: Step) -> set[str]:
        """The tests that fail with the change, by the names that they have there."""
        failing = set(self.now[step].names("failed"))
        return {case.name for case in self.base[step].cases if self.judge.name_now(case.name) in failing}

    def _new_failures(self) -> dict[Step, list[str]]:
        return {
            step: [case.name for case in self.judge.new_failures(now, self.base.get(step))]
            for step, now in self.now.items()
            if not (now.obstacle or now.timed_out)
        }

    async def _flaky(self) -> dict[Step, list[str]]:
        """Alone, a test also passes if the change has another one disturb it. Only a whole run tells these apart."""
        failed = {step: names for step, names in self._new_failures().items() if names and all(names)}
        again = await self._run_again({step: Selection(only=tuple(names)) for step, names in failed.items()})
        passed = {step: set(names) & set(again[step].names("passed")) for step, names in failed.items()}
        in_part = [step for step in failed if passed[step] and len(again[step].cases) < len(self.now[step].cases)]
        again |= await self._run_again(dict.fromkeys(in_part, ALL))
        return {step: sorted(names & set(again[step].names("passed"))) for step, names in passed.items()}

    async def _run_again(self, selections: dict[Step, Selection]) -> Outcomes:
        trial = Trial(self.delta.new.tree, "the failures again", selections=selections)
        return await self.trials.run(trial, list(selections))

    async def _with_the_bases_settings(self, verdicts: Verdicts) -> None:
        """A change that alters a tool's settings earns the level only if it passes with the base's too."""
        altered = self.plan.base_settings
        steps = [step for step, verdict in verdicts.items() if verdict.status == "passed" and altered.get(step.level)]
        settings = {path: content for step in steps for path, content in altered[step.level].items()}
        tried = await self.trials.run(Trial(self.delta.new.tree, "with the base's settings", settings), steps)
        base = await self._on_the_base(tried, may_spare=False)
        for step in steps:
            files = some(altered[step.level], 3)
            verdict = self.judge.verdict(step, tried[step], base.get(step))
            if verdict.status == "passed":
                verdicts[step].notes.append(f"The change alters {files}; {step} passes with the base's settings too.")
                verdicts[step].excused = list(dict.fromkeys(verdicts[step].excused + verdict.excused))
                verdicts[step].notes += verdict.notes
            else:
                verdict.detail = (
                    f"it passes only with the change's settings in {files}. With the base's: {verdict.detail}"
                )
                verdict.lift = "pass with the base's settings too, or change the settings on their own first"
                verdicts[step] = verdict

    async def _lost_tests(self, verdicts: Verdicts, empty: Sequence[Step]) -> list[Verdict]:
        """Only where the run passed: one that failed may have stopped before some tests."""
        tested = [step for step in self.base if step.level == TESTED]
        passed = [step for step in tested if step in empty or verdicts[step].status == "passed"]
        if not passed:
            return []
        trees = self.under_test.mirror, self.under_test.base, self.under_test.tree
        runs = [(self.now[step], self.base[step]) for step in passed]
        found = await heavy.run_async(reading.losses, *trees, runs, self.judge.name_now)
        lost = []
        for step, losses in zip(passed, found, strict=True):
            verdicts[step].notes += losses.notes()
            lost += losses.verdicts()
        return lost

    def _annotated(self, verdicts: Verdicts) -> list[Verdict]:
        installs = [step for step in verdicts if step.level == INSTALLED]
        per_level = Counter(step.level for step in verdicts)
        for step, verdict in verdicts.items():
            if per_level[step.level] > 1:
                verdict.name = f"{NAMES[step.level]} ({step.folder or step.toolchain})"
            may_need_secrets = step in installs and step.toolchain != "odoo" and self.environment.setup_secrets
            if may_need_secrets and step in self.base and not self.base[step].ok:
                verdict.status = "not_checked"
                verdict.repair = ""
                verdict.detail = f"{step} fails without the setup's secrets, which no command gets on a change"
                verdict.lift = "set a `checks.install` that needs no secret"
            own_installs = [install for install in installs if step.folder.startswith(install.folder)]
            if self.now[step].cases and not all(self.now[install].ok for install in own_installs):
                verdict.notes.append("The tests ran though the change was not installed, so may have used other code.")
        if hindered := [verdicts[step] for step in installs if verdicts[step].status == "not_checked"]:
            for step, verdict in verdicts.items():
                if step.level == TESTED and verdict.status != "passed" and not self._breaks_a_test(step):
                    verdicts[step] = replace(hindered[0], level=TESTED, name=verdict.name, output=verdict.output)
        return list(verdicts.values())

    def _breaks_a_test(self, step: Step) -> bool:
        """Whatever else the environment lacks, it was enough for that test."""
        passed = set(self.base[step].names("passed")) if step in self.base else set()
        return not passed.isdisjoint(self.now[step].names("failed"))
