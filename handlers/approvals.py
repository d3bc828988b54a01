"""The buttons of plans and of single commands."""

from collections.abc import Sequence
from datetime import timedelta

from slack_bolt.async_app import AsyncApp

from handlers.cards import blocks as b
from handlers.cards.servers import outcome_of, transcript_of
from handlers.chat import Chat, say
from handlers.interactions import Interaction, on_click
from runners.errors import Problem
from runners.teams import access
from runners.teams.settings import Permission
from storage import commands, inbox, outbox, plans
from storage.models import Command, CommandState, Json, Plan, PlanState, Run, Thread, now
from storage.outbox import CardKind

MODAL_ROOM, MAX_BLOCKS = 9000, 75


def register(app: AsyncApp, chat: Chat) -> None:
    clicks = {
        "approve_plan": _approve_plan,
        "reject_plan": _reject_plan,
        "run_command": _decide_command,
        "deny_command": _decide_command,
        "plan_record": _show_plan_record,
        "run_record": _show_run_record,
        "download_record": _download_record,
    }
    for action_id, handler in clicks.items():
        on_click(app, chat, action_id, handler)


async def _approve_plan(click: Interaction) -> None:
    plan = await click.chat.db.get(Plan, click.values[0])
    await click.enter(plan.thread_id, Permission.OPS_USE)
    async with click.chat.db.write() as session:
        plan, thread = await session.get_one(Plan, plan.id), await session.get_one(Thread, plan.thread_id)
        await access.require_approver(session, click.chat.settings, thread, click.person)
        _require_proposed(plan)
        if thread.mode == "ask":
            raise Problem("This thread is in Ask mode, which changes nothing.", "Reply `mode plan` first.")
        good_for = timedelta(minutes=click.chat.settings.team(thread.team).approval_minutes)
        if not await plans.approve(session, plan, click.user, good_for):
            raise Problem("The copilot is answering a reply, and may revise this plan.", "Approve once it has.")


async def _reject_plan(click: Interaction) -> None:
    plan = await click.chat.db.get(Plan, click.values[0])
    await click.enter(plan.thread_id, Permission.OPS_USE)
    async with click.chat.db.write() as session:
        plan = await session.get_one(Plan, plan.id)
        _require_proposed(plan)
        await plans.reject(session, plan, click.user)


def _require_proposed(plan: Plan) -> None:
    if plan.state == PlanState.EXPIRED or (plan.state == PlanState.PROPOSED and plan.expires_at <= now()):
        raise Problem("This plan has expired.", "Reply in the thread for a fresh one.")
    if plan.state != PlanState.PROPOSED:
        raise Problem(f"This plan is already {plan.state}.")


async def _decide_command(click: Interaction) -> None:
    command = await click.chat.db.get(Command, click.values[0])
    thread, settings = await click.enter(command.thread_id, Permission.OPS_USE), click.chat.settings
    approved = click.body["actions"][0]["action_id"] == "run_command"
    async with click.chat.db.write() as session:
        command = await session.get_one(Command, command.id)
        if approved:
            await access.require_approver(session, settings, thread, click.person)
        if approved and command.level == "destructive":
            access.require_destructive(settings.server(thread.team, thread.target), click.person)
        if not await commands.decide(session, command, click.user, approved):
            if command.state in (CommandState.WAITING, CommandState.EXPIRED):
                raise Problem("This approval has expired.", "Reply in the thread to have the command proposed again.")
            raise Problem("This command is no longer waiting for a decision.")


async def _show_plan_record(click: Interaction) -> None:
    plan = await click.chat.db.get(Plan, click.values[0])
    await click.enter(plan.thread_id, None)
    async with click.chat.db.read() as session:
        record = await commands.of_steps(session, plan.steps)
    blocks, room = [], _room(len(record) + len(plan.steps))
    for step in plan.steps:
        own = [command for command in record if command.step_id == step.id]
        title = b.paragraph(b.span(f"{step.number}. {b.cut(step.title, 80)} · {step.state}", bold=True))
        blocks += [b.rich(title, *([] if own else [b.code(b.cut(b.visible(step.command), room))])), *_record(own, room)]
    await _show(click, blocks, f"plan {plan.id}")


async def _show_run_record(click: Interaction) -> None:
    run = await click.chat.db.get(Run, click.values[0])
    await click.enter(run.thread_id, None)
    async with click.chat.db.read() as session:
        record = [command for command in await commands.of_run(session, run.id) if not command.step_id]
    await _show(click, _record(record, _room(len(record))), f"run {run.id}")


async def _download_record(click: Interaction) -> None:
    kind, key = click.values
    subject: Plan | Run = await click.chat.db.get(Plan, key) if kind == "plan" else await click.chat.db.get(Run, key)
    thread = await click.enter(subject.thread_id, None)
    async with click.chat.db.write() as session:
        if await inbox.claim(session, click.body["trigger_id"]):
            outbox.post(session, thread.id, CardKind.RECORD, **{kind: key})
    await click.answer(say("It is on its way to the thread."))


def _room(count: int) -> int:
    return max(150, min(2000, MODAL_ROOM // max(1, count)))


def _record(record: Sequence[Command], room: int) -> list[Json]:
    return [
        block
        for each in record
        for block in (b.rich(b.code(transcript_of(each, room, 40))), *b.footer(outcome_of(each)))
    ]


async def _show(click: Interaction, blocks: list[Json], download: str) -> None:
    more = b.footer("There is more in the download." if len(blocks) > MAX_BLOCKS else "")
    button = b.actions(b.button("Download in full", "download_record", download))
    await click.show(b.modal("Commands", [*blocks[:MAX_BLOCKS], *more, *button]))
