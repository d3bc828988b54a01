"""A reply in one of Aval's threads: a change of mode, a replacement file, or the next turn."""

import re

from sqlalchemy.ext.asyncio import AsyncSession

from handlers import attachments, controls, editing, requests, text
from handlers.attachments import Attachment
from handlers.chat import Chat, say
from runners.errors import Problem
from runners.teams import access
from storage import changesets, inbox, threads
from storage.models import Changeset, ChangesetState, Input, Json, Person, Thread

MODE = re.compile(r"mode:? +(\w+)")


async def handle(chat: Chat, key: str, thread: Thread, person: Person, typed: str, files: list[Json]) -> Json | None:
    access.require_in(chat.settings, thread, person, access.USE[thread.kind])
    await chat.require_served(thread)
    requests.check_length(typed)
    fetched, trouble = await attachments.fetch(chat, files)
    async with chat.db.write() as session:
        if not await inbox.handled(session, key):
            return None
        thread = await session.get_one(Thread, thread.id)
        if mode := MODE.fullmatch(text.control_word(typed)):
            await controls.switch_mode(session, thread, mode[1], person.id)
        elif typed or fetched:
            trouble += await _say(session, thread, person, typed, fetched)
    return say("\n\n".join(trouble)) if trouble else None


async def _say(session: AsyncSession, thread: Thread, person: Person, typed: str, files: list[Attachment]) -> list[str]:
    """Gives what the person should know of their files."""
    changeset = await changesets.latest(session, thread.id, ChangesetState.REVIEW) if files else None
    if changeset and (replacements := _replacements(changeset, typed, files)):
        await editing.start_edit(session, changeset, person.id, replacements)
        return []
    stored = [await file.store(session) for file in files]
    await threads.say(session, thread, Input(author=person.id, text=typed, attachments=stored))
    return attachments.say_what_was_masked(files)


def _replacements(changeset: Changeset, typed: str, files: list[Attachment]) -> dict[str, bytes]:
    """The changeset's files that these replace. With any message but a path, they are material for the coder."""
    paths = [file["path"] for file in changeset.snapshot.files]
    if typed:
        return {typed.strip("`"): files[0].exact} if typed.strip("`") in paths and len(files) == 1 else {}
    replacements = {}
    for file in files:
        # Slack turns spaces in a name into underscores.
        alike = [path for path in paths if path.rpartition("/")[2].replace(" ", "_") == file.name.replace(" ", "_")]
        if len(alike) > 1:
            raise Problem(f"Several files are named `{file.name}`.", "Drop it again with its path as the message.")
        if not alike:
            return {}
        replacements[alike[0]] = file.exact
    return replacements
