"""GitHub, GitLab and Gitea behind one `Api`. `forge_address.connect` gives a project's."""

from runners.repos.forges.api import Api
from runners.repos.forges.client import Limited, Memory, Refused
from runners.repos.forges.forge import Forge
from runners.repos.forges.records import Check, Comment, Discussion, PullRequest, Reference

__all__ = ["Api", "Check", "Comment", "Discussion", "Forge", "Limited", "Memory", "PullRequest", "Reference", "Refused"]
