"""What a forge tells, in the same words for each. All text in here is untrusted, and not yet masked."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

State = Literal["open", "merged", "closed"]
Verdict = Literal["", "approved", "changes requested"]


@dataclass(frozen=True)
class Reference:
    number: int
    is_pull_request: bool = False
    """Only GitLab counts issues and pull requests apart, as `#1` and `!1`. The others ignore this."""


@dataclass(frozen=True)
class PullRequest:
    number: int
    address: str
    title: str
    body: str
    author: str
    state: State
    head: str
    """The commit."""
    head_branch: str
    head_ref: str
    """What to fetch from the project's own repository to get `head`, also for a fork's."""
    is_from_fork: bool
    target_branch: str
    merge_commit: str | None
    """The commit on the target branch that the merge made or moved it to. None until then."""
    updated_at: datetime
    may_have_comments: bool = True
    """False if the forge says that its conversation is empty."""


@dataclass(frozen=True)
class Comment:
    """A remark in the conversation, a review, or a review's remark on a line."""

    id: str
    """The same after an edit, and unique within the pull request."""
    author: str
    author_id: int
    body: str
    address: str
    created_at: datetime
    path: str = ""
    line: int | None = None
    verdict: Verdict = ""


@dataclass(frozen=True)
class Discussion:
    """An issue or a pull request, with its comments, the oldest first."""

    number: int
    is_pull_request: bool
    address: str
    title: str
    body: str
    author: str
    is_open: bool
    comments: tuple[Comment, ...] = ()


@dataclass(frozen=True)
class Check:
    """The latest attempt of a job or of an outside service."""

    name: str
    state: Literal["running", "passed", "failed", "skipped"]
    address: str = ""
    summary: str = ""
    job: int | None = None
    """The forge's own job, which has a log."""
