"""What Aval asks of a forge. Each call raises a Problem if the forge refuses, is down or answers strangely."""

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from http import HTTPStatus

from runners.errors import Problem
from runners.repos.forges.client import Client, Refused
from runners.repos.forges.records import Check, Comment, Discussion, PullRequest, Reference

MAX_TITLE = 250
MAX_BODY = 60_000
RECENT_A_PAGE = 30
MAX_RECENT = 300
ABSENT_BRANCH = "aval-trial-of-rights"
MARKED = re.compile(r"\n<!-- aval:([\w.:-]+) -->\s*\Z")
"""At the very end and unquoted, so that a reply which quotes Aval is not taken for Aval's."""
TERMINAL_CODES = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|section_(?:start|end):\d+:[^\r\n]*\r|[\0-\x08\x0b-\x0c\x0e-\x1f]")
TIME_STAMPS = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z (?:[\da-f]{2}[OE][ +])?", re.MULTILINE)


class Api(ABC):
    def __init__(self, client: Client, path: str) -> None:
        self.client = client
        self.path = path

    async def open_pull_request(self, head: str, base: str, title: str, body: str) -> str:
        """Gives the pull request's web address. Asking twice finds the first one."""
        if found := await self._open_one(head, base):
            return found
        try:
            return await self._create(head, base, title[:MAX_TITLE], body[:MAX_BODY])
        except Problem:
            # Someone else may have been quicker, or only the answer was lost.
            if found := await self._open_one(head, base):
                return found
            raise

    async def confirms_right_to_open(self) -> bool:
        """Asks for a pull request from an absent branch into itself. Raises if the token is refused.

        The request is complete, since GitLab checks the fields first, then the right, and only then the branches.
        Gitea checks the token's scope first. GitHub documents no order, and its 422 may also mean a lack of rights.
        """
        try:
            await self._create(ABSENT_BRANCH, ABSENT_BRANCH, "A trial", "")
        except Refused as refusal:
            if refusal.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
                raise
            return self.client.kind != "github" and refusal.status == HTTPStatus.UNPROCESSABLE_ENTITY
        return False

    async def pull_request(self, number: int) -> PullRequest:
        with self._known(f"pull request {number}"):
            return await self._pull_request(number)

    async def pull_request_of(self, branch: str, base: str) -> PullRequest | None:
        """From the project's own branch into `base`: the open one, or else the newest."""
        found = [each for each in await self._from_branch(branch, base) if not each.is_from_fork]
        best = max(found, key=lambda each: (each.state == "open", each.number), default=None)
        return await self.pull_request(best.number) if best else None

    async def changed_since(self, moment: datetime | None) -> list[PullRequest]:
        """The latest first, until one is older than that time of the forge's, or there are MAX_RECENT."""
        found: list[PullRequest] = []
        async for page in self._latest_first():
            found += page
            if not moment or not page or page[-1].updated_at < moment or len(found) >= MAX_RECENT:
                break
        return found

    async def discussion(self, reference: Reference) -> Discussion:
        with self._known(f"issue or pull request {reference.number}"):
            found = await self._discussion(reference)
        comments = await self.conversation(Reference(found.number, found.is_pull_request))
        if found.is_pull_request:
            comments += await self.reviews(found.number)
        return replace(found, comments=tuple(sorted(comments, key=lambda comment: comment.created_at)))

    async def comment_once(self, number: int, body: str, marker: str) -> str:
        """Comments on a pull request, unless a comment has this marker already. Gives the comment's address."""
        if earlier := await self.marked_comment(number, marker):
            return earlier.address
        return (await self._comment(number, f"{body[:MAX_BODY]}\n\n<!-- aval:{marker} -->")).address

    async def marked_comment(self, number: int, marker: str) -> Comment | None:
        comments = await self.conversation(Reference(number, is_pull_request=True))
        return next((comment for comment in comments if marker_of(comment) == marker), None)

    async def log(self, check: Check) -> str:
        """The end of its log, as plain lines. "" if it has none. Mask it before cutting it shorter."""
        if check.job is None:
            return ""
        try:
            text = await self._log(check.job)
        except Refused as refusal:
            if refusal.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise
            return ""
        lines = TIME_STAMPS.sub("", TERMINAL_CODES.sub("", text)).split("\n")
        return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).strip()

    @abstractmethod
    async def require_answer(self) -> None:
        """Raises unless the token reads this project's pull requests here."""

    @abstractmethod
    async def conversation(self, reference: Reference) -> list[Comment]: ...

    @abstractmethod
    async def reviews(self, number: int) -> list[Comment]:
        """What reviewers said that is not in the conversation: verdicts, and remarks on lines."""

    @abstractmethod
    async def may_write(self, comment: Comment) -> bool | None:
        """Whether its author may push to the repository. None if the forge does not tell this token."""

    @abstractmethod
    async def checks(self, commit: str, number: int | None = None) -> list[Check]:
        """`number` is the pull request whose head this is, since its checks may run on a trial merge."""

    @abstractmethod
    async def _pull_request(self, number: int) -> PullRequest: ...

    @abstractmethod
    async def _from_branch(self, branch: str, base: str) -> list[PullRequest]: ...

    @abstractmethod
    def _latest_first(self) -> AsyncIterator[list[PullRequest]]: ...

    @abstractmethod
    async def _create(self, head: str, base: str, title: str, body: str) -> str: ...

    @abstractmethod
    async def _discussion(self, reference: Reference) -> Discussion: ...

    @abstractmethod
    async def _comment(self, number: int, body: str) -> Comment: ...

    @abstractmethod
    async def _log(self, job: int) -> str: ...

    async def _open_one(self, head: str, base: str) -> str | None:
        found = await self._from_branch(head, base)
        return next((each.address for each in found if each.state == "open" and not each.is_from_fork), None)

    @contextmanager
    def _known(self, what: str) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            if refusal.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise
            cause = f"`{self.path}` has no {what}, or hides it from the project's token."
            raise Refused(HTTPStatus.NOT_FOUND, cause, "Check the number, and the rights of `token_env`.") from None


def marker_of(comment: Comment) -> str | None:
    """What `comment_once` was given, if Aval wrote this."""
    found = MARKED.search(comment.body)
    return found[1] if found else None
