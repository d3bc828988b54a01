"""Brings one card up to date in Slack: record the intent, act, and after a crash look before acting again."""

import hashlib
import json
import logging
from datetime import timedelta

from slack_sdk.errors import SlackApiError

from handlers import cards, uploading
from handlers.cards.blocks import Drawn
from handlers.cards.scene import Scene
from handlers.chat import Chat
from handlers.directory import code_of
from storage import outbox, workflows
from storage.models import Card, Json, Thread, now
from storage.outbox import CardKind, Urgency

log = logging.getLogger(__name__)

EVENT_TYPE = "aval_card"
CLOCK_SLACK = timedelta(minutes=10)
CANNOT_UPDATE = ("message_not_found", "cant_update_message", "edit_window_closed")
MALFORMED = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long")
UNDRAWABLE = "Slack refused to show this card, so nothing on it can be approved. Reply here to ask for a smaller one."


async def send(chat: Chat, card: Card, thread: Thread) -> None:
    services = chat.services
    await chat.require_served(thread)
    async with services.db.read() as session:
        card = await session.get_one(Card, card.id)
        drawn = await cards.draw(Scene(session, services.settings, services.masker, thread, card))
    # The first post may or may not have arrived, before a crash or a cut connection.
    earlier = await _since_attempt(chat, card, thread) if card.attempted_at and not card.ts else []
    if not card.attempted_at:
        async with services.db.write() as session:
            (await session.get_one(Card, card.id)).attempted_at = now()
    if drawn.file:
        await uploading.attach(chat, card, thread, drawn.file)
    ts = card.ts or next((message["ts"] for message in earlier if _is_card(message, card)), None)
    digest = hashlib.sha256(json.dumps([drawn.text, drawn.blocks]).encode()).hexdigest()
    if drawn.blocks and digest != card.digest:
        try:
            ts = await _show(chat, card, thread, ts, drawn)
        except SlackApiError as error:
            if code_of(error) not in MALFORMED:
                raise
            log.exception("card %s (%s) is malformed", card.id, card.kind)
            ts = await _show(chat, card, thread, ts, Drawn(UNDRAWABLE))
    async with services.db.write() as session:
        await outbox.delivered(session, card, ts, digest)
        if card.kind == CardKind.WORKFLOW and not card.ts:
            await workflows.nudge(session, thread.id)


async def _show(chat: Chat, card: Card, thread: Thread, ts: str | None, drawn: Drawn) -> str:
    if ts:
        try:
            await chat.client.chat_update(channel=thread.channel, ts=ts, text=drawn.text, blocks=drawn.blocks)
        except SlackApiError as error:
            if code_of(error) not in CANNOT_UPDATE:
                raise
            if card.urgency == Urgency.BUTTONS:  # someone deleted it, and it has something new to say
                earlier = await _since_attempt(chat, card, thread)  # it may be back already, from a try that was cut
                again = next((each["ts"] for each in earlier if _is_card(each, card) and each["ts"] > ts), None)
                return await _show(chat, card, thread, again, drawn)
        return ts
    posted = await chat.client.chat_postMessage(
        channel=thread.channel,
        thread_ts=thread.ts,
        text=drawn.text,
        blocks=drawn.blocks or None,
        metadata={"event_type": EVENT_TYPE, "event_payload": _tag(card)},
        unfurl_links=False,
        unfurl_media=False,
    )
    return str(posted["ts"])


async def _since_attempt(chat: Chat, card: Card, thread: Thread) -> list[Json]:
    assert card.attempted_at
    oldest = f"{(card.attempted_at - CLOCK_SLACK).timestamp():.0f}"
    wanted: Json = {"channel": thread.channel, "oldest": oldest, "include_all_metadata": True, "limit": 200}
    pages = None
    if thread.ts:
        try:
            pages = await chat.client.conversations_replies(ts=thread.ts, **wanted)
        except SlackApiError as error:
            if code_of(error) != "thread_not_found":  # its first message is gone: posts go to the channel
                raise
    if pages is None:
        pages = await chat.client.conversations_history(**wanted)
    return [message async for page in pages for message in page["messages"]]


def _tag(card: Card) -> Json:
    return {"kind": card.kind, "subject": card.subject}


def _is_card(message: Json, card: Card) -> bool:
    metadata = message.get("metadata", {})
    return bool(metadata.get("event_type") == EVENT_TYPE and metadata.get("event_payload") == _tag(card))
