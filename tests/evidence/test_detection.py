"""Which commands are chosen, and which changes count as changes to a tool's settings."""

import json

import pytest

from runners.evidence.generic import Generic
from runners.evidence.report import LINTED, TESTED
from runners.repos.files import Delta


async def plan_for(lab, base, change, **project):
    under_test = await lab.under_test(base, change, **project)
    return await Generic().plan(under_test.project, await Delta.between(lab.mirror, under_test.base, under_test.tree))


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


@pytest.mark.parametrize(
    ("base", "beginnings"),
    [
        ({"app.py": ""}, ["ruff", "pip install", "pytest"]),
        ({"manage.py": "", ".flake8": ""}, ["flake8", "pip install", "`manage.py test"]),
        (
            {"tox.ini": "commands = django-admin test --settings=t.s", "sample/manage.py": ""},
            ["ruff", "pip", "`django"],
        ),
        ({"pyproject.toml": "", "uv.lock": ""}, ["ruff", "uv sync", "pytest"]),
        (package(test="mocha") | {"tools/x.py": ""}, ["deno lint", "npm install", "`npm test"]),
        (package(lint="xo", build="tsc") | {"yarn.lock": ""}, ["`yarn run lint", "yarn install and `yarn run build"]),
        ({"go.mod": ""}, ["`go vet", "`go build", "`go test"]),
        ({"Cargo.toml": ""}, ["`cargo clippy", "`cargo build", "`cargo test"]),
        ({"App.sln": ""}, ["`dotnet format", "`dotnet build", "`dotnet test"]),
        ({"Makefile": "app: a.c\ncheck: app\n"}, ["`make`", "`make check"]),
    ],
)
async def test_commands_come_from_the_base(lab, base, beginnings):
    steps = (await plan_for(lab, base, {"Cargo.toml": "", "go.mod": "", "Makefile": "lint:\n"})).steps
    assert len(steps) == len(beginnings)
    assert all(map(str.startswith, map(str, steps), beginnings))


@pytest.mark.parametrize(("now", "used"), [(">=3.12", ">=3.12"), (">=3.9", ">=3.12"), (">=3.13", ">=3.13")])
async def test_the_version_is_the_bases_unless_the_change_rules_it_out(lab, now, used):
    base, change = ({"pyproject.toml": f"project.requires-python = '{each}'"} for each in (">=3.12", now))
    plan = await plan_for(lab, base, change)
    assert ([each.written for each in plan.toolchains], bool(plan.notes)) == ([used], used != ">=3.12")


async def test_the_configuration_comes_first_and_install_falls_back_to_setup(lab):
    plan = await plan_for(lab, {"app.py": ""}, {}, setup="./bootstrap", checks={"test": "tox"})
    assert [str(step) for step in plan.steps] == ["ruff", "`./bootstrap`", "`tox`"]


async def test_a_first_project_is_detected_from_the_change_and_never_cached(lab):
    plan = await plan_for(lab, {"README.md": ""}, {"app.py": ""})
    assert (len(plan.steps), plan.setup) == (3, None)
    assert "detected from the change" in plan.notes[0]


@pytest.mark.parametrize(
    ("change", "levels"),
    [
        ({"pyproject.toml": "[project]\ndependencies = ['a']"}, []),
        ({"pyproject.toml": "[tool.ruff]\nexclude = ['*']"}, [LINTED]),
        ({"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-k x'"}, [TESTED]),
        ({"conftest.py": "@pytest.fixture\ndef cart(): ..."}, []),
        ({"conftest.py": "collect_ignore = ['test_a.py']"}, [TESTED]),
        ({"conftest.py": "def pytest_collection_modifyitems(items): items.pop()"}, [TESTED]),
        ({"package.json": json.dumps({"scripts": {"test": "sh run.sh"}, "version": "2"})}, []),
        (package(test="true"), [LINTED, TESTED]),
        ({"run.sh": "true"}, [TESTED]),
    ],
)
async def test_which_changes_alter_settings(lab, change, levels):
    base = {"pyproject.toml": "", "run.sh": "mocha"} | package(test="sh run.sh")
    plan = await plan_for(lab, base, change)
    assert [level for level, files in plan.base_settings.items() if files] == levels
