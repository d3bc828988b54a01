"""What keeps a project's pull requests from being read, and when that is worth a message."""

import time
from collections import Counter
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import TypeVar

from runners.errors import Problem
from runners.repos.forges import Limited, Refused
from storage.follows import Part

T = TypeVar("T")

PATIENT_LOOKS = 3
"""A forge that is down for fewer is not mentioned."""
MAX_FAILURES_A_LOOK = 3
ASK_AGAIN_SECONDS = 600
"""After a right was refused, since each refusal counts against the token's limit."""
DOWN = "down"
"""The key of whatever may pass by itself. A missing right has that of its part."""
LASTING = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
NAMES = {
    Part.STATE: "pull requests",
    Part.CONVERSATION: "the comments on pull requests",
    Part.REVIEWS: "the reviews of pull requests",
    Part.CHECKS: "the checks of pull requests",
    Part.BRANCH: "the branches of pull requests",
}


class Troubles:
    def __init__(self) -> None:
        self._met: dict[Part, Problem] = {}
        self._failures: Counter[Part] = Counter()
        self._read: set[Part] = set()
        self._forbidden: dict[Part, tuple[float, Problem]] = {}
        self._bad_looks = 0
        """In a row, before this one."""

    @property
    def mended(self) -> set[str]:
        """The keys of the troubles that this look has shown to be over."""
        if Part.STATE in self._met:
            return set()
        parts = {Part.STATE, *self._read} - self._met.keys()
        return {*parts} if self._is_down else {*parts, DOWN}

    @property
    def _is_down(self) -> bool:
        return not all(map(_is_lasting, self._met.values()))

    def begin_look(self) -> None:
        self._bad_looks = self._bad_looks + 1 if self._is_down else 0
        self._met = {}
        self._read.clear()
        self._failures.clear()

    def note(self, part: Part, problem: Problem) -> None:
        self._met[part] = problem
        self._failures[part] += 1

    async def attempt(self, part: Part, read: Callable[[], Awaitable[T]]) -> T | None:
        """None if it failed, or is not worth trying now."""
        if part in self._forbidden and time.monotonic() < self._forbidden[part][0]:
            self.note(part, self._forbidden[part][1])
            return None
        if self._failures[part] >= MAX_FAILURES_A_LOOK:
            return None
        try:
            found = await read()
        except Limited:
            raise
        except Problem as problem:
            if isinstance(problem, Refused) and problem.status == HTTPStatus.FORBIDDEN:
                self._forbidden[part] = time.monotonic() + ASK_AGAIN_SECONDS, problem
            self.note(part, problem)
            return None
        self._read.add(part)
        return found

    def worth_telling(self) -> dict[str, str]:
        """Each text under a key that stays the same for as long as its trouble lasts."""
        met = {Part.STATE: self._met[Part.STATE]} if Part.STATE in self._met else self._met
        found = {}
        for part, problem in met.items():
            cannot = f"Aval cannot read {NAMES[part]} in this project."
            if _is_lasting(problem):
                found[part.value] = f"{cannot} {problem} Aval then tells what was missed."
            elif self._bad_looks + 1 >= PATIENT_LOOKS:
                advice = "Aval keeps trying, and then tells what was missed. If the host is up, run `aval doctor`."
                found[DOWN] = f"{cannot} {problem.cause} {advice}"
        return found


def _is_lasting(problem: Problem) -> bool:
    return isinstance(problem, Refused) and problem.status in LASTING
