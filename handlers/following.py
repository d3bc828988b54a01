"""Address it: hands a pull request's news to the coder."""

from slack_bolt.async_app import AsyncApp
from sqlalchemy.ext.asyncio import AsyncSession

from handlers.chat import Chat
from handlers.interactions import Interaction, on_click
from handlers.review import BUSY
from runners.agent.inputs import ATTACHMENT_CHARACTERS, clipped, text_file
from runners.config.settings import Permission
from runners.errors import Problem
from runners.triggers import news
from storage import audit, follows, runs, threads
from storage.models import Card, Follow, Input, Task, Thread


def register(app: AsyncApp, chat: Chat) -> None:
    on_click(app, chat, "address", _address)


async def _address(click: Interaction) -> None:
    card = await click.chat.db.get(Card, int(click.values[0]))
    await click.enter(card.thread_id, Permission.AI_USE)
    async with click.chat.db.write() as session:
        card = await session.get_one(Card, card.id)
        if not card.details.get("needs_work"):
            raise Problem("That button is out of date.", "Reply here to say what you want changed.")
        if card.details.get("addressed_by"):
            return
        thread = await session.get_one(Thread, card.thread_id)
        follow = await session.get_one(Follow, card.details["follow"])
        if follow.state == "open" and follow.branch != thread.branch:
            cause = f"This thread has gone on to `{thread.branch}`, so a new version would not reach that pull request."
            raise Problem(cause, f"Change `{follow.branch}` by hand, or reply here to change the new branch.")
        about = card.details["about"]
        request = Input(thread_id=thread.id, author=click.user, text=news.REQUESTS[about])
        if about == "conflict":
            await _start_merge(session, thread, follow, request)
        else:
            await _hand_over(session, thread, request, f"{about}.txt", news.whole(card.details))
        await follows.set_addressed(session, card, click.user)
        await audit.record_in(session, thread, click.user, "pull_request.addressed", what=about)


async def _hand_over(session: AsyncSession, thread: Thread, request: Input, name: str, text: str) -> None:
    """As an attached file, which the coder gets as untrusted."""
    request.attachments = [await text_file(session, name, text, clipped(text, ATTACHMENT_CHARACTERS))]
    await threads.say(session, thread, request)


async def _start_merge(session: AsyncSession, thread: Thread, follow: Follow, request: Input) -> None:
    """A run that is under way has its files already, so it cannot take this up."""
    if follow.state != "open" or not follow.conflict:
        raise Problem("The pull request has no conflict any more, or is no longer open.")
    session.add(request)
    thread.merging = follow.branch
    if not await runs.start(session, thread, Task.TURN, str(request.author), rebase=True):
        raise Problem(*BUSY)
