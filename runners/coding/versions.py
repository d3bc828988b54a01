"""How a version comes to be shown, and the runs that make or check one without the model."""

from runners.active import ActiveRun
from runners.coding import checking, limits
from runners.coding.repository import Captured, Repository
from runners.workspace.checkout import Change
from storage import blobs, changesets, outbox, runs, snapshots, threads
from storage.models import Changeset, ChangesetState, RunOutcome, Task


async def publish(
    active: ActiveRun, repository: Repository, captured: Captured, changeset: Changeset, note: str = ""
) -> bool:
    """Puts the version up for review and ends the run. False if the one before was committed in the meantime."""
    while True:
        previous = await active.unless_stopped(repository.settle())
        if previous and previous.state == ChangesetState.REVIEW:
            changes = await repository.diff_between(previous.snapshot, captured.snapshot)
            changeset.since_previous, rest = snapshots.split(changes, snapshots.SINCE_PREVIOUS)
            captured = Captured(captured.snapshot, captured.contents | rest)
        await captured.store_ahead(active.services.db)
        async with active.write() as session:
            active.check_stop()
            latest = await changesets.latest(session, active.thread.id)
            if latest and (latest.pushes or latest.state == ChangesetState.COMMITTING):
                continue
            if latest and latest.state == ChangesetState.COMMITTED and latest.commit != captured.snapshot.after:
                return False
            await captured.store(session)
            changeset.thread_id, changeset.run_id = active.thread.id, active.run.id
            await changesets.propose(session, changeset)
            if note:
                threads.note(session, active.thread.id, note)
            await active.finish(session, RunOutcome.CHANGESET)
            return True


async def recheck(active: ActiveRun) -> None:
    repository = Repository(active.services, active.thread)
    if not (changeset := await _in_review(active, repository)):
        return
    await repository.restore(changeset.snapshot)
    report = await checking.check(active, repository, changeset.snapshot, retry_failures=True)
    async with active.write() as session:
        current = await session.get_one(Changeset, changeset.id)
        if await changesets.attach_report(session, current, report.model_dump(mode="json")):
            text = f"v{changeset.version} was checked again: **{report.badge}**."
            outbox.notice(session, active.thread.id, text, to=active.run.requested_by)
        await active.finish(session, RunOutcome.NOTHING)


async def rebase(active: ActiveRun) -> None:
    """Carries the changeset over to today's base. Only a conflict needs the model."""
    repository = Repository(active.services, active.thread)
    if not (changeset := await _in_review(active, repository)):
        return
    active.report("Rebasing")
    start = await active.unless_stopped(repository.start(changeset.snapshot))
    if not await _in_review(active, repository):  # the origin may have turned out to be ahead
        return
    if start.conflicts:
        async with active.write() as session:
            text = f"The new commits conflict with v{changeset.version}, so the coder is resolving that."
            outbox.notice(session, active.thread.id, text)
            await active.finish(session, RunOutcome.NOTHING)
            await runs.start(session, active.thread, Task.TURN, active.run.requested_by, rebase=True)
        return
    captured = await repository.capture(start, start.tree, changeset.snapshot.refused)
    if not captured.snapshot.files:
        await _finish(active, f"`{start.branch}` already holds all of v{changeset.version}. You can abandon it.")
        return
    successor = _successor(changeset, captured)
    successor.report = (await checking.check(active, repository, captured.snapshot)).model_dump(mode="json")
    note = "Your change was rebased. Read files again before you edit them."
    if not await publish(active, repository, captured, successor, note):
        await _finish(active, f"v{changeset.version} was committed in the meantime, so it was not rebased.")


async def edit(active: ActiveRun) -> None:
    """Makes a version with a person's files in it. It has no report: the checks saw other content."""
    repository = Repository(active.services, active.thread)
    if not (changeset := await _in_review(active, repository)):
        return
    snapshot = changeset.snapshot
    await repository.restore(snapshot)
    modes = {file["path"]: file["mode"] or file["old_mode"] for file in snapshot.files}
    async with active.services.db.read() as session:
        changes = [
            Change(path, modes[path], await blobs.get(session, key))
            for path, key in active.run.arguments["files"].items()
        ]
    tree, refused = await repository.apply(changes, snapshot)
    if refused:
        reasons = " ".join(f"`{each['path']}` is refused, because {each['reason']}." for each in refused)
        await _finish(active, f"The edit was not made. {reasons} v{changeset.version} stands as it was.")
        return
    captured = await repository.capture(snapshot, tree, snapshot.refused)
    if tree == snapshot.tree or not captured.snapshot.files:
        why = "changes nothing" if tree == snapshot.tree else "would leave nothing to commit"
        await _finish(active, f"That edit {why}, so v{changeset.version} stands as it was.")
        return
    limits.require_few_enough_files(len(captured.snapshot.files))
    paths = [change.path for change in changes]
    note = f"A person edited {', '.join(map(repr, paths))}. Keep their edits, and read those files again."
    if not await publish(active, repository, captured, _successor(changeset, captured), note):
        await _finish(active, f"v{changeset.version} was committed in the meantime, without that edit.")


async def _in_review(active: ActiveRun, repository: Repository) -> Changeset | None:
    """The changeset that the run is about. If it is no longer under review, the run ends saying so."""
    await active.unless_stopped(repository.settle())
    changeset = await active.services.db.get(Changeset, active.run.arguments["changeset"])
    if changeset.state == ChangesetState.REVIEW:
        return changeset
    await _finish(active, f"Nothing was done, because v{changeset.version} is already {changeset.state}.")
    return None


def _successor(changeset: Changeset, captured: Captured) -> Changeset:
    return Changeset(
        snapshot_id=captured.snapshot.id, summary=changeset.summary, commit_message=changeset.commit_message
    )


async def _finish(active: ActiveRun, text: str) -> None:
    async with active.write() as session:
        outbox.notice(session, active.thread.id, text, to=active.run.requested_by)
        await active.finish(session, RunOutcome.NOTHING)
