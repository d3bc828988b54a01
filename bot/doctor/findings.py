"""What the doctor prints."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

from rich.console import Console
from rich.text import Text

from handlers.slack_client import SLACK_ERRORS, reason_of
from runners import outbound
from runners.errors import Problem
from runners.teams.masking import Masker
from runners.wording import first_few


class Mark(Enum):
    PASSED = "ok  ", "green"
    NOTED = "note", "yellow"
    UNTRIED = "skip", "yellow"
    FAILED = "FAIL", "red"


class Findings:
    def __init__(self, masker: Masker) -> None:
        self.is_brief = False
        """Then passes are only counted, and findings that end in the same advice count as alike."""
        self._masker = masker
        self._console = Console(soft_wrap=True)
        self.spinner = self._console.status("")
        self._counts: Counter[Mark] = Counter()
        self._unlisted = 0
        self._alike: dict[tuple[Mark, str], list[str]] = {}
        """The subjects of findings that are alike. Only the first is printed in full."""

    def passed(self, subject: str, text: str) -> None:
        if self.is_brief:
            self._unlisted += 1
        else:
            self._print(Mark.PASSED, subject, text)

    def noted(self, subject: str, text: str) -> None:
        self._add(Mark.NOTED, subject, text)

    def untried(self, subject: str, text: str) -> None:
        self._add(Mark.UNTRIED, subject, text)

    def failed(self, subject: str, text: str) -> None:
        self._add(Mark.FAILED, subject, text)

    @contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        """A terminal shows what is waited for. Any error is that subject's failure, and the other checks go on."""
        self.spinner.update(Text(f"    {subject}..."))
        try:
            yield
        except Exception as error:
            problem = _as_problem(error)
            self.failed(subject, f"{problem.cause}\n{problem.next_step}".strip())

    def conclude(self, start: str) -> bool:
        for (mark, text), (first, *others) in self._alike.items():
            if others:
                names = ", ".join(others) if mark == Mark.FAILED else first_few(others)
                self._print(mark, f"Like {first}", f"{text}\nAlso: {names}")
        if self._unlisted:
            text = f"{self._unlisted} checks passed. `aval doctor NAME` lists those of one project or server."
            self._print(Mark.PASSED, "Not listed", text)
        failed, untried = self._counts[Mark.FAILED], self._counts[Mark.UNTRIED]
        verdict = f"To mend: {failed}." if failed else "Nothing that was tried failed."
        if untried:
            verdict += f" Not tried: {untried}, marked `skip`."
        if not failed:
            verdict += f" Start with `{start}`."
        self._console.print(Text(f"\n{verdict}"))
        return not failed

    def _add(self, mark: Mark, subject: str, text: str) -> None:
        self._counts[mark] += 1
        shared = text.rpartition("\n")[2] if self.is_brief and mark == Mark.FAILED else text
        subjects = self._alike.setdefault((mark, shared), [])
        if not subjects:
            self._print(mark, subject, text)
        subjects.append(subject)

    def _print(self, mark: Mark, subject: str, text: str) -> None:
        lines = self._masker.mask(text).replace("\n", "\n      ")
        self._console.print(Text.assemble(mark.value, f"  {subject}: {lines}"))


def _as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, SLACK_ERRORS):
        refused = Problem(f"{reason_of(error)}.", "Check the app's scopes, the workspace's settings and the network.")
        return outbound.problem_in(error, "Slack") or refused
    return Problem(f"{type(error).__name__}: {error}")
