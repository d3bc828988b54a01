"""Reviews of pull requests, and their posting on the forge."""

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from storage import audit, jobs, outbox
from storage.models import PullReview, Thread
from storage.outbox import CardKind


async def latest(session: AsyncSession, thread_id: str) -> PullReview | None:
    query = select(PullReview).where(PullReview.thread_id == thread_id).order_by(PullReview.created_at.desc())
    return await session.scalar(query.limit(1))


async def add(session: AsyncSession, review: PullReview) -> None:
    if earlier := await latest(session, review.thread_id):
        earlier.is_outdated = True
        await outbox.redraw(session, CardKind.PULL_REVIEW, earlier.id)
    session.add(review)
    await session.flush()
    outbox.post(session, review.thread_id, CardKind.PULL_REVIEW, review.id)


async def ask_to_post(session: AsyncSession, review: PullReview, by: str) -> None:
    """A second click does nothing."""
    if review.posted_by:
        return
    review.posted_by = by
    await jobs.enqueue(session, jobs.Job.POST_REVIEW, review.id)
    await _changed(session, review, "review.approved")


async def posted(session: AsyncSession, review: PullReview, comment: str) -> None:
    if review.posted_by and not review.comment:
        review.comment = comment
        await _changed(session, review, "review.posted", comment=comment)


async def not_posted(session: AsyncSession, review: PullReview, why: str, is_outdated: bool) -> None:
    if review.posted_by and not review.comment:
        outbox.notice(session, review.thread_id, why, to=review.posted_by)
        await _changed(session, review, "review.not_posted", reason=why)
        review.posted_by = None
        review.is_outdated |= is_outdated


async def _changed(session: AsyncSession, review: PullReview, action: str, **details: str) -> None:
    await outbox.redraw(session, CardKind.PULL_REVIEW, review.id)
    thread = await session.get_one(Thread, review.thread_id)
    await audit.record_in(
        session, thread, str(review.posted_by), action, pull_request=review.address, commit=review.head, **details
    )
