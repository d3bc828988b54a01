"""Tells `review #12` from a request to a coder that only begins with that word."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from runners.config.settings import Project, Target
from runners.repos import forge_address
from runners.repos.numbers import NUMBER, PULL_REQUEST

REVIEW = re.compile(
    rf"(?:(?P<project>[\w.-]+)(?:@\S+)?[:,]? )??(?P<text>(?:please )?(?:code )?review:? "
    rf"(?:(?:the |this )?{PULL_REQUEST}:? ?)?"
    rf"(?:[#!]?(?P<number>{NUMBER})|(?P<address>https?://\S+))(?:,? please)?[.!]?)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ReviewRequest:
    number: int
    address: str
    project: str
    """As it was typed, in lower case."""
    text: str

    async def is_of(self, project: Target) -> bool:
        return isinstance(project, Project) and bool(await forge_address.references(project, self.address))


def parse(text: str, projects: Sequence[str]) -> ReviewRequest | None:
    """Only if it says nothing but which pull request, and perhaps which project, however that is spelt."""
    if not (found := REVIEW.fullmatch(" ".join(text.split()))):
        return None
    project = (found["project"] or "").lower()
    if project and not difflib.get_close_matches(project, [name.lower() for name in projects]):
        return None  # as in "address review 12"
    if found["number"]:
        return ReviewRequest(int(found["number"]), "", project, found["text"])
    page = forge_address.PAGE.match(found["address"])
    if not page or page["kind"] in ("issues", "work_items") or not int(page["number"]):
        return None
    return ReviewRequest(int(page["number"]), page[0], project, found["text"])
