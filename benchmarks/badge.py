"""Replays real commits as changesets, with no configuration, and again with a crash in a changed line.

Usage: python -m benchmarks.badge --help
"""

import argparse
import asyncio
import json
import os
import secrets
import statistics
import tempfile
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks.badge_crash import plant
from runners.config.settings import Coders, Project
from runners.errors import Problem
from runners.evidence import shell
from runners.evidence.ladder import climb
from runners.evidence.planning import profile_of
from runners.evidence.report import CONSISTENT, TESTED, Report
from runners.repos.files import Delta
from runners.repos.origin import Origin
from runners.teams.masking import Masker
from runners.workspace.containers import ContainerSandbox
from runners.workspace.context import CheckContext, TreeUnderTest, quietly
from runners.workspace.environment import ProjectEnvironment
from storage.database import Database

LONG_SUITE_SECONDS = 20


@dataclass
class Result:
    report: Report
    seconds: float
    crash_at: str = ""
    suite_seconds: float = 0


class Case:
    """One commit, and the files that hold its results."""

    def __init__(self, repository: str, commit: str, options: argparse.Namespace) -> None:
        self.repository = repository
        self.commit = commit
        self.options = options
        self.name = repository.replace("/", "+")

    def __str__(self) -> str:
        return f"{self.repository}@{self.commit[:8]}"

    def file(self, kind: str) -> Path:
        return self.options.folder / "reports" / f"{self.name}-{self.commit[:8]}-{kind}.json"

    def saved(self, kind: str) -> Result | None:
        if not self.file(kind).exists():
            return None
        fields = json.loads(self.file(kind).read_text())
        return Result(**fields | {"report": Report.model_validate(fields["report"])})

    def save(self, kind: str, result: Result) -> None:
        self.file(kind).parent.mkdir(exist_ok=True)
        self.file(kind).write_text(json.dumps(asdict(result) | {"report": result.report.model_dump()}, indent=2))
        text = f"{result.report.full()}\n\nFor the coder:\n{result.report.for_coder() or 'nothing'}\n"
        self.file(kind).with_suffix(".txt").write_text(text)

    async def changeset(self) -> TreeUnderTest:
        project = Project(repo=self._address())
        origin = Origin(project, self.options.folder / "mirrors" / "bench" / self.name, {})
        if self.options.clones:  # a fetch would fail on a partial clone, which lacks some old files
            await origin.mirror.create()
            (origin.mirror.folder / "objects/info/alternates").write_text(f"{project.repo}/objects\n")
        await origin.base()
        base = await origin.mirror.text("rev-parse", "--verify", f"{self.commit}^")
        return TreeUnderTest("bench", self.name, project, origin.mirror, base, await origin.mirror.tree_of(self.commit))

    def _address(self) -> str:
        if not self.options.clones:
            return f"https://github.com/{self.repository}.git"
        if objects := next((self.options.clones / self.name).glob("**/objects"), None):
            return str(objects.parent.resolve())
        raise Problem(f"{self.options.clones / self.name} holds no git directory.", "Clone the repository there.")


async def replay(context: CheckContext, under_test: TreeUnderTest, seed: str) -> Result:
    started = time.perf_counter()
    report = await climb(context, under_test)
    return Result(report, time.perf_counter() - started)


async def replay_with_crash(context: CheckContext, under_test: TreeUnderTest, seed: str) -> Result | None:
    planted = await plant(await Delta.between(under_test.mirror, under_test.base, under_test.tree), seed)
    if not planted:
        return None
    tree, place = planted
    return replace(await replay(context, replace(under_test, tree=tree), seed), crash_at=place)


async def replay_warm(context: CheckContext, under_test: TreeUnderTest, seed: str) -> Result | None:
    """The bare suite goes first, which leaves the setup cached."""
    delta = await Delta.between(under_test.mirror, under_test.base, under_test.tree)
    plan = await profile_of(under_test, delta.old.items).plan(under_test.project, delta)
    if not any(step.level == TESTED for step in plan.steps):
        return None
    environment = await ProjectEnvironment.resolve(context, under_test, delta, plan)
    suite_seconds = 0.0
    async with environment.workspace(under_test.tree, quietly) as workspace:
        for step in plan.steps:
            started = time.perf_counter()
            await workspace.bash(shell.script(step), environment.command_seconds)
            if step.level == TESTED:
                suite_seconds += time.perf_counter() - started
    return replace(await replay(replace(context, db=None), under_test, seed), suite_seconds=suite_seconds)


KINDS = {"correct": replay, "crash": replay_with_crash, "warm": replay_warm}


async def measure(case: Case, context: CheckContext) -> None:
    options = case.options
    under_test = await case.changeset()
    for kind in KINDS:
        if options.again:
            case.file(kind).unlink(missing_ok=True)
        is_wanted = kind != "warm" or options.warm
        if is_wanted and not case.saved(kind):
            if result := await KINDS[kind](context, under_test, f"{options.seed} {case}"):
                case.save(kind, result)
            else:
                print(f"{case}  {kind}: does not apply", flush=True)
        if result := case.saved(kind):
            print(f"{case}  {kind}: {in_a_line(result)}", flush=True)


def in_a_line(result: Result) -> str:
    report = result.report
    short = next((check for check in report.checks if check.status != "passed"), None)
    parts = [
        result.crash_at,
        report.badge,
        "GREEN" if report.is_green else "not green",
        "back to the coder" if report.for_coder() else "",
        f"{result.seconds:.0f} s",
        f"the bare suite {result.suite_seconds:.1f} s" if result.suite_seconds else "",
        f"{short.name}: {short.detail[:200]}" if short else report.tests,
    ]
    return " | ".join(filter(None, parts))


def figures(cases: list[Case]) -> str:
    correct, crashes, warm = ([result for case in cases if (result := case.saved(kind))] for kind in KINDS)
    reports = [result.report for result in correct]
    reached = sum(each.level == TESTED or (each.is_only_prose and each.level >= CONSISTENT) for each in reports)
    sent_back = sum(any(check.repair for check in report.failed) for report in reports)
    green = sum(result.report.is_green for result in crashes)
    long = [each for each in warm if each.suite_seconds >= LONG_SUITE_SECONDS and each.report.level == TESTED]
    ratios = [each.seconds / each.suite_seconds for each in long]
    speed = f"median {statistics.median(ratios):.2f}x, up to {max(ratios):.2f}x, of {len(ratios)}" if ratios else "-"
    return f"""
| | Measured | Target |
|---|---|---|
| Correct commits that reach `Tested`, or `Consistent` for prose | {reached} of {len(cases)} \
({reached / len(cases):.0%}) | 85% |
| A planted crash in a changed line that is green | {green} of {len(crashes)} | none |
| Correct commits with a failure that goes back to the coder | {sent_back} of {len(reports)} | none |
| A warm verdict against one run of a suite of {LONG_SUITE_SECONDS} s or more | {speed} | 1.5x |

Load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores."""


async def main(cases: list[Case], folder: Path) -> None:
    sandbox = ContainerSandbox(Coders(), f"bench-{secrets.token_hex(4)}")
    with tempfile.TemporaryDirectory() as scratch:  # results that an earlier run kept would hide a change to Aval
        db = Database(Path(scratch, "aval.sqlite"))
        await db.migrate()
        try:
            for case in cases:
                try:
                    await measure(case, CheckContext(sandbox, Masker([]), {}, folder, db))
                except Problem as problem:
                    print(f"{case}  could not be replayed: {problem}", flush=True)
        finally:
            await db.close()
            await sandbox.reap()
    print(figures(cases))


def command_line() -> None:
    parser = argparse.ArgumentParser(prog="make bench-badge", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("names", nargs="*", help="only the lines of the list that hold one of these")
    add("--list", type=Path, default=Path(__file__).with_suffix(".txt"), help="lines of `owner/name commit`")
    add("--clones", type=Path, help="a folder with a git directory in each `owner+name`, in place of GitHub")
    add("--folder", type=Path, default=Path("data/bench-badge"), help="for reports, mirrors and setups")
    add("--again", action="store_true", help="also replay what has a report already")
    add("--warm", action="store_true", help="also time a warm verdict against the bare suite")
    add("--seed", default="1", help="chooses the line of each crash")
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    options.folder.mkdir(parents=True, exist_ok=True)
    lines = [line for line in options.list.read_text().splitlines() if line.partition("#")[0].strip()]
    chosen = [line for line in lines if any(name in line for name in options.names or [""])]
    if not chosen:
        parser.error(f"no line of {options.list} is chosen")
    asyncio.run(main([Case(*line.split()[:2], options) for line in chosen], options.folder))


if __name__ == "__main__":
    command_line()
