"""The commit that a workflow's node is to deploy: whether commands name it or another, and the record of them."""

import re
from collections.abc import Iterable

from sqlalchemy.ext.asyncio import AsyncSession

from runners.active import ActiveRun
from runners.wording import first_few
from storage import deployments
from storage.models import Command, CommandKind, Deployment, Step, Task, Visit, now

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
HEX_WORD = re.compile(r"(?<![0-9a-z])[0-9a-f]{7,64}(?![0-9a-z])")
LONGEST_ABBREVIATION = 16
SHORT = 7

Change = Command | Step


class Overtaken(Exception):
    """Another commit has come to the server since the node's own was compared with what is there."""


def names_commit(visit: Visit, changes: Iterable[Change]) -> bool:
    return any(map(str(visit.commit).startswith, _hex_words(_text_of(changes))))


def names_branch(visit: Visit, changes: Iterable[Change]) -> bool:
    """As a word of its own: `main.py` and `15/main/pg_hba.conf` do not name `main`."""
    return bool(re.search(rf"(?<![\w.-]){re.escape(str(visit.branch))}(?![\w/-]|\.\w)", _text_of(changes)))


def others(visit: Visit, changes: Iterable[Change]) -> list[str]:
    """The words that look like a commit's id, and are not the visit's. A `command` node's text is the team's own."""
    commit = str(visit.commit)
    words = [] if visit.is_command else _hex_words(_text_of(changes))
    return [word for word in words if not commit.startswith(word) and _looks_like_a_commit(word, commit)]


def listed(ids: Iterable[str]) -> str:
    return first_few((f"`{each[:LONGEST_ABBREVIATION]}`" for each in ids), 3)


def warning(visit: Visit, changes: list[Change]) -> str:
    """For whoever approves these."""
    approved = f"the approved commit, `{str(visit.commit)[:SHORT]}`"
    if named := others(visit, changes):
        return f"This names another commit, {listed(named)}, which is not {approved}."
    if not changes or names_commit(visit, changes):
        return ""
    if names_branch(visit, changes):
        return f"This names only the branch, which may have moved on from {approved}."
    return f"No change here names {approved}, so Aval cannot tell what this deploys."


async def doubt_about(session: AsyncSession, command: Command) -> str:
    visit = await deployments.visit_in(session, command.thread_id)
    return warning(visit, [command]) if visit and not visit.verdict and others(visit, [command]) else ""


async def record(session: AsyncSession, active: ActiveRun, command: Command) -> None:
    """In the transaction that sends a change, so that of two deployments the second always sees the first."""
    visit = await deployments.visit_in(session, command.thread_id)
    if not visit or command.kind == CommandKind.SEND:
        return
    is_named = names_commit(visit, [command]) or names_branch(visit, [command])
    is_undo = active.run.task == Task.RESTORE
    is_later = is_undo or visit.verdict is not None
    deploys = not is_undo and (is_named or not is_later)
    if deploys and await deployments.not_compared(session, visit, command.server):
        raise Overtaken
    deployment = Deployment(
        command_id=command.id,
        visit_id=visit.id,
        team=active.thread.team,
        project=visit.project,
        server=command.server,
        names_commit=is_named,
        is_later=is_later,
        sent_at=now(),
    )
    await session.merge(deployment)


def _text_of(changes: Iterable[Change]) -> str:
    lines = []
    for change in changes:
        lines.append(change.text if isinstance(change, Command) else change.command)
        if change.edit:
            lines += [line for line in change.edit["diff"].splitlines() if line.startswith("+")]
    return "\n".join(lines)


def _hex_words(text: str) -> list[str]:
    return list(dict.fromkeys(HEX_WORD.findall(UUID.sub(" ", text.lower()))))


def _looks_like_a_commit(word: str, commit: str) -> bool:
    """A short one needs a letter and a digit, or dates and words like `defaced` would count."""
    is_mixed = not word.isdigit() and not word.isalpha()
    return len(word) == len(commit) or (len(word) <= LONGEST_ABBREVIATION and is_mixed)
