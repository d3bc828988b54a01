"""Climbs the six levels."""

from runners.evidence.bench import prepared
from runners.evidence.report import TESTED, Check, Report
from runners.evidence.subject import Bench, Progress, Subject, quietly

__all__ = ["Bench", "Subject", "climb"]


async def climb(bench: Bench, subject: Subject, report_progress: Progress = quietly, up_to: int = TESTED) -> Report:
    async with prepared(bench, subject, report_progress) as workspace:
        ran = await workspace.bash(subject.project.checks.test or "python3 -m pytest -q")
    output = bench.masker.mask(ran.text)
    test = Check(
        name="test",
        status="passed" if ran.ok else "failed",
        detail=f"exit status {ran.status}",
        output=output,
        repair="" if ran.ok else output,
    )
    not_checked = ["parse", "consistency", "lint", "install"]
    return Report(base=subject.base, tree=subject.tree, level=0, checks=[test], not_checked=not_checked)
