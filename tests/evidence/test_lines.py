"""Changed lines, from what the tools recorded to the summary."""

import json

import pytest

from runners.evidence.lines import changed, meter
from runners.evidence.lines.hits import merged
from runners.repos.files import Delta
from runners.sandbox.far import lines_go, lines_rust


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
    idle = ["README.md", "LICENSE", "uv.lock", "setup.py", ".gitignore", "ruff.toml", "tests/data.json", "a.d.ts"]
    unmeasured = [".github/ci.yml", "Dockerfile", "a.html", "api/prompts/a.md", "api/specs/load.py", "history.py"]
    unmeasured += ["mail.txt", "run.sh", "shop/setup.py"]
    idle += ["spec/a_spec.js", "spec/helper.js"]
    change = {"old.py": None, "new.py": "x = 1\n", "noted.py": "# why\ny = 1\n", "gone.py": None}
    change |= {path: f"name = '{path}'\n" for path in idle + unmeasured} | {"cut.sql": "a;\n"}
    base["shop/__init__.py"] = ""
    found = await summary(lab, base, change, {})
    assert (found.total, found.unmeasured) == (0, unmeasured)
    tree = await lab.under_test(base, change)
    assert changed.measurable(await Delta.between(tree.mirror, tree.base, tree.tree)) == [
        "api/specs/load.py",
        "history.py",
        "noted.py",
        "shop/setup.py",
    ]


async def test_a_changed_line_of_which_nothing_is_known_is_not_measured(lab):
    found = await summary(lab, {}, {"a.py": "x = 1\ny = 2\n"}, {"a.py": {1: True}})
    assert (found.total, found.missed, found.unmeasured) == (1, 0, ["a.py"])


@pytest.mark.parametrize("printed", [b"", b"Traceback", b'{"a.py": 3}', b'{"a.py": [[]]}'])
def test_a_tool_that_fails_leaves_the_file_out(printed):
    assert meter.hits_of(printed, {"a.py": b"x = 1\n"}) == {}


def lines_of(path, source, view):
    """Those that ran, and those that did not."""
    hits = meter.hits_of(json.dumps({path: [view]}).encode(), {path: source.encode()}).get(path, {})
    return [[line for line in hits if hits[line] is ran] for ran in (True, False)]


def test_types_are_nothing_to_run():
    source = """import type { A } from "a";
export interface P { a: A }
export type Q = P;
declare const q: Q;
export function f(
  p: P,
): {
  a: A;
} {
  return p;
}
"""
    assert lines_of("a.ts", source, [(0, 0, True)]) == [[5, 6, 10], []]


def test_what_llvm_recorded():
    source = """pub fn sign(n: i32) -> i32 {
    let unit = 1;
    #[cfg(windows)]
    let unit = 2;
    match n {
        0 => 0,
        _ => unit,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it() {
        super::sign(1);
    }
}
"""
    segments = """[
        [1,1,1,true,true,false], [1,27,0,false,false,false], [2,9,1,true,true,false], [2,13,0,false,false,false],
        [2,16,1,true,true,false], [2,17,0,false,false,false], [5,11,1,true,true,false], [5,12,0,false,false,false],
        [6,14,0,true,true,false], [6,15,0,false,false,false], [7,14,1,true,true,false], [7,18,0,false,false,false],
        [9,1,1,true,true,false], [9,2,0,false,false,false], [14,5,1,true,true,false], [14,12,0,false,false,false],
        [15,9,1,true,true,false], [15,20,0,false,false,false], [16,5,1,true,true,false], [16,6,0,false,false,false]
    ]"""
    assert lines_of("src/lib.rs", source, lines_rust.view_of(json.loads(segments))) == [[1, 2, 5, 7], [6]]


def test_what_go_recorded_for_two_packages_tests():
    source = """package calc

var unit = one()

func one() int { return 1 }

func Sign(n int) int {
\tswitch {
\tcase n < 0:
\t\treturn -unit
\t}
\tif n == 0 { return 0 }
\treturn max(unit,
\t\t0)
}
"""
    profile = """mode: set
example.com/shop/calc/calc.go:5.16,5.28 1 1
example.com/shop/calc/calc.go:7.22,8.9 1 1
example.com/shop/calc/calc.go:9.13,10.15 1 0
example.com/shop/calc/calc.go:12.2,12.12 1 1
example.com/shop/calc/calc.go:12.12,12.24 1 0
example.com/shop/calc/calc.go:13.2,14.5 1 1
example.com/shop/calc/calc.go:5.16,5.28 1 0
example.com/shop/calc/calc.go:7.22,8.9 1 0
example.com/shop/calc/calc.go:9.13,10.15 1 0
example.com/shop/calc/calc.go:12.2,12.12 1 0
example.com/shop/calc/calc.go:12.12,12.24 1 0
example.com/shop/calc/calc.go:13.2,14.5 1 0
"""
    view = lines_go.view_of("example.com/shop/calc/calc.go", profile)
    assert lines_of("calc/calc.go", source, view) == [[3, 5, 7, 8, 13, 14], [9, 10, 12]]
    assert lines_of("calc/other.go", source, lines_go.view_of("example.com/shop/calc/other.go", profile)) == [[], []]
