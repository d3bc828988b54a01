"""Ordinary projects reach Tested with no configuration and no network."""

import json

import pytest

from bot.check import examine
from bot.playground.samples import SAMPLE
from runners.config.settings import Coders

pytestmark = pytest.mark.docker

SHOP = {str(file.relative_to(SAMPLE).with_suffix("")): file.read_bytes() for file in SAMPLE.rglob("*.in")}
FIXED = {"shop/cart.py": SHOP["shop/cart.py"].replace(b"price + quantity", b"price * quantity")}
NODE = {
    "package.json": json.dumps({"name": "sums", "scripts": {"test": "node --test"}}),
    "sum.js": "exports.sum = (a, b) => a + b;\n",
    "test/sum.test.js": """
        const { describe, it } = require('node:test');
        const assert = require('node:assert');
        const { sum } = require('../sum');
        describe('sum', () => {
          it('adds', () => assert.equal(sum(1, 2), 3));
          it('is wrong already', () => assert.equal(sum(1, 1), 3));
          it.skip('waits', () => {});
        });
    """,
}


async def test_the_sample_is_tested_once_its_bug_is_fixed(lab):
    report = await lab.climb(SHOP, FIXED, is_fix=True)
    assert (report.badge, report.tests, report.for_coder()) == ("Tested", "3 passed", "")
    assert report.lines() == [
        "The tests ran 1 of 1 changed line.",
        "The change adds no test.",
        "Checked: parse, consistency, lint, install, test. Not checked: nothing else.",
    ]
    assert lab.engine.started == 3  # the setup, the change and the base


async def test_src_layout_is_installed_with_its_extras_and_groups(lab):
    pyproject = """
        [project]
        name = "calc"
        version = "1.2"
        optional-dependencies.test = ["pytest"]
        [dependency-groups]
        base = ["pluggy"]
        dev = [{include-group = "base"}]
        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
    """
    test = """
        from importlib.metadata import version
        import calc
        def test_it():
            assert (calc.ONE, version("calc")) == (1, "1.2")
    """
    report = await lab.climb(
        {}, {"pyproject.toml": pyproject, "src/calc/__init__.py": "ONE = 1", "tests/test_it.py": test}
    )
    assert report.badge == "Tested", report.full()


async def test_a_workspaces_member_comes_from_the_tree_though_the_image_has_its_namesake(lab):
    def package(name, more=""):
        backend = '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"'
        return f'{backend}\n[project]\nname = "{name}"\nversion = "9"\ndescription = ""\n{more}'

    base = {
        "pyproject.toml": package("shop", 'dependencies = ["mccabe"]\n[tool.uv.workspace]\nmembers = ["libs/*"]'),
        "shop.py": "",
        "test_shop.py": "import mccabe\ndef test_it():\n    assert getattr(mccabe, 'IS_FINE', True)\n",
        "libs/mccabe/pyproject.toml": package("mccabe"),
        "libs/mccabe/src/mccabe/__init__.py": "IS_FINE = True\n",
    }
    report = await lab.climb(base, {"libs/mccabe/src/mccabe/__init__.py": "IS_FINE = False\n"})
    assert [check.detail for check in report.failed] == ["1 new failure: test_shop.py::test_it"], report.full()


async def test_a_dependency_that_cannot_be_fetched_is_not_checked(lab):
    files = {"requirements.txt": "leftpad\n", "test_it.py": "import leftpad\ndef test_it():\n    assert leftpad\n"}
    report = await lab.climb({}, files)
    assert [check.status for check in report.checks[2:]] == ["passed", "not_checked", "not_checked"], report.full()
    assert (report.badge, report.for_coder()) == ("Linted", "")


async def test_node_gets_a_default_linter_and_results_by_name(lab):
    report = await lab.climb(NODE, {"view.js": "export const View = () => <p>{globalThis.a?.b}</p>;\n"})
    assert (report.badge, report.changed_lines.never_ran) == ("Installed", ["view.js:1"]), report.full()
    assert "Test not checked: no test runs this change" in report.lines()
    assert report.tests == "1 passed, 1 failed, 1 skipped"
    assert report.already_failing == ["sum > is wrong already"]

    report = await lab.climb(NODE, {"sum.js": "exports.sum = (a, b) => ({ n: a, n: b }).n;\n"})
    assert report.badge == "Consistent"
    assert "sum.js" in report.checks[2].detail and "no-dupe-keys" in report.checks[2].detail
    assert "sum > adds" in report.for_coder() and "wrong already" not in report.for_coder()


async def test_a_node_file_without_tests_is_no_test(lab):
    report = await lab.climb({}, NODE | {"test/sum.test.js": "// nothing yet\n"})
    assert (report.badge, report.tests) == ("Installed", None)


async def test_a_folder_with_requirements_and_unittest(tmp_path):
    (tmp_path / "requirements.txt").write_text("# nothing\n")
    (tmp_path / "app.py").write_text("ONE = 1\n")
    (tmp_path / "README.md").write_text("# App\n")
    (tmp_path / "tests.py").write_text(
        "import unittest\nimport app\nclass T(unittest.TestCase):\n    def test_one(self):\n        assert app.ONE\n"
    )
    report, refused = await examine(tmp_path, None, 5, Coders(network="none"))
    assert (report.badge, report.tests, refused) == ("Tested", "1 passed", []), report.full()
