"""Where coding meets the evidence ladder."""

from runners.active import ActiveRun
from runners.coding.repository import Repository, Start
from runners.evidence.ladder import Bench, Subject, climb
from runners.evidence.report import Report
from storage.models import Snapshot


def bench_for(active: ActiveRun) -> Bench:
    services = active.services
    return Bench(services.engine, services.masker, services.env, services.settings.data_dir, services.db)


def subject_of(active: ActiveRun, repository: Repository, files: Start | Snapshot) -> Subject:
    thread = active.thread
    is_fix = thread.mode == "fix"
    return Subject(thread.team, thread.target, repository.project, repository.mirror, files.base, files.tree, is_fix)


async def check(active: ActiveRun, repository: Repository, snapshot: Snapshot) -> Report:
    active.report("Checking the change")
    return await active.unless_stopped(
        climb(bench_for(active), subject_of(active, repository, snapshot), active.report)
    )
