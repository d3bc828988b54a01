"""The API goes on refusing a conversation that holds a refused turn. So the next one opens without that turn.

At first that is the last step, with what people said since. If the model refuses again, it is all since the last turn
that it finished, and after that, if other words were refused too, it is everything.
"""

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession

from runners.active import ActiveRun
from runners.agent.inputs import from_aval
from runners.errors import Problem
from storage import threads
from storage.models import Entry

KIND = "refusal"
LEFT_OUT = (
    "Your last turn was refused, so this is a new conversation without it. "
    "Steps that are left out may have taken effect: check before you repeat any."
)


async def record(active: ActiveRun, category: str | None) -> Problem:
    """Closes the conversation, and gives what people are told."""
    cause = "The model refused to go on with this request"
    cause += f" (category: `{category}`)." if category else "."
    entry = active.entry("user", [from_aval(cause)], active.holds_live_data)
    entry.ending = {"kind": KIND}
    async with active.write() as session:
        session.add(entry)
        await session.flush()
        keeps_some = await _first_refused(session, active.thread.id) > 0
    left_out = "The refused turn and its files are" if keeps_some else "Everything said in this thread so far is then"
    return Problem(cause, f"Reply with the whole request put another way. {left_out} left out.")


def is_refusal(entry: Entry) -> bool:
    return bool(entry.ending and entry.ending["kind"] == KIND)


async def leave_out(session: AsyncSession, thread_id: str) -> int:
    """Gives the first entry to leave out. People's words go too if somebody has spoken since: Retry keeps them."""
    first = await _first_refused(session, thread_id)
    if await threads.someone_spoke(session, thread_id):
        # What was said after this entry was stored is in no request that the model took.
        taken = select(Entry.created_at).where(Entry.thread_id == thread_id, Entry.id < first)
        taken = taken.where(Entry.role == "user", Entry.ending.is_(None))
        taken_at = await session.scalar(taken.order_by(Entry.id.desc()).limit(1))
        for said in await threads.said_by_people(session, thread_id):
            said.refused |= said.read and (not taken_at or said.created_at > taken_at)
    return first


async def _first_refused(session: AsyncSession, thread_id: str) -> int:
    in_thread = Entry.thread_id == thread_id
    endings = (await session.scalars(select(Entry).where(in_thread, Entry.ending.is_not(None)))).all()
    finished = max((entry.id for entry in endings if not is_refusal(entry)), default=0)
    refusals = sum(entry.id > finished for entry in endings)
    if refusals > 2 and any(said.refused for said in await threads.said_by_people(session, thread_id)):
        return 0
    if refusals > 1:
        return finished + 1
    last_reply = await session.scalar(select(func.max(Entry.id)).where(in_thread, Entry.role == "assistant"))
    return max(last_reply or 0, finished + 1)
