"""The review of somebody's pull request."""

from handlers.cards import blocks as b
from handlers.cards import evidence, screenshots
from handlers.cards.blocks import Drawn, File
from handlers.cards.changeset import MAX_FILES, file_list, files_in_full
from handlers.cards.context import CardContext
from runners.evidence.report import Report
from runners.wording import sendable
from storage import pull_reviews
from storage.models import Json, PullReview, Run


async def card(context: CardContext) -> Drawn:
    session = context.session
    review = await session.get_one(PullReview, context.card.subject)
    run = await session.get_one(Run, review.run_id)
    newest = await pull_reviews.latest(session, review.thread_id)
    report = Report.model_validate(review.report)
    title = f"Review of pull request {review.number} at `{review.head[:7]}`"
    by = f"  by {b.cut(review.author, 100)}" + (", from a fork" if review.is_from_fork else "")
    for most in (MAX_FILES, 0):
        blocks = [
            b.section(f"🔎 *{title}* · {_standing(review, run)}"),
            b.rich(b.paragraph(b.span(b.visible(review.title), bold=True), b.span(by))),
            b.rich(file_list(review.files, most)),
            *evidence.blocks(report),
            *b.footer(_what_was_checked(review)),
            *b.actions(*_buttons(review, is_newest=review is newest)),
        ]
        if b.size(blocks) <= b.MESSAGE_SIZE:
            break
    is_whole = len(review.files) <= most and evidence.fits(report) and not report.failed
    pictures = await screenshots.of_report(context, report, "review")
    text = f"{b.mention(run.requested_by)} {title}: {evidence.in_short(report)}"
    return Drawn(text, blocks, None if is_whole else _details(review, report), pictures=pictures)


def _standing(review: PullReview, run: Run) -> str:
    if review.posted_by:
        posted = f"{'posted' if review.comment else 'being posted'} by {b.mention(review.posted_by)}"
        return f"*Out of date* · {posted}" if review.is_outdated else posted
    return "*Out of date*" if review.is_outdated else f"for {b.mention(run.requested_by)}"


def _what_was_checked(review: PullReview) -> str:
    return f"Commit {review.head}, merged into {b.cut(review.target_branch, 200)} at {review.base[:7]}"


def _buttons(review: PullReview, is_newest: bool) -> list[Json]:
    value = f"{review.thread_id} {review.id}"
    may_post = not review.posted_by and not review.is_outdated
    post = [b.button("Post on the pull request", "post_review", value, "primary")] if may_post else []
    again = [b.button("Review again", "review_again", value)] if is_newest else []
    if review.comment:
        return [*again, b.link_button("View comment", review.comment)]
    return [*post, *again, b.link_button("View pull request", review.address)]


def _details(review: PullReview, report: Report) -> File:
    text = "\n\n".join([_what_was_checked(review), files_in_full(review.files), report.full()])
    name = f"review-{review.head[:7]}.txt"
    return File(name, f"Details of the review of {review.head[:7]}", sendable(f"{text}\n").encode(), "text")
