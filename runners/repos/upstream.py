"""What a clone knows of the repository that it came from. It is noted in the mirror's folder."""

import json
import re
from dataclasses import asdict, dataclass

from runners.repos.mirror import Mirror

TAGS = "refs/origin-tags"
"""Where a mirror has the origin's tags. In refs/tags, one called `HEAD` would make that name ambiguous."""
NOTE = "upstream.json"


@dataclass(frozen=True)
class Upstream:
    branch: str = "main"
    address: str = ""
    tags: str = ""
    """A digest of the origin's tags, as they were last fetched."""

    @classmethod
    def of(cls, mirror: Mirror) -> "Upstream":
        try:
            return cls(**json.loads((mirror.folder / NOTE).read_text()))
        except (FileNotFoundError, ValueError):
            return cls()

    def note_in(self, mirror: Mirror) -> None:
        if self != Upstream.of(mirror):
            (mirror.folder / NOTE).write_text(json.dumps(asdict(self)))


def without_login(address: str) -> str:
    """A token may stand in place of the user's name, or in a query."""
    return re.sub(r"^(https?://)(?:[^/]*@)?([^?#]*).*", r"\1\2", address)
