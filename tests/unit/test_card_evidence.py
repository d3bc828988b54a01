"""What a card says of each kind of report."""

import pytest

from handlers.cards import evidence
from runners.evidence.report import ChangedLines, Check, Report

ALL = ChangedLines(total=4)
SOME = ChangedLines(total=4, missed=1, never_ran=["a.py:7"])
NO_TOOL = Check(name="lint", status="not_checked", detail="ruff is missing")
FAILED = Check(name="test (python)", status="failed", detail="1 new failure: test_add")
INSTALLS = Check(name="install", status="passed", detail="")


def report(level=5, **fields):
    return Report(base="b", tree="t", level=level, **fields)


@pytest.mark.parametrize(
    ("given", "light", "says", "offers_rerun"),
    [
        (report(changed_lines=ALL), "🟢", "ran every changed line", False),
        (report(changed_lines=ChangedLines()), "🟢", "no new line of code", False),
        (report(changed_lines=ALL, already_failing=["t"]), "🟢", "Apart from 1 old failure", True),
        (report(changed_lines=ALL, already_failing=["t"], failing_otherwise=["t"]), "🟡", "now different", True),
        (report(changed_lines=SOME), "🟡", "never ran 1 changed line", False),
        (report(changed_lines=ChangedLines(unmeasured=["a.sql"])), "🟡", "not known whether", False),
        (report(), "🟡", "not known whether", True),
        (report(changed_lines=ALL, flaky=["t"]), "🟡", "only on a second try", True),
        (report(4, changed_lines=ChangedLines(total=2, missed=2)), "🟡", "No test runs the changed lines", False),
        (report(2, is_only_prose=True), "⚪", "Only prose changed", False),
        (report(2, checks=[NO_TOOL]), "⚪", "unable to fully lint, install or test", True),
        (report(4, checks=[FAILED]), "🔴", "A check failed", True),
    ],
)
def test_the_light_the_meaning_and_the_offer_to_run_again(given, light, says, offers_rerun):
    [block] = evidence.blocks(given)
    spans = [span["text"] for span in block["elements"][0]["elements"]]
    assert spans[:2] == [f"{light} ", given.badge] and says in spans[3]
    assert evidence.may_differ_next_time(given) == offers_rerun and evidence.fits(given)


def test_the_ladder_shows_the_levels_above_the_badge_too():
    given = report(2, checks=[NO_TOOL, INSTALLS, FAILED])
    assert evidence.ladder(given) == "✓ parse → ✓ consistency → ○ lint → ✓ install → ✗ test"


def test_what_matters_most_is_kept_when_room_is_short():
    noise = [Check(name=f"lint ({n})", status="not_checked", detail=f"{n} " * 300) for n in range(9)]
    notes = [*(f"note {n} " * 80 for n in range(9)), "To reach Linted: install ruff."]
    given = report(2, checks=[*noise, FAILED], notes=notes, changed_lines=SOME)
    shown = str(evidence.blocks(given))
    assert all(text in shown for text in ("test_add", "a.py:7", "To reach Linted", "more in the details", "Checked: "))
    assert len(shown) < 3000 and not evidence.fits(given)
