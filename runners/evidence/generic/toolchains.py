"""The commands that a tree's own files imply, for each kind of project."""

import json
import re
import shlex
from typing import Any

from runners.evidence.profile import Step
from runners.evidence.report import INSTALLED, LINTED, TESTED
from runners.repos.files import Files
from runners.sandbox import far

PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
UNITTEST_FILE = re.compile(r"(^|/)test[^/]*\.py$")
JS_FILE = re.compile(r"\.([cm]?[jt]s|[jt]sx)$")
# Ruff's own defaults change between releases, and include matters of taste.
RUFF_RULES = "E4,E7,E9,F"
NODE_INSTALLS = {
    "pnpm-lock.yaml": "$(command -v pnpm || echo npx --yes pnpm) install --frozen-lockfile",
    "yarn.lock": "$(command -v yarn || echo npx --yes yarn) install --frozen-lockfile",
    "package-lock.json": "npm ci --prefer-offline",
    "npm-shrinkwrap.json": "npm ci --prefer-offline",
}
NODE_LINTERS = {
    "xo": "xo",
    "standard": "standard",
    "@biomejs/biome": "biome lint .",
    "oxlint": "oxlint",
    "eslint": "eslint .",
}
# Their plain output does not name the tests that passed.
NODE_REPORTERS = {
    "jest": '--json --outputFile="$AVAL_REPORTS/jest.json"',
    "vitest": '--reporter=default --reporter=junit --outputFile.junit="$AVAL_REPORTS/vitest.xml"',
}


async def detect(files: Files, changed: Files) -> list[Step]:
    """The steps of each toolchain that `files` has. `changed` is looked at only for first tests."""
    steps = [*await _node(files, changed), *_compiled(files)]
    has_tests = any(PYTEST_FILE.search(path) for path in (*files.items, *changed.items))
    has_python = any(path.endswith(".py") for path in files.items)
    if any(name in files for name in PYTHON_MANIFESTS) or (has_python and (has_tests or not steps)):
        is_alone = not any(step.level == TESTED for step in steps)
        steps = [step for step in await _python(files) if step.level != TESTED or has_tests or is_alone] + steps
    if not steps and any(JS_FILE.search(path) for path in files.items):
        steps = await _plain_javascript(files, changed)
    covered = {step.level for step in steps}
    return steps + [step for step in await _make(files) if step.level not in covered]


def package_json(text: str) -> dict[str, Any]:
    try:
        package = json.loads(text)
    except ValueError:
        return {}
    return package if isinstance(package, dict) else {}


async def _python(files: Files) -> list[Step]:
    settings = "".join([await files.text(name) for name in ("pyproject.toml", "setup.cfg", "tox.ini")])
    if "ruff.toml" in files or ".ruff.toml" in files or "[tool.ruff" in settings:
        lint = "ruff check --no-fix ."
    elif ".flake8" in files or "[flake8]" in settings:
        lint = "flake8"
    else:
        lint = f"ruff check --isolated --target-version py314 --select {RUFF_RULES} ."

    test = "python3 -m pytest -q"
    has_settings = "pytest.ini" in files or "conftest.py" in files or "pytest" in settings
    if "manage.py" in files and not has_settings:
        test = "python3 manage.py test --noinput -v 2"
    elif not has_settings and any(_is_unittest_only(path) for path in files.items):
        test += " -o 'python_files=test*.py *_test.py'"
    if "src" in files.folders and "src/__init__.py" not in files:
        test = f"PYTHONPATH=src${{PYTHONPATH:+:$PYTHONPATH}} {test}"

    install = far.command("install_python", "pytest", lint.split()[0])
    return [
        Step(LINTED, lint, "ruff" if "--isolated" in lint else "", "Python"),
        Step(INSTALLED, install, "pip install", "Python"),
        Step(TESTED, test, "pytest" if "pytest" in test else "", "Python"),
    ]


def _is_unittest_only(path: str) -> bool:
    return bool(UNITTEST_FILE.search(path)) and not PYTEST_FILE.search(path)


async def _node(files: Files, changed: Files) -> list[Step]:
    if "package.json" not in files:
        return []
    package = package_json(await files.text("package.json"))
    scripts, tools = (
        part if isinstance(part := package.get(key), dict) else {} for key in ("scripts", "devDependencies")
    )
    has_eslint_settings = "eslintConfig" in package or any(re.match(r"\.?eslint(rc|\.config)", p) for p in files.items)
    linters = [run for tool, run in NODE_LINTERS.items() if tool in tools and (tool != "eslint" or has_eslint_settings)]

    install = next((run for lock, run in NODE_INSTALLS.items() if lock in files), "npm install --no-package-lock")
    label = f"{'pnpm' if 'pnpm' in install else 'yarn' if 'yarn' in install else 'npm'} install"
    if "build" in scripts:
        install, label = f"{install} && npm run build", f"{label} and `npm run build`"

    if "lint" in scripts:
        lint = Step(LINTED, "npm run lint", toolchain="Node", script=str(scripts["lint"]))
    elif linters:
        lint = Step(LINTED, f"node_modules/.bin/{linters[0]}", f"`{linters[0]}`", "Node")
    else:
        lint = _default_lint()
        install += ' && { command -v deno || npm install --global --prefix "$HOME/.local" deno || true; } &> /dev/null'

    script = str(scripts.get("test", ""))
    tests = [_npm_test(script, scripts)] if script and "no test specified" not in script else await _node_test(changed)
    return [lint, Step(INSTALLED, install, label, "Node"), *tests]


def _default_lint() -> Step:
    return Step(LINTED, far.command("lint_js"), "deno lint", "Node")


def _npm_test(script: str, scripts: dict[str, Any]) -> Step:
    last = re.search(r"(?:^|[\s/])(jest|vitest)(?:\s[^&|;]*)?$", script)
    command = f"npm test -- {NODE_REPORTERS[last[1]]}" if last else "npm test"
    whole = " && ".join(str(part) for part in (script, scripts.get("posttest")) if part)
    return Step(TESTED, command, "`npm test`", "Node", whole)


async def _node_test(changed: Files) -> list[Step]:
    uses_it = any(JS_FILE.search(path) for path in await changed.containing(["node:test"]))
    return [Step(TESTED, "node --test", toolchain="Node")] if uses_it else []


async def _plain_javascript(files: Files, changed: Files) -> list[Step]:
    install = Step(INSTALLED, "node --version", "Node, with no package.json to install from,", "Node")
    tests = await _node_test(changed)
    return [_default_lint(), install, *tests] if tests else [_default_lint()]


def _compiled(files: Files) -> list[Step]:
    commands = {}
    if "go.mod" in files:
        commands["Go"] = ("go vet ./...", "go build -o /dev/null ./...", "go test ./...")
    if "Cargo.toml" in files:
        commands["Rust"] = ("cargo clippy --all-targets", "cargo build --all-targets", "cargo test --no-fail-fast")
    for kind in (r"[^/]*\.slnx?", r"[^/]*\.[cf]sproj", r".*\.slnx?", r".*Tests?\.[cf]sproj", r".*\.[cf]sproj"):
        if found := [shlex.quote(f"./{path}") for path in files.items if re.fullmatch(kind, path)]:
            commands[".NET"] = (
                f"dotnet format analyzers {found[0]} --verify-no-changes",
                f"dotnet build {found[0]}",
                f"dotnet test {found[0]} --logger 'console;verbosity=normal'",
            )
            break
    return [
        Step(level, command, toolchain=toolchain)
        for toolchain, three in commands.items()
        for level, command in zip((LINTED, INSTALLED, TESTED), three, strict=True)
    ]


async def _make(files: Files) -> list[Step]:
    makefile = "".join([await files.text(name) for name in ("GNUmakefile", "Makefile", "makefile")])
    targets = re.findall(r"^([\w-]+)\s*:(?!=)", makefile, re.MULTILINE)
    wanted = {LINTED: ("lint",), INSTALLED: ("build", "all"), TESTED: ("test", "check")}
    chosen = {level: next((name for name in names if name in targets), None) for level, names in wanted.items()}
    steps = [Step(level, f"make {target}", toolchain="make") for level, target in chosen.items() if target]
    return [*steps, Step(INSTALLED, "make", toolchain="make")] if targets and not chosen[INSTALLED] else steps
