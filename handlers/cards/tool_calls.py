"""The card of a coder's call that needs approval."""

import json

from handlers.cards import blocks as b
from handlers.cards.blocks import Drawn, File
from handlers.cards.commands import expiry
from handlers.cards.context import CardContext
from storage.models import Json, Run, ToolCall
from storage.models import ToolCallState as State

ROOM = 2500


async def card(context: CardContext) -> Drawn:
    call = await context.session.get_one(ToolCall, context.card.subject)
    arguments = b.visible(json.dumps(call.arguments, ensure_ascii=False, indent=2))
    question = b.paragraph(*b.with_code(b.visible(call.question)))
    shown = b.rich(question, b.code(b.cut(arguments, ROOM)))
    if call.state in (State.WITHDRAWN, State.EXPIRED):
        return Drawn("A coder's call", b.footer(f"▫️ Not made: {b.cut(call.tool, 80)} · {call.remark}"))
    if call.state != State.WAITING:
        return Drawn("A coder's call", [shown, b.context(_outcome(call))])

    run = await context.session.get_one(Run, call.run_id)
    heading = f"✋ {await context.approvers(run.requested_by)} *The coder needs approval*"
    blocks = [b.section(heading), shown, b.rich(b.paragraph(*b.with_code(b.visible(call.reason))))]
    file = None
    if len(arguments) > ROOM:
        file = File("arguments.json", "The whole arguments", arguments.encode(), "json")
        blocks.append(b.context("*The whole arguments are attached above.*"))
    hint = f"After *Deny*, the coder goes on without it · its work is kept · {expiry(call.expires_at)}"
    blocks.append(b.context(hint))
    blocks += await context.replies_since(call.created_at)
    blocks += await context.way_to_approvers()
    blocks += b.actions(*buttons(call))
    return Drawn(heading, blocks, file)


def buttons(call: ToolCall) -> list[Json]:
    return [b.button("Allow", "allow_call", call.id, "primary"), b.button("Deny", "deny_call", call.id)]


def _outcome(call: ToolCall) -> str:
    return f"{'❌ Denied' if call.state == State.DENIED else '✅ Allowed'} by {b.mention(str(call.decided_by))}"
