"""The one gate for a coder's calls that act outside its container: approved if need be, and never made twice.

A call that needs a person unwinds the whole turn, which saves the files and gives up the container. Only then is the
run marked as waiting. The decision wakes it, and the same call comes again with the same key.
"""

import json
from datetime import timedelta

from sqlalchemy.ext.asyncio import AsyncSession

from runners.active import ActiveRun, Interrupted, Waiting
from runners.agent import holding
from runners.agent.tools import Consent, Tool, ToolResult, Toolset
from runners.errors import Problem
from runners.teams import access
from storage import inbox, outbox, runs, threads, tool_calls
from storage.models import Person, ToolCall, now
from storage.models import ToolCallState as State
from storage.outbox import CardKind

INTERRUPTED = "Interrupted: this call may have taken effect. Check before you repeat it."
GO_WITHOUT = "Do not ask again unless a person tells you to. Go on without it, and say what was not done."
NEW_CONTAINER = (
    "You waited for a person, and are in a new container. Your changes to the repository are kept. "
    "Ignored files, files outside it, background processes and capabilities are gone."
)


class ApprovalNeeded(Exception):
    def __init__(self, call: Tool, key: str, consent: Consent) -> None:
        self.call = call
        self.key = key
        self.consent = consent


async def use(active: ActiveRun, toolset: Toolset, call: Tool, key: str) -> ToolResult:
    async with active.write() as session:
        active.check_stop()
        refusal = await _refusal(session, active, call, key, toolset.consent_for(call))
    if refusal:
        return ToolResult(refusal, is_error=True)
    return await active.unless_stopped(toolset.use(call))


async def wait(active: ActiveRun, needed: ApprovalNeeded) -> None:
    """Asks in the thread unless that is done, and raises Waiting."""
    async with active.write() as session:
        active.check_stop()
        run = await runs.get(session, active.run.id)
        asked = await tool_calls.latest(session, run.id)
        if asked and asked.key == needed.key:
            has_reply = run.owes_answer
        else:
            has_reply = run.owes_answer and await threads.someone_spoke(session, run.thread_id)
            await holding.make_way(session, active, needed.key)
            asked = await _ask(session, active, needed)
        asked.epoch = run.epoch
        await runs.wait(session, run)
        if has_reply or asked.state != State.WAITING:  # that came while the run was still going, and so woke nothing
            run.owes_answer = has_reply
            await runs.wake(session, run)
        else:
            await outbox.show(session, active.thread.id, CardKind.TOOL_CALL, asked.id)
    raise Waiting


async def resume(active: ActiveRun) -> bool:
    """Whether the run comes straight from a wait, and so has lost no file."""
    if active.run.epoch == 1:
        return False
    async with active.write() as session:
        asked = await tool_calls.latest(session, active.run.id)
        if not asked or asked.epoch != active.run.epoch - 1:
            return False
        threads.note(session, active.thread.id, NEW_CONTAINER)
        return True


async def _ask(session: AsyncSession, active: ActiveRun, needed: ApprovalNeeded) -> ToolCall:
    minutes = active.services.settings.team(active.thread.team).approval_minutes
    asked = ToolCall(
        thread_id=active.thread.id,
        run_id=active.run.id,
        epoch=active.run.epoch,
        key=needed.key,
        tool=needed.call.tool_name,
        arguments=needed.call.model_dump(mode="json"),
        place=needed.consent.place,
        question=needed.consent.question,
        reason=needed.consent.reason,
        state=State.WAITING,
        expires_at=now() + timedelta(minutes=minutes),
    )
    session.add(asked)
    await session.flush()
    await tool_calls.move(session, asked, State.WAITING)
    return asked


async def _refusal(session: AsyncSession, active: ActiveRun, call: Tool, key: str, consent: Consent | None) -> str:
    """Why the call is not made now. If there is no reason, it counts as made from here on."""
    asked = await tool_calls.latest(session, active.run.id)
    if asked and asked.key == key:
        if asked.state == State.WAITING and (await runs.get(session, active.run.id)).owes_answer:
            raise Interrupted
        if asked.state == State.WAITING and consent:
            raise ApprovalNeeded(call, key, consent)
        if asked.state in (State.WAITING, State.APPROVED):
            await _use_approval(session, active, asked, consent)
        if asked.state != State.MADE:
            advice = "" if asked.state == State.WITHDRAWN else GO_WITHOUT
            return f"Not made. {asked.remark} {advice}".strip()
    elif consent and not await _is_approved_for_thread(session, active, consent):
        if any(active.services.masker.secrets_in(json.dumps(call.model_dump(mode="json"), ensure_ascii=False))):
            return "Refused: a person must see this call's arguments in the thread, and they hold a secret."
        raise ApprovalNeeded(call, key, consent)
    # What a call did outside the container is still there after a crash.
    is_first_try = await inbox.claim(session, f"call:{active.run.id}:{key}")
    return "" if is_first_try else INTERRUPTED


async def _use_approval(session: AsyncSession, active: ActiveRun, asked: ToolCall, consent: Consent | None) -> None:
    """Judges it by today's time, configuration and permissions."""
    if asked.expires_at <= now():
        await tool_calls.move(session, asked, State.EXPIRED, "Its approval expired before it could be made.")
    elif not consent or consent.place != asked.place:
        await tool_calls.move(session, asked, State.WITHDRAWN, "Its entry in aval.toml changed while it waited.")
    elif not await _approver_still_may(session, active, asked):
        await tool_calls.move(session, asked, State.WITHDRAWN, "The person who approved it no longer may.")
    else:
        await tool_calls.move(session, asked, State.MADE)


async def _is_approved_for_thread(session: AsyncSession, active: ActiveRun, consent: Consent) -> bool:
    if not consent.lasts_for_thread:
        return False
    earlier = await tool_calls.last_made(session, active.thread.id, consent.place)
    return earlier is not None and await _approver_still_may(session, active, earlier)


async def _approver_still_may(session: AsyncSession, active: ActiveRun, asked: ToolCall) -> bool:
    approver = await session.get_one(Person, asked.decided_by)
    try:
        await access.require_approver(session, active.services.settings, active.thread, approver, asked.created_at)
    except Problem:
        return False
    return True
