"""Strict stand-ins for GitHub and GitLab, written from their API documents. Each serves real git repositories too.

async with GitHub(folder) as forge:
    site = forge.project("web", {"notes.txt": "one"})  # `site.repo` is a `Repo`
    forge.declare(bot, "web")                          # before the bot starts
    pull = site.open("their-branch")                   # or `site.items[1]`, once Aval has opened it
    pull.comment("Rename this", by="reviewer", path="notes.txt", line=1)
    site.check(pull.head, "tests", "failed", log="assert 1 == 2")
    pull.merge()
"""

from tests.support.forges.github import GitHub
from tests.support.forges.gitlab import GitLab
from tests.support.forges.server import TOKEN

__all__ = ["TOKEN", "GitHub", "GitLab"]
