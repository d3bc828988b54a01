"""The job behind Post on the pull request."""

import logging

from runners.coding.pull_request_body import inert
from runners.coding.repository import Repository
from runners.coding.reviewing import has_changed
from runners.errors import Problem
from runners.evidence.report import Report
from runners.repos import forge_address
from runners.services import Services
from storage import pull_reviews
from storage.models import PullReview, Thread

log = logging.getLogger(__name__)

MAX_FINDINGS = 60


class _Outdated(Problem):
    pass


async def post(services: Services, review_id: str) -> None:
    review = await services.db.get(PullReview, review_id)
    if review.comment or not review.posted_by:
        return
    thread = await services.db.get(Thread, review.thread_id)
    comment = None
    is_outdated = False
    try:
        comment = await _post(Repository(services, thread), review)
    except _Outdated as outdated:
        why = f"The review was not posted. {outdated}"
        is_outdated = True
    except Problem as problem:
        why = f"The forge did not confirm the comment. {problem} Pressing the button again never posts it twice."
    except Exception:  # the button must work again whatever happened
        log.exception("review %s: posting met a fault", review_id)
        why = f"Aval met a fault of its own. Try again, or look for `{review_id}` in its log."
    async with services.db.write() as session:
        review = await session.get_one(PullReview, review_id)
        if comment:
            await pull_reviews.posted(session, review, comment)
        else:
            await pull_reviews.not_posted(session, review, services.masker.mask(why), is_outdated)


async def _post(repository: Repository, review: PullReview) -> str:
    """Gives the comment's address."""
    marker = f"review:{review.id}"
    async with forge_address.connect(repository.project, repository.origin.token) as api:
        pull = await api.pull_request(review.number)
        if not has_changed(pull, review):
            return await api.comment_once(review.number, _body(review), marker)
        if earlier := await api.marked_comment(review.number, marker):  # an earlier try arrived after all
            return earlier.address
    now = f"is now at `{pull.head[:7]}`" if pull.head != review.head else "now has another target"
    raise _Outdated(f"It is of `{review.head[:7]}`, and the pull request {now}.", "Press **Review again**.")


def _body(review: PullReview) -> str:
    """No log goes out."""
    report = Report.model_validate(review.report)
    tests = [f"Tests: {report.tests}."] if report.tests else []
    *findings, last = (inert(f"- {' '.join(line.split())}") for line in [*tests, *report.lines()])
    heading = f"**Aval's checks: {report.badge}**, for commit {review.head} merged into {review.base}"
    if len(findings) > MAX_FINDINGS:
        findings[MAX_FINDINGS:] = [f"- And {len(findings) - MAX_FINDINGS:,} more, which the Slack thread has."]
    return "\n".join([heading, "", *findings, last])
