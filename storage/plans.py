"""Every change of a plan's state.

proposed -> approved | rejected | replaced | expired
approved -> done | failed | stopped
"""

from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from storage import audit, commands, outbox, runs, threads, workflows
from storage.models import Command, CommandState, Plan, Step, StepState, Task, Thread, now
from storage.models import PlanState as State
from storage.outbox import CardKind, Urgency


async def current(session: AsyncSession, thread_id: str, state: State) -> Plan | None:
    return await session.scalar(select(Plan).where(Plan.thread_id == thread_id, Plan.state == state))


async def latest(session: AsyncSession, thread_id: str) -> Plan | None:
    return await session.scalar(
        select(Plan).where(Plan.thread_id == thread_id).order_by(Plan.created_at.desc()).limit(1)
    )


async def propose(session: AsyncSession, plan: Plan) -> bool:
    """Puts a plan up for approval in place of any other. False if the very same one is up already."""
    if waiting := await current(session, plan.thread_id, State.PROPOSED):
        if (waiting.address, waiting.host_key, _content(waiting)) == (plan.address, plan.host_key, _content(plan)):
            return False
        await _move(session, waiting, State.REPLACED)
    if running := await current(session, plan.thread_id, State.APPROVED):
        await close(session, running, State.STOPPED)
    session.add(plan)
    await session.flush()
    await outbox.show(session, plan.thread_id, CardKind.PLAN, plan.id)
    return True


async def approve(session: AsyncSession, plan: Plan, by: str, good_for: timedelta) -> bool:
    """Starts the plan's run. False if it is no longer up for approval, or the thread is busy."""
    thread = await session.get_one(Thread, plan.thread_id)
    if plan.state != State.PROPOSED or plan.expires_at <= now():
        return False
    if not await runs.start(session, thread, Task.PLAN, by):
        return False
    plan.decided_by, plan.expires_at = by, now() + good_for
    await _move(session, plan, State.APPROVED)
    steps = [step.command for step in plan.steps]
    instructors = await commands.instructors(session, thread.id)
    await audit.record_in(session, thread, by, "plan.approved", commands=steps, instructed_by=instructors)
    return True


async def reject(session: AsyncSession, plan: Plan, by: str) -> bool:
    if plan.state != State.PROPOSED:
        return False
    plan.decided_by = by
    await _move(session, plan, State.REJECTED)
    await audit.record_in(session, await session.get_one(Thread, plan.thread_id), by, "plan.rejected", plan=plan.id)
    threads.note(session, plan.thread_id, "Your plan was rejected. None of it ran.")
    return True


async def expire_overdue(session: AsyncSession) -> None:
    for plan in (
        await session.scalars(select(Plan).where(Plan.state == State.PROPOSED, Plan.expires_at <= now()))
    ).all():
        await _move(session, plan, State.EXPIRED)
        threads.note(session, plan.thread_id, "Your plan expired without approval. None of it ran.")


async def without_address(session: AsyncSession) -> list[Plan | Command]:
    """The open plans and commands that were stored before their server's address was."""
    open_plans = select(Plan).where(Plan.state.in_((State.PROPOSED, State.APPROVED)), Plan.address.is_(None))
    is_open = Command.state.in_((CommandState.WAITING, CommandState.CLEARED, CommandState.SENT))
    open_commands = select(Command).where(is_open, Command.address.is_(None))
    return [*await session.scalars(open_plans), *await session.scalars(open_commands)]


async def set_step(session: AsyncSession, step_id: str, state: StepState) -> None:
    step = await session.get_one(Step, step_id)
    step.state = state
    await outbox.redraw(session, CardKind.PLAN, step.plan_id, Urgency.PROGRESS)


async def close(session: AsyncSession, plan: Plan, state: State) -> None:
    """Ends an approved plan. What it did not get to is skipped."""
    record = await commands.of_steps(session, plan.steps)
    for command in record:
        if command.state in (CommandState.WAITING, CommandState.CLEARED):
            await commands.move(session, command, CommandState.WITHDRAWN, "The plan ended first.")
    tries = {each.step_id: each for each in record if each.is_attempt and (each.ran or each.state == CommandState.SENT)}
    for step in plan.steps:
        if step.state != StepState.DONE:
            step.state = _state_after(tries.get(step.id))
    await _move(session, plan, state)


async def stop(session: AsyncSession, thread_id: str) -> None:
    if plan := await current(session, thread_id, State.APPROVED):
        await close(session, plan, State.STOPPED)
        threads.note(session, thread_id, f"The plan '{plan.title}' was stopped: {plan.step_states}.")


async def redraw_approved(session: AsyncSession, thread_id: str) -> None:
    """Its card says whether it is running or paused, which follows from the thread's run."""
    if plan := await current(session, thread_id, State.APPROVED):
        await outbox.redraw(session, CardKind.PLAN, plan.id, Urgency.STATUS)


async def _move(session: AsyncSession, plan: Plan, state: State) -> None:
    plan.state = state
    await outbox.redraw(session, CardKind.PLAN, plan.id)
    await outbox.redraw(session, CardKind.THREAD, plan.thread_id, Urgency.STATUS)
    await workflows.nudge(session, plan.thread_id)


def _state_after(last_try: Command | None) -> StepState:
    if not last_try:
        return StepState.SKIPPED
    if last_try.state != CommandState.DONE:
        return StepState.UNKNOWN
    if last_try.ended_by == "stop":
        return StepState.STOPPED
    return StepState.DONE if last_try.succeeded else StepState.FAILED


def _content(plan: Plan) -> list[tuple[str, str, int]]:
    return [(step.command, step.level, step.timeout) for step in plan.steps]
