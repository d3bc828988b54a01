"""The buttons that decide on a plan or on a single command."""

from datetime import timedelta

from slack_bolt.async_app import AsyncApp

from handlers.chat import Chat
from handlers.interactions import Interaction, on_click
from runners.config.settings import Permission
from runners.errors import Problem
from runners.teams import access
from storage import commands, plans
from storage.models import Command, CommandState, Plan, PlanState, Thread, now


def register(app: AsyncApp, chat: Chat) -> None:
    on_click(app, chat, "approve_plan", _approve_plan)
    on_click(app, chat, "reject_plan", _reject_plan)
    on_click(app, chat, "run_command", _decide_command)
    on_click(app, chat, "deny_command", _decide_command)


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
    approved = click.action == "run_command"
    async with click.chat.db.write() as session:
        command = await session.get_one(Command, command.id)
        if approved:
            await access.require_approver(session, settings, thread, click.person)
        if approved and command.level == "destructive":
            server = settings.server(thread.team, thread.target)
            access.require_destructive(settings.team(thread.team), server, click.person)
        if not await commands.decide(session, command, click.user, approved):
            if command.state in (CommandState.WAITING, CommandState.EXPIRED):
                raise Problem("This approval has expired.", "Reply in the thread to have the command proposed again.")
            raise Problem("This command is no longer waiting for a decision.")
