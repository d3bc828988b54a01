"""GitLab's REST API. Issues and merge requests share their numbers here, but each has only its own path."""

from tests.support.forges.server import Refusal, StandIn, only, stamp
from tests.support.forges.state import PEOPLE, WRITERS, Pull

STATES = {"open": "opened", "closed": "closed", "merged": "merged"}
STATUSES = {"running": "running", "passed": "success", "failed": "failed"}
SYSTEM_NOTES = {"APPROVED": "approved this merge request", "CHANGES_REQUESTED": "requested changes"}


def user(name):
    return {"username": name, "id": PEOPLE[name]}


class GitLab(StandIn):
    KIND, API, HEAD_REF = "gitlab", "/api/v4/projects/{group:acme%2F}{name}", "refs/merge-requests/{}/head"
    USUAL_PAGE = 20

    def routes(self):
        return [
            ("GET", "/merge_requests", self._pulls),
            ("POST", "/merge_requests", self._open),
            ("GET", "/merge_requests/{number}", self._pull),
            ("GET", "/merge_requests/{number}/pipelines", self._pipelines),
            ("GET", "/issues/{number}", lambda request, site: self._common(self.item(request, site, is_pull=False))),
            ("GET", "/{kind:issues|merge_requests}/{number}/notes", self._notes),
            ("POST", "/merge_requests/{number}/notes", self._comment),
            ("GET", "/members/all/{id}", self._member),
            ("GET", "/repository/commits/{commit}", self._commit),
            ("GET", "/repository/commits/{commit}/statuses", self._statuses),
            ("GET", "/jobs/{id}/trace", self.redirect_to_log),
        ]

    def page_of(self, item):
        return f"{self.url}/{item.site.path}/-/{'merge_requests' if isinstance(item, Pull) else 'issues'}/{item.number}"

    def admit(self, request):
        if self.wait_seconds:
            raise Refusal(429, "Retry later", {"Retry-After": str(self.wait_seconds)})

    def as_logged(self, job):
        opening = "\x1b[0Ksection_start:1767261600:step_script\r\x1b[0K\x1b[36;1mExecuting\x1b[0;m\n"
        return f"{opening}{job.log}\nsection_end:1767261601:step_script\r\x1b[0K\x1b[31;1mERROR: Job failed\x1b[0;m\n"

    def _common(self, item):
        return {
            "iid": item.number,
            "web_url": item.address,
            "title": item.title,
            "description": item.body or None,
            "author": user(item.by),
            "state": STATES[item.state],
            "updated_at": stamp(item.updated).replace("Z", ".000Z"),
        }

    def _shown(self, pull):
        return self._common(pull) | {
            "sha": pull.head,
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "source_project_id": 2 if pull.is_from_fork else 1,
            "target_project_id": 1,
            "merge_commit_sha": pull.merge_commit,
            "squash_commit_sha": None,
            "has_conflicts": False,
            "detailed_merge_status": "checking",
        }

    def _pulls(self, request, site):
        only(request, "state", "source_branch", "target_branch", "order_by", "sort")
        query = request.query
        found = [
            pull
            for pull in site.pulls
            if query.get("state", "all") in ("all", STATES[pull.state])
            and query.get("source_branch") in (None, pull.branch)
            and query.get("target_branch") in (None, pull.base)
        ]
        by_update = query.get("order_by") == "updated_at"
        found.sort(key=lambda pull: pull.updated if by_update else pull.number, reverse=query.get("sort") != "asc")
        return self.page(request, found, lambda page: [self._shown(pull) for pull in page])

    def _open(self, request, site, body):
        branch, base = body["source_branch"], body["target_branch"]
        if branch == base:
            raise Refusal(422, "You can't use same project/branch for source and target")
        if any(pull.branch == branch and pull.state == "open" for pull in site.pulls):
            raise Refusal(409, "Another open merge request already exists for this source branch")
        return self._shown(site.open(branch, body["title"], body["description"], "aval-bot", base))

    def _pull(self, request, site):
        pull = self.item(request, site, is_pull=True)
        pull.follow_branch(site.repo.branches())
        return self._shown(pull)

    def _said(self, note, system=None):
        said = {"id": note.id, "author": user(note.by), "created_at": stamp(note.at), "system": bool(system)}
        said |= {"internal": note.is_internal, "confidential": note.is_internal}
        place = {"position": {"new_path": note.path, "new_line": note.line, "old_line": None}} if note.path else {}
        return said | place | ({"id": -note.id, "body": system} if system else {"body": note.body})

    def _notes(self, request, site):
        only(request, "order_by", "sort")
        item = self.item(request, site, is_pull=request.match_info["kind"] == "merge_requests")
        notes = []
        for note in item.notes:
            if note.body and note.verdict != "PENDING":
                notes.append(self._said(note))
            notes.append(self._said(note, SYSTEM_NOTES.get(note.verdict, "changed the description")))
        return self.page(request, notes if request.query.get("sort") == "asc" else notes[::-1])

    def _comment(self, request, site, body):
        return self._said(self.item(request, site, is_pull=True).comment(body["body"], "aval-bot"))

    def _member(self, request, site):
        if int(request.match_info["id"]) not in [PEOPLE[name] for name in WRITERS]:
            raise Refusal(404, "404 Not found")
        return {"access_level": 30}

    def _pipelines(self, request, site):
        """A job on a commit that merges the head in is that of a merged results pipeline."""
        pull = self.item(request, site, is_pull=True)
        commits = dict.fromkeys(job.commit for job in reversed(site.jobs))
        found = [each for each in commits if each == pull.head or pull.head in self._parents(site, each)[1:]]
        return self.page(request, [{"sha": commit} for commit in found])

    def _parents(self, site, commit):
        return site.repo.text("rev-parse", f"{commit}^@").split()

    def _commit(self, request, site):
        return {"parent_ids": self._parents(site, request.match_info["commit"])}

    def _statuses(self, request, site):
        only(request)
        plain = {"allow_failure": False, "description": None}
        statuses = [
            plain | {"id": job.id, "name": job.name, "status": STATUSES[job.state], "target_url": None}
            for job in site.latest_jobs(request.match_info["commit"])
        ]
        return self.page(request, statuses)
