"""GitHub's REST API."""

import time
from collections.abc import AsyncIterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

from runners.repos.forges import hubs
from runners.repos.forges.api import RECENT_A_PAGE
from runners.repos.forges.client import Refused
from runners.repos.forges.records import Check, Comment, PullRequest, Reference

FOR_STATUSES = "It must name a token that may read commit statuses."
ASK_FOR_CHECKS_AGAIN_SECONDS = 3600
FAILURES = ("failure", "timed_out", "startup_failure")


class WorkflowRun(NamedTuple):
    id: int
    workflow: tuple[int, str]
    check: Check


class GitHub(hubs.Hub):
    FOR_PULLS = "It must name a token that may write pull requests."
    FOR_ISSUES = "It must name a token that may read issues and write pull requests."
    FOR_LOGS = "It must name a token that may read Actions."

    async def conversation(self, reference: Reference) -> list[Comment]:
        path = f"{self._repo}/issues/{reference.number}/comments"
        return await self.client.every(path, hubs.comments, self.FOR_ISSUES)

    async def reviews(self, number: int) -> list[Comment]:
        pull = f"{self._repo}/pulls/{number}"
        reviews = await self.client.every(f"{pull}/reviews", lambda page: list(map(hubs.review, page)), self.FOR_PULLS)
        on_lines = await self.client.every(f"{pull}/comments", _on_lines, self.FOR_PULLS)
        return [review for review in reviews if review and (review.body or review.verdict)] + on_lines

    async def _may_write(self, comment: Comment) -> bool:
        """Not by `author_association`, which takes a private member for a stranger, and a reader for a colleague."""
        path = f"{self._repo}/collaborators/{quote(comment.author, safe='')}/permission"
        return await self.client.get(path, lambda told: told["permission"] in ("write", "admin"), self.FOR_PULLS)

    async def checks(self, commit: str, number: int | None = None) -> list[Check]:
        statuses = await self.client.every(f"{self._repo}/commits/{commit}/status", _statuses, FOR_STATUSES)
        return statuses + await self._check_runs(commit)

    async def _check_runs(self, commit: str) -> list[Check]:
        """A fine-grained token cannot be given the right to read checks. It sees those of Actions by another way."""
        refused_at, key = self.client.memory.refused_at, f"{self._repo}/check-runs"
        if key not in refused_at or time.monotonic() - refused_at[key] > ASK_FOR_CHECKS_AGAIN_SECONDS:
            try:
                return await self.client.every(f"{self._repo}/commits/{commit}/check-runs", _check_runs, self.FOR_LOGS)
            except Refused as refusal:
                if refusal.status != HTTPStatus.FORBIDDEN:
                    raise
                refused_at[key] = time.monotonic()  # each refusal counts against the hourly limit
        return await self._jobs_of_actions(commit)

    async def _jobs_of_actions(self, commit: str) -> list[Check]:
        runs = await self.client.every(f"{self._repo}/actions/runs", _runs, self.FOR_LOGS, {"head_sha": commit})
        found = []
        for run in {run.workflow: run for run in sorted(runs, key=lambda run: run.id)}.values():
            jobs = []
            if run.check.state in ("running", "failed"):
                jobs = await self.client.every(f"{self._repo}/actions/runs/{run.id}/jobs", _jobs, self.FOR_LOGS)
            found += jobs or [run.check]
        return found

    async def _from_branch(self, branch: str, base: str) -> list[PullRequest]:
        query = {"head": f"{self.path.partition('/')[0]}:{branch}", "base": base, "state": "all"}
        return await self.client.get(f"{self._repo}/pulls", hubs.read_pulls, self.FOR_PULLS, query)

    def _latest_first(self) -> AsyncIterator[list[PullRequest]]:
        query = {"state": "all", "sort": "updated", "direction": "desc"}
        return self.client.pages(f"{self._repo}/pulls", hubs.read_pulls, self.FOR_PULLS, query, RECENT_A_PAGE)

    async def _log(self, job: int) -> str:
        """After the last error come only the steps that clean up."""
        before, error, after = (await super()._log(job)).rpartition("##[error]")
        return before + error + after.partition("\n")[0] if error else after


def _on_lines(page: Any) -> list[Comment]:
    return [hubs.comment(said, "line", said.get("line") or said.get("original_line")) for said in page]


def _statuses(combined: Any) -> list[Check]:
    return [hubs.status(told, told["state"]) for told in combined["statuses"]]


def _check(run: Any) -> Check:
    name, address = run["name"] or "A workflow", run["html_url"] or ""
    if run["status"] != "completed":
        return Check(name, "running", address)
    if run["conclusion"] in FAILURES:
        return Check(name, "failed", address)
    return Check(name, "passed" if run["conclusion"] == "success" else "skipped", address)


def _check_runs(page: Any) -> list[Check]:
    return [_check_run(run) for run in page["check_runs"]]


def _check_run(run: Any) -> Check:
    summary = "\n".join(filter(None, (run["output"]["title"], run["output"]["summary"])))
    is_job = (run["app"] or {}).get("slug") == "github-actions"
    return replace(_check(run), summary=summary, job=int(run["id"]) if is_job else None)


def _runs(page: Any) -> list[WorkflowRun]:
    return [
        WorkflowRun(int(run["id"]), (run["workflow_id"], run["event"]), _check(run)) for run in page["workflow_runs"]
    ]


def _jobs(page: Any) -> list[Check]:
    return [replace(_check(job), job=int(job["id"])) for job in page["jobs"]]
