"""One followed pull request: what is new on it, compared with what its thread has been told."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from http import HTTPStatus

from runners.repos import forge_address
from runners.repos.forges import Api, Check, Comment, PullRequest, Reference, Refused
from runners.repos.forges.api import marker_of
from runners.repos.origin import Origin
from runners.services import Services
from runners.triggers import news
from runners.triggers.troubles import Troubles
from storage import follows
from storage.follows import READ_ON_CHANGE, Part
from storage.models import Follow, Json, Thread, now

SETTLING_SECONDS = 90
"""A change is read again for this long. GitHub tells its time in seconds, and GitLab moves it once a minute at most."""


@dataclass(frozen=True)
class Source:
    """What one look at a project reads from."""

    api: Api
    origin: Origin
    troubles: Troubles
    tried: dict[str, tuple[str, str]]
    """For each pull request, the head and the target's commit that were last merged on trial."""


class Followed:
    def __init__(self, services: Services, row: Follow, thread: Thread) -> None:
        self.row = row
        self.thread = thread
        self.number = forge_address.number_in(row.address) or 0
        self._services = services
        self._news: list[Json] = []
        self._missed: set[Part] = set()
        self._stored = self._values()

    @property
    def is_open(self) -> bool:
        return self.row.state == "open"

    @property
    def is_old_and_unread(self) -> bool:
        return bool(self.row.since) and self.row.target is None

    async def note_change(self, updated_at: datetime | None) -> None:
        """With no time, it is not known whether it has changed."""
        if not updated_at or self.row.updated_at != updated_at:
            self.row.updated_at = updated_at
            self.row.noticed_at = now()
            self.row.unread = list(READ_ON_CHANGE)
            await self._save()

    async def read_changes(self, source: Source, is_its_turn: bool) -> None:
        """A part that cannot be read stays unread, also after the merge. In its turn it is read though unchanged."""
        is_settled = now() >= self.row.noticed_at + timedelta(seconds=SETTLING_SECONDS)
        unread = {Part(part) for part in (READ_ON_CHANGE if is_its_turn else self.row.unread)}
        if Part.STATE in unread:
            unread -= await source.troubles.attempt(Part.STATE, partial(self._read_state, source.api)) or set()
        if self.row.target and unread:
            ending, self._news = self._news, []
            unread -= await self._read_comments(source, unread)
            self._news += ending
        if is_settled:
            self.row.unread = [part for part in self.row.unread if part in unread]
        self._missed = unread
        await self._save()

    async def read_branch_and_checks(self, source: Source, usual_base: str | None) -> None:
        """`usual_base` is the project's branch, or None if git could not list the branches."""
        if not self.is_open or not self.row.target:
            return
        is_first_sight = self.row.head is None
        if usual_base:
            await source.troubles.attempt(Part.BRANCH, partial(self._read_branch, source, usual_base))
        if self.row.head:
            await source.troubles.attempt(Part.CHECKS, partial(self._read_checks, source, not is_first_sight))
        if is_first_sight:
            self._news.clear()
        await self._save()

    def suffers_from(self, trouble: str) -> bool:
        """Nobody waits for news of one that has lain still since before Aval followed any."""
        row = self.row
        if row.since and (not row.updated_at or row.updated_at < row.since):
            return False
        return trouble in self._missed if trouble in (Part.CONVERSATION, Part.REVIEWS) else self.is_open

    async def tell_of_trouble(self, key: str, text: str) -> None:
        self.row.troubles = [*self.row.troubles, key]
        self._news.append(news.remark(f"⚠️ {self._services.masker.mask(text)}"))
        await self._save()

    async def forget_troubles(self, keys: Collection[str]) -> None:
        self.row.troubles = [key for key in self.row.troubles if key not in keys]
        await self._save()

    async def _read_state(self, api: Api) -> set[Part]:
        """Gives the parts that need no more reading."""
        row = self.row
        pull = await self._pull_request(api)
        state = pull.state if pull else "gone"
        is_history = bool(row.since and (pull.updated_at < row.since if pull else not row.target))
        if state != row.state:
            row.ended_at = None if state == "open" else pull.updated_at if pull else now()
            if not is_history:
                self._news.append(news.of_state(pull))
        row.state = state
        if pull:
            row.target = pull.target_branch
            row.updated_at = row.updated_at or pull.updated_at
        if not pull or (is_history and state != "open"):
            row.unread = []
            return set(READ_ON_CHANGE)
        return {Part.STATE} if pull.may_have_comments else {Part.STATE, Part.CONVERSATION}

    async def _pull_request(self, api: Api) -> PullRequest | None:
        """None if it is gone. The project's list has just been read, so the token is not at fault."""
        try:
            pull = await api.pull_request(self.number)
        except Refused as refusal:
            if refusal.status != HTTPStatus.NOT_FOUND:
                raise
            return None
        return pull if pull.head_branch == self.row.branch or self.row.repo else None

    async def _read_comments(self, source: Source, unread: set[Part]) -> set[Part]:
        """Gives the parts that it has read and told."""
        api, row = source.api, self.row
        readers: dict[Part, Callable[[], Awaitable[list[Comment]]]] = {
            Part.CONVERSATION: partial(api.conversation, Reference(self.number, is_pull_request=True)),
            Part.REVIEWS: partial(api.reviews, self.number),
        }
        read = {part: await source.troubles.attempt(part, readers[part]) for part in readers if part in unread}
        told = set(row.comments)
        new = [each for found in read.values() for each in found or [] if each.id not in told and self._counts(each)]
        cards = await source.troubles.attempt(Part.REVIEWS, partial(news.of_comments, api, self._services.masker, new))
        if cards is None and new:
            return set()
        self._news += cards or []
        row.comments = [*row.comments, *(comment.id for comment in new)]
        return {part for part, found in read.items() if found is not None}

    def _counts(self, comment: Comment) -> bool:
        return not marker_of(comment) and not (self.row.since and comment.created_at < self.row.since)

    async def _read_branch(self, source: Source, usual_base: str) -> None:
        row, origin = self.row, source.origin
        if origin.branches.get(row.branch, "") != row.head:
            await self._move_to(await _fetched(origin, row.branch), origin)
        pair = row.head or "", origin.branches.get(row.target or "", "")
        if all(pair) and source.tried.get(row.id) != pair:
            await self._try_merging(origin, is_own_base=row.target == (self.thread.base_branch or usual_base))
            if not self._news:  # or it is tried once more, in case that the news is never stored
                source.tried[row.id] = pair

    async def _move_to(self, tip: str, origin: Origin) -> None:
        row = self.row
        if not tip:
            self._news.append(news.of_deletion(row.branch))
        elif row.head and not await origin.mirror.is_ancestor(row.head, tip):
            self._news.append(news.of_force_push(row.branch, row.head, tip))
        row.head = tip
        row.failing = []

    async def _try_merging(self, origin: Origin, is_own_base: bool) -> None:
        row = self.row
        assert row.target
        head = await _fetched(origin, row.branch)
        target = await _fetched(origin, row.target)
        if not head or not target:  # deleted just now
            return
        _, paths = await origin.mirror.merge_commits(target, head)
        # Where the two part is new after each merge, so a conflict that follows one at once is told too.
        fork = await origin.mirror.fork_point(head, target) if paths else None
        if fork and fork != row.conflict:
            self._news.append(news.of_conflict(row.target, paths, is_own_base))
        row.conflict = fork

    async def _read_checks(self, source: Source, tells: bool) -> None:
        row = self.row
        assert row.head and row.target
        checks = await source.api.checks(row.head, self.number)
        failed = {check.name: check for check in checks if check.state == "failed"}
        passed = {check.name for check in checks if check.state == "passed"} - failed.keys()
        new = [check for name, check in failed.items() if name not in row.failing]
        if new and tells:
            on_base = await self._on_base(source)
            masker = self._services.masker
            self._news.append(await news.of_checks(source.api, masker, row.head, new, row.target, on_base))
        row.failing = [name for name in row.failing if name not in passed] + [check.name for check in new]

    async def _on_base(self, source: Source) -> list[Check]:
        commit = source.origin.branches.get(self.row.target or "")
        return await source.api.checks(commit) if commit else []

    async def _save(self) -> None:
        if self._news or self._values() != self._stored:
            async with self._services.db.write() as session:
                await follows.record(session, self.row, self._news)
            self._news = []
            self._stored = self._values()

    def _values(self) -> list[object]:
        return [getattr(self.row, name) for name in Follow.__table__.columns.keys() if name != "listed_to"]  # noqa: SIM118


async def _fetched(origin: Origin, branch: str) -> str:
    """Its commit, or "" if there is no such branch."""
    listed = origin.branches.get(branch, "")
    return listed if not listed or await origin.mirror.has(listed) else await origin.tip(branch)
