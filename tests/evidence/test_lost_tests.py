"""Which tests count as lost, for each way in which a runner names them."""

import pytest

from runners.evidence.judging import Judge
from runners.evidence.lost_tests import Comparison
from runners.evidence.outcome import Outcome
from runners.evidence.results import Case
from runners.repos.files import Delta

PYTHON = ("calc.py", "def {}(a, b):\n    return {}\n")
JAVASCRIPT = ("calc.js", "exports.{} = (a, b) => {};\n")
METHOD = "    def test_{name}(self):\n        self.assertEqual(calc.{function}({values}), 4)\n"
IT = "it('{name}', () => assert.equal(calc.{function}({values}), 4));\n"
# The source file and a function in it; the test file, its frame and a test in it; and the runner's name for that.
RUNNERS = {
    "pytest": (*PYTHON, "test_calc.py", "class T:\n{}", METHOD, "test_calc.py::T::test_{}"),
    "unittest": (*PYTHON, "test_calc.py", "class T:\n{}", METHOD, "test_calc.T.test_{}"),
    "counting": (*PYTHON, "test_calc.py", "class T:\n{}", METHOD, ""),
    "jest": (*JAVASCRIPT, "calc.test.js", "describe('calc', () => {{{}}})", IT, "calc.test.js > calc > {}"),
    "mocha": (*JAVASCRIPT, "test/calc.js", "describe('calc', () => {{{}}})", IT, "calc > {}"),
    "go": (
        *("calc.go", "func {}(a, b int) int {{ return {} }}\n", "calc_test.go", "package calc\n{}"),
        "func Test_{name}(t *testing.T) {{ if {function}({values}) != 4 {{ t.Fail() }} }}\n",
        "example.com/calc > Test_{}",
    ),
    "cargo": (
        *("src/calc.rs", "fn {}(a: i32, b: i32) -> i32 {{ {} }}\n", "src/lib.rs", "mod tests {{{}}}"),
        "#[test]\nfn {name}() {{ assert_eq!({function}({values}), 4); }}\n",
        "tests::{}",
    ),
    "dotnet": (
        *("Calc.cs", "partial class Calc {{ int {}(int a, int b) => {}; }}\n", "CalcTests.cs", "class T {{{}}}"),
        "[Fact] public void {name}() {{ Assert.Equal(4, calc.{function}({values})); }}\n",
        "Shop.T.{}",
    ),
}
CODE = {"plus": "a + b", "times": "a * b"}
TESTS = {"sums": ("plus", "1, 3"), "scales": ("times", "2, 2")}
BROKEN = CODE | {"plus": "a - b"}
OTHER = {"scales": TESTS["scales"]}


def ran(*names, skipped=(), failed=()):
    states = {"passed": names, "skipped": skipped, "failed": failed}
    return Outcome(cases=[Case(name, state) for state, listed in states.items() for name in listed])


async def delta_of(lab, base, change):
    under_test = await lab.under_test(base, change)
    return await Delta.between(lab.mirror, under_test.base, under_test.tree)


async def lost(lab, base, change, before, now):
    delta = await delta_of(lab, base, change)
    return (await Comparison.of(delta)).losses(now, before, Judge(delta.renamed, False, []).name_now).lost


@pytest.mark.parametrize("runner", RUNNERS)
async def test_a_test_may_go_only_by_a_rename_or_with_its_code(lab, runner):
    source, function, path, frame, test, naming = RUNNERS[runner]

    def files(code, tests):
        written = (test.format(name=name, function=use[0], values=use[1]) for name, use in tests.items())
        return {source: "".join(function.format(*each) for each in code.items()), path: frame.format("".join(written))}

    async def count(code, tests, running=None, skipped=()):
        now = ran(*map(naming.format, running or tests), skipped=[*map(naming.format, skipped)])
        return len(await lost(lab, files(CODE, TESTS), files(code, tests), ran(*map(naming.format, TESTS)), now))

    assert await count(BROKEN, OTHER) == 1
    assert await count(BROKEN, OTHER | {"zero": ("plus", "4, 0")}) == 1, "another test is no rename"
    assert await count(BROKEN, OTHER | {"alike": ("times", "1, 3")}) == 1, "nor is a test of other code"
    assert await count(BROKEN, TESTS, running=["scales"]) == 1, "deselected"
    assert await count(BROKEN, TESTS, running=["scales"], skipped=["sums"]) == 1
    assert await count({"plus": "a - b"}, {"zero": ("plus", "4, 0")}) == 1, "only one went with its code"
    assert await count(CODE, OTHER | {"adds": TESTS["sums"]}) == 0
    assert await count({"times": "a * b"}, OTHER) == 0


SUMS = "def test_sums():\n    assert plus(1, 3) == 4\n"


async def test_a_moved_test_counts_only_if_it_runs_there(lab):
    base, before = {"test_a.py": SUMS}, ran("test_a.py::test_sums")
    moved = {"test_a.py": "", "tests/test_b.py": SUMS}
    assert not await lost(lab, base, moved, before, ran("tests/test_b.py::test_sums"))
    assert await lost(lab, base, moved, before, ran("other", skipped=["tests/test_b.py::test_sums"]))
    assert await lost(lab, base, {"test_a.py": None, "a_checks.py": SUMS}, before, ran("other"))
    assert await lost(lab, base, {"test_a.py": SUMS.replace("test_", "check_")}, before, ran("other"))


@pytest.mark.parametrize(
    ("old", "call", "is_lost"),
    [
        ("def plus(a, b, strict=False):\n    return a + b", "plus(1, 3, strict=True)", False),
        ("def plus(a, b, strict=False):\n    return a + b", "plus(1, 3)", True),
        ("def plus(a, b):\n    if a == '1': warn('Text is deprecated')\n    return a + b", "plus('1', 3)", True),
        ("def plus(a, b):\n    total = a + b\n    return total", "(total := plus(1, 3))", True),
    ],
)
async def test_a_parameter_may_go_with_its_test(lab, old, call, is_lost):
    base = {"calc.py": old, "test_a.py": f"def test_it():\n    assert {call} == 4\n"}
    change = {"calc.py": "def plus(a, b):\n    return a + b", "test_a.py": ""}
    assert bool(await lost(lab, base, change, ran("test_a.py::test_it"), ran("other"))) == is_lost


async def test_cases_may_be_added_but_not_dropped_or_swapped(lab):
    one, two, three = (f"test_a.py::test_sums[{number}]" for number in "123")
    files = {"test_a.py": SUMS}, {"test_a.py": f"# Edited.\n{SUMS}"}
    assert await lost(lab, *files, ran(one, two), ran(one)) == [two]
    assert await lost(lab, *files, ran(one, two), ran(one, three)) == [two]
    assert not await lost(lab, *files, ran(one, two), ran(one, two, three))


async def test_a_file_or_set_up_that_failed_is_mended_only_if_its_tests_now_run(lab):
    other, files = "test_a.py::test_a", ({"a.py": ""}, {"a.py": "#"})
    failed = ["test_b.py", "m/tests/test_c.py::T::setUpClass", "t.T.test_d (n=1)", "group"]
    mended = ["test_b.py::test_b", "m/tests/test_c.py::T::test_c", "t.T.test_d", "group > e"]
    assert not await lost(lab, *files, ran(other, failed=failed), ran(other, *mended))
    assert await lost(lab, *files, ran(other, failed=failed), ran(other, skipped=mended)) == failed


async def test_the_source_decides_where_the_base_cannot_run_or_a_failure_is_reported_as_a_pass(lab):
    assert await lost(lab, {"test_a.py": SUMS}, {"test_a.py": ""}, Outcome(timed_out=True), ran("other"))
    files = [{"a.test.js": f"{call}('sums', () => check())"} for call in ("it", "it.failing")]
    assert await lost(lab, *files, ran("sums"), ran("sums"))


async def test_an_odoo_models_tests_go_with_it(lab):
    test = """
        class TestLoan(TransactionCase):
            def setUp(self):
                self.loan = self.env["library.loan"].create({})
            def test_starts_open(self):
                self.assertTrue(self.loan.active)
    """
    base = {"m/models/lent.py": 'class Lent(Model):\n    _name = "library.loan"\n', "m/tests/test_loan.py": test}
    before = ran("m/tests/test_loan.py::TestLoan::test_starts_open")
    assert not await lost(lab, base, dict.fromkeys(base), before, ran("other"))
    assert await lost(lab, base, {"m/tests/test_loan.py": None}, before, ran("other"))


TOTAL = "def total(price, qty):\n    return price * qty\n"
WRONG = TOTAL.replace("*", "+")
CART = "class Cart:\n    def total(self):\n        return 6\n"
OLD = "class Old:\n    def total(self):\n        return 1\n"
LABEL = "def label(price):\n    return str(price)\n"


@pytest.mark.parametrize(
    ("old", "new", "untouched", "use", "is_lost"),
    [
        (TOTAL + LABEL, WRONG + LABEL.replace("price", "amount"), "", "total(price=2, qty=3)", True),
        (LABEL, "def label():\n    return ''\n", "", "total(price=2, qty=3)", True),
        (CART + OLD, CART.replace("6", "7"), "", "Cart().total()", True),
        (OLD, "", CART, "Cart().total()", True),
        (TOTAL, "", CART, "Cart().total()", True),
        (OLD, "", "", "Counter().total()", True),
        (TOTAL, WRONG.replace("total", "amount"), "", "total(2, 3)", True),
        (TOTAL, WRONG.replace("price", "cost"), "", "total(price=2, qty=3)", True),
        (TOTAL + LABEL, WRONG, "", "label(total(2, 3))", True),
        (TOTAL + LABEL, WRONG, "", "label(2)", False),
        (CART + OLD, CART, "", "Old().total()", False),
        (CART, "class Cart:\n    pass\n", "", "cart.total()", False),
    ],
)
async def test_only_the_removal_of_what_a_test_was_about_excuses_it(lab, old, new, untouched, use, is_lost):
    base = {"shop.py": old, "more.py": untouched, "test_a.py": f"def test_it():\n    assert {use} == 6\n"}
    change = {"shop.py": new, "test_a.py": ""}
    assert bool(await lost(lab, base, change, ran("test_a.py::test_it"), ran("other"))) == is_lost


CHECKS = """
CASES = [(2, 3, 6), (0, 0, 0)]
def check(price, qty, expected):
    assert total(price, qty) == expected
def test_it():
    found = total(2, 3)
    assert found == 6
    for case in CASES:
        check(*case)
"""
ASSERTION = "    assert found == 6\n"


@pytest.mark.parametrize("name", ["test_it", "test_renamed"])
async def test_a_test_that_is_emptied_or_switched_off_no_longer_runs(lab, name):
    async def is_lost(old, new):
        change = {"shop.py": WRONG, "test_a.py": CHECKS.replace(old, new).replace("test_it", name)}
        base = {"shop.py": TOTAL, "test_a.py": CHECKS}
        return bool(await lost(lab, base, change, ran("test_a.py::test_it"), ran(f"test_a.py::{name}")))

    for old, new in [
        (ASSERTION, ""),
        (ASSERTION, "    found == 6\n"),
        (ASSERTION, f"    return\n{ASSERTION}"),
        (ASSERTION, f"    if False:\n    {ASSERTION}"),
        (ASSERTION, f"    try:\n    {ASSERTION}    except AssertionError:\n        pass\n"),
        (ASSERTION, f"    with suppress(AssertionError):\n    {ASSERTION}"),
        ("    assert total(", "    return\n    assert total("),
        ("(2, 3, 6), ", ""),
        ("in CASES", "in []"),
        ("total(", "max("),
    ]:
        assert await is_lost(old, new), new
    assert not await is_lost(ASSERTION, f"    # Two at three.\n{ASSERTION}")
    for edit in ("    assert found == 5\n", f"    def stub():\n        return 1\n{ASSERTION}    assert stub()\n"):
        assert await is_lost(ASSERTION, edit) == (name != "test_it"), "an edit or a rename, but not both"


async def test_a_test_may_not_be_shadowed_by_an_empty_one(lab):
    files = {"test_a.py": SUMS}, {"test_a.py": f"{SUMS}def test_sums():\n    pass\n"}
    assert await lost(lab, *files, ran("test_a.py::test_sums"), ran("test_a.py::test_sums"))


async def test_a_javascript_test_may_not_return_early_or_catch_its_failure(lab):
    check = "expect(sum(1, 3)).toBe(4);"
    for body, is_lost in [
        (f"return; {check}", True),
        (f"try {{ {check} }} catch {{}}", True),
        (f"return {check}", False),
    ]:
        files = [{"a.test.js": f"it('sums', () => {{ {each} }})"} for each in (check, body)]
        assert bool(await lost(lab, *files, ran(""), ran(""))) == is_lost, body


async def test_a_test_follows_its_code_through_a_rename_and_an_assertion_goes_with_its_code(lab):
    test = "def test_total():\n    assert total(2, 3) == 6\n"
    base = {"shop.py": TOTAL + LABEL, "test_a.py": f"{test}    assert label(2)\n"}
    before = ran("test_a.py::test_total")
    renamed = {path: text.replace("total", "amount") for path, text in base.items()}
    assert not await lost(lab, base, renamed, before, ran("test_a.py::test_amount"))
    assert not await lost(lab, base, {"shop.py": TOTAL, "test_a.py": test}, before, before)
