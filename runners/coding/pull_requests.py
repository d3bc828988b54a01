"""The job behind Open pull request."""

import logging
import re
from collections.abc import Sequence

from runners.coding.repository import Repository
from runners.errors import Problem
from runners.evidence.report import Report
from runners.repos import forge_address
from runners.services import Services
from storage import changesets
from storage.models import Changeset, Thread

log = logging.getLogger(__name__)


async def open_pull_request(services: Services, changeset_id: str) -> None:
    async with services.db.read() as session:
        changeset = await session.get_one(Changeset, changeset_id)
        thread = await session.get_one(Thread, changeset.thread_id)
        commits = await changesets.on_branch(session, changeset)
    address = None
    try:
        address = await _open(Repository(services, thread), commits)
    except Problem as problem:
        reason = services.masker.mask(str(problem))
    except Exception:  # the button must work again whatever happened
        log.exception("changeset %s: the pull request met a fault", changeset_id)
        reason = f"Aval met a fault of its own. Try again, or look for `{changeset_id}` in its log."
    async with services.db.write() as session:
        if address:
            await changesets.set_pull_request(session, changeset, address)
        else:
            await changesets.no_pull_request(session, changeset, reason)


async def _open(repository: Repository, commits: Sequence[Changeset]) -> str:
    first = commits[0]
    if repository.is_elsewhere(first.snapshot):
        raise Problem(f"The branch is in `{first.snapshot.repo}`, which is no longer this project's `repo`.")
    assert first.branch
    title = first.commit_message.strip().splitlines()[0]
    earlier = [_fenced(changeset.summary) for changeset in commits[:-1]]
    async with forge_address.connect(repository.project, repository.origin.token) as forge:
        base, _ = await repository.origin.base()
        return await forge.open_pull_request(first.branch, base, title, "\n\n".join([*earlier, _body(commits[-1])]))


def _body(changeset: Changeset) -> str:
    report = Report.model_validate(changeset.report) if changeset.report else None
    lines = report.lines() if report else ["These files were committed without checks."]
    evidence = f"**Evidence: {report.badge if report else 'none'}**, for commit {changeset.commit}"
    return "\n\n".join([_fenced(changeset.summary), evidence, _fenced("\n".join(lines))])


def _fenced(text: str) -> str:
    """Keeps the model's words from mentioning people, closing issues or running GitLab's quick actions."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
