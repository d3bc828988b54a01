"""Where coding meets the evidence ladder."""

from dataclasses import replace

from runners.active import ActiveRun
from runners.coding.repository import Repository, Start
from runners.evidence.ladder import climb
from runners.evidence.report import Report
from runners.workspace.context import Bench, Subject
from storage.models import Snapshot


def bench_for(active: ActiveRun) -> Bench:
    services = active.services
    settings = services.settings
    return Bench(services.engine, services.masker, services.env, settings.data_dir, services.db, settings.own_secrets())


def subject_of(active: ActiveRun, repository: Repository, files: Start | Snapshot) -> Subject:
    thread = active.thread
    is_fix = thread.mode == "fix"
    return Subject(thread.team, thread.target, repository.project, repository.mirror, files.fork, files.tree, is_fix)


async def check(active: ActiveRun, repository: Repository, snapshot: Snapshot, retry_failures: bool = False) -> Report:
    """A follow-up is checked together with the thread's earlier commits, so their faults never count as old."""
    active.report("Checking the change")
    subject = replace(subject_of(active, repository, snapshot), retry_failures=retry_failures)
    report = await active.unless_stopped(climb(bench_for(active), subject, active.report))
    return report.model_copy(update={"base": snapshot.base})
