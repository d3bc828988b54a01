"""The job behind Open pull request."""

import asyncio
import re

from runners.coding.forges import forge_of
from runners.coding.repository import Repository
from runners.errors import Problem
from runners.evidence.report import Report
from runners.services import Services
from storage import changesets, outbox
from storage.models import Changeset, Thread

_opening = asyncio.Lock()


async def open_pull_request(services: Services, changeset_id: str) -> None:
    changeset = await services.db.get(Changeset, changeset_id)
    try:
        async with _opening:  # or a double click would look twice, find nothing, and open two
            address = await _open(Repository(services, await services.db.get(Thread, changeset.thread_id)), changeset)
    except Problem as problem:
        async with services.db.write() as session:
            outbox.notice(session, changeset.thread_id, services.masker.mask(f"No pull request was opened. {problem}"))
        return
    async with services.db.write() as session:
        await changesets.set_pull_request(session, changeset, address)


async def _open(repository: Repository, changeset: Changeset) -> str:
    forge, token = forge_of(repository.project), repository.origin.token
    if not forge or not token:
        raise Problem("That needs a token for the host's API.", "Set the project's `token_env` in aval.toml.")
    assert changeset.branch
    base, _ = await repository.origin.base()
    title = changeset.commit_message.strip().splitlines()[0]
    return await forge.open_pull_request(token, changeset.branch, base, title, _body(changeset))


def _body(changeset: Changeset) -> str:
    report = Report.model_validate(changeset.report) if changeset.report else None
    lines = report.lines() if report else ["These files were committed without checks."]
    evidence = f"**Evidence: {report.badge if report else 'none'}**, for commit {changeset.commit}"
    return "\n\n".join([_fenced(changeset.summary), evidence, _fenced("\n".join(lines))])


def _fenced(text: str) -> str:
    """Keeps the model's words from mentioning people, closing issues or running GitLab's quick actions."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
