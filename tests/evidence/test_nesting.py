"""Which of a repository's projects are checked, and what their commands do not reach."""

import json

import pytest

from runners.evidence.generic import Generic
from runners.repos.files import Delta

PYTHON = {"app.py": "ONE = 1\n", "test_app.py": "import app\ndef test_one():\n    assert app.ONE\n"}
WEB = {"web/package.json": '{"scripts": {"test": "node --test"}}', "web/a.js": "exports.a = 1;\n"}
API = {f"api/{path}": text for path, text in PYTHON.items()} | {"api/requirements.txt": "# none"}
UV = {"pyproject.toml": "tool.uv.workspace.members = ['libs/*']", "libs/a/pyproject.toml": ""}
EDIT = {"app.py": "ONE = 2\n"}
ALL = {"lint": "a", "install": "b", "test": "c"}


def node(test, **more):
    return {"package.json": json.dumps({"scripts": {"test": test}, **more})}


async def planned(lab, base, change, **project):
    under_test = await lab.under_test(base, change, **project)
    delta = await Delta.between(lab.mirror, under_test.base, under_test.tree)
    plan = await Generic().plan(under_test.project, delta)
    return plan, await Generic().gaps(plan.steps, delta, [])


def levels_by_project(plan):
    found = {}
    for step in plan.steps:
        if not step.is_configured:
            name = f"{step.toolchain} {step.folder}".strip()
            found[name] = found.get(name, "") + str(step.level)
    return found


@pytest.mark.parametrize(
    ("base", "change", "expected"),
    [
        (PYTHON | WEB, EDIT, {"Python": "345"}),
        (PYTHON | WEB, {"web/a.js": ""}, {"Node web": "345"}),
        (PYTHON | WEB, EDIT | {"web/package.json": None}, {"Python": "345", "Node web": "345"}),
        (PYTHON, EDIT | WEB, {"Python": "345", "Node web": "345"}),
        (PYTHON | WEB, dict.fromkeys(WEB), {"Python": "345"}),
        (PYTHON | {"package.json": "{}"}, EDIT, {"Python": "345"}),
        (PYTHON, {"shop/setup.py": "", "tests/fixtures/package.json": "{}"}, {"Python": "345"}),
        (API | WEB, {"api/app.py": ""}, {"Python api": "345"}),
        (API | WEB, {}, {"Python api": "345", "Node web": "345"}),
        (API | {"pyproject.toml": "[project]"}, {"api/app.py": ""}, {"Python": "345"}),
        (API | {"pyproject.toml": "[tool.ruff]"}, {"api/app.py": ""}, {"Python api": "345"}),
        (UV, {"libs/a/a.py": ""}, {"Python": "345", "Python libs/a": "5"}),
        (node("mocha", workspaces=["web"]) | WEB, {"web/a.js": ""}, {"Node": "345", "Node web": "5"}),
        (node("npm test --workspaces", workspaces=["*"]) | WEB, {"web/a.js": ""}, {"Node": "345"}),
        ({"go.mod": "", "tool/go.mod": ""}, {"tool/a.go": ""}, {"Go": "345", "Go tool": "345"}),
        ({"a/go.mod": "", "a/b/Cargo.toml": ""}, {"a/b/x.rs": ""}, {"Rust a/b": "345"}),
        ({"A.sln": "A\\A.csproj", "A/A.csproj": ""}, {"A/a.cs": ""}, {".NET": "345"}),
        ({"Makefile": b"test:\n\tcd web && npm test\n"} | WEB, {"web/a.js": ""}, {"make": "45", "Node web": "3"}),
    ],
)
async def test_which_projects_are_checked(lab, base, change, expected):
    plan, gaps = await planned(lab, base, change)
    assert levels_by_project(plan) == expected
    assert not any(gap.ends_the_badge for gap in gaps)


@pytest.mark.parametrize(
    ("change", "checks", "expected"),
    [
        ({"java/pom.xml": "", "java/A.java": ""}, {}, [([4], True), ([3], False)]),
        ({"java/pom.xml": "", "java/A.java": ""}, ALL, []),
        ({"docs/Gemfile": None, "docs/a.md": "b"} | EDIT, {}, []),
        ({"bin/deploy": "#!/bin/sh\n"}, {}, [([3], False)]),
    ],
)
async def test_which_levels_miss_the_change(lab, change, checks, expected):
    _, gaps = await planned(lab, PYTHON | {"docs/Gemfile": ""}, change, checks=checks)
    assert [(gap.levels, gap.ends_the_badge) for gap in gaps] == expected


def cargo(settings):
    return {"Cargo.toml": f"[workspace]\n{settings}"}


def npm(*patterns):
    return node("npm test --workspaces", workspaces=patterns)


def pnpm(settings):
    return node("pnpm -r test", workspaces=["p/*"]) | {"pnpm-workspace.yaml": settings}


@pytest.mark.parametrize(
    ("root", "folder", "is_reached"),
    [
        (cargo("members = ['c/*']"), "c/.a", True),
        (cargo("members = ['c/*']"), "c/a/b", False),
        (cargo("members = ['c/*']\nexclude = ['./c/a/']"), "c/a", False),
        (cargo("members = ['c/*']\nexclude = ['c/a']"), "c/ab", True),
        (cargo("members = ['c/a']\nexclude = ['c']"), "c/a", True),
        (cargo("members = ['c/*']\ndefault-members = ['c/b']"), "c/a", False),
        (npm("p/*"), "p/.a", False),
        (npm("p/**"), "p", True),
        (npm("p/**"), "p/node_modules/a", False),
        (npm("p/{a,b}"), "p/a", True),
        (npm("p/*", "!./p/a"), "p/a", False),
        (npm("p/*", "!/p/a"), "p/a", False),
        (npm("p/*", "!p/@(a|c)"), "p/a", False),
        (npm("p/*", "!p/{1..99999}"), "p/a", False),
        (pnpm("packages: [p/*]"), "p/a", True),
        (pnpm("packages:\n  - p/**\n  - '!**/test/**'"), "p/a/test", False),
        (pnpm("packages:\n  - p/*\nonlyBuiltDependencies:\n  - esbuild"), "esbuild", False),
        (pnpm("engineStrict: true"), "p/a", False),
        (pnpm("packages: [p/*"), "p/a", False),
    ],
)
async def test_which_folders_a_workspace_takes_in(lab, root, folder, is_reached):
    manifest, source = ("Cargo.toml", "a.rs") if "Cargo.toml" in root else ("package.json", "a.js")
    member = {f"{folder}/{manifest}": node("mocha")["package.json"]}
    plan, _ = await planned(lab, root | member, {f"{folder}/{source}": ""})
    assert all(not step.folder for step in plan.steps) == is_reached


@pytest.mark.docker
async def test_each_nested_project_is_tested_in_its_own_folder(lab):
    change = {"api/app.py": "import os\nONE = 0\n", "web/a.js": "exports.a = 2;\n"}
    report = await lab.climb(API | WEB, change)
    assert [(check.name, check.detail.rpartition(": ")[2][:27]) for check in report.failed] == [
        ("lint (api)", "F401 [*] `os` imported but "),
        ("test", "api/test_app.py::test_one"),
    ], report.full()
    assert "api/app.py:1:8" in report.for_coder()


@pytest.mark.docker
async def test_a_nested_project_may_not_lose_its_last_test(lab):
    report = await lab.climb(PYTHON | API, EDIT | {"api/test_app.py": None})
    assert report.badge == "Installed" and "no longer run: api/test_app.py::test_one" in report.for_coder(), (
        report.full()
    )
