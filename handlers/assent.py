"""A reply such as "yes, go ahead" approves nothing, so it is pointed to the button."""

import re

from sqlalchemy.ext.asyncio import AsyncSession

from handlers import text
from storage import approvals, entries, outbox
from storage.models import Person, Thread
from storage.outbox import CardKind

ASSENT = re.compile(
    r"(?:(?:yes|yep|yeah|yup|y|ok|okay|sure|fine|agreed|approved?|confirm(?:ed)?|lgtm|proceed|continue"
    r"|go(?: ahead| on| for it)?|(?:let s )?(?:do|run|ship|apply|approve) (?:it|that|this)|(?:looks|sounds) good"
    r"|oui|vas y|allez y|d accord|ja|mach das|sí|si|sim|dale|adelante|да|давай)"
    r"(?: (?:please|now|then|thanks|to me))* ?)+"
)
LONGEST = 80


def is_assent(typed: str) -> bool:
    words = text.words_in(typed).removeprefix("please ").removeprefix("i ")
    return len(typed) <= LONGEST and "?" not in typed and bool(ASSENT.fullmatch(words))


async def point_to_button(session: AsyncSession, thread: Thread, person: Person) -> bool:
    """False if the model should read the reply: nothing waits, or it may answer a question."""
    cards = await approvals.waiting_in(session, thread.id)
    if not cards:
        return False
    outbox.post(session, thread.id, CardKind.POINTER, card=cards[0].id, to=person.id)
    return not await _has_asked(session, thread)


async def _has_asked(session: AsyncSession, thread: Thread) -> bool:
    entry = await entries.newest(session, thread.id)
    ending = entry and entry.ending
    if not ending:
        return False
    return bool(ending["kind"] == "question" or (ending["kind"] == "answer" and "?" in ending["text"]))
