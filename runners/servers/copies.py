"""Copies the files that a command edits. That is an order of its own, so that the command can wait if it fails."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from runners.remote.far.copies import MAX_FILES
from runners.remote.orders import Link, NotDelivered, NotRun, Order, OutcomeUnknown, OutOfReach
from runners.remote.result import Result
from storage.models import new_id

# These are the agent's own words, and agents that are enrolled keep them.
_NO_COPY = re.compile(r"^\[aval: (no copy.*?)\]?$", re.MULTILINE)
_OF_FILE = "no copy of {} was kept: "
_IS_FOLDER = _OF_FILE + "it is a folder"
_OF_THE_REST = "no copy was kept of any file after"


class NoCopy(NotRun):
    def __init__(self, missing: list[str]) -> None:
        super().__init__("It was held back, since a file that it edits got no copy.")
        self.missing = "\n".join(missing)


async def make_copies(link: Link, order: Order, edited: list[str], appended: list[str], accepted: str) -> str:
    """Says where the copies are. Raises NoCopy for an edited file that has none, unless `accepted` lists it."""
    try:
        result = await link.run(replace(order, id=new_id(), command=":", keep=(*edited, *appended)))
    except OutOfReach:
        raise
    except OutcomeUnknown as problem:
        raise NotDelivered("The command did not run: the copying of its files was cut short.") from problem
    harmless = _harmless(edited, appended)
    missing = [line for line in _NO_COPY.findall(result.text) if not line.startswith(harmless)]
    if not _without_causes(missing) <= _without_causes(accepted.splitlines()):
        raise NoCopy(missing)
    return " ".join([*kept_copies(result), *(f"As approved, {line}." for line in missing)])


def kept_copies(result: Result) -> list[str]:
    return [f"A copy of {original} is kept at {copy}." for original, copy in result.copies]


def _harmless(edited: list[str], appended: list[str]) -> tuple[str, ...]:
    """How the agent's lines start where nothing is lost for lack of a copy."""
    # `cp file folder` names both `folder` and `folder/./file`, since the text cannot tell which is meant.
    starts = [_IS_FOLDER.format(PurePosixPath(file).parent) for file in edited if "/./" in file]
    starts += map(_OF_FILE.format, appended)
    if len(edited) <= MAX_FILES:
        starts.append(_OF_THE_REST)
    return tuple(starts)


def _without_causes(lines: list[str]) -> set[str]:
    return {line.partition(" was kept: ")[0] for line in lines}
