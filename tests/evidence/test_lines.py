"""Changed lines, from the diff to the summary. The container's programs run for real, in one of the standard image."""

import pytest

from runners.evidence.lines import changed, meter
from runners.evidence.lines.hits import merged
from runners.repos.files import Delta


async def summary(lab, base, change, hits):
    tree = await lab.under_test(base, change)
    return await changed.summary(tree.mirror, tree.base, tree.tree, hits)


def test_a_line_ran_if_any_command_ran_it():
    first, second = {"a.py": {1: True, 2: False, 3: False}}, {"a.py": {1: False, 2: True}, "b.py": {1: False}}
    assert merged([first, second]) == {"a.py": {1: True, 2: True, 3: False}, "b.py": {1: False}}


async def test_only_changed_code_counts(lab):
    base = {"a.py": "def f():\n    old = 1\n    gone = 2\n"}
    change = {"a.py": "def f():\n    '''Says.'''\n    old = 1\n    new = 2\n\n    # why\n    new = 3\nf = 4\n"}
    found = await summary(lab, base, change, {"a.py": {1: True, 3: False, 4: False, 7: False, 8: True}})
    assert (found.total, found.missed, found.never_ran, found.unmeasured) == (3, 2, ["a.py:4-7"], [])


async def test_what_has_nothing_to_run_and_what_is_not_measured(lab):
    base = {"old.py": "x = 1\n", "noted.py": "y = 1\n", "gone.py": "z = 3\n", "cut.sql": "a;\nb;\n"}
    idle = ["README.md", "LICENSE", "uv.lock", "setup.py", ".github/ci.yml", "ruff.toml", "tests/data.json", "a.d.ts"]
    unmeasured = ["Dockerfile", "a.html", "cut.sql", "history.py", "mail.txt", "run.sh"]
    change = {"old.py": None, "new.py": "x = 1\n", "noted.py": "# why\ny = 1\n", "gone.py": None}
    change |= {path: f"name = '{path}'\n" for path in idle + unmeasured} | {"cut.sql": "a;\n"}
    found = await summary(lab, base, change, {})
    assert (found.total, found.unmeasured) == (0, unmeasured)
    tree = await lab.under_test(base, change)
    assert changed.measurable(await Delta.between(tree.mirror, tree.base, tree.tree)) == ["history.py", "noted.py"]


async def test_a_changed_line_of_which_nothing_is_known_is_not_measured(lab):
    found = await summary(lab, {}, {"a.py": "x = 1\ny = 2\n"}, {"a.py": {1: True}})
    assert (found.total, found.missed, found.unmeasured) == (1, 0, ["a.py"])


@pytest.mark.parametrize("printed", [b"", b"Traceback", b'{"a.py": 3}', b'{"a.py": [[]]}'])
def test_a_tool_that_fails_leaves_the_file_out(printed):
    assert meter.hits_of(printed, {"a.py": b"x = 1\n"}) == {}
