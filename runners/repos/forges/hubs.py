"""What GitHub and Gitea have in common: Gitea's API is modelled on GitHub's."""

from abc import abstractmethod
from datetime import datetime
from typing import Any, ClassVar

from runners.repos.forges.api import Api
from runners.repos.forges.client import Refused
from runners.repos.forges.records import Check, Comment, Discussion, PullRequest, Reference, State, Verdict

VERDICTS: dict[str, Verdict] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes requested",
    "REQUEST_CHANGES": "changes requested",
}
NOBODY: Any = {"login": "ghost", "id": 0}


class Hub(Api):
    FOR_PULLS: ClassVar[str]
    FOR_ISSUES: ClassVar[str]
    FOR_LOGS: ClassVar[str]

    @property
    def _repo(self) -> str:
        return f"/repos/{self.path}"

    async def require_answer(self) -> None:
        await self.client.get(f"{self._repo}/pulls", read_pulls, self.FOR_PULLS, {"per_page": 1, "limit": 1})

    async def may_write(self, comment: Comment) -> bool | None:
        try:
            return await self._may_write(comment)
        except Refused as refusal:
            if not refusal.is_absent_or_forbidden:
                raise
            return None

    @abstractmethod
    async def _may_write(self, comment: Comment) -> bool: ...

    async def _pull_request(self, number: int) -> PullRequest:
        return await self.client.get(f"{self._repo}/pulls/{number}", read_pull, self.FOR_PULLS)

    async def _create(self, head: str, base: str, title: str, body: str) -> str:
        request = {"title": title, "head": head, "base": base, "body": body}
        return (await self.client.post(f"{self._repo}/pulls", read_pull, self.FOR_PULLS, request)).address

    async def _discussion(self, reference: Reference) -> Discussion:
        return await self.client.get(f"{self._repo}/issues/{reference.number}", _discussion, self.FOR_ISSUES)

    async def _comment(self, number: int, body: str) -> Comment:
        path = f"{self._repo}/issues/{number}/comments"
        return await self.client.post(path, comment, self.FOR_ISSUES, {"body": body})

    async def _log(self, job: int) -> str:
        return await self.client.end_of(f"{self._repo}/actions/jobs/{job}/logs", self.FOR_LOGS)


def read_pulls(pulls: Any) -> list[PullRequest]:
    return [read_pull(pull) for pull in pulls]


def read_pull(pull: Any) -> PullRequest:
    head, base = pull["head"], pull["base"]
    state: State = "merged" if pull.get("merged_at") else "open" if pull["state"] == "open" else "closed"
    return PullRequest(
        number=int(pull["number"]),
        address=pull["html_url"],
        title=pull["title"],
        body=pull["body"] or "",
        author=(pull["user"] or NOBODY)["login"],
        state=state,
        head=head["sha"],
        # Once the branch is deleted, Gitea keeps its name only in the label.
        head_branch=head["label"] if head["ref"].startswith("refs/pull/") else head["ref"],
        head_ref=f"refs/pull/{int(pull['number'])}/head",
        is_from_fork=not head["repo"] or head["repo"]["id"] != base["repo"]["id"],
        target_branch=base["ref"],
        merge_commit=pull.get("merge_commit_sha") if state == "merged" else None,  # before, it is a trial's
        updated_at=datetime.fromisoformat(pull["updated_at"]),
        may_have_comments=pull.get("comments") != 0,
    )


def comment(said: Any, kind: str = "comment", line: int | None = None) -> Comment:
    author = said["user"] or NOBODY
    return Comment(
        id=f"{kind}-{said['id']}",
        author=author["login"],
        author_id=author["id"],
        body=said["body"] or "",
        address=said["html_url"],
        created_at=datetime.fromisoformat(said.get("submitted_at") or said["created_at"]),
        path=said.get("path") or "",
        line=line,
        verdict=VERDICTS.get(said.get("state"), ""),
    )


def comments(listed: Any) -> list[Comment]:
    return [comment(said) for said in listed]


def review(said: Any) -> Comment | None:
    """None for a draft, and for Gitea's record that a review was asked for."""
    return None if said["state"] in ("PENDING", "REQUEST_REVIEW") else comment(said, "review")


def status(told: Any, state: str, job: int | None = None) -> Check:
    name, address, summary = told["context"], told["target_url"] or "", told["description"] or ""
    if state in ("failure", "error"):
        return Check(name, "failed", address, summary, job)
    if state == "pending":
        return Check(name, "running", address, summary, job)
    return Check(name, "passed" if state == "success" else "skipped", address, summary, job)


def _discussion(issue: Any) -> Discussion:
    return Discussion(
        number=int(issue["number"]),
        is_pull_request=bool(issue.get("pull_request")),
        address=issue["html_url"],
        title=issue["title"],
        body=issue["body"] or "",
        author=(issue["user"] or NOBODY)["login"],
        is_open=issue["state"] == "open",
    )
