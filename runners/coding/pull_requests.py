"""The job behind Open pull request."""

import logging
from collections.abc import Sequence

from runners.coding import pull_request_body
from runners.coding.repository import Repository
from runners.errors import Problem
from runners.repos import forge_address
from runners.services import Services
from storage import changesets
from storage.models import Changeset, Person, Thread

log = logging.getLogger(__name__)


async def open_pull_request(services: Services, changeset_id: str) -> None:
    async with services.db.read() as session:
        changeset = await session.get_one(Changeset, changeset_id)
        thread = await session.get_one(Thread, changeset.thread_id)
        commits = await changesets.on_branch(session, changeset)
        people = {thread.started_by, *(str(commit.decided_by) for commit in commits)}
        names = {who: (await session.get_one(Person, who)).name for who in people}
    address = None
    try:
        address = await _open(Repository(services, thread), commits, pull_request_body.body(thread, commits, names))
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


async def _open(repository: Repository, commits: Sequence[Changeset], body: str) -> str:
    first = commits[0]
    if repository.is_elsewhere(first.snapshot):
        raise Problem(f"The branch is in `{first.snapshot.repo}`, which is no longer this project's `repo`.")
    assert first.branch
    title = first.commit_message.strip().splitlines()[0]
    async with forge_address.connect(repository.project, repository.origin.token) as forge:
        base, _ = await repository.origin.base()
        return await forge.open_pull_request(first.branch, base, title, body)
