"""What the checks saw. It is stored as JSON with the changeset, so a new field needs a default."""

from typing import Literal

from pydantic import BaseModel

from runners.wording import counted, in_words, some

BADGES = ("Unverified", "Parses", "Consistent", "Linted", "Installed", "Tested")
PARSES, CONSISTENT, LINTED, INSTALLED, TESTED = range(1, 6)

Status = Literal["passed", "failed", "not_checked"]
EffectKind = Literal["loss", "break", "access", "unapplied"]
EFFECTS: dict[EffectKind, str] = {
    "loss": "Data lost or converted",
    "break": "Real rows may break it",
    "access": "Access gained",
    "unapplied": "Not applied",
}


class Check(BaseModel):
    name: str
    status: Status
    detail: str
    """One line."""
    output: str = ""
    """Findings, or the end of a log. Masked and capped."""
    repair: str = ""
    """What the coder needs to mend this. Empty unless the failure is the change's to mend."""


class ChangedLines(BaseModel):
    """Which of the change's executable lines the tests ran."""

    total: int = 0
    missed: int = 0
    never_ran: list[str] = []
    """The first of the missed ones, as `path:line` or `path:first-last`."""
    unmeasured: list[str] = []
    """Changed files of which it is not known whether a test ran them."""

    @property
    def none_ran(self) -> bool:
        return 0 < self.total == self.missed

    def sentences(self) -> list[str]:
        said = []
        if self.total:
            said.append(f"The tests ran {self.total - self.missed:,} of {counted(self.total, 'changed line')}.")
        if self.never_ran:
            said.append(f"Changed lines that never ran: {some(self.never_ran, 8)}.")
        if self.unmeasured:
            said.append(f"Changed lines not measured: {some(self.unmeasured, 3)}.")
        return said


class Effect(BaseModel):
    """One finding of what an upgrade does."""

    kind: EffectKind
    model: str
    """Or the route or module, where no model is concerned."""
    field: str = ""
    text: str
    is_for_outsiders: bool = False
    rows: str = ""
    """Such as "3 of 40 rows", from a rehearsal."""
    table: str = ""
    query: str = ""
    """For a rehearsal: SQL that counts the table's affected rows."""

    @property
    def needs_confirmation(self) -> bool:
        return self.kind == "loss" or self.is_for_outsiders

    @property
    def subject(self) -> str:
        return f"{self.model}.{self.field}" if self.field else self.model

    @property
    def detail(self) -> str:
        return f"{self.text}. In the dump: {self.rows}." if self.rows else f"{self.text}."

    def __str__(self) -> str:
        return f"{EFFECTS[self.kind]}: `{self.subject}`: {self.detail}"


class Upgrade(BaseModel):
    """What an upgrade of the changed Odoo modules does."""

    effects: list[Effect] = []
    unmeasured: str = ""
    """Why there may be more."""
    rehearsal: str = ""
    """How it went on the project's dump, or why none ran."""
    tables: dict[str, str] = {}
    """For a rehearsal: the tables that should lose no row, by model."""

    def remarks(self) -> list[str]:
        unmeasured = self.unmeasured and f"What an upgrade does was not fully measured: {self.unmeasured}."
        return [remark for remark in (unmeasured, self.rehearsal) if remark]

    def lines(self) -> list[str]:
        return [*map(str, self.effects), *self.remarks()]


class Screenshot(BaseModel):
    title: str
    blob: str
    format: str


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
    failing_otherwise: list[str] = []
    """Those of them that fail with another error than on the base."""
    flaky: list[str] = []
    """Tests that failed, and passed when they were run again."""
    changed_lines: ChangedLines | None = None
    """None where no test ran, and in reports from before lines were measured."""
    upgrade: Upgrade | None = None
    """None unless Odoo installed the change."""
    screenshots: list[Screenshot] = []
    protected: list[str] = []
    """Changed files that the path policy would refuse. Only a pull request under review can have any."""
    is_only_prose: bool = False
    is_of_a_change: bool = True
    """False for a whole folder, whose badge does not depend on the lines that ran."""

    @property
    def badge(self) -> str:
        remarks = self._doubts() if self.level == TESTED else []
        if self.level == TESTED and self.already_failing:
            remarks.append(f"{len(self.already_failing)} already failing on the base")
        return f"{BADGES[self.level]} ({'; '.join(remarks)})" if remarks else BADGES[self.level]

    @property
    def is_green(self) -> bool:
        return self.level == TESTED and not self._doubts()

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.status == "failed"]

    @property
    def effects(self) -> list[Effect]:
        return self.upgrade.effects if self.upgrade else []

    @property
    def needs_confirmation(self) -> bool:
        return bool(self.failed) or any(effect.needs_confirmation for effect in self.effects)

    def _doubts(self) -> list[str]:
        doubts = []
        lines = self.changed_lines
        if self.is_of_a_change and lines and lines.missed:
            doubts.append(f"{lines.missed:,} of {counted(lines.total, 'changed line')} never ran")
        elif self.is_of_a_change and (lines is None or lines.unmeasured):
            doubts.append("changed lines not measured")
        if self.flaky:
            doubts.append(f"{len(self.flaky)} flaky")
        if self.failing_otherwise:
            doubts.append(f"{len(self.failing_otherwise)} failing in a new way")
        if self.protected:
            doubts.append(f"changes {counted(len(self.protected), 'protected file')}")
        if self.effects:
            doubts.append(counted(len(self.effects), "upgrade finding"))
        elif self.upgrade and self.upgrade.unmeasured:
            doubts.append("upgrade not measured")
        return doubts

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
        return [*trouble, *self._remarks(), self._last_line()]

    def full(self) -> str:
        head = f"{self.badge}. Tests: {self.tests}." if self.tests else f"{self.badge}."
        checks = (f"{_headline(check)}\n{check.output}".strip() for check in self.checks)
        return "\n\n".join(filter(None, [head, *checks, "\n".join(self._remarks()), self._last_line()]))

    def for_coder(self) -> str:
        return "\n\n".join(f"{_headline(check)}\n{check.repair}" for check in self.checks if check.repair)

    def _remarks(self) -> list[str]:
        lines = self.changed_lines.sentences() if self.changed_lines else []
        return [*(self.upgrade.lines() if self.upgrade else ()), *lines, *self.notes]

    def _last_line(self) -> str:
        ran = [check for check in self.checks if check.status != "not_checked"]
        checked = ", ".join(check.name + (" (failed)" if check.status == "failed" else "") for check in ran)
        return f"Checked: {checked or 'nothing'}. Not checked: {'; '.join(self.not_checked) or 'nothing else'}."


def _headline(check: Check) -> str:
    return f"{check.name[:1].upper()}{check.name[1:]} {check.status.replace('_', ' ')}: {check.detail}"
