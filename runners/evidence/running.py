"""The levels that need a container: the change first, and other trees only where a verdict depends on them."""

from collections import Counter
from collections.abc import Sequence

from runners import heavy
from runners.evidence import reading, weakening
from runners.evidence.judging import Judge, tally
from runners.evidence.profile import NAMES, Step, Verdict
from runners.evidence.report import INSTALLED, TESTED
from runners.evidence.trials import Outcomes, Trials
from runners.wording import some


class Running:
    def __init__(self, trials: Trials, up_to: int) -> None:
        self.trials = trials
        self.environment = trials.environment
        self.delta = self.environment.delta
        self.plan = trials.plan
        self.steps = [step for step in self.plan.steps if step.level <= up_to]
        self.judge = Judge(
            self.delta.renamed, self.environment.under_test.is_fix, self.environment.project.known_failures
        )
        self.tests: str | None = None
        self.tests_run: list[str] = []

    async def verdicts(self) -> list[Verdict]:
        now = await self.trials.run(self.delta.new.tree, self.steps, "the change")
        self.tests = tally(list(now.values()))
        self.tests_run = [case.name for outcome in now.values() for case in outcome.cases if case.state != "skipped"]
        # Any edit can lose tests, since cases may be generated from the source. Only the base's run shows that.
        compared = [step for step in self.steps if now[step].cases and not now[step].timed_out]
        base = await self._on_the_base(now, compared)
        verdicts = {step: self.judge.verdict(step, now[step], base.get(step)) for step in self.steps}
        await self._with_the_bases_settings(verdicts)
        tested = [step for step in base if step.level == TESTED]
        await self._try_new_tests(tested, now, base, verdicts)
        lost = await self._lost_tests(tested, now, base, verdicts)
        return self._annotated(verdicts, now, base) + lost

    def _annotated(self, verdicts: dict[Step, Verdict], now: Outcomes, base: Outcomes) -> list[Verdict]:
        is_installed = all(now[step].ok for step in self.steps if step.level == INSTALLED)
        per_level = Counter(step.level for step in self.steps)
        for step, verdict in verdicts.items():
            if per_level[step.level] > 1:
                verdict.name = f"{NAMES[step.level]} ({step.toolchain})"
            may_need_secrets = step.level == INSTALLED and step.toolchain != "odoo" and self.environment.setup_secrets
            if may_need_secrets and step in base and not base[step].ok:
                verdict.status = "not_checked"
                verdict.repair = ""
                verdict.detail = f"{step} fails without the setup's secrets, which no command gets on a change"
                verdict.lift = "set a `checks.install` that needs no secret"
            if now[step].cases and not is_installed:
                verdict.notes.append("The tests ran though the change was not installed, so may have used other code.")
        return list(verdicts.values())

    async def _on_the_base(self, now: Outcomes, also: Sequence[Step] = ()) -> Outcomes:
        steps = [step for step, outcome in now.items() if step in also or not (outcome.ok or outcome.obstacle)]
        has_base = self.delta.old.items and not self.plan.is_all_new
        return await self.trials.run(self.delta.old.tree, steps, "the base") if has_base else {}

    async def _with_the_bases_settings(self, verdicts: dict[Step, Verdict]) -> None:
        """A change that alters a tool's settings earns the level only if it passes with the base's too."""
        altered = self.plan.base_settings
        steps = [step for step, verdict in verdicts.items() if verdict.status == "passed" and altered.get(step.level)]
        settings = {path: content for step in steps for path, content in altered[step.level].items()}
        tried = await self.trials.run(self.delta.new.tree, steps, "with the base's settings", settings)
        base = await self._on_the_base(tried)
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

    async def _lost_tests(
        self, steps: Sequence[Step], now: Outcomes, base: Outcomes, verdicts: dict[Step, Verdict]
    ) -> list[Verdict]:
        """Only where the run passed: one that failed may have stopped before some tests."""
        if not (passed := [step for step in steps if verdicts[step].status == "passed"]):
            return []
        under_test = self.environment.under_test
        runs = [(now[step], base[step]) for step in passed]
        found = await heavy.run_async(
            reading.losses, under_test.mirror, under_test.base, under_test.tree, runs, self.judge.name_now
        )
        lost = []
        for step, losses in zip(passed, found, strict=True):
            verdicts[step].notes += losses.notes()
            lost += losses.verdicts()
        return lost

    async def _try_new_tests(
        self, steps: Sequence[Step], now: Outcomes, base: Outcomes, verdicts: dict[Step, Verdict]
    ) -> None:
        added = {}
        for step in steps:
            can_compare = now[step].cases and not (base[step].obstacle or base[step].timed_out or now[step].timed_out)
            if can_compare and (names := weakening.new_tests(now[step], base[step], self.judge.name_now)):
                added[step] = names
        if added:
            tests = {
                path: self.delta.new.items.get(path) for path in self.delta.touched if weakening.is_test_file(path)
            }
            tree = await self.environment.under_test.mirror.build(self.delta.old.tree, tests)
            tried = await self.trials.run(tree, list(added), "the base with the new tests")
            for step, names in added.items():
                verdicts[step].notes.append(weakening.on_the_base(names, tried[step], base[step]))
