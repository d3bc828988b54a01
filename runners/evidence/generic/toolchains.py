"""The commands that a tree's own files imply, for each kind of project."""

import json
import posixpath
import re
import shlex
from typing import Any

from runners.evidence.profile import Step
from runners.evidence.report import INSTALLED, LINTED, TESTED
from runners.repos.files import Files
from runners.sandbox import far

PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile")
PYTHON_LOCKS = {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry install",
    "pdm.lock": "pdm sync",
    "Pipfile.lock": "pipenv sync",
}
MAKEFILES = ("GNUmakefile", "Makefile", "makefile")
NATIVE = r"\.(c|h|cc|cpp|cxx|hh|hpp)$"
COMPILES = {"Go": rf"{NATIVE}|\.go$", "Rust": rf"{NATIVE}|\.rs$", ".NET": r"\.(cs|fs|vb)$"}
BUNDLED = r"\.(vue|svelte|astro|scss|sass|less|coffee|elm|[cm]?[jt]sx?)$"
PYTEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
UNITTEST_FILE = re.compile(r"(^|/)test[^/]*\.py$")
JS_FILE = re.compile(r"\.([cm]?[jt]s|[jt]sx)$")
# The image's ruff, since a project's may be too old. No rule of style: the project has chosen none.
DEFAULT_LINT = "PATH=/usr/local/bin:$PATH ruff check --isolated --target-version py314 --select E9,F ."
DJANGO_SETTINGS = re.compile(r"""(?:DJANGO_SETTINGS_MODULE|--settings)["'\]]* *[=, ] *["']?([\w.]+)""")
NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
# Each pnpm refuses the lock files of the others.
PNPM_BY_LOCK = {"5": "7", "6": "8", "9": "9"}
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


async def detect(files: Files, changed: Files, is_nested: bool = False) -> list[Step]:
    """The steps of each toolchain that `files` has. `changed` tells only of first tests and new dependencies."""
    steps = [*await _node(files, changed), *_compiled(files)]
    has_tests = any(PYTEST_FILE.search(path) for path in (*files.items, *changed.items))
    has_python = any(path.endswith(".py") for path in files.items)
    if any(name in files for name in PYTHON_MANIFESTS) or (has_python and (has_tests or not steps)):
        is_alone = not any(step.level == TESTED for step in steps)
        python = await _python(files, changed, is_nested)
        steps = [step for step in python if step.level != TESTED or has_tests or is_alone] + steps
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


async def _python(files: Files, changed: Files, is_nested: bool) -> list[Step]:
    settings = "".join([await files.text(name) for name in ("pyproject.toml", "setup.cfg", "tox.ini")])
    if "ruff.toml" in files or ".ruff.toml" in files or "[tool.ruff" in settings:
        lint = "ruff check --no-fix ."
    elif ".flake8" in files or "[flake8]" in settings:
        lint = "flake8" if "venv" in settings + await files.text(".flake8") else "flake8 --extend-exclude=.venv"
    else:
        lint = DEFAULT_LINT

    options = ["--apart"] if is_nested else []
    if any(files.items.get(name) != changed.items.get(name) for name in ("pyproject.toml", "Pipfile", *PYTHON_LOCKS)):
        options.append("--check-lock")
    linter = "flake8" if lint.startswith("flake8") else "ruff"
    install = far.command("install_python", *options, "pytest", linter)
    label = next((label for lock, label in PYTHON_LOCKS.items() if lock in files), "pip install")
    return [
        Step(LINTED, lint, linter, "Python"),
        Step(INSTALLED, install, label, "Python", builds=rf"{NATIVE}|\.pyx$"),
        await _python_tests(files, settings),
    ]


async def _python_tests(files: Files, settings: str) -> Step:
    has_settings = "pytest.ini" in files or "conftest.py" in files or "pytest" in settings
    has_src = "src" in files.folders and "src/__init__.py" not in files
    python = "PYTHONPATH=src${PYTHONPATH:+:$PYTHONPATH} python3" if has_src else "python3"
    runtests = await files.text("runtests.py")
    if django := DJANGO_SETTINGS.search(settings + runtests):
        python = f"DJANGO_SETTINGS_MODULE={django[1]} {python}"
    manage = min((path for path in files.items if re.fullmatch(r"(\w+/)?manage\.py", path)), key=len, default="")
    # In a library, one in a subfolder is a sample's.
    if manage and not has_settings and not (django and "/" in manage):
        where = posixpath.dirname(manage) or "."
        return Step(
            TESTED, f"{python} {manage} test {where} --noinput -v 2", "`manage.py test`", "Python", script=manage
        )
    if django and not has_settings:
        return Step(TESTED, f"{python} -m django test --noinput -v 2", "`django test`", "Python")
    if "django" in runtests and not has_settings:
        return Step(TESTED, f"{python} runtests.py", "`runtests.py`", "Python", script="runtests.py")
    is_unittest = not has_settings and any(_is_unittest_only(path) for path in files.items)
    options = " -o 'python_files=test*.py *_test.py'" if is_unittest else ""
    return Step(TESTED, f"{python} -m pytest -q{options}", "pytest", "Python")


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

    manager = next((manager for lock, manager in NODE_LOCKS.items() if lock in files), "npm")
    install = await _node_install(manager, str(package.get("packageManager")), files)
    label = f"{manager} install"
    if "build" in scripts:
        install += f" && {manager} run build"
        label += f" and `{manager} run build`"

    if "lint" in scripts:
        lint = Step(LINTED, f"{manager} run lint", toolchain="Node", script=str(scripts["lint"]))
    elif linters:
        lint = Step(LINTED, f"node_modules/.bin/{linters[0]}", f"`{linters[0]}`", "Node")
    else:
        lint = _default_lint()
        install += ' && { command -v deno || npm install --global --prefix "$HOME/.local" deno || true; } &> /dev/null'

    script = str(scripts.get("test", ""))
    tests = [_npm_test(manager, scripts)] if script and "no test specified" not in script else await _node_test(changed)
    return [lint, Step(INSTALLED, install, label, "Node", builds=BUNDLED if "build" in scripts else ""), *tests]


async def _node_install(manager: str, declared: str, files: Files) -> str:
    """The manager is put on PATH, since scripts call it too. `declared` is the `packageManager` of package.json."""
    if manager == "npm":
        return "npm ci --prefer-offline" if files.items.keys() & NODE_LOCKS else "npm install --no-package-lock"
    pinned = re.match(rf"{manager}@(\d+\.\d+\.\d+)", declared)
    locked = re.match(r"lockfileVersion: '?(\d+)", await files.text("pnpm-lock.yaml"))
    version = pinned[1] if pinned else PNPM_BY_LOCK.get(locked[1], "latest") if locked else "latest"
    is_berry = manager == "yarn" and "\n__metadata:" in await files.text("yarn.lock")
    package = "@yarnpkg/cli-dist" if is_berry else manager
    obtain = f'command -v {manager} || npm install --global --prefix "$HOME/.local" {package}@{version}'
    return f"{{ {obtain}; }} > /dev/null && {manager} install {'--immutable' if is_berry else '--frozen-lockfile'}"


def _default_lint() -> Step:
    return Step(LINTED, far.command("lint_js"), "deno lint", "Node")


def _npm_test(manager: str, scripts: dict[str, Any]) -> Step:
    script = str(scripts["test"])
    last = re.search(r"(?:^|[\s/])(jest|vitest)(?:\s[^&|;]*)?$", script)
    command = f"{manager} run test"
    if last:
        command += f' {"-- " if manager == "npm" else ""}"$@" {NODE_REPORTERS[last[1]]}'
    whole = " && ".join(str(part) for part in (script, scripts.get("posttest")) if part)
    return Step(TESTED, command, f"`{manager} test`", "Node", whole)


async def _node_test(changed: Files) -> list[Step]:
    uses_it = any(JS_FILE.search(path) for path in await changed.containing(["node:test"]))
    return [Step(TESTED, 'node --test "$@"', "`node --test`", "Node")] if uses_it else []


async def _plain_javascript(files: Files, changed: Files) -> list[Step]:
    install = Step(INSTALLED, "node --version", "Node, with no package.json to install from,", "Node")
    tests = await _node_test(changed)
    return [_default_lint(), install, *tests] if tests else [_default_lint()]


def _compiled(files: Files) -> list[Step]:
    commands = {}
    if "go.mod" in files:
        commands["Go"] = ("go vet ./...", "go build -o /dev/null ./...", "go test ./...")
    if "Cargo.toml" in files:
        locked = " --locked" if "Cargo.lock" in files else ""
        commands["Rust"] = (  # not all targets: benchmarks often need a nightly compiler
            f"cargo clippy --tests{locked}",
            f"cargo build{locked}",
            f'cargo test --no-fail-fast{locked} -- "$@"',
        )
    for kind in (r"[^/]*\.slnx?", r"[^/]*\.[cf]sproj", r".*\.slnx?", r".*Tests?\.[cf]sproj", r".*\.[cf]sproj"):
        if found := [shlex.quote(f"./{path}") for path in files.items if re.fullmatch(kind, path)]:
            commands[".NET"] = (
                f"dotnet format analyzers {found[0]} --verify-no-changes",
                f"dotnet build {found[0]}",
                f"dotnet test {found[0]} --logger 'console;verbosity=normal'",
            )
            break
    return [
        Step(level, command, f"`{' '.join(command.split()[:2])}`", toolchain, builds=COMPILES[toolchain])
        for toolchain, three in commands.items()
        for level, command in zip((LINTED, INSTALLED, TESTED), three, strict=True)
    ]


async def _make(files: Files) -> list[Step]:
    makefile = "".join([await files.text(name) for name in MAKEFILES])
    targets = re.findall(r"^([\w-]+)\s*:(?!=)", makefile, re.MULTILINE)
    wanted = {LINTED: ("lint",), INSTALLED: ("build", "all"), TESTED: ("test", "check")}
    chosen = {level: next((name for name in names if name in targets), None) for level, names in wanted.items()}
    steps = [Step(level, f"make {target}", toolchain="make", builds=".") for level, target in chosen.items() if target]
    return (
        [*steps, Step(INSTALLED, "make", toolchain="make", builds=".")] if targets and not chosen[INSTALLED] else steps
    )
