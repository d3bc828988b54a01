"""GitHub's REST API, with its hourly limit and its limit of points a minute."""

import time
from collections import deque

from tests.support.forges.server import Refusal, StandIn, only, stamp
from tests.support.forges.state import PEOPLE, WRITERS, Pull

HOURLY_LIMIT = 5000
POINTS_A_MINUTE = 900
SECONDARY = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
CONCLUSIONS = {"running": None, "passed": "success", "failed": "failure"}
STATUSES = {"running": "pending", "passed": "success", "failed": "failure"}


def user(login):
    return {"login": login, "id": PEOPLE[login]}


def progress(state):
    return {"status": "in_progress" if state == "running" else "completed", "conclusion": CONCLUSIONS[state]}


class GitHub(StandIn):
    KIND, API, HEAD_REF = "github", "/api/v3/repos/acme/{name}", "refs/pull/{}/head"

    def __init__(self, folder):
        super().__init__(folder)
        self.is_fine_grained = False
        self.used = 0
        """Of the hourly limit. A 304 is free."""
        self.points_a_minute = POINTS_A_MINUTE
        self._points = deque()

    def routes(self):
        return [
            ("GET", "/pulls", self._pulls),
            ("POST", "/pulls", self._open),
            ("GET", "/pulls/{number}", self._pull),
            ("GET", "/pulls/{number}/reviews", self._reviews),
            ("GET", "/pulls/{number}/comments", self._on_lines),
            ("GET", "/issues/{number}", self._issue),
            ("GET", "/issues/{number}/comments", self._comments),
            ("POST", "/issues/{number}/comments", self._comment),
            ("GET", "/collaborators/{login}/permission", self._permission),
            ("GET", "/commits/{commit}/status", self._status),
            ("GET", "/commits/{commit}/check-runs", self._check_runs),
            ("GET", "/actions/runs", self._runs),
            ("GET", "/actions/runs/{id}/jobs", self._jobs),
            ("GET", "/actions/jobs/{id}/logs", self.redirect_to_log),
        ]

    def page_of(self, item):
        return f"{self.url}/{item.site.path}/{'pull' if isinstance(item, Pull) else 'issues'}/{item.number}"

    def admit(self, request):
        if self.used >= HOURLY_LIMIT:
            headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + 1800)}
            raise Refusal(403, "API rate limit exceeded", headers)
        if self.wait_seconds:
            raise Refusal(403, SECONDARY, {"retry-after": str(self.wait_seconds)})
        self._points.extend([time.monotonic()] * (1 if request.method == "GET" else 5))
        while self._points[0] < time.monotonic() - 60:
            self._points.popleft()
        if len(self._points) > self.points_a_minute:
            raise Refusal(403, SECONDARY)

    def count(self, response):
        self.used += response.status != 304

    def as_logged(self, job):
        lines = [*job.log.splitlines(), "##[error]Process completed with exit code 1.", "Post job cleanup."]
        return "\ufeff" + "".join(f"2026-01-01T10:00:00.1234567Z {line}\n" for line in lines)

    def _shown(self, pull):
        head_repo = {"id": 2 if pull.is_from_fork else 1}
        return self._common(pull) | {
            "head": {"ref": pull.branch, "label": f"acme:{pull.branch}", "sha": pull.head, "repo": head_repo},
            "base": {"ref": pull.base, "repo": {"id": 1}},
            "merged_at": stamp(pull.updated) if pull.state == "merged" else None,
            "merge_commit_sha": pull.merge_commit or "f" * 40,  # until the merge, that of a trial
        }

    def _common(self, item):
        return {
            "number": item.number,
            "html_url": item.address,
            "title": item.title,
            "body": item.body or None,
            "user": user(item.by),
            "state": "open" if item.state == "open" else "closed",
            "updated_at": stamp(item.updated),
        }

    def _said(self, item, note):
        said = {"id": note.id, "user": user(note.by), "body": note.body, "html_url": f"{item.address}#c{note.id}"}
        if note.verdict:
            return (
                said | {"state": note.verdict} | ({} if note.verdict == "PENDING" else {"submitted_at": stamp(note.at)})
            )
        place = {"path": note.path, "line": note.line, "original_line": note.line} if note.path else {}
        return said | place | {"created_at": stamp(note.at), "author_association": "CONTRIBUTOR"}

    def _pulls(self, request, site):
        only(request, "state", "head", "base", "sort", "direction")
        query = request.query
        found = [
            pull
            for pull in site.pulls
            if query.get("state", "open") in ("all", self._common(pull)["state"])
            and query.get("head") in (None, f"{'fork' if pull.is_from_fork else 'acme'}:{pull.branch}")
            and query.get("base") in (None, pull.base)
        ]
        by_update = query.get("sort") == "updated"
        is_descending = query.get("direction", "asc" if by_update else "desc") == "desc"
        found.sort(key=lambda pull: pull.updated if by_update else pull.number, reverse=is_descending)
        return self.page(request, found, lambda page: [self._shown(pull) for pull in page])

    def _open(self, request, site, body):
        is_taken = any(pull.branch == body["head"] and pull.state == "open" for pull in site.pulls)
        if is_taken or not {body["head"], body["base"]} <= site.repo.branches().keys():
            raise Refusal(422, "Validation Failed")
        return self._shown(site.open(body["head"], body["title"], body["body"], "aval-bot", body["base"]))

    def _pull(self, request, site):
        pull = self.item(request, site, is_pull=True)
        pull.follow_branch(site.repo.branches())
        count = sum(not note.path and not note.verdict for note in pull.notes)
        return self._shown(pull) | {"merged": pull.state == "merged", "mergeable": None, "comments": count}

    def _issue(self, request, site):
        item = self.item(request, site)
        return self._common(item) | ({"pull_request": {"html_url": item.address}} if isinstance(item, Pull) else {})

    def _notes(self, request, item, is_wanted):
        only(request)
        return self.page(request, [self._said(item, note) for note in item.notes if is_wanted(note)])

    def _reviews(self, request, site):
        return self._notes(request, self.item(request, site, is_pull=True), lambda note: note.verdict)

    def _on_lines(self, request, site):
        return self._notes(request, self.item(request, site, is_pull=True), lambda note: note.path)

    def _comments(self, request, site):
        return self._notes(request, self.item(request, site), lambda note: not note.path and not note.verdict)

    def _comment(self, request, site, body):
        item = self.item(request, site)
        if len(body["body"]) > 65536:
            raise Refusal(422, "Body is too long (maximum is 65536 characters)")
        return self._said(item, item.comment(body["body"], "aval-bot"))

    def _permission(self, request, site):
        return {"permission": "write" if request.match_info["login"] in WRITERS else "read"}

    def _status(self, request, site):
        statuses = [
            {"id": job.id, "context": job.name, "state": STATUSES[job.state], "target_url": None, "description": None}
            for job in site.latest_jobs(request.match_info["commit"])
            if job.log is None
        ]
        states = {status["state"] for status in statuses} or {"pending"}
        state = next(each for each in ("failure", "pending", "success") if each in states)
        return self.page(request, statuses, lambda page: {"state": state, "statuses": page})

    def _of_actions(self, site, commit):
        return [job for job in site.latest_jobs(commit) if job.log is not None]

    def _job(self, site, job):
        return {"id": job.id, "name": job.name, "html_url": f"{self.url}/{site.path}/job/{job.id}"} | progress(
            job.state
        )

    def _check_runs(self, request, site):
        if self.is_fine_grained:
            raise Refusal(403, "Resource not accessible by personal access token")
        more = {"app": {"slug": "github-actions"}, "output": {"title": None, "summary": None}}
        runs = [self._job(site, job) | more for job in self._of_actions(site, request.match_info["commit"])]
        return self.page(request, runs, lambda page: {"total_count": len(runs), "check_runs": page})

    def _runs(self, request, site):
        """A commit's jobs are one run, which has the id of the first."""
        only(request, "head_sha")
        jobs, runs = self._of_actions(site, request.query["head_sha"]), []
        if jobs:
            state = next(each for each in ("running", "failed", "passed") if any(job.state == each for job in jobs))
            runs = [self._job(site, jobs[0]) | {"name": "CI", "workflow_id": 7, "event": "push"} | progress(state)]
        return self.page(request, runs, lambda page: {"total_count": len(runs), "workflow_runs": page})

    def _jobs(self, request, site):
        jobs = [self._job(site, job) for job in self._of_actions(site, self.job(request, site).commit)]
        return self.page(request, jobs, lambda page: {"total_count": len(jobs), "jobs": page})
