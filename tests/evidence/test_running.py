"""Levels 3 to 5, in real containers."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import delete, select

from runners.config.settings import Coders
from runners.errors import Problem
from runners.evidence import running, trials
from runners.evidence.ladder import climb, try_tests
from runners.evidence.lines import meter
from runners.evidence.report import TESTED
from runners.evidence.trials import PREAMBLES
from runners.workspace.containers import ContainerSandbox
from storage.models import Evidence

pytestmark = pytest.mark.docker

APP = {
    "app.py": "import os\ndef double(x):\n    return x * 2\n",
    "test_app.py": "import app\ndef test_double():\n    assert app.double(2) == 4\ndef test_old():\n    assert False\n",
}
HARMLESS = {"app.py": f"# Doubles.\n{APP['app.py']}"}
BROKEN = {"app.py": "import os\nimport sys\ndef double(x):\n    return x * 3\n"}
ONLY_TESTS = {"lint": "true", "install": "true"}
TAP = "echo 'ok 1 - fine'; echo 1..1"


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture
def lab(lab, data_dir):
    """Each setup runs once for all of these tests."""
    lab.use(data_dir=data_dir)
    return lab


def statuses(report):
    return [check.status for check in report.checks[2:]]


async def test_old_failures_are_told_from_new_and_results_are_kept(lab, db):
    report = await lab.climb(APP, HARMLESS)
    assert (report.badge, report.for_coder()) == ("Tested (1 already failing on the base)", ""), report.full()
    assert "Already failing on the base: test_app.py::test_old." in report.lines()

    started = lab.engine.started
    assert await lab.climb(APP, HARMLESS) == report
    fix = await lab.climb(APP, HARMLESS, is_fix=True)
    assert fix.badge == "Installed" and "test_old" in fix.for_coder()
    assert (await lab.climb(APP, HARMLESS, is_fix=True, known_failures=["test_old"])).badge == report.badge
    assert lab.engine.started == started

    report = await lab.climb(APP, BROKEN)
    assert lab.engine.started == started + 3, "a failure on the base excuses no other change"
    assert (report.badge, report.tests, statuses(report)) == ("Consistent", "2 failed", ["failed", "passed", "failed"])
    repair = report.for_coder()
    assert "`sys`" in repair and "assert 6 == 4" in repair
    assert "`os`" not in repair and "test_old" not in repair


async def test_an_old_failure_excuses_only_while_the_base_still_fails(lab, db, monkeypatch):
    base = {"value.sh": "true"}
    test = 'if [ "$OUTAGE" ] || ! sh value.sh; then printf "not "; fi; echo ok 1 pays; echo ok 2 a; echo 1..2'
    checks = {"lint": "true", "install": "true", "test": test}
    during = await lab.under_test(base, {"value.sh": "false # during"}, checks=checks)
    with monkeypatch.context() as outage:
        outage.setitem(PREAMBLES, TESTED, "OUTAGE=yes")
        assert (await climb(lab.context, during)).already_failing == ["pays"]
    async with db.read() as session:
        stored = list(await session.scalars(select(Evidence.key)))

    later = await lab.under_test(base, {"value.sh": "false"}, checks=checks)
    for under_test, minutes in ((later, 10), (replace(during, retry_failures=True), 10), (during, 0)):
        monkeypatch.setattr(trials, "FAILURES_KEPT", timedelta(minutes=minutes), raising=False)
        report = await climb(lab.context, under_test)
        assert (report.badge, report.checks[4].detail) == ("Installed", "1 new failure: pays")
        async with db.write() as session:  # so that the base's pass does not settle the next case
            await session.execute(delete(Evidence).where(Evidence.key.not_in(stored)))


async def test_a_fix_that_skips_or_deselects_is_not_tested_and_a_rename_is(lab, db):
    base = APP | {"test_more.py": "import app\ndef test_more():\n    assert app.double(5) == 10\n"}
    skipping = "import pytest\n" + APP["test_app.py"].replace("def test_old", "@pytest.mark.skip\ndef test_old")
    renamed = skipping.replace("test_double", "test_twice")
    change = {"test_app.py": renamed, "pytest.ini": "[pytest]\naddopts = --deselect test_more.py"}
    report = await lab.climb(base, change, is_fix=True, checks=ONLY_TESTS)
    assert report.badge == "Installed", report.full()
    assert "no longer run: test_app.py::test_old, test_more.py::test_more\n" in report.for_coder()
    assert "Tests renamed or moved: test_app.py::test_double." in report.notes
    assert "deletes" not in report.full()


async def test_cases_that_are_generated_from_the_source_may_not_dwindle(lab, db):
    base = {"rates.py": "RATES = ['de', 'fr']"}
    test = """python3 -Bc 'from rates import RATES; [print("ok 1", each) for each in RATES]'; echo 1..1"""
    checks = {"lint": "true", "install": "true", "test": test}
    report = await lab.climb(base, {"rates.py": "RATES = ['de']"}, checks=checks)
    assert report.badge == "Installed" and "no longer run: fr" in report.for_coder(), report.full()
    report = await lab.climb(base, {"rates.py": "RATES = ['de', 'fr', 'it']"}, checks=checks)
    assert report.badge == "Tested"


IN_ORDER = {
    "app.py": "USERS = {}\ndef create(name):\n    USERS[name] = 1\n",
    "test_app.py": "import app\ndef test_create():\n    app.create('a')\ndef test_get():\n    assert app.USERS['a']\n",
}


async def test_a_test_that_fails_on_the_base_only_when_alone_excuses_nothing(lab):
    report = await lab.climb(
        IN_ORDER, {"app.py": IN_ORDER["app.py"].replace("[name]", "[name * 2]")}, checks=ONLY_TESTS
    )
    assert (report.badge, report.checks[4].detail) == ("Installed", "1 new failure: test_app.py::test_get")


async def test_a_failure_is_flaky_only_if_it_passes_in_another_whole_run(lab):
    """`test_shaky` fails only in the first run, which alone is measured. `test_disturbed` passes only alone."""
    tests = f"""
        import os, app
        def test_first():
            app.use()
        def test_disturbed():
            assert not app.USED
        def test_shaky():
            assert not os.path.exists("{meter.FOLDER}")
    """
    base = {"app.py": "USED = []\ndef use():\n    pass\n", "test_app.py": tests}
    report = await lab.climb(base, {"app.py": base["app.py"].replace("pass", "USED.append(1)")}, checks=ONLY_TESTS)
    assert report.checks[4].detail == "1 new failure: test_app.py::test_disturbed", report.full()
    assert report.flaky == ["test_app.py::test_shaky"]


async def test_a_line_counts_neither_for_an_expected_failure_nor_for_a_lambda_that_is_not_called(lab):
    app = "def crash():\n    return 1 / 0\nIDLE = lambda: 1 / 0\nONE = lambda: 1\n"
    tests = (
        "import app, pytest\n@pytest.mark.xfail\ndef test_a():\n    app.crash()\ndef test_b():\n    assert app.ONE()\n"
    )
    report = await lab.climb({}, {"app.py": app, "test_app.py": tests}, checks=ONLY_TESTS)
    assert report.changed_lines.never_ran == ["app.py:2-3"], report.full()
    assert (report.badge, report.is_green) == ("Tested (2 of 4 changed lines never ran)", False)


async def test_a_fix_excuses_old_failures_once_it_mends_a_test(lab):
    base = APP | {"app.py": APP["app.py"].replace("* 2", "* 3")}
    report = await lab.climb(base, APP, is_fix=True, checks=ONLY_TESTS)
    assert (report.badge, report.is_green) == ("Tested (1 already failing on the base)", True), report.full()


async def test_a_new_test_that_hangs_on_the_base_does_not_hold_the_verdict_back(lab, monkeypatch):
    monkeypatch.setattr(running, "GRACE_SECONDS", 0)
    base = APP | {"wait.py": "import time\ndef wait():\n    time.sleep(3600)\n"}
    change = {"wait.py": "def wait():\n    pass\n", "test_wait.py": "import wait\ndef test_wait():\n    wait.wait()\n"}
    report = await lab.climb(base, change, checks=ONLY_TESTS)
    assert report.is_green and "1 new test. The run on the base did not finish in time." in report.notes, report.full()


async def test_chosen_tests_run_alone(lab):
    under_test = await lab.under_test(APP, HARMLESS, checks=ONLY_TESTS)
    assert (await try_tests(lab.context, under_test, ["test_double"])).tests == "1 passed"


async def test_new_tests_are_tried_on_the_base(lab):
    tests = "import app\ndef test_triple():\n    assert app.triple(1) == 3\ndef test_idle():\n    pass\n"
    change = {"app.py": f"{APP['app.py']}def triple(x):\n    return x * 3\n", "test_new.py": tests}
    change["test_app.py"] = APP["test_app.py"].partition("def test_old")[0]
    report = await lab.climb(APP, change, checks=ONLY_TESTS)
    text = "\n".join(report.lines())
    assert report.badge == "Installed"
    assert "Fail on the base and pass with the change: test_new.py::test_triple." in text
    assert "Pass on the base too, so show nothing about the change: test_new.py::test_idle." in text
    assert "no longer run: test_app.py::test_old" in text


async def test_changed_settings_earn_nothing_that_the_bases_would_not(lab):
    base = APP | {"ruff.toml": "lint.select = ['F']", "test_more.py": "def test_more():\n    pass\n"}
    settings = {"ruff.toml": "lint.select = ['E9']", "pytest.ini": "[pytest]\naddopts = -k more"}
    report = await lab.climb(base, BROKEN | settings, checks={"install": "true"})
    assert (report.badge, statuses(report)) == ("Consistent", ["failed", "passed", "failed"]), report.full()
    assert "only with the change's settings in ruff.toml" in report.checks[2].detail
    assert "test_double" in report.checks[4].detail


async def test_harmless_settings_keep_the_badge(lab):
    base = {"Makefile": f"all:\n\ttrue\nlint:\n\ttrue\ntest:\n\t@{TAP}\n".encode()}
    report = await lab.climb(base, {"Makefile": base["Makefile"] + b"clean:\n\ttrue\n", "a.sh": "true"})
    assert report.level == TESTED
    assert "The change alters Makefile; `make test` passes with the base's settings too." in report.notes


async def test_a_missing_tool_is_not_checked_and_later_checks_still_run(lab):
    report = await lab.climb({}, {"a.sh": "true"}, checks={"lint": "shellcheck a.sh", "install": "true", "test": TAP})
    assert (report.badge, report.tests) == ("Consistent", "1 passed")
    assert (statuses(report), report.for_coder()) == (["not_checked", "passed", "passed"], "")
    assert report.lines()[-2].startswith("To reach Tested: install the tool")


async def test_a_check_that_rewrites_files_voids_what_follows(lab):
    report = await lab.climb({}, {"a.sh": "false"}, checks={"lint": "true", "install": "echo true > a.sh", "test": TAP})
    assert (report.level, report.tests) == (2, None)
    assert "rewrote a.sh" in report.checks[4].detail


async def test_tests_see_the_change_and_not_the_installed_base(lab):
    base = {"value.sh": "echo old"}
    test = f'[ "$(sh ~/value.sh)" = new ] && {{ {TAP}; }}'
    report = await lab.climb(
        base, {"value.sh": "echo new"}, setup="cp value.sh ~", checks={"lint": "true", "test": test}
    )
    assert report.level == TESTED


async def test_passing_trouble_is_not_kept(lab, db):
    lab.engine.limits = Coders(network="none", command_minutes=0.02)
    checks = {"lint": "echo 'Could not resolve host: example.invalid'; false", "test": "sleep 60"}
    for started in (1, 2):
        report = await lab.climb({}, {"a.sh": "true"}, checks=checks)
        assert (statuses(report), lab.engine.started) == (["not_checked"] * 3, started)


@pytest.mark.parametrize("ending", ["cancelled", "container killed"])
async def test_an_interrupted_climb_leaves_nothing(lab, db, ending):
    testing = asyncio.Event()
    under_test = await lab.under_test({}, {"a.sh": "true"}, checks={"test": "sleep 600"})
    task = asyncio.create_task(climb(lab.context, under_test, lambda text: "Testing" in text and testing.set()))
    await testing.wait()
    ours = {"label": [f"{name}={value}" for name, value in lab.engine.labels.items()]}
    if ending == "cancelled":
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    else:
        await asyncio.to_thread(lab.engine.client.containers.list(filters=ours)[0].kill)
        assert "container died" in (await task).checks[4].detail
    assert lab.engine.client.containers.list(filters=ours, ignore_removed=True) == []


async def test_only_a_silent_docker_raises(lab, monkeypatch, tmp_path):
    report = await lab.climb({}, APP, image="aval-never-built")
    assert (report.badge, statuses(report)) == ("Consistent", ["not_checked"] * 3)

    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    lab.use(sandbox=ContainerSandbox(Coders(network="none"), "test"))
    with pytest.raises(Problem, match="Docker"):
        await lab.climb({}, APP)


TWO_FILES = {"test_a.py": "def test_a():\n    assert False\n", "test_b.py": "def test_b():\n    pass\n"}


@pytest.mark.parametrize(
    ("command", "tests"),
    [
        ("pytest test_a.py\npytest test_b.py", "1 passed, 1 failed"),
        ("sh -c 'pytest test_a.py; pytest test_b.py' > /dev/null || true; wait", "1 passed, 1 failed"),
        ("sh -c 'echo not ok 1 x; echo 1..1'; pytest test_b.py", "1 passed, 1 failed"),
        (f"false | tee /dev/null; {TAP}", "1 passed"),
        (f"false && true\n{TAP}", "1 passed"),
        ("sh -c 'echo ok 1 x && echo 1..1 && exit 2' || true", "1 passed"),
    ],
)
async def test_every_part_of_a_command_counts(lab, command, tests):
    report = await lab.climb({}, TWO_FILES, checks={"lint": "true && true", "install": "true", "test": command})
    assert (report.badge, report.tests, report.checks[4].status) == ("Installed", tests, "failed"), report.full()


async def test_a_hidden_status_is_told_and_hides_no_finding(lab):
    checks = {"lint": "ruff check --select F . || true; true", "install": "true", "test": f"false || true; {TAP}"}
    report = await lab.climb({}, {"a.py": "import os\n"}, checks=checks)
    assert statuses(report) == ["failed", "passed", "passed"]
    assert "the exit status of the parts" in report.lines()[-1]


async def test_an_old_failure_does_not_excuse_another_part(lab):
    checks = {"lint": "true", "install": "true", "test": "pytest; grep -q good value.txt"}
    base = TWO_FILES | {"value.txt": "good"}
    report = await lab.climb(base, {"value.txt": "bad", "a.py": ""}, checks=checks)
    assert report.badge == "Installed" and "a part of" in report.for_coder()


async def test_a_retry_replaces_kept_failures_and_reuses_passes(lab, db, monkeypatch):
    under_test = await lab.under_test({}, {"a.sh": "true"}, checks={"lint": "true", "install": "true", "test": TAP})
    with monkeypatch.context() as flaky:
        flaky.setitem(PREAMBLES, TESTED, "exit 1")
        assert (await climb(lab.context, under_test)).badge == "Installed"
    assert (await climb(lab.context, under_test)).badge == "Installed"

    retry, progress = replace(under_test, retry_failures=True), []
    for each in (retry, under_test, retry):
        assert (await climb(lab.context, each, progress.append)).level == TESTED
    assert lab.engine.started == 2 and "Linting the change" not in progress


async def test_detected_make_targets_build_and_test_the_change(lab):
    base = {
        ".gitignore": "app\n",
        "Makefile": b"build:\n\tgcc -o app app.c\nlint:\n\tgcc -Wall -Werror -fsyntax-only app.c\n"
        b"test:\n\t@./app && echo 'ok 1 runs' || echo 'not ok 1 runs'; echo 1..1\n",
        "app.c": "int main(void) { return 0; }\n",
    }
    report = await lab.climb(base, {"app.c": "int main(void) { return 1 - 1; }\n"})
    assert (report.badge, report.tests) == ("Tested (changed lines not measured)", "1 passed"), report.full()
    report = await lab.climb(base, {"app.c": "int main(void) { int idle; return 1; }\n"})
    assert (statuses(report), report.tests) == (["failed", "passed", "failed"], "1 failed")
