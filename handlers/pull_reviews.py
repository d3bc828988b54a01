"""The buttons under the review of a pull request."""

from slack_bolt.async_app import AsyncApp
from sqlalchemy.ext.asyncio import AsyncSession

from handlers.chat import Chat
from handlers.interactions import Interaction, on_click
from runners.config.settings import Permission
from runners.errors import Problem
from storage import pull_reviews, runs
from storage.models import PullReview, Task


def register(app: AsyncApp, chat: Chat) -> None:
    on_click(app, chat, "post_review", _post)
    on_click(app, chat, "review_again", _again)


async def _post(click: Interaction) -> None:
    await click.enter(click.values[0], Permission.AI_COMMIT)
    async with click.chat.db.write() as session:
        review = await _newest(session, click)
        if review.is_outdated:
            raise Problem("The pull request has changed since that review.", "Press **Review again**.")
        await pull_reviews.ask_to_post(session, review, click.user)


async def _again(click: Interaction) -> None:
    thread = await click.enter(click.values[0], Permission.AI_USE)
    async with click.chat.db.write() as session:
        await _newest(session, click)
        if not await runs.start(session, thread, Task.REVIEW, click.user, again=True):
            raise Problem("It is being reviewed now.", "A new card follows when that ends.")


async def _newest(session: AsyncSession, click: Interaction) -> PullReview:
    thread_id, review_id = click.values
    review = await pull_reviews.latest(session, thread_id)
    if not review or review.id != review_id:
        raise Problem("That review was superseded.", "Use the newest card in this thread.")
    return review
