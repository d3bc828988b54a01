"""A report as a reviewer reads it: the badge, what it means, the ladder, and the findings."""

import re

from handlers.cards import blocks as b
from handlers.cards import upgrade
from runners.evidence import lost_tests
from runners.evidence.profile import NAMES
from runners.evidence.report import CONSISTENT, INSTALLED, LINTED, PARSES, TESTED, Check, Report
from runners.wording import counted, in_words, some
from storage.models import Json

FINDINGS_ROOM, LAST_LINE_ROOM = 1500, 600
MAX_HEADLINES = 3
MARKS = {"passed": "✓", "failed": "✗", "not_checked": "○"}
VERBS = {PARSES: "parse", CONSISTENT: "cross-check", LINTED: "lint", INSTALLED: "install", TESTED: "test"}
UNCHECKED = "Not checked yet"
AFTER_AN_EDIT = (
    "The earlier badge does not hold for edited files. Their checks start by themselves, and the new badge appears "
    "here. If they are stopped or cannot run, press Re-run checks."
)


def blocks(report: Report | None) -> list[Json]:
    if not report:
        return [b.rich(b.lines([[b.span("⚪ "), b.span(UNCHECKED, bold=True)], [b.span(AFTER_AN_EDIT)]]))]
    tests = f" · tests: {b.cut(report.tests, 200)}" if report.tests else ""
    badge = [b.span(f"{_light(report)} "), b.span(report.badge, bold=True), b.span(tests)]
    head = b.lines([badge, [b.span(meaning(report))], [b.span(ladder(report))]])
    findings = b.paragraph(*b.with_code("\n".join(_findings(report))), kind="quote")
    return [b.rich(head, findings), *upgrade.blocks(report.upgrade)]


def in_short(report: Report | None) -> str:
    return f"{_light(report)} {report.badge}" if report else f"⚪ {UNCHECKED}"


def fits(report: Report) -> bool:
    return sorted(_findings(report)) == sorted(_lines(report)) and upgrade.fits(report.upgrade)


def why_to_confirm(report: Report, room: int) -> str:
    """What failed, and what an upgrade loses or opens."""
    if not (effects := [effect for effect in report.effects if effect.needs_confirmation]):
        return what_failed(report, room)
    failed = f"{what_failed(report, room // 2)} " if report.failed else ""
    return failed + upgrade.in_short(effects, room - len(failed))


def what_failed(report: Report, room: int) -> str:
    first, *others = report.failed
    more = f" Also failed: {b.cut(some(check.name for check in others), room // 3)}." if others else ""
    return b.cut(f"{_headlines(report, [first])[0].replace('`', '').rstrip('.')}.", room - len(more)) + more


def may_differ_next_time(report: Report) -> bool:
    """Whether running the checks again can give another result."""
    if report.failed or report.flaky or report.already_failing or (report.upgrade and report.upgrade.remarks()):
        return True
    if report.level == TESTED:
        return report.changed_lines is None
    return not _is_sound_prose(report) and not (_none_ran(report) and report.level == INSTALLED)


def meaning(report: Report) -> str:
    if report.failed:
        names = list(dict.fromkeys(check.name for check in report.failed))
        which = "A check" if len(names) == 1 else f"{len(names)} checks"
        return f"{which} failed, so this change may not work."
    if report.level == TESTED:
        return _meaning_of_tested(report)
    if _is_sound_prose(report):
        return "Only prose changed, and no link to another file is broken."
    if _none_ran(report):
        return "No test runs the changed lines, so the tests do not show that they work."
    if any(check.name == lost_tests.NAME for check in report.checks):
        return "Some existing tests no longer run or check less, so they may not notice what this change breaks."
    undone = [verb for level, verb in VERBS.items() if _status(report, level) == "not_checked"]
    either = in_words(undone).replace(" and ", " or ")
    return f"No check found a fault, but Aval was unable to fully {either} this change."


def ladder(report: Report) -> str:
    return " → ".join(f"{MARKS[_status(report, level)]} {name}" for level, name in NAMES.items())


def _light(report: Report) -> str:
    if report.failed:
        return "🔴"
    if report.is_green:
        return "🟢"
    return "🟡" if report.level >= INSTALLED else "⚪"


def _meaning_of_tested(report: Report) -> str:
    passing = "The tests pass"
    if report.already_failing:
        passing = f"Apart from {counted(len(report.already_failing), 'old failure')}, the tests pass"
    lines = report.changed_lines
    doubts = []
    if lines and lines.missed:
        doubts.append(f"they never ran {counted(lines.missed, 'changed line')}")
    elif not lines or lines.unmeasured:
        doubts.append("it is not known whether they ran all that changed")
    if report.flaky:
        doubts.append(f"{counted(len(report.flaky), 'test')} passed only on a second try")
    if report.failing_otherwise:
        doubts.append(f"the error is now different in {counted(len(report.failing_otherwise), 'old failure')}")
    if report.protected:
        doubts.append(f"no test vouches for {counted(len(report.protected), 'protected file')}")
    if report.effects:
        doubts.append("an upgrade needs a look: see below")
    elif report.upgrade and report.upgrade.unmeasured:
        doubts.append("it is not known what an upgrade does")
    if doubts:
        return f"{passing}, but {in_words(doubts)}."
    if lines and lines.total:
        return f"{passing}, and they ran every changed line of code."
    return f"{passing}, and the change has no new line of code for them to run."


def _is_sound_prose(report: Report) -> bool:
    return report.is_only_prose and report.level == CONSISTENT


def _none_ran(report: Report) -> bool:
    return bool(report.changed_lines and report.changed_lines.none_ran)


def _status(report: Report, level: int) -> str:
    if level <= report.level:
        return "passed"
    statuses = {check.status for check in report.checks if _is_at(check, level)}
    if "failed" in statuses:
        return "failed"
    return "passed" if statuses == {"passed"} and level > report.level + 1 else "not_checked"


def _is_at(check: Check, level: int) -> bool:
    """A check is named after its levels, as in "lint (python)", "existing tests" or "lint and test of a.js"."""
    levels = re.split(r" of | in | \(", check.name)[0]
    return NAMES[level] in levels


def _lines(report: Report) -> list[str]:
    """The upgrade has a block of its own."""
    return report.model_copy(update={"upgrade": None}).lines()


def _findings(report: Report) -> list[str]:
    """What a reviewer must know comes first and shares the room. The other lines get what is left."""
    *lines, last = _lines(report)
    in_the_way = [check for check in report.checks if check.status == "not_checked"]
    foremost = [
        *_headlines(report, report.failed)[:MAX_HEADLINES],
        *[note for note in report.notes if note.startswith("Protected: ")][:MAX_HEADLINES],
        *(report.changed_lines.sentences() if report.changed_lines else []),
        *_headlines(report, in_the_way)[:1],
        *(note for note in report.notes if note.startswith("To reach ")),
    ]
    shown = _sharing(foremost, FINDINGS_ROOM)
    for line in lines:
        if line not in foremost and sum(map(len, shown)) + len(line) <= FINDINGS_ROOM:
            shown.append(line)
    if len(shown) < len(lines):
        shown.append(f"{len(lines) - len(shown):,} more in the details attached above.")
    return [*shown, b.cut(last, LAST_LINE_ROOM)]


def _headlines(report: Report, checks: list[Check]) -> list[str]:
    return Report(base=report.base, tree=report.tree, level=report.level, checks=checks).lines()[:-1]


def _sharing(lines: list[str], room: int) -> list[str]:
    """Only the longest are cut, and all of them to the same length."""
    longest = room
    while sum(min(len(line), longest) for line in lines) > room:
        longest -= 10
    return [b.cut(line, longest) for line in lines]
