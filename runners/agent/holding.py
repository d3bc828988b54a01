"""Lets the model answer people while one of its calls waits for approval.

The API takes a reply only once each call has a result. So the call is told that it still waits, and is *held* on the
run. When the model has answered, the call is made again under its first key, and waits on or gives its real result.
"""

from sqlalchemy.ext.asyncio import AsyncSession

from runners.active import ActiveRun
from runners.agent.inputs import Clearance, audible
from runners.agent.tools import Ending, Tool, ToolResult
from storage import commands, entries, outbox, runs, threads, tool_calls
from storage.models import CommandState, Json, Run, ToolCallState
from storage.outbox import CardKind

STILL_WAITS = (
    "This has not run: it waits for a person's click or for its turn, and you will get its result. Someone replied "
    "meanwhile. Answer in words, and it goes on waiting; no reply approves it. You may read first. "
    "If it is no longer wanted, call withdraw. Any other change, or call that asks, replaces it."
)
REPLACED = "Something else was proposed in its place."
TAKEN_BACK = "It was taken back after a reply."
TALK = ("answer", "question", "report")


class Withdraw(Tool):
    """Take back your proposal that waits for approval."""

    tool_name = "withdraw"


async def held(active: ActiveRun) -> Json | None:
    """Its `name`, `input` and `key`, and in Aval's own loop the `entry` that last asked for it."""
    if active.run.held:  # which outlasts a release
        active.run.held = (await active.services.db.get(Run, active.run.id)).held
    return active.run.held


async def hold(session: AsyncSession, active: ActiveRun, call: Json) -> None:
    await make_way(session, active, call["key"])
    (await runs.get(session, active.run.id)).held = call
    active.run.held = call


async def release(session: AsyncSession, active: ActiveRun) -> None:
    (await runs.get(session, active.run.id)).held = None


async def take_back(session: AsyncSession, active: ActiveRun, why: str) -> bool:
    """False if no call is held."""
    run = await runs.get(session, active.run.id)
    if not run.held:
        return False
    await commands.withdraw(session, run, why, key=run.held["key"])
    await tool_calls.withdraw(session, run, why)
    run.held = None
    return True


def is_held(active: ActiveRun, key: str) -> bool:
    """The keys of a call's commands begin with its own."""
    return bool(active.run.held and key.startswith(active.run.held["key"]))


async def make_way(session: AsyncSession, active: ActiveRun, key: str) -> None:
    """For another call. The held one gets no result now, so a note says what became of it."""
    call = active.run.held
    if not call or is_held(active, key) or not await take_back(session, active, REPLACED):
        return
    fate = "A person denied it." if await _is_denied(session, active) else "Your next call replaced it."
    threads.note(session, active.thread.id, f"Your {call['name']} call no longer waits, and did not run. {fate}")


async def _is_denied(session: AsyncSession, active: ActiveRun) -> bool:
    if asked := await tool_calls.latest(session, active.run.id):
        return asked.state == ToolCallState.DENIED
    record = await commands.of_run(session, active.run.id)
    return any(each.state == CommandState.DENIED and is_held(active, each.key) for each in record)


async def withdraw(active: ActiveRun) -> ToolResult:
    async with active.write() as session:
        if await take_back(session, active, TAKEN_BACK):
            return ToolResult("Withdrawn. It will not run.")
    return ToolResult("Nothing of yours waits for approval.", is_error=True)


async def outlasts(active: ActiveRun, ending: Ending, clearance: Clearance | None = None) -> bool:
    """Whether a call is still held after this end of a turn, which was then only an answer to people."""
    if not await held(active):
        return False
    if ending.kind in TALK:
        await pass_on(active, ending.text, clearance)
        return True
    async with active.write() as session:
        await take_back(session, active, REPLACED if ending.kind in ("plan", "changeset") else TAKEN_BACK)
    return False


async def pass_on(active: ActiveRun, text: str, clearance: Clearance | None = None) -> None:
    """Posts the model's latest words, once. Whoever reads them can click at once."""
    thread_id = active.thread.id
    text = await active.services.masker.masked(text)
    async with active.write() as session:
        entry = await entries.newest(session, thread_id)
        assert entry
        subject = f"entry:{entry.id}"
        if text and not await outbox.find(session, CardKind.NOTICE, subject):
            outbox.post(session, thread_id, CardKind.NOTICE, subject, text=text, to=None)
        run = await runs.get(session, active.run.id)
        run.owes_answer = any(said.author for said in await audible(session, thread_id, clearance))
