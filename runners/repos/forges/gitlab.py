"""GitLab's REST API. It calls a pull request a merge request."""

from collections.abc import AsyncIterator
from datetime import datetime
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from runners.repos.forges.api import RECENT_A_PAGE, Api
from runners.repos.forges.client import Refused
from runners.repos.forges.records import Check, Comment, Discussion, PullRequest, Reference, State, Verdict

NEEDED = "It must name an access token with the `api` scope. A deploy token cannot use the API."
DEVELOPER = 30
STATES: dict[str, State] = {"opened": "open", "locked": "open", "merged": "merged", "closed": "closed"}
VERDICTS: dict[str, Verdict] = {"approved this merge request": "approved", "requested changes": "changes requested"}


class GitLab(Api):
    @property
    def _project(self) -> str:
        return f"/projects/{quote(self.path, safe='')}"

    @property
    def _pulls(self) -> str:
        return f"{self._project}/merge_requests"

    async def require_answer(self) -> None:
        await self.client.get(self._pulls, _pulls, NEEDED, {"per_page": 1})

    async def conversation(self, reference: Reference) -> list[Comment]:
        page = (await self._discussion(reference)).address
        query = {"order_by": "created_at", "sort": "asc"}
        notes = await self.client.every(f"{self._path_of(reference)}/notes", partial(_notes, page), NEEDED, query)
        return [note for note in notes if note]

    async def reviews(self, number: int) -> list[Comment]:
        """They are all in the conversation."""
        return []

    async def may_write(self, comment: Comment) -> bool | None:
        path = f"{self._project}/members/all/{comment.author_id}"
        try:
            return await self.client.get(path, lambda member: int(member["access_level"]) >= DEVELOPER, NEEDED)
        except Refused as refusal:
            if not refusal.is_absent_or_forbidden:
                raise
            return False if refusal.status == HTTPStatus.NOT_FOUND else None

    async def checks(self, commit: str, number: int | None = None) -> list[Check]:
        """A commit's statuses are its jobs and what outside services told."""
        tested = await self._trial_merge(commit, number) if number else None
        found = []
        for each in filter(None, (commit, tested)):
            found += await self.client.every(f"{self._project}/repository/commits/{each}/statuses", _statuses, NEEDED)
        return list({check.name: check for check in sorted(found, key=lambda check: check.job or 0)}.values())

    async def _trial_merge(self, commit: str, number: int) -> str | None:
        """The commit of a merged results pipeline, if the latest is one, and is of this head."""
        try:
            latest = await self.client.get(f"{self._pulls}/{number}/pipelines", _commits, NEEDED, {"per_page": 1})
        except Refused as refusal:
            if refusal.status != HTTPStatus.NOT_FOUND:
                raise
            return None  # the merge request was deleted
        if not latest or latest[0] == commit:
            return None
        path = f"{self._project}/repository/commits/{latest[0]}"
        parents = await self.client.get(path, lambda merge: list(merge["parent_ids"]), NEEDED)
        return latest[0] if commit in parents[1:] else None

    async def _pull_request(self, number: int) -> PullRequest:
        return await self.client.get(f"{self._pulls}/{number}", _pull, NEEDED)

    async def _from_branch(self, branch: str, base: str) -> list[PullRequest]:
        return await self.client.get(self._pulls, _pulls, NEEDED, {"source_branch": branch, "target_branch": base})

    def _latest_first(self) -> AsyncIterator[list[PullRequest]]:
        return self.client.pages(self._pulls, _pulls, NEEDED, {"order_by": "updated_at", "sort": "desc"}, RECENT_A_PAGE)

    async def _create(self, head: str, base: str, title: str, body: str) -> str:
        request = {"title": title, "source_branch": head, "target_branch": base, "description": body}
        return (await self.client.post(self._pulls, _pull, NEEDED, request)).address

    async def _discussion(self, reference: Reference) -> Discussion:
        return await self.client.get(self._path_of(reference), _discussion, NEEDED)

    async def _comment(self, number: int, body: str) -> Comment:
        page = (await self._pull_request(number)).address
        return await self.client.post(f"{self._pulls}/{number}/notes", partial(_note, page), NEEDED, {"body": body})

    async def _log(self, job: int) -> str:
        return await self.client.end_of(f"{self._project}/jobs/{job}/trace", NEEDED)

    def _path_of(self, reference: Reference) -> str:
        listing = self._pulls if reference.is_pull_request else f"{self._project}/issues"
        return f"{listing}/{reference.number}"


def _pulls(page: Any) -> list[PullRequest]:
    return [_pull(pull) for pull in page]


def _pull(pull: Any) -> PullRequest:
    state = STATES[pull["state"]]
    merged_as = pull["merge_commit_sha"] or pull["squash_commit_sha"] or pull["sha"]  # a fast-forward makes none
    return PullRequest(
        number=int(pull["iid"]),
        address=pull["web_url"],
        title=pull["title"],
        body=pull["description"] or "",
        author=pull["author"]["username"],
        state=state,
        head=pull["sha"] or "",
        head_branch=pull["source_branch"],
        head_ref=f"refs/merge-requests/{int(pull['iid'])}/head",
        is_from_fork=pull["source_project_id"] != pull["target_project_id"],
        target_branch=pull["target_branch"],
        merge_commit=merged_as if state == "merged" else None,
        updated_at=datetime.fromisoformat(pull["updated_at"]),
    )


def _discussion(issue: Any) -> Discussion:
    return Discussion(
        number=int(issue["iid"]),
        is_pull_request="source_branch" in issue,
        address=issue["web_url"],
        title=issue["title"],
        body=issue["description"] or "",
        author=issue["author"]["username"],
        is_open=STATES[issue["state"]] == "open",
    )


def _notes(page: str, notes: Any) -> list[Comment | None]:
    return [_note(page, note) if _is_to_be_read(note) else None for note in notes]


def _is_to_be_read(note: Any) -> bool:
    """An internal note is for fewer eyes than a channel, or a pull request that a coder writes from it."""
    if note.get("internal") or note.get("confidential"):  # the second is its older name
        return False
    return not note["system"] or note["body"] in VERDICTS


def _note(page: str, note: Any) -> Comment:
    position = note.get("position") or {}
    return Comment(
        id=f"note-{note['id']}",
        author=note["author"]["username"],
        author_id=int(note["author"]["id"]),
        body="" if note["system"] else note["body"],
        address=f"{page}#note_{note['id']}",
        created_at=datetime.fromisoformat(note["created_at"]),
        path=position.get("new_path") or "",
        line=position.get("new_line") or position.get("old_line"),
        verdict=VERDICTS[note["body"]] if note["system"] else "",
    )


def _commits(pipelines: Any) -> list[str]:
    return [pipeline["sha"] for pipeline in pipelines]


def _statuses(page: Any) -> list[Check]:
    return [_status(told) for told in page]


def _status(told: Any) -> Check:
    name, about = told["name"], (told["target_url"] or "", told["description"] or "", int(told["id"]))
    match told["status"]:
        case "failed" if not told["allow_failure"]:
            return Check(name, "failed", *about)
        case "success":
            return Check(name, "passed", *about)
        case "failed" | "canceled" | "skipped" | "manual":
            return Check(name, "skipped", *about)
    return Check(name, "running", *about)
