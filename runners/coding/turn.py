"""One turn of a coding thread: from what people said to an answer, a question or a checked changeset."""

import asyncio
import textwrap
from contextlib import AsyncExitStack

from runners.active import ActiveRun, Outcome
from runners.agent.loop import converse
from runners.agent.tools import Ending
from runners.coding import checking, versions
from runners.coding.coder import ATTACHMENTS, Coder, refusal_lines
from runners.coding.keeper import CONTAINER_LOST
from runners.coding.repository import Captured, Repository, Start
from runners.coding.workspace import Workspace
from runners.errors import Problem
from runners.evidence.bench import prepared
from runners.remote.channel import ChannelLost
from storage import changesets, threads
from storage.models import Changeset, ChangesetState, Snapshot

REPAIR_ROUNDS = 3


async def take_turn(active: ActiveRun) -> None:
    active.services.model.require()
    repository = Repository(active.services, active.thread)
    minutes = active.services.settings.coders.task_minutes
    try:
        async with asyncio.timeout(minutes * 60) as deadline:
            try:
                await _until_done(active, repository, container_lost=active.run.recoveries > 0)
            except ChannelLost:  # one more container; the keeper has already told the model
                await _until_done(active, repository, container_lost=False)
    except TimeoutError:
        if not deadline.expired():
            raise
        raise Problem(f"The task used up its {minutes:g} minutes. Its work is kept.", "Retry lets it go on.") from None


async def _until_done(active: ActiveRun, repository: Repository, container_lost: bool) -> None:
    """Starts over, with the work so far, if the version before was committed in the meantime."""
    while True:
        active.report("Reading the repository")
        start = await active.unless_stopped(repository.start())
        async with AsyncExitStack() as stack:
            active.report("Starting a container")
            preparing = prepared(
                checking.bench_for(active), checking.subject_of(active, repository, start), active.report
            )
            workspace = await active.unless_stopped(stack.enter_async_context(preparing))
            await _tell_of_changes(active, start, workspace, container_lost)
            coder = Coder(active, repository, start, workspace)
            async with coder.keeper.keeping():
                if await _work(active, repository, start, coder):
                    return
        container_lost = False


async def _tell_of_changes(active: ActiveRun, start: Start, workspace: Workspace, container_lost: bool) -> None:
    async with active.write() as session:
        unread = await threads.unread(session, active.thread.id)
        notes = [CONTAINER_LOST] if container_lost else []
        if start.conflicts:
            notes.append(f"The base moved. Resolve the conflicts in: {', '.join(map(repr, start.conflicts))}.")
        elif unread and start.work and start.work.base != start.base:
            notes.append("The base moved, and your changes were carried over. Read files again before you edit them.")
        if unread and workspace.setup_failure:
            notes.append(f"The project's setup failed, so dependencies may be missing: {workspace.setup_failure}")
        if any(said.attachments for said in unread):
            notes.append(f"Attached files are in {ATTACHMENTS}.")
        for note in notes:
            threads.note(session, active.thread.id, note)


async def _work(active: ActiveRun, repository: Repository, start: Start, coder: Coder) -> bool:
    """Goes back and forth with the model until there is something to show. False means start over."""
    told_of_refusals = False
    failed_trees: list[str] = []
    proposal: Ending | None = None
    while True:
        ending = await converse(active, coder)
        captured = await coder.keeper.save()
        snapshot = captured.snapshot
        proposal = ending if ending.kind == "changeset" else proposal
        if ending.kind in ("question", "declined"):
            return await _finish(active, Outcome(ending.kind), ending.text)
        if snapshot.refused and not told_of_refusals:
            told_of_refusals = True
            lines = [
                "These changes are left out. Do without them if you can, then finish again.",
                *refusal_lines(snapshot.refused),
            ]
            await _tell(active, "\n".join(lines))
            continue
        offer = _offer(active, captured, proposal or ending)
        if not await _is_new(active, start, snapshot, offer.commit_message if proposal else None):
            left_out = "".join(f"\n- {line}" for line in refusal_lines(snapshot.refused))
            return await _finish(active, Outcome.ANSWER, f"{ending.text}\n{left_out}".strip())

        captured.require_reviewable()
        async with active.write() as session:
            await captured.store(session)
            await changesets.show_diff(session, active.thread.id, snapshot.id, repaired=bool(failed_trees))
        report = await checking.check(active, repository, snapshot)
        if report.for_coder() and len(failed_trees) < REPAIR_ROUNDS and snapshot.tree not in failed_trees:
            failed_trees.append(snapshot.tree)
            rounds = f"round {len(failed_trees)} of {REPAIR_ROUNDS}"
            await _tell(active, f"Checks failed ({rounds}). Mend this, then propose again.\n{report.for_coder()}")
            continue
        offer.report = report.model_dump(mode="json")
        return await versions.publish(active, repository, captured, offer)


def _offer(active: ActiveRun, captured: Captured, ending: Ending) -> Changeset:
    """Small models often change files and then just say so. That is a proposal too."""
    mask = active.services.masker.mask
    subject = textwrap.shorten(active.thread.request, 72, placeholder="...") or "Make the requested change"
    message = (ending.details or {}).get("commit_message", "").strip() or subject[0].upper() + subject[1:]
    return Changeset(snapshot_id=captured.snapshot.id, summary=mask(ending.text), commit_message=mask(message))


async def _is_new(active: ActiveRun, start: Start, snapshot: Snapshot, proposed_message: str | None) -> bool:
    """Whether there is something to review that people do not have before them already."""
    async with active.services.db.read() as session:
        latest = await changesets.latest(session, active.thread.id)
    if not snapshot.files:
        return False
    if not latest or latest.state == ChangesetState.ABANDONED:
        return True
    if proposed_message is None:  # a mere answer leaves the changeset alone, even though the base has moved
        return not (start.work and start.work.id == latest.snapshot_id and snapshot.tree == start.tree)
    shown = (latest.state, latest.snapshot.base, latest.snapshot.tree, latest.commit_message)
    return shown != (ChangesetState.REVIEW, snapshot.base, snapshot.tree, proposed_message)


async def _finish(active: ActiveRun, outcome: Outcome, text: str) -> bool:
    async with active.write() as session:
        await active.finish(session, outcome, active.services.masker.mask(text))
    return True


async def _tell(active: ActiveRun, text: str) -> None:
    async with active.write() as session:
        threads.note(session, active.thread.id, text)
