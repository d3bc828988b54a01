"""Mentions, direct messages and replies. They are stored before the ack, and read by a job after it."""

import asyncio
import logging
import re
import time
import weakref
from dataclasses import replace
from datetime import timedelta

from slack_bolt.async_app import AsyncApp
from slack_sdk.errors import SlackApiError

from handlers import attachments, lost_threads, replies, requests, stopping, text
from handlers.chat import Chat, say
from handlers.directory import may_pass
from handlers.overview import HELP
from handlers.requests import Held, Request
from runners.errors import Problem
from storage import inbox, threads
from storage.models import Inbound, Json, Person, Thread, now

log = logging.getLogger(__name__)

FROM_PEOPLE = (None, "file_share", "thread_broadcast")
PATIENCE = timedelta(minutes=10)
LATE_SECONDS = 2
GREETINGS = ("", "help", "hi", "hello", "hey")

_reading: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()


def register(app: AsyncApp, chat: Chat) -> None:
    async def on_message(event: Json) -> None:
        await take_in(chat, event)

    app.event("message")(on_message)
    app.event("app_mention")(on_message)


async def take_in(chat: Chat, event: Json) -> None:
    """Stores a message if a person wrote it, and it may be for Aval."""
    if event.get("bot_id") or event.get("subtype") not in FROM_PEOPLE or event.get("user") in (None, chat.bot_user):
        return
    if float(event["ts"]) < (now() - inbox.KEEP).timestamp():
        return  # an edit brings an old mention again, and its claim is gone
    if not _is_addressed(chat, event):
        if "thread_ts" not in event:
            return
        async with chat.db.read() as session:
            is_expected = await inbox.is_expected(session, event["channel"], event["thread_ts"])
        if not is_expected:
            chat.later(lost_threads.answer_if_ours(chat, event))
            return
    async with chat.db.write() as session:
        await inbox.receive(session, event)


async def take_in_replies(chat: Chat, channel: str, thread_ts: str, oldest: str, only_mentions: bool = False) -> None:
    """Reads a thread from Slack. What was taken in before is claimed, so this does nothing twice."""
    async for page in await chat.client.conversations_replies(channel=channel, ts=thread_ts, oldest=oldest):
        for message in page["messages"]:
            event = message | {"channel": channel}
            if event["ts"] != thread_ts and (not only_mentions or _is_addressed(chat, event)):
                await take_in(chat, event)


async def read_messages(chat: Chat, conversation: str) -> None:
    """The job: handles a conversation's stored messages, in the order in which they were said."""
    async with _reading.setdefault(conversation, asyncio.Lock()):
        async with chat.db.read() as session:
            waiting = await inbox.unhandled(session, conversation)
        for inbound in waiting:
            await _read(chat, inbound)


async def _read(chat: Chat, inbound: Inbound) -> None:
    event = inbound.event
    assert event
    async with chat.db.read() as session:
        thread = await threads.at(session, event["channel"], event.get("thread_ts") or event["ts"])
    try:
        answer = await _handle(chat, inbound.key, event, thread)
    except Problem as problem:
        team = thread.team if thread else await chat.team_of(event["channel"])
        answer = await chat.explain(problem, event["user"], team, "message")
    except Exception as error:
        if may_pass(error) and inbound.created_at > now() - PATIENCE:
            raise  # the job tries again
        log.exception("message %s could not be handled", inbound.key)
        answer = say("Aval could not act on your message. Please send it again.")
    async with chat.db.write() as session:
        await inbox.handled(session, inbound.key)
    if answer:
        await chat.whisper(event["channel"], event.get("thread_ts"), event["user"], answer)


async def _handle(chat: Chat, key: str, event: Json, thread: Thread | None) -> Json | None:
    """Acts on one message. Gives what to tell its author in private, if anything."""
    raw = event.get("text", "")
    if (thread and text.is_side_talk(raw, chat.bot_user)) or not (thread or _is_addressed(chat, event)):
        return None
    typed = (await text.restored(re.sub(rf"<@{chat.bot_user}(\|[^>]*)?>[:,]? ?", "", raw), chat.directory)).strip()
    if text.is_bare_thanks(typed) and not event.get("files") and (thread or typed):
        return None
    person = await chat.directory.person(event["user"])
    command = re.match(r"/?(coder|ops)\b:?(?:\s+|$)", typed, re.IGNORECASE) if _is_addressed(chat, event) else None
    kind, rest = (command[1].lower(), typed[command.end() :]) if command else (None, typed)
    if thread and text.control_word(rest) == "stop":
        await stopping.stop_all(chat, key, thread, person)
        return None
    if thread and not _starts_another(chat, thread, kind, rest):
        return await replies.handle(chat, key, thread, person, rest, event.get("files", []))
    if not kind and typed.lower().strip("!.? ") in GREETINGS and not event.get("files") and "thread_ts" not in event:
        return say(HELP)
    return await _start(
        chat, key, event, person, Request(person.id, event["channel"], rest, kind, event.get("thread_ts", event["ts"]))
    )


async def _start(chat: Chat, key: str, event: Json, person: Person, request: Request) -> Json | None:
    await requests.places_for(chat, request, person)  # nothing is fetched for someone who may not ask
    files, trouble = await attachments.fetch(chat, event.get("files", []))
    try:
        if time.time() > float(event["ts"]) + LATE_SECONDS:  # a reply that overtook it was not known to be for Aval
            await take_in_replies(chat, event["channel"], event.get("thread_ts") or event["ts"], event["ts"])
        context, earlier_files = await attachments.earlier_messages(chat, event)
    except SlackApiError as error:
        if may_pass(error):
            raise
        context, earlier_files = "", []
        trouble.append(
            f"Slack did not let Aval read the earlier messages ({error.response['error']}), so it has only yours."
        )
    files += (await attachments.fetch(chat, earlier_files[: attachments.MAX_FILES - len(files)]))[0]
    async with chat.db.write() as session:
        stored = [await file.store(session) for file in files]
    trouble += attachments.say_what_was_masked(files)
    outcome = await requests.consider(chat, replace(request, context=context, attachments=stored), person)
    async with chat.db.write() as session:
        if await inbox.handled(session, key):
            await outcome.commit(session)
    if isinstance(outcome, Held):
        return outcome.message
    return say("\n\n".join(trouble)) if trouble else None


def _is_addressed(chat: Chat, event: Json) -> bool:
    return event["channel"].startswith("D") or chat.bot_user in text.USER.findall(event.get("text", ""))


def _starts_another(chat: Chat, thread: Thread, kind: str | None, rest: str) -> bool:
    """In Aval's own thread, `@Aval ops ...` or another project's name starts a new conversation."""
    if kind != thread.kind:
        return kind is not None
    team = chat.settings.team(thread.team)
    others = {name.lower() for name in (*team.projects, *team.servers)} - {thread.target.lower()}
    return bool(rest) and rest.split()[0].lower() in others
