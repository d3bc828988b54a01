"""Changed files that the detected commands do not reach."""

import json

import pytest

from runners.evidence.generic import Generic
from runners.repos.files import Delta

PYTHON = {"app.py": "ONE = 1\n", "test_app.py": "import app\ndef test_one():\n    assert app.ONE\n"}
WEB = {"web/package.json": '{"scripts": {"test": "node --test"}}', "web/a.js": "exports.a = 1;\n"}
EDIT = {"app.py": "ONE = 2\n"}
ALL = {"lint": "a", "install": "b", "test": "c"}


def node(test, **more):
    return {"package.json": json.dumps({"scripts": {"test": test}, **more})}


@pytest.mark.parametrize(
    ("base", "change", "checks", "expected"),
    [
        (PYTHON | WEB, EDIT, {}, []),
        (PYTHON | WEB, EDIT | {"web/a.js": ""}, {}, [([3, 4, 5], True)]),
        (PYTHON | WEB, EDIT | {"web/package.json": None}, {}, [([3, 4, 5], True)]),
        (PYTHON | WEB, {"web/a.js": ""}, ALL, []),
        (PYTHON | WEB, {"web/a.js": ""}, {"test": "c"}, [([3, 4], True)]),
        (PYTHON, {"main.go": ""}, {}, [([3, 5], True)]),
        (PYTHON, {"bin/deploy": "#!/bin/sh\n", "pyproject.toml": ""}, {}, [([3, 5], True)]),
        (PYTHON, EDIT | {"static/a.js": "", "run.sh": ""}, {}, [([3, 5], False)]),
        (PYTHON, {"shop/setup.py": "", "tests/fixtures/package.json": "{}"}, {}, []),
        (PYTHON | {"package.json": "{}"}, {"a.js": ""}, {}, [([5], True)]),
        (node("mocha", workspaces=["web"]) | WEB, {"web/a.js": ""}, {}, [([5], True)]),
        (node("npm test --workspaces", workspaces=["*"]) | WEB, {"web/a.js": ""}, {}, []),
        ({"go.mod": "", "tool/go.mod": ""}, {"tool/a.go": ""}, {}, [([3, 4, 5], True)]),
        ({"Cargo.toml": "workspace.members = ['c/*']", "c/a/Cargo.toml": ""}, {"c/a/a.rs": ""}, {}, []),
        ({"A.sln": "A\\A.csproj", "A/A.csproj": ""}, {"A/a.cs": ""}, {}, []),
        ({"Makefile": b"test:\n\tcd web && npm test\n"} | WEB, {"web/a.js": ""}, {"lint": "a"}, []),
        ({"Makefile": b"test:\n\ttrue\n"} | WEB, {"web/a.js": ""}, {"lint": "a"}, [([4, 5], True)]),
    ],
)
async def test_which_levels_miss_the_change(lab, base, change, checks, expected):
    under_test = await lab.under_test(base, change, checks=checks)
    delta = await Delta.between(lab.mirror, under_test.base, under_test.tree)
    gaps = await Generic().gaps((await Generic().plan(under_test.project, delta)).steps, delta, [])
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
    under_test = await lab.under_test(root | {f"{folder}/{manifest}": "{}"}, {f"{folder}/{source}": ""})
    delta = await Delta.between(lab.mirror, under_test.base, under_test.tree)
    gaps = await Generic().gaps((await Generic().plan(under_test.project, delta)).steps, delta, [])
    assert (gaps == []) == is_reached


@pytest.mark.docker
@pytest.mark.parametrize(
    ("change", "badge", "missed"),
    [
        ({"web/a.js": "exports.a = nothing;\n"}, "Consistent", "lint, install and test of web/a.js"),
        (EDIT | {"run.sh": "true"}, "Tested", "lint and test of run.sh"),
    ],
)
async def test_the_report_names_what_was_missed(lab, change, badge, missed):
    report = await lab.climb(PYTHON | WEB, change)
    assert report.badge == badge, report.full()
    assert f"{missed} (set `checks` in aval.toml)" in report.lines()[-1].partition("Not checked:")[2]


async def test_the_short_report_says_a_reason_once_and_gives_no_idle_advice(lab):
    report = await lab.climb({"README.md": "a"}, {"README.md": "b"})
    assert report.lines()[:-1] == [
        "Parse not checked: no changed file has a parser",
        "Lint, install and test not checked: no command is configured, and none was detected",
    ]
