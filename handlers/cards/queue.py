"""The card of a thread that waits while another changes its server."""

from handlers.cards import blocks as b
from handlers.cards.blocks import Drawn
from handlers.cards.context import CardContext
from storage.models import Thread


async def card(context: CardContext) -> Drawn:
    details = context.card.details
    holder = await context.session.get_one(Thread, details["holder"])
    if holder.team != context.thread.team:
        whose = "another team's thread"
    elif holder.is_direct or not holder.ts:
        whose = f"a conversation of {b.mention(holder.started_by)}"
    else:
        whose = f"<{context.link(holder.channel, holder.ts)}|the thread> of {b.mention(holder.started_by)}"
    text = f"⏳ Waiting for {whose}, which is changing `{details['server']}`. This goes on when that is done."
    return Drawn(text, [b.section(text)])
