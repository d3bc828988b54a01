"""What a forge holds, and what people do there."""

import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime

PEOPLE = {"aval-bot": 1, "reviewer": 2, "stranger": 3}
WRITERS = ("aval-bot", "reviewer")
ids = itertools.count(1000)


def now():
    """In whole seconds, as GitHub tells it."""
    return datetime.now(UTC).replace(microsecond=0)


@dataclass
class Note:
    body: str
    by: str
    path: str = ""
    line: int | None = None
    verdict: str = ""
    """Makes it a review: APPROVED, CHANGES_REQUESTED, COMMENTED or PENDING."""
    is_internal: bool = False
    """Only GitLab has those."""
    id: int = field(default_factory=ids.__next__)
    at: datetime = field(default_factory=now)


@dataclass
class Job:
    commit: str
    name: str
    state: str
    """running, passed or failed."""
    log: str | None
    """None for the status that an outside service posts."""
    id: int = field(default_factory=ids.__next__)


@dataclass
class Issue:
    site: "Site"
    number: int
    title: str
    body: str
    by: str
    state: str = "open"
    notes: list = field(default_factory=list)
    updated: datetime = field(default_factory=now)

    @property
    def address(self):
        return self.site.forge.page_of(self)

    def comment(self, body, by="reviewer", unlisted=False, **more):
        """GitLab moves the time once a minute at most, and GitHub does not promise to."""
        self.notes.append(Note(body, by, **more))
        self.updated = self.updated if unlisted else now()
        return self.notes[-1]

    def edit(self, note, body):
        note.body, self.updated = body, now()

    def close(self):
        self.state, self.updated = "closed", now()

    def reopen(self):
        self.state, self.updated = "open", now()


@dataclass
class Pull(Issue):
    branch: str = ""
    base: str = ""
    head: str = ""
    is_from_fork: bool = False
    merge_commit: str | None = None

    def follow_branch(self, branches):
        tip = branches.get(self.branch, self.head) if self.state == "open" and not self.is_from_fork else self.head
        if tip != self.head:
            self.head, self.updated = tip, now()
            self.site.repo.git("update-ref", self.site.forge.HEAD_REF.format(self.number), tip)

    def merge(self, squash=False):
        repo = self.site.repo
        self.follow_branch(repo.branches())
        parents = ["-p", self.base] if squash else ["-p", self.base, "-p", self.head]
        tree = repo.text("merge-tree", "--write-tree", self.base, self.head)
        self.merge_commit = repo.text("commit-tree", tree, *parents, "-m", self.title)
        repo.git("update-ref", f"refs/heads/{self.base}", self.merge_commit)
        self.state, self.updated = "merged", now()
        return self.merge_commit


class Site:
    """One project on a forge."""

    def __init__(self, forge, name, repo):
        self.forge, self.name, self.repo = forge, name, repo
        self.path = f"acme/{name}"
        self.items, self.jobs = {}, []
        """Issues and pull requests, by number."""

    @property
    def pulls(self):
        return [item for item in self.items.values() if isinstance(item, Pull)]

    def issue(self, title, body="", by="reviewer"):
        number = len(self.items) + 1
        self.items[number] = Issue(self, number, title, body, by)
        return self.items[number]

    def open(self, branch, title="A change", body="", by="reviewer", base=None, fork=False):
        """With `fork`, the branch leaves this repository, and only the pull request's ref leads to its commit."""
        number = len(self.items) + 1
        pull = self.items[number] = Pull(self, number, title, body, by, branch=branch, base=base or self.repo.branch)
        pull.follow_branch(self.repo.branches())
        if fork:
            pull.is_from_fork = True
            self.repo.git("update-ref", "-d", f"refs/heads/{branch}")
        return pull

    def check(self, commit, name, state, log=None):
        """A second one of a name is a re-run."""
        self.jobs.append(Job(commit, name, state, log))

    def latest_jobs(self, commit):
        return list({job.name: job for job in self.jobs if job.commit == commit}.values())

    def follow_branches(self):
        branches = self.repo.branches()
        for pull in self.pulls:
            pull.follow_branch(branches)
