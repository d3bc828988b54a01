"""What the checks saw. It is stored as JSON with the changeset, so a new field needs a default."""

from typing import Literal

from pydantic import BaseModel

from runners.wording import in_words

BADGES = ("Unverified", "Parses", "Consistent", "Linted", "Installed", "Tested")
PARSES, CONSISTENT, LINTED, INSTALLED, TESTED = range(1, 6)

Status = Literal["passed", "failed", "not_checked"]


class Check(BaseModel):
    name: str
    status: Status
    detail: str
    """One line."""
    output: str = ""
    """Findings, or the end of a log. Masked and capped."""
    repair: str = ""
    """What the coder needs to mend this. Empty unless the failure is the change's to mend."""


class Report(BaseModel):
    base: str
    tree: str
    level: int
    checks: list[Check] = []
    not_checked: list[str] = []
    notes: list[str] = []
    tests: str | None = None
    """Such as "12 passed, 1 skipped". It stands beside the badge at any level."""
    already_failing: list[str] = []
    """Tests that fail on the base too, and were excused."""

    @property
    def badge(self) -> str:
        if self.level == TESTED and self.already_failing:
            return f"{BADGES[TESTED]} ({len(self.already_failing)} already failing on the base)"
        return BADGES[self.level]

    def lines(self) -> list[str]:
        """The short report, as plain text."""
        alike: dict[tuple[Status, str], list[str]] = {}
        for check in self.checks:
            if check.status != "passed":
                alike.setdefault((check.status, check.detail), []).append(check.name)
        trouble = [
            _headline(Check(name=in_words(names), status=status, detail=detail))
            for (status, detail), names in alike.items()
        ]
        return [*trouble, *self.notes, self._last_line()]

    def full(self) -> str:
        head = f"{self.badge}. Tests: {self.tests}." if self.tests else f"{self.badge}."
        checks = (f"{_headline(check)}\n{check.output}".strip() for check in self.checks)
        return "\n\n".join(filter(None, [head, *checks, "\n".join(self.notes), self._last_line()]))

    def for_coder(self) -> str:
        return "\n\n".join(f"{_headline(check)}\n{check.repair}" for check in self.checks if check.repair)

    def _last_line(self) -> str:
        ran = [check for check in self.checks if check.status != "not_checked"]
        checked = ", ".join(check.name + (" (failed)" if check.status == "failed" else "") for check in ran)
        return f"Checked: {checked or 'nothing'}. Not checked: {'; '.join(self.not_checked) or 'nothing else'}."


def _headline(check: Check) -> str:
    return f"{check.name[:1].upper()}{check.name[1:]} {check.status.replace('_', ' ')}: {check.detail}"
