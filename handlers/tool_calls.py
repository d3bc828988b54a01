"""The buttons that decide on a coder's call to an MCP server or for a device."""

from slack_bolt.async_app import AsyncApp

from handlers.chat import Chat
from handlers.interactions import Interaction, on_click
from runners.config.settings import Permission
from runners.errors import Problem
from runners.teams import access
from storage import runs, tool_calls
from storage.models import ToolCall, ToolCallState, now


def register(app: AsyncApp, chat: Chat) -> None:
    on_click(app, chat, "allow_call", _decide)
    on_click(app, chat, "deny_call", _decide)


async def _decide(click: Interaction) -> None:
    call = await click.chat.db.get(ToolCall, click.values[0])
    thread = await click.enter(call.thread_id, Permission.AI_USE)
    approved = click.action == "allow_call"
    async with click.chat.db.write() as session:
        if approved:
            await access.require_approver(session, click.chat.settings, thread, click.person)
        call = await session.get_one(ToolCall, call.id)
        if approved and call.state == ToolCallState.WAITING and (await runs.get(session, call.run_id)).owes_answer:
            raise Problem("The coder is reading a reply, and may take this back.", "Press Allow once it has answered.")
        if await tool_calls.decide(session, call, click.user, approved):
            return
        if not call.decided_by and call.expires_at <= now():
            raise Problem("This approval has expired.", "Reply in the thread to have the coder ask again.")
        raise Problem("This call is no longer waiting for a decision.")
