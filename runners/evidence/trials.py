"""Runs steps on a tree, in one throwaway container, unless their outcomes are already known."""

import math
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from datetime import timedelta

from runners import heavy
from runners.errors import Problem
from runners.evidence import downloads, selection, shell
from runners.evidence.lines import changed, meter
from runners.evidence.outcome import Outcome, interpret
from runners.evidence.profile import NAMES, Plan, Step
from runners.evidence.report import INSTALLED, LINTED, TESTED
from runners.evidence.selection import ALL, Selection
from runners.remote.result import Result
from runners.sandbox.engine import PRIVATE
from runners.wording import some
from runners.workspace.checkout import Workspace
from runners.workspace.context import Progress
from runners.workspace.environment import ESCAPES, ProjectEnvironment, digest
from storage import evidence

FORMAT = 4
"""Part of every key. Raise it when outcomes are read or stored differently."""
FAILURES_KEPT = timedelta(minutes=10)
OUTPUT_CAP = 8_000_000
REPORTS_CAP = 50_000_000
REPORTS = f"{PRIVATE}/reports"
# Every pytest is given the same path. It is a pipe, so that no run's report replaces another's.
PYTEST_PIPE = f"{REPORTS}/pytest.pipe"
BETWEEN_REPORTS = re.compile(rb"\0|(?<=</testsuites>)(?=<\?xml)|(?<=</testsuite>)(?=<\?xml)")
# These ask for output that can be read, and for all tests to run, however the command starts the tool.
PREAMBLES = {
    LINTED: "export RUFF_OUTPUT_FORMAT=concise RUFF_NO_CACHE=true",
    INSTALLED: "",
    TESTED: f"""
        export AVAL_REPORTS={REPORTS} GOFLAGS="$GOFLAGS -v"; rm -rf {REPORTS}; mkdir {REPORTS}
        mkfifo {PYTEST_PIPE}; (cat <> {PYTEST_PIPE} > {REPORTS}/pytest-runs.xml 2> /dev/null &)
        export PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml={PYTEST_PIPE} --continue-on-collection-errors"
        PYTEST_ADDOPTS+=" --maxfail=0"
        {meter.PREAMBLE}
        {selection.PREAMBLE}
    """,
}
READ_REPORTS = rf'for file in {REPORTS}/*; do [ ! -f "$file" ] || {{ cat "$file"; printf "\0"; }}; done'
DOING = {LINTED: "Linting", INSTALLED: "Installing", TESTED: "Testing"}

Outcomes = dict[Step, Outcome]
Settings = Mapping[str, bytes | None]


@dataclass(frozen=True)
class Trial:
    """What is asked of one container."""

    tree: str
    what: str
    """How people are told of it."""
    settings: Settings = field(default_factory=dict)
    """Files that replace the tree's own once it is installed."""
    selections: Mapping[Step, Selection] = field(default_factory=dict)
    is_measured: bool = False
    test_seconds: float = math.inf
    """A limit below that of every command."""
    keeps_failures: bool = False
    """For as long as passes. Only for a trial whose failures excuse nothing by themselves."""


class Trials:
    def __init__(self, environment: ProjectEnvironment, plan: Plan, report_progress: Progress, up_to: int) -> None:
        self.environment = environment
        self.plan = plan
        self.report_progress = report_progress
        self._may_install = up_to >= INSTALLED
        self.setup_failure: str | None = None
        self.measured: list[str] = []
        """The files whose lines are watched in the trial that is under way."""
        self._test_seconds = math.inf
        self._known: dict[str, Outcome] = {}
        self._paths = {*environment.delta.old.items, *environment.delta.new.items}

    async def run(self, trial: Trial, steps: Sequence[Step]) -> Outcomes:
        self.measured = changed.measurable(self.environment.delta) if trial.is_measured else []
        self._test_seconds = trial.test_seconds
        keys = {step: self._key_in(trial, step) for step in self.plan.steps}
        outcomes = {step: known for step in steps if (known := await self._recall(keys[step]))}
        if unknown := [step for step in steps if step not in outcomes]:
            fresh = await self._try(trial, self._in_order(unknown, bool(trial.settings)))
            may_keep = all(outcome.will_recur for step, outcome in fresh.items() if step.level == INSTALLED)
            for step, outcome in fresh.items():
                keep = may_keep or (step.level == LINTED and outcome.ok)
                await self._remember(keys[step], outcome, keep, trial.keeps_failures and step.level == TESTED)
            outcomes |= {step: fresh[step] for step in unknown}
        return outcomes

    def _in_order(self, steps: Sequence[Step], has_settings: bool) -> list[Step]:
        """Tests need the tree installed, or they would import the base. A linter only if the setup may not do."""
        plan = self.plan
        same_dependencies = (
            plan.setup and not has_settings and not set(self.environment.delta.touched) & set(plan.setup_files)
        )
        setup_will_do = same_dependencies or not self._may_install
        installs = not setup_will_do or any(step.level == TESTED for step in steps)
        wanted = [step for step in plan.steps if step in steps or (step.level == INSTALLED and installs)]
        return wanted if setup_will_do else sorted(wanted, key=lambda step: step.level != INSTALLED)

    async def _try(self, trial: Trial, steps: Sequence[Step]) -> Outcomes:
        outcomes: Outcomes = {}
        settings = trial.settings
        try:
            async with self._workspace(trial.tree, steps) as workspace:
                if self.environment.missing_toolchain:
                    raise self.environment.missing_toolchain
                self.setup_failure = self.setup_failure or workspace.setup_failure
                for step in steps:
                    if settings and step.level != INSTALLED:
                        await workspace.replace(settings)
                        settings = {}
                    self.report_progress(f"{DOING[step.level]} {trial.what}")
                    if step.level == TESTED and trial.selections:
                        await trial.selections.get(step, ALL).ask_for(step, workspace)
                    outcome = await self._run(workspace, step)
                    outcomes[step] = outcome
                    downloads.explain(outcome, await workspace.refused(), self.environment.masked)
                    if rewritten := await workspace.rewritten():
                        void = _voided(step, outcome, self.environment.masked(some(rewritten, 3)))
                        outcomes[step] = void.model_copy(update={"output": outcome.output})
                        return dict.fromkeys(steps, void) | outcomes
        except Problem as problem:
            await self.environment.sandbox.require_answer()
            return dict.fromkeys(steps, hindered(problem)) | outcomes
        return outcomes

    def _workspace(self, tree: str, steps: Sequence[Step]) -> AbstractAsyncContextManager[Workspace]:
        return self.environment.workspace(tree, self.report_progress)

    async def _run(self, workspace: Workspace, step: Step) -> Outcome:
        if step.level == TESTED and workspace.services_down:
            problem = Problem(f"The service {some(workspace.services_down)} did not start.", "Mend it in aval.toml.")
            return hindered(problem)
        script = f"{PREAMBLES[step.level]}\n{shell.script(step)}"
        is_measured = step.level == TESTED and self.measured
        if is_measured:
            await meter.start(workspace, self.measured)
        limit = min(self.environment.command_seconds, self._test_seconds if step.level == TESTED else math.inf)
        started = time.monotonic()
        ran = await workspace.bash(script, limit, OUTPUT_CAP)
        seconds = time.monotonic() - started
        noted = (await workspace.bash(shell.READ_FAILED_PARTS)).text.split() if step.is_configured else []
        if failed_parts := [int(status) for status in noted if status.isdecimal() and int(status)]:
            ran = replace(ran, status=max(ran.status, *failed_parts))
        reports = (await workspace.bash(READ_REPORTS, cap=REPORTS_CAP)).output if step.level == TESTED else b""
        outcome = await heavy.run(_outcome_of, step, ran, reports, self._paths, self.environment.masked)
        if is_measured:
            outcome.hits = await meter.read(workspace, self.measured)
        outcome.seconds = seconds
        outcome.failed_parts = len(failed_parts)
        if workspace.setup_failure and not outcome.ok:
            outcome.will_recur = False
        return outcome

    def _key(self, tree: str, step: Step, settings: Settings | None) -> str:
        installs = [shell.script(other) for other in self.plan.steps if other.level == INSTALLED]
        around = self.environment.key, self.environment.project.services
        return digest(FORMAT, around, installs, tree, step.level, shell.script(step), settings or {})

    def _key_in(self, trial: Trial, step: Step) -> str:
        key = self._key(trial.tree, step, trial.settings)
        if step.level == TESTED and (self.measured or step in trial.selections):
            return digest(key, self.measured, trial.selections.get(step), trial.keeps_failures)
        return key

    def _key_of_failure(self, key: str) -> str:
        """A failure may have been an outage. So it is kept only briefly, and excuses no other change."""
        return digest(key, self.environment.delta.new.tree)

    async def _recall(self, key: str) -> Outcome | None:
        if key not in self._known and (db := self.environment.context.db):
            async with db.read() as session:
                result = await evidence.find(session, key)
                if not (result or self.environment.under_test.retry_failures):
                    result = await evidence.find(session, self._key_of_failure(key), within=FAILURES_KEPT)
            if result:
                self._known[key] = Outcome.model_validate(result)
        return self._known.get(key)

    async def _remember(self, key: str, outcome: Outcome, keep: bool, even_a_failure: bool) -> None:
        self._known[key] = outcome
        if keep and outcome.will_recur and (db := self.environment.context.db):
            async with db.write() as session:
                stored_key = key if outcome.ok or even_a_failure else self._key_of_failure(key)
                await evidence.keep(session, stored_key, outcome.model_dump(mode="json"))


def _outcome_of(
    step: Step, ran: Result, reports: bytes, paths: Collection[str], masked: Callable[[str], str]
) -> Outcome:
    output = ESCAPES.sub("", ran.text)
    each_report = list(filter(None, BETWEEN_REPORTS.split(reports)))
    return interpret(step.level, ran, output, each_report, paths, masked, shell.hides_a_status(step), step.folder)


def _voided(step: Step, outcome: Outcome, rewritten: str) -> Outcome:
    return Outcome(
        obstacle=f"the {NAMES[step.level]} command rewrote {rewritten}, which voids the result",
        remedy="make the command leave tracked files alone, or put its rewrite in the change",
        will_recur=outcome.will_recur,
    )


def hindered(problem: Problem) -> Outcome:
    return Outcome(obstacle=_as_clause(problem.cause), remedy=_as_clause(problem.next_step), will_recur=False)


def _as_clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:].rstrip(". ")
