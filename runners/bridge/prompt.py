"""What an agent is told. It keeps nothing from one start to the next, so each prompt holds the story so far."""

import json

from sqlalchemy.ext.asyncio import AsyncSession

from runners.active import ActiveRun
from runners.agent import refusals
from runners.agent.inputs import blocks_of, clipped, retold, untrusted, words_of
from runners.agent.tools import Ending
from runners.agent.transcript import RECAP_ENTRIES
from runners.coding.coder import ATTACHMENTS
from storage import entries, threads
from storage.models import Input, Json

GO_ON = "Your last turn was interrupted. Check what took effect, and go on."


async def standing_ending(active: ActiveRun) -> Ending | None:
    """How the agent ended its turn, if nothing has been said to it since."""
    async with active.services.db.read() as session:
        entry, unread = await entries.newest(session, active.thread.id), await threads.unread(session, active.thread.id)
    if unread or not entry or not entry.ending or refusals.is_refusal(entry):
        return None
    return Ending(**entry.ending)


async def leave_out_refused(active: ActiveRun) -> None:
    async with active.write() as session:
        entry = await entries.newest(session, active.thread.id)
        if entry and refusals.is_refusal(entry):
            await refusals.leave_out(session, active.thread.id)
            threads.note(session, active.thread.id, refusals.LEFT_OUT)


async def compose(active: ActiveRun, briefing: str, room: int) -> str:
    """Takes in all that is unread. `room` bounds each part of the recap."""

    async def told(session: AsyncSession, inputs: list[Input]) -> str:
        masker = active.services.masker
        return "\n\n".join([words_of(await blocks_of(session, said, masker, pdfs_as_text=True)) for said in inputs])

    async with active.services.db.read() as session:
        steps = await _steps(session, active.thread.id)
    parts = [briefing]
    async with active.write() as session:
        by_people = await threads.said_by_people(session, active.thread.id)
        earlier = [said for said in by_people if said.read and not said.refused]
        unread = list(await threads.unread(session, active.thread.id))
        if earlier:
            parts.append(f"You were asked earlier:\n{await retold(session, earlier, room)}")
            parts.append(untrusted("your latest steps", steps[-room:]))
            parts.append("Your changes to files are kept: see `git diff`.")
        if notes := list(await threads.notes_read(session, active.thread.id)):
            parts.append(f"You were told earlier in this turn:\n{(await told(session, notes))[-room:]}")
        if any(said.attachments for said in earlier):
            parts.append(f"Attached files are in {ATTACHMENTS}.")
        parts.append(f"Now:\n{await told(session, unread) or GO_ON}")
        for said in unread:
            said.read = True
    return "\n\n".join(parts)


async def _steps(session: AsyncSession, thread_id: str) -> str:
    """Whichever tool took them. A refusal takes its turn with it, and a third in a row takes all."""
    steps: list[str] = []
    finished = refused = 0
    for entry in await entries.latest_steps(session, thread_id, RECAP_ENTRIES):
        if refusals.is_refusal(entry):
            refused += 1
            del steps[finished if refused < 3 else 0 :]
            continue
        steps += (_step(entry.role, block) for block in entry.content)
        if entry.ending:
            finished, refused = len(steps), 0
    return "\n".join(filter(None, steps))


def _step(role: str, block: Json) -> str:
    match block["type"]:
        case "text" if role == "assistant":
            return f"you: {clipped(block['text'], 4000)}"
        case "tool_use":
            return f"call: {block['name']} {clipped(json.dumps(block['input'], ensure_ascii=False), 1000)}"
        case "tool_result":
            return f"result: {clipped(words_of(block['content']), 1000)}"
    return ""
