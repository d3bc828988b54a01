"""What tools print, and the verdicts drawn from it."""

import json

import pytest

from runners.evidence.judging import Judge, tally
from runners.evidence.outcome import Outcome, interpret
from runners.evidence.profile import Step
from runners.evidence.report import INSTALLED, LINTED, TESTED
from runners.evidence.results import Case
from runners.remote.result import Result

PATHS = {"a.js", "a.py", "b.py", "src/a.rs", ".eslintrc", "shop/__init__.py"}
RULE = "-" * 70
# In each, one test passes, one is skipped, and one fails with "boom".
RUNNERS = {
    "a.py::breaks": "FAILED a.py::breaks - boom\n1 failed, 1 passed, 1 skipped in 0.02s\n",
    "a.T.test_breaks": f"FAIL: test_breaks (a.T.test_breaks)\n{RULE}\nboom\n{RULE}\nRan 3 tests in 0.0s\n\n"
    "FAILED (failures=1, skipped=1)\n",
    "mocha > breaks": "  mocha\n    ✔ adds\n    - waits\n    1) breaks\n\n"
    "  1 passing (2ms)\n  1 pending\n  1 failing\n\n  1) mocha\n       breaks:\n     boom\n",
    "a.js > jest > breaks": "FAIL a.js\n  ● jest › breaks\n\n    boom\n\n"
    "Tests:       1 failed, 1 skipped, 1 passed, 3 total\n",
    "a.js > vitest > breaks": " FAIL  a.js > vitest > breaks\nboom\n⎯⎯\n"
    "      Tests  1 failed | 1 passed | 1 skipped (3)\n",
    "tape > breaks": "TAP version 13\n# tape\nok 1 adds\nnot ok 2 breaks\n  ---\n    boom\n  ...\n"
    "ok 3 waits # SKIP\n\n1..3\n",
    "spec breaks": "✔ adds (1ms)\nℹ pass 1\nℹ fail 1\nℹ skipped 1\n\n✖ failing tests:\n\n✖ spec breaks (1ms)\n  boom\n",
    "m > TestB": "--- PASS: TestA (0s)\n=== RUN   TestB\nboom\n--- FAIL: TestB (0s)\n--- SKIP: TestC (0s)\n"
    "FAIL\tm\t0.1s\n",
    "t::breaks": "test t::a ... ok\ntest t::breaks ... FAILED\ntest t::c ... ignored\n"
    "---- t::breaks stdout ----\nboom\n",
    "T.Breaks": "  Passed T.Adds [1 ms]\n  Skipped T.Waits\n  Failed T.Breaks [2 ms]\n  Error Message:\n   boom\n"
    "Total tests: 3\n     Passed: 1\n     Failed: 1\n    Skipped: 1\n",
}


def seen(level, output, status=1, reports=(), ended_by=None):
    return interpret(level, Result(status, b"", 0, ended_by), output, reports, PATHS, str)


def judged(level, now, base=None, command="run", renamed=None):
    return Judge(renamed or {}, False, []).verdict(Step(level, command), now, base)


def tap(*lines, status=1):
    return seen(TESTED, "".join(f"{line}\n" for line in (*lines, f"1..{len(lines)}")), status)


@pytest.mark.parametrize("name", RUNNERS)
def test_results_are_read_by_name(name):
    outcome = seen(TESTED, RUNNERS[name])
    assert tally([outcome]) == "1 passed, 1 failed, 1 skipped"
    assert [(case.name, "boom" in case.text) for case in outcome.failures] == [(name, True)]


def test_report_files_come_before_the_output():
    junit = b'<testsuite><testcase classname="a.T" name="x"/><testcase name="y"><skipped/></testcase></testsuite>'
    jest = {"testResults": [{"name": "/workspace/a.js", "status": "failed", "message": "", "assertionResults": []}]}
    outcome = seen(TESTED, "9 passed in 1s", reports=[junit, json.dumps(jest).encode(), b"<torn"])
    assert [case[:2] for case in outcome.cases] == [("a.py::T::x", "passed"), ("y", "skipped"), ("a.js", "failed")]


@pytest.mark.parametrize(
    ("now", "status"),
    [
        (tap("ok 1 a", status=0), "passed"),
        (tap("ok 1 a # SKIP", status=0), "not_checked"),
        (seen(TESTED, "All good!", 0), "not_checked"),
        (seen(TESTED, "no tests ran in 0.01s", 5), "not_checked"),
        (seen(TESTED, "sh: 1: mocha: not found", 127), "not_checked"),
        (seen(TESTED, "No module named 'leftpad'"), "not_checked"),
        (seen(TESTED, "No module named 'shop.gone'"), "failed"),
        (tap("ok 1 a", "not ok 2 b", status=0), "failed"),
        (tap("ok 1 a", status=1), "failed"),
    ],
)
def test_tested_needs_a_test_that_ran_and_a_clean_exit(now, status):
    assert judged(TESTED, now).status == status


def test_an_old_failure_is_excused_only_by_name_and_beside_passing_tests():
    old = tap("ok 1 a", "not ok 2 b")
    assert judged(TESTED, old, old).excused == ["b"]
    assert judged(TESTED, old, old, "first && second").not_checked
    assert judged(TESTED, tap("not ok 1 a", "ok 2 b"), old).repair
    unexcused = [
        (tap("not ok 1 b"), "run"),
        (seen(TESTED, "1 failed, 1 passed in 0.1s"), "run"),
        (seen(TESTED, "Segmentation fault"), "run"),
        (seen(TESTED, "TAP version 13\nok 1 a\nnot ok 2 b\n"), "run"),
        (old, "mocha --bail"),
    ]
    for outcome, command in unexcused:
        verdict = judged(TESTED, outcome, outcome, command)
        assert (verdict.status, verdict.repair) == ("not_checked", ""), outcome


def test_an_old_failure_that_may_stop_a_chain_earns_nothing():
    old, finding = tap("ok 1 a", "not ok 2 b"), seen(LINTED, "a.py:1:1: F401")
    for level, outcome, command, status in [
        (TESTED, old, "jest && mocha", "not_checked"),
        (TESTED, old, "jest; mocha", "passed"),
        (TESTED, old, "cd tests && pip install .[test] && eslint . && pytest", "passed"),
        (LINTED, finding, "ruff check . && mypy .", "not_checked"),
        (LINTED, finding, "cd src && ruff check .; mypy .", "passed"),
    ]:
        assert judged(level, outcome, outcome, command).status == status, command


def test_a_hang_is_the_changes_fault_only_if_the_base_finishes():
    hung = seen(TESTED, "", 137, ended_by="deadline")
    assert judged(TESTED, hung, tap("ok 1 a", status=0)).status == "failed"
    assert judged(TESTED, hung, hung).status == "not_checked"


def test_an_install_that_the_base_fails_too_is_not_the_coders_to_mend():
    broken = seen(INSTALLED, "error: no compiler, after 3s")
    assert judged(INSTALLED, broken, seen(INSTALLED, "", 0)).repair
    verdict = judged(INSTALLED, broken, seen(INSTALLED, "error: no compiler, after 4s"))
    assert (verdict.status, verdict.repair) == ("not_checked", "")
    assert verdict.detail.endswith("error: no compiler, after 3s") and "`setup` or `image`" in verdict.lift


def failing(**texts):
    return Outcome(
        status=1, cases=[Case("fine", "passed"), *(Case(name, "failed", text) for name, text in texts.items())]
    )


def test_an_old_failure_with_a_new_error_is_told_apart():
    base = failing(a="E   assert 1 == 2\n\na.py:3: AssertionError")
    assert not judged(TESTED, failing(a="E   assert 1 == 2\n\na.py:9: AssertionError"), base).failing_otherwise
    verdict = judged(TESTED, failing(a="E   KeyError: 'x'\n\nb.py:3: KeyError"), base)
    assert (verdict.status, verdict.failing_otherwise) == ("passed", ["a"])


def test_a_flaky_test_keeps_the_level():
    verdict = Judge({}, False, []).verdict(Step(TESTED, "run"), failing(a="boom"), tap("ok 1 a", status=0), flaky=["a"])
    assert (verdict.status, verdict.flaky, verdict.repair) == ("passed", ["a"], "")


def test_alike_failures_share_one_traceback():
    crash = "E   KeyError: 'x'\n\nb.py:3: KeyError"
    now = failing(a=f"def a():\n{crash}", b=f"def b():\n{crash}", c="E   assert 1 == 2")
    assert judged(TESTED, now).repair == f"a, b\ndef a():\n{crash}\n\nc\nE   assert 1 == 2"


def test_a_new_test_that_wants_a_network_is_not_the_coders_to_mend():
    now = failing(a="E   OSError: Tunnel connection failed: 403 Forbidden")
    verdict = judged(TESTED, now, tap("ok 1 fine", status=0))
    assert (verdict.status, verdict.repair) == ("not_checked", "") and "`allow_hosts`" in verdict.lift
    assert judged(TESTED, now, tap("ok 1 a", status=0)).status == "failed"


@pytest.mark.parametrize(
    "form",
    [
        "a.py:{line}:1: F401 `{name}` is unused\n",
        "/workspace/a.js\n  {line}:1  error  '{name}' is unused  no-unused-vars\n",
        "warning: unused `{name}`\n --> src/a.rs:{line}:1\n",
        "a.js({line},1): error TS6133: '{name}' is unused\n",
    ],
)
def test_only_new_findings_count_wherever_their_lines_move(form):
    base, moved = seen(LINTED, form.format(line=1, name="old")), form.format(line=9, name="old")
    assert judged(LINTED, seen(LINTED, moved), base).status == "passed"
    verdict = judged(LINTED, seen(LINTED, moved + form.format(line=2, name="fresh")), base)
    assert verdict.status == "failed" and "fresh" in verdict.repair and "old" not in verdict.repair
    assert judged(LINTED, seen(LINTED, moved * 2), base).status == "failed"


def test_findings_follow_a_renamed_file():
    now, base = seen(LINTED, "b.py:1:1: F401"), seen(LINTED, "a.py:1:1: F401")
    assert judged(LINTED, now, base, renamed={"a.py": "b.py"}).status == "passed"


@pytest.mark.parametrize(
    "output",
    [
        'ESLint couldn\'t find the config "standard".\nIt was referenced from "/workspace/.eslintrc".',
        "Invalid option in .eslintrc",
        "Oops! Something went wrong! :(\n    at load (/workspace/a.js:1:1)",
    ],
)
def test_a_linter_that_cannot_start_on_either_tree_has_linted_nothing(output):
    crashed = seen(LINTED, output, 2)
    verdict = judged(LINTED, crashed, crashed)
    assert (verdict.status, verdict.repair) == ("not_checked", "")
