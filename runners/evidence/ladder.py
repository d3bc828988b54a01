"""Climbs the six levels, and writes down what was seen on the way and what was not."""

from collections.abc import Sequence

from runners import heavy
from runners.errors import Problem
from runners.evidence import reading
from runners.evidence.odoo.profile import OdooPlan
from runners.evidence.odoo.trials import OdooTrials
from runners.evidence.planning import profile_of
from runners.evidence.profile import NAMES, Gap, Plan, Verdict
from runners.evidence.report import BADGES, LINTED, TESTED, Report
from runners.evidence.running import Running
from runners.evidence.trials import Trials
from runners.repos.files import Delta
from runners.teams.masking import Masker
from runners.wording import sendable, some
from runners.workspace.context import CheckContext, Progress, TreeUnderTest, quietly
from runners.workspace.environment import ProjectEnvironment

LINE_CAP = 700
OUTPUT_CAP = 24_000


async def climb(
    context: CheckContext, under_test: TreeUnderTest, report_progress: Progress = quietly, up_to: int = TESTED
) -> Report:
    """Raises Problem only when the sandbox is needed and does not answer."""
    report_progress("Reading the change")
    delta = await Delta.between(under_test.mirror, under_test.base, under_test.tree)
    profile = profile_of(under_test, delta.old.items)
    trees = (under_test.mirror, under_test.base, under_test.tree)
    verdicts, notes = await heavy.run_async(reading.verdicts_and_notes, *trees, profile, up_to)
    plan = await profile.plan(under_test.project, delta)
    report = Report(base=under_test.base, tree=under_test.tree, level=0, notes=notes)

    gaps: list[Gap] = []
    if steps := [step for step in plan.steps if step.level <= up_to]:
        report.notes += plan.notes
        try:
            environment = await ProjectEnvironment.resolve(context, under_test, delta, plan)
        except Problem as problem:
            await context.sandbox.require_answer()
            levels = {step.level for step in steps}
            verdicts += [Verdict(level, "not_checked", problem.cause, lift=problem.next_step) for level in levels]
        else:
            running = Running(_trials(environment, plan, report_progress, up_to), up_to)
            verdicts += await running.verdicts()
            gaps = await profile.gaps(steps, delta, running.tests_run)
            verdicts += [gap.verdict() for gap in gaps if gap.ends_the_badge]
            report.tests = running.tests
            report.notes += filter(None, [running.trials.setup_failure])
    verdicts += [_absent(level, up_to, plan) for level in NAMES if all(verdict.level != level for verdict in verdicts)]

    _conclude(report, sorted(verdicts, key=lambda verdict: verdict.level))
    report.not_checked += [str(gap) for gap in gaps if not gap.ends_the_badge]
    report.not_checked += await _not_fetched(delta)
    return await heavy.run(_fit_to_show, report, context.masker)


def _trials(environment: ProjectEnvironment, plan: Plan, report_progress: Progress, up_to: int) -> Trials:
    if isinstance(plan, OdooPlan):
        return OdooTrials(environment, plan, report_progress, up_to)
    return Trials(environment, plan, report_progress, up_to)


def _absent(level: int, up_to: int, plan: Plan) -> Verdict:
    if level > up_to or level < LINTED:
        return Verdict(level, "not_checked", "not asked for")
    if plan.why_no_step:
        return Verdict(level, "not_checked", plan.why_no_step)
    lift = f"set `checks.{NAMES[level]}` for the project in aval.toml"
    return Verdict(level, "not_checked", "no command is configured, and none was detected", lift=lift)


def _conclude(report: Report, verdicts: Sequence[Verdict]) -> None:
    report.checks = [verdict.check() for verdict in verdicts]
    report.not_checked = [each.left_out or each.check().name for each in verdicts if each.status == "not_checked"]
    for verdict in verdicts:
        report.not_checked += verdict.not_checked
        report.notes += verdict.notes
        report.already_failing += verdict.excused
    short = [verdict for verdict in verdicts if verdict.status != "passed"]
    report.level = short[0].level - 1 if short else TESTED
    lifts = [verdict.lift.rstrip(".") for verdict in short if verdict.level == short[0].level]
    if lifts and all(lifts):
        reach = next((verdict.level - 1 for verdict in short if verdict.level > short[0].level), TESTED)
        report.notes.append(f"To reach {BADGES[reach]}: {'; '.join(dict.fromkeys(lifts))}.")


async def _not_fetched(delta: Delta) -> list[str]:
    kinds = {"submodules": delta.new.items.submodules, "Git LFS files": await delta.new.lfs_pointers()}
    return [f"{kind}, which were not fetched ({some(paths, 3)})" for kind, paths in kinds.items() if paths]


def _fit_to_show(report: Report, masker: Masker) -> Report:
    """Masked, capped, and free of the stray bytes that a file's name may hold."""

    def block(text: str, cap: int = OUTPUT_CAP) -> str:
        text = sendable(masker.mask(text, source_code=True))
        return text if len(text) <= cap else f"{text[: cap // 2]} … {text[-cap // 2 :]}"

    def line(text: str) -> str:
        return block(" ".join(text.split()), LINE_CAP)

    for check in report.checks:
        check.name = line(check.name)
        check.detail = line(check.detail)
        check.output = block(check.output)
        check.repair = block(check.repair)
    report.notes = list(dict.fromkeys(map(line, report.notes)))
    report.not_checked = list(dict.fromkeys(map(line, report.not_checked)))
    return report
