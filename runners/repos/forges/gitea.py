"""The API of Gitea, and of Forgejo."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote, urljoin

from runners.repos.forges import hubs
from runners.repos.forges.api import RECENT_A_PAGE
from runners.repos.forges.client import Refused
from runners.repos.forges.records import Check, Comment, PullRequest, Reference

JOB_PAGE = re.compile(r"/actions/runs/\d+/jobs/\d+$")
NO_LOG = (
    "Aval cannot find its log: that takes Gitea 1.26, or 1.25 and an owner's token in `token_env`. "
    "To hand it to the coder, attach it to a reply."
)


class Review(NamedTuple):
    id: int
    said: Comment | None
    has_lines: bool


class Gitea(hubs.Hub):
    FOR_PULLS = FOR_LOGS = "It must name a token with the `write:repository` scope."
    FOR_ISSUES = "It must name a token with the `write:issue` scope as well."

    async def conversation(self, reference: Reference) -> list[Comment]:
        """This list has no pages."""
        path = f"{self._repo}/issues/{reference.number}/comments"
        return list(await self.client.get(path, hubs.comments, self.FOR_ISSUES))

    async def reviews(self, number: int) -> list[Comment]:
        path = f"{self._repo}/pulls/{number}/reviews"
        found = []
        for review in await self.client.every(path, _reviews, self.FOR_PULLS):
            if review.said and (review.said.body or review.said.verdict):
                found.append(review.said)
            if review.said and review.has_lines:
                found += await self.client.get(f"{path}/{review.id}/comments", _on_lines, self.FOR_PULLS)
        return found

    async def _may_write(self, comment: Comment) -> bool:
        """By who can be assigned, since Gitea tells a person's permission only to an admin."""
        return comment.author_id in await self.client.get(f"{self._repo}/assignees", _ids, self.FOR_PULLS)

    async def checks(self, commit: str, number: int | None = None) -> list[Check]:
        """The jobs of Actions are among the statuses, with addresses that lack the host."""
        found = await self.client.every(f"{self._repo}/commits/{commit}/status", _statuses, self.FOR_PULLS)
        if not any(check.state == "failed" and JOB_PAGE.search(check.address) for check in found):
            return found
        found = [
            replace(check, address=check.address and urljoin(self.client.api_url, check.address)) for check in found
        ]
        try:
            jobs = await self._jobs(commit)
        except Refused as refusal:
            if not refusal.is_absent_or_forbidden:
                raise
            return [_without_log(check) for check in found]
        return [replace(check, job=jobs.get(_page_of(check.address))) for check in found]

    async def _jobs(self, commit: str) -> dict[str, int]:
        """By the end of its page's address, whose numbers need not be ids."""
        runs = f"{self._repo}/actions/runs"
        found: dict[str, int] = {}
        for run in await self.client.every(runs, _run_ids, self.FOR_LOGS, {"head_sha": commit}):
            found |= dict(await self.client.every(f"{runs}/{run}/jobs", _job_pages, self.FOR_LOGS))
        return found

    async def _from_branch(self, branch: str, base: str) -> list[PullRequest]:
        """Gitea gives only one, and that may be an old one. Then an open one is looked for in the list."""
        path = f"{self._repo}/pulls/{quote(base, safe='')}/{quote(branch)}"
        try:
            found = await self.client.get(path, hubs.read_pull, self.FOR_PULLS)
        except Refused as refusal:
            if refusal.status != HTTPStatus.NOT_FOUND:
                raise
            return []
        if found.state == "open":
            return [found]
        listed = await self.client.every(f"{self._repo}/pulls", hubs.read_pulls, self.FOR_PULLS, {"state": "open"})
        return [found, *(each for each in listed if (each.head_branch, each.target_branch) == (branch, base))]

    def _latest_first(self) -> AsyncIterator[list[PullRequest]]:
        query = {"state": "all", "sort": "recentupdate"}
        return self.client.pages(f"{self._repo}/pulls", hubs.read_pulls, self.FOR_PULLS, query, RECENT_A_PAGE)


def _ids(users: Any) -> set[int]:
    return {int(user["id"]) for user in users}


def _reviews(page: Any) -> list[Review]:
    return [Review(int(said["id"]), hubs.review(said), bool(said["comments_count"])) for said in page]


def _on_lines(listed: Any) -> list[Comment]:
    return [hubs.comment(said, "line", said["position"] or said["original_position"] or None) for said in listed]


def _statuses(combined: Any) -> list[Check]:
    return [hubs.status(told, told["status"]) for told in combined["statuses"] or []]


def _run_ids(page: Any) -> list[int]:
    return [int(run["id"]) for run in page["workflow_runs"] or []]


def _job_pages(page: Any) -> list[tuple[str, int]]:
    return [(_page_of(job["html_url"]), int(job["id"])) for job in page["jobs"] or []]


def _page_of(address: str) -> str:
    return address.rpartition("/actions/runs/")[2]


def _without_log(check: Check) -> Check:
    return replace(check, summary=f"{check.summary}\n{NO_LOG}") if JOB_PAGE.search(check.address) else check
