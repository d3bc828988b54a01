"""Whether what a coder left behind is a new version, and how that is put to people."""

import textwrap
from dataclasses import asdict

from runners import heavy
from runners.active import ActiveRun
from runners.agent.tools import Ending
from runners.coding.repository import Repository, Start
from runners.repos.files import Files
from storage import changesets, snapshots, threads
from storage.models import Changeset, Input, Json, Snapshot
from storage.models import ChangesetState as State

OVERWRITES = "⚠️ This version changes lines of"
MAX_LISTED = 300


async def of(
    active: ActiveRun, repository: Repository, start: Start, snapshot: Snapshot, proposal: Ending | None, last: Ending
) -> Changeset | None:
    """Small models often change files and then just say so. That is a proposal too; a mere answer is not."""
    async with active.services.db.read() as session:
        latest = await changesets.latest(session, active.thread.id)
        asked = (await threads.said_by_people(session, active.thread.id))[-1]
    message = (proposal.details or {})["commit_message"].strip() if proposal else ""
    message = await active.services.masker.masked(message or _usual_message(active, latest, asked))
    # Work that was saved since the request is this turn's, from before a crash or a Retry.
    is_unshown = start.work and not (latest and latest.snapshot_id == start.work.id)
    has_worked = snapshot.tree != start.tree or (start.work and is_unshown and start.work.created_at > asked.created_at)
    if not snapshot.files or not (proposal or has_worked or active.run.arguments.get("rebase")):
        return None
    shown = latest and (latest.state, latest.snapshot.parents, latest.snapshot.tree, latest.commit_message)
    if shown == (State.REVIEW, snapshot.parents, snapshot.tree, message):
        return None
    overwritten = await _overwritten_edits(active, repository, start.tree, snapshot.tree)
    warnings = [f"{OVERWRITES} `{path}` that a person wrote." for path in overwritten]
    # Words that end a turn tell only of that turn, so the summary of the rest stays.
    earlier = [_without_warnings(latest.summary)] if not proposal and latest and _is_refined(latest, start) else []
    words = dict.fromkeys([*warnings, *earlier, (proposal or last).text, last.text])
    summary = await active.services.masker.masked("\n\n".join(words))
    return Changeset(snapshot_id=snapshot.id, summary=summary, commit_message=message)


async def what_stands(active: ActiveRun, start: Start, snapshot: Snapshot) -> str:
    """What an answer must add when the coder's files are not those on the card."""
    async with active.services.db.read() as session:
        latest = await changesets.latest(session, active.thread.id)
    if not snapshot.files and latest and latest.state == State.REVIEW:
        return f"_No change is left, but v{latest.version} can still be approved. **Abandon** it if it is not wanted._"
    if not snapshot.files and snapshot.merge:
        return "_Resolved this way, the pull request would change nothing. Close it on the host, or say what to keep._"
    if snapshot.files and start.work and not (latest and latest.snapshot_id == start.work.id):
        return "_Unfinished changes from earlier are kept. Ask for them to be proposed, or undone._"
    return ""


async def change_so_far(active: ActiveRun, repository: Repository, start: Start) -> str | None:
    """For a coder that refines: it may remember only its last steps, and would describe only those."""
    if not start.work or not (files := await repository.mirror.compare(start.base, start.tree)):
        return None
    async with active.services.db.read() as session:
        latest = await changesets.latest(session, active.thread.id)
    parts = ["Your change so far, none of which is committed:", *file_lines([asdict(file) for file in files])]
    if latest and _is_refined(latest, start):
        parts += [f"Its summary: {latest.summary}", f"Its commit message: {latest.commit_message}"]
    parts.append("A new summary and commit_message replace any earlier ones, so they must describe all of this too.")
    return "\n".join(parts)


def file_lines(files: list[Json]) -> list[str]:
    lines = [f"{file['status']} {file['path']!r} +{file['added']} -{file['removed']}" for file in files[:MAX_LISTED]]
    return [*lines, f"... and {len(files) - MAX_LISTED:,} more"] if len(files) > MAX_LISTED else lines


def _is_refined(latest: Changeset, start: Start) -> bool:
    return latest.state in (State.REVIEW, State.FAILED) and start.work is not None


def _without_warnings(summary: str) -> str:
    return "\n\n".join(part for part in summary.split("\n\n") if not part.startswith(OVERWRITES))


def _usual_message(active: ActiveRun, latest: Changeset | None, asked: Input) -> str:
    if latest and latest.state in (State.REVIEW, State.FAILED):
        return latest.commit_message
    subject = textwrap.shorten(asked.text if latest else active.thread.request, 72, placeholder="...")
    return subject[0].upper() + subject[1:] if subject.strip(".") else "Make the requested change"


async def _overwritten_edits(active: ActiveRun, repository: Repository, before: str, after: str) -> list[str]:
    """Files in which a line that a person added was there before this turn, and is not now."""
    async with active.services.db.read() as session:
        edits = [(old.snapshot, new.snapshot) for old, new in await changesets.edits(session, active.thread.id)]
        versions = [(await snapshots.files(session, old), await snapshots.files(session, new)) for old, new in edits]
    edited = [
        (path, old.get(path, b""), new[path]) for old, new in versions for path in new if new[path] != old.get(path)
    ]
    if not edited:
        return []
    paths = {path for path, _, _ in edited}
    mirror = repository.mirror
    then, now = [await Files(mirror, tree, await mirror.items(tree)).read(paths) for tree in (before, after)]
    size = sum(len(old) + len(new) for _, old, new in edited) + sum(map(len, [*then.values(), *now.values()]))
    return await heavy.run(_with_lost_lines, edited, then, now, size=size)


def _with_lost_lines(
    edited: list[tuple[str, bytes, bytes]], then: dict[str, bytes], now: dict[str, bytes]
) -> list[str]:
    lost = {path: _lines(content) - _lines(now.get(path, b"")) for path, content in then.items()}
    return sorted({path for path, old, new in edited if (_lines(new) - _lines(old)) & lost.get(path, set())})


def _lines(content: bytes) -> set[bytes]:
    return {line.strip() for line in content.splitlines()} - {b""}
