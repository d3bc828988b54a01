"""Says what a commit would take off a server, and asks first."""

from runners.active import ActiveRun, Waiting
from runners.coding.repository import origin_of
from runners.errors import Problem
from runners.repos.origin import Origin
from runners.servers.commits import SHORT
from runners.wording import first_few, folded
from runners.workflows import on_the_base
from storage import deployments, outbox, runs, threads
from storage.deployments import Earlier
from storage.models import Loss, LossState, Visit

STILL_WAITING = "No model reads replies until somebody presses **Deploy anyway** or **Do not deploy**, above."


class Declined(Exception):
    """A person chose not to deploy."""


async def heed_answer(active: ActiveRun) -> None:
    """Returns unless the run has asked, and has not had a yes."""
    async with active.write() as session:
        loss = await deployments.last_loss(session, active.run.id)
        if not loss or loss.state == LossState.ACCEPTED:
            return
        if loss.state == LossState.DECLINED:
            raise Declined
        active.check_stop()
        if await threads.someone_spoke(session, active.thread.id):
            outbox.notice(session, active.thread.id, STILL_WAITING)
        await runs.wait(session, await runs.get(session, active.run.id))
    raise Waiting


async def ask_first(active: ActiveRun, visit_id: str) -> None:
    """Returns if the visit's commit has all that is on its servers. Otherwise the run waits for a person."""
    async with active.services.db.read() as session:
        visit = await session.get_one(Visit, visit_id)
        earlier = [
            each for server in active.thread.servers for each in await deployments.not_compared(session, visit, server)
        ]
    if not earlier:
        return
    active.report("Comparing the commit with what was deployed before")
    lacks = {}
    for commit in dict.fromkeys(each.commit for each in earlier):
        lacks[commit] = await active.unless_stopped(_what_is_lacking(active, visit, commit))
    lost = [each for each in earlier if lacks[each.commit]]
    text = await active.services.masker.masked(_in_words(lost, lacks))
    async with active.write() as session:
        active.check_stop()
        visit = await session.get_one(Visit, visit_id)
        visit.compared = [*visit.compared, *(each.key for each in earlier if not lacks[each.commit])]
        if not lost:
            return
        run = await runs.get(session, active.run.id)
        loss = Loss(visit_id=visit_id, run_id=run.id, keys=[each.key for each in lost], text=text)
        await deployments.ask(session, loss, run)
        await runs.wait(session, run)
    raise Waiting


async def require_commit(origin: Origin, commit: str) -> None:
    """The mirror is a cache, and another worker's may be the one that made the commit."""
    await origin.mirror.create()
    if not await origin.mirror.has(commit):
        await origin.base()
    if not await origin.mirror.has(commit):
        await origin.fetch_commit(commit)


async def _what_is_lacking(active: ActiveRun, visit: Visit, earlier: str) -> str:
    """In Markdown. Empty if nothing would be lost."""
    commit = str(visit.commit)
    try:
        origin = origin_of(active.services, active.thread.team, str(visit.project))
        await require_commit(origin, commit)
        await require_commit(origin, earlier)
        lost = await on_the_base.lacking(origin.mirror, commit, earlier)
    except Problem as problem:
        return f"Aval cannot tell whether `{commit[:SHORT]}` has that, so it may be lost. {problem.cause}"
    return lost and f"`{commit[:SHORT]}` lacks that, so this would be lost, {lost}"


def _in_words(lost: list[Earlier], lacks: dict[str, str]) -> str:
    groups = folded((f"`{each.server}`", (each.commit, each.workflow, each.is_certain)) for each in lost)
    paragraphs = []
    for (commit, workflow, is_certain), servers in groups.items():
        put = "put" if is_certain else "may have put"
        paragraphs.append(f"`{workflow}` {put} `{commit[:SHORT]}` on {first_few(servers)}. {lacks[commit]}")
    return "\n\n".join(paragraphs)
