"""Take it to a channel: what waits in a direct message, where no approver can see it, goes on where they can."""

import asyncio
import contextlib

from slack_bolt.async_app import AsyncApp

from handlers import menus
from handlers.cards import blocks as b
from handlers.chat import Chat, say
from handlers.interactions import Interaction, on_click
from runners.errors import Problem
from runners.teams import access
from storage import approvals, inbox, moves
from storage.models import Card, Thread

ALREADY = "This conversation has already been taken to a channel."


def register(app: AsyncApp, chat: Chat) -> None:
    on_click(app, chat, "take_to_channel", _go_on)


async def _go_on(click: Interaction) -> None:
    """Offers the channels, and moves once one is chosen."""
    chat = click.chat
    card_id, chosen = [*click.values, ""][:2]
    card = await chat.db.get(Card, int(card_id))
    thread = await click.enter_to_work(card.thread_id)
    if not thread.is_direct:
        raise Problem(ALREADY)
    if thread.started_by != click.user:
        raise access.Denied("This is somebody else's direct message.")
    async with chat.db.read() as session:
        if not await approvals.is_waiting(session, card):
            raise Problem("That no longer waits for an approval, so nothing was moved.")
    channels = await _channels(click, thread.team)
    if chosen in channels:
        await _move(click, thread, card, chosen)
        return
    menu = b.select("take_to_channel", "Choose a channel", menus.options(channels, f"{card.id} ", chosen))
    warning = "Its members will see your request and this card, and can open the run log. You go on there."
    await click.answer(say(f"Which channel? {warning}", *b.actions(menu)))


async def _channels(click: Interaction, team: str) -> dict[str, str]:
    """The names, by id, of the team's channels that both Aval and the person are in."""
    chat = click.chat
    ours, theirs = await asyncio.gather(_joined(chat, chat.bot_user), _joined(chat, click.user))
    shared = [channel for channel in ours if channel in theirs]
    are_served = await asyncio.gather(*(_serves(click, team, channel) for channel in shared))
    found = {channel: ours[channel] for channel, is_served in zip(shared, are_served, strict=True) if is_served}
    if not found:
        raise Problem(
            f"You and Aval are together in no channel of the team `{team}`.",
            "Join one, or add Aval to it with `/invite @Aval`. Then press the button again.",
        )
    return found


async def _joined(chat: Chat, user: str) -> dict[str, str]:
    return {channel["id"]: f"#{channel['name']}" for channel in await chat.directory.channels_of(user)}


async def _serves(click: Interaction, team: str, channel: str) -> bool:
    with contextlib.suppress(Problem):
        return team in await click.chat.teams_in(channel, click.person)
    return False


async def _move(click: Interaction, thread: Thread, card: Card, channel: str) -> None:
    chat = click.chat
    async with chat.db.write() as session:
        if not await inbox.claim(session, f"move {click.body['container']['message_ts']}"):
            return  # the same menu twice
    opening = f"{b.mention(click.user)} needs an approval on `{thread.target}`, for work begun in a direct message."
    root = await chat.client.chat_postMessage(channel=channel, text=opening)
    async with chat.db.write() as session:
        thread = await session.get_one(Thread, thread.id)
        if not thread.is_direct:
            raise Problem(ALREADY)
        await moves.move(session, thread, card.id, channel, root["ts"], chat.link(channel, root["ts"]))
    await click.answer(say(f"It is in <{chat.link_to(thread)}> now."))
