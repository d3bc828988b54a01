"""Installs a Python project and what its tests need, as the files in the current folder declare it.

Usage: install_python [--apart] [--check-lock] [TOOL...]. A tool that is absent is installed if it can be.
A project with a lock file, or one that is kept apart, gets a .venv. Any other goes into the user's site.
"""

from __future__ import annotations

import configparser
import hashlib
import importlib
import os
import re
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

VENV = Path(".venv").absolute()
OWN = Path.home() / ".aval"
INSTALL = ["install", "--quiet", "--no-warn-script-location"]
LOCKS = {"uv.lock": "uv", "poetry.lock": "poetry", "pdm.lock": "pdm", "Pipfile.lock": "pipenv"}
FOR_TESTS = ("test", "tests", "testing")
FOR_DEVELOPMENT = ("dev", "develop", "development")
REQUIREMENTS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt")
NOT_SOURCE = r"(^|/)(\.[^/.]|node_modules/|venv/|tests?/|docs?/|fixtures/|templates?/|examples?/)"
PYTEST_PLUGINS = {
    "asyncio": r"asyncio[-_]mode",
    "benchmark": r"--benchmark",
    "cov": r"--cov\b",
    "django": r"DJANGO_SETTINGS_MODULE|--ds\b",
    "timeout": r"--timeout|\btimeout'? ?[=:]",
    "xdist": r"--dist\b|--numprocesses|\B-n ?(auto|\d)",
}
LAUNCHER = '#!/bin/sh\nexec "${{0%/*}}/python" -m {} "$@"\n'
MANAGER_SETTINGS = {
    "VIRTUAL_ENV": str(VENV),
    "UV_LINK_MODE": "copy",
    "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
    "PDM_CHECK_UPDATE": "false",
    "PIPENV_VERBOSITY": "-1",
}


def text(name: str) -> str:
    return Path(name).read_text("utf-8-sig", "replace") if Path(name).is_file() else ""


def toml(name: str) -> dict[str, Any]:
    library = importlib.import_module("tomllib" if sys.version_info[:2] > (3, 10) else "pip._vendor.tomli")
    return dict(library.loads(text(name)))


def table(tables: dict[str, Any], path: str) -> Any:
    for name in path.split("."):
        tables = tables.get(name, {})
    return tables


def preferred(names: Any) -> list[str]:
    """The groups for tests if there are any, or else those for development, which are heavier."""
    return [name for name in FOR_TESTS if name in names] or [name for name in FOR_DEVELOPMENT if name in names]


class Project:
    """What the files declare."""

    def __init__(self) -> None:
        self.pyproject = toml("pyproject.toml")
        self.tool = table(self.pyproject, "tool")
        environments = table(self.tool, "hatch.envs")
        names = preferred(environments) or [name for name in ("hatch-test", "default") if name in environments]
        self.hatch = environments[names[0]] if names else {}

    def from_tox(self, key: str) -> list[str]:
        """What its test environments have in common, or have under a factor for tests."""
        parser = configparser.RawConfigParser(strict=False, allow_no_value=True, inline_comment_prefixes=["#"])
        parser.read_string(text("tox.ini") or table(self.tool, "tox").get("legacy_tox_ini", ""))
        lines = (parser.get("testenv", key, fallback="") or "").splitlines()
        lines += table(toml("tox.toml") or table(self.tool, "tox"), "env_run_base").get(key, [])
        lines = [
            re.sub(r"^(tests?|![\w.]+): *|\{tox(inidir|_root)\}/", "", line) for line in lines if isinstance(line, str)
        ]
        return [line for line in lines if line and not re.search(r"\{|^[\w.,!-]+:\s", line)]

    def chosen(self, declared: Iterable[str], key: str, more: Iterable[str] = ()) -> list[str]:
        named = [*" ".join(self.from_tox(key)).replace(",", " ").split(), *more]
        return [name for name in dict.fromkeys(preferred(declared) + named) if name in declared]

    @property
    def groups(self) -> list[str]:
        return self.chosen(table(self.pyproject, "dependency-groups"), "dependency_groups")

    @property
    def extras(self) -> list[str]:
        declared = [*table(self.pyproject, "project.optional-dependencies"), *table(self.tool, "poetry.extras")]
        declared += re.findall(r"""["']([\w-]+)["']\s*:""", text("setup.py").partition("extras_require")[2])
        section = text("setup.cfg").partition("extras_require]")[2].partition("\n[")[0]
        declared += re.findall(r"(?m)^([\w-]+)\s*=", section)
        return self.chosen(declared, "extras", self.hatch.get("features", ()))

    @property
    def is_package(self) -> bool:
        """Many applications have a pyproject.toml only to list what they need."""
        if False in (table(self.tool, "poetry").get("package-mode"), table(self.tool, "uv").get("package")):
            return False
        if "poetry" in self.tool and not self._has_poetrys_package():
            return False
        about = self.pyproject.get("project")
        laid_out = about and (Path("src").is_dir() or "setuptools" in self.tool or "scripts" in about)
        return bool(laid_out or "build-system" in self.pyproject or text("setup.py"))

    def _has_poetrys_package(self) -> bool:
        name = self.tool["poetry"].get("name") or table(self.pyproject, "project").get("name", "")
        module = re.sub(r"[-.]", "_", name).lower()
        places = [Path(folder, module + suffix) for folder in (".", "src") for suffix in ("", ".py")]
        return "packages" in self.tool["poetry"] or any(place.exists() for place in places)

    @property
    def manager(self) -> str | None:
        managers = [manager for lock, manager in LOCKS.items() if Path(lock).exists()]
        needs_uv = {"workspace", "sources"} & set(table(self.tool, "uv"))
        return managers[0] if managers else "uv" if needs_uv else None

    def neighbours(self) -> Iterator[str]:
        """The folders of the repository's own packages that it needs. No index may stand in for those."""
        workspace = table(self.tool, "uv.workspace")
        excluded = {folder for pattern in workspace.get("exclude", ()) for folder in Path().glob(pattern)}
        for pattern in workspace.get("members", ()):
            members = (manifest.parent for manifest in Path().glob(f"{pattern}/pyproject.toml"))
            yield from (f"./{member}" for member in members if member not in excluded)
        for sources in (table(self.tool, "uv.sources"), table(self.tool, "poetry.dependencies")):
            yield from (f"./{each['path']}" for each in sources.values() if isinstance(each, dict) and "path" in each)

    def pytest_plugins(self) -> list[str]:
        """pytest does not start without those that its settings use, and many projects declare them only in CI."""
        files = "".join(text(name) for name in ("pytest.ini", "tox.ini", "setup.cfg"))
        sections = re.findall(r"(?ms)^\[(?:tool:)?pytest\](.*?)(?:^\[|\Z)", files)
        settings = " ".join([*sections, str(table(self.tool, "pytest"))])
        return [f"pytest-{name}" for name, sign in PYTEST_PLUGINS.items() if re.search(sign, settings)]

    def requirements(self) -> Iterator[str]:
        """Besides those of its package."""
        poetry = table(self.tool, "poetry")
        yield from (f"--editable={folder}" if Path(folder).is_dir() else folder for folder in self.neighbours())
        yield from requirement_files()
        yield from self.pytest_plugins()
        yield from (re.sub(r"^(-[rce])\s+", r"\1", line) for line in self.from_tox("deps"))
        yield from self.hatch.get("dependencies", []) + self.hatch.get("extra-dependencies", [])
        yield from table(self.tool, "uv.dev-dependencies")
        yield from from_poetry(table(poetry, "dev-dependencies"))
        for name in self.groups:
            yield from group(self.pyproject["dependency-groups"], name)
        for name in preferred(table(poetry, "group")):
            yield from from_poetry(table(poetry["group"][name], "dependencies"))
        for name in preferred(table(self.tool, "pdm.dev-dependencies")):
            yield from self.tool["pdm"]["dev-dependencies"][name]
        if not self.is_package:
            yield from table(self.pyproject, "project.dependencies")
            yield from from_poetry(table(poetry, "dependencies"))
            for name in self.extras:
                yield from table(self.pyproject, "project.optional-dependencies").get(name, ())


def requirement_files() -> list[str]:
    places = (*REQUIREMENTS, "requirements/{}.txt", "{}/requirements.txt")
    found = {
        name: place.format(name) for name in FOR_TESTS + FOR_DEVELOPMENT for place in places if text(place.format(name))
    }
    main = [name for name in ("requirements.txt", "requirements/base.txt") if text(name)]
    return [f"--requirement={name}" for name in main + [found[name] for name in preferred(found)]]


def group(groups: dict[str, Any], name: str) -> Iterator[str]:
    for entry in groups[name]:
        yield from [entry] if isinstance(entry, str) else group(groups, entry["include-group"])


def from_poetry(dependencies: dict[str, Any]) -> Iterator[str]:
    for name, wanted in dependencies.items():
        about = wanted if isinstance(wanted, dict) else {}
        version = wanted if isinstance(wanted, str) else about.get("version", "*")
        caret = re.fullmatch(r"\^((?:0\.)*\d+).*", version)
        if caret:
            version = f">={version[1:]},=={caret[1]}.*"
        elif re.match(r"~\d", version):
            version = f">={version[1:]},=={'.'.join(version[1:].split('.')[:2])}.*"
        elif version[0].isdigit():
            version = f"=={version}"
        if name != "python" and not about.get("optional") and "path" not in about:
            yield f"{name}[{','.join(about.get('extras', []))}]{'' if version == '*' else version}"


def is_installed(requirement: str) -> bool:
    """Saves starting pip. Without the `packaging` library the answer is no, and pip decides."""
    try:
        wanted = importlib.import_module("packaging.requirements").Requirement(requirement)
        version = importlib.import_module("importlib.metadata").version(wanted.name)
    except (ImportError, ValueError):
        return False
    return not wanted.extras and not wanted.url and version in wanted.specifier


def digest_of(wanted: list[str]) -> str:
    """Covers each file of the repository that may say what to install."""
    patterns = [f":(top)*{suffix}" for suffix in ("pyproject.toml", "setup.py", "setup.cfg", ".txt", ".in", ".pip")]
    listing = subprocess.run(["git", "ls-files", "--stage", *patterns], capture_output=True).stdout
    return hashlib.sha256(repr((Path.cwd(), wanted, listing or os.urandom(16))).encode()).hexdigest()


def with_pip(project: Project, python: str) -> int:
    """Without build isolation if possible: that is quicker, and needs no network."""

    def install(*wanted: str) -> int:
        is_needed = not all(map(is_installed, wanted))
        command = [python, "-m", "pip", *INSTALL, "--use-pep517", *wanted]
        if not is_needed or subprocess.run([*command, "--no-build-isolation"], capture_output=True).returncode == 0:
            return 0
        return subprocess.call(command)

    extras = f"[{','.join(project.extras)}]" if project.extras else ""
    package = [f"--editable=.{extras}"] if project.is_package else []
    wanted = [*project.requirements(), *package]
    # Resolving takes pip seconds, even when there is nothing to do. The repository's own packages are built anyway.
    resolved = OWN / f"resolved-{digest_of(wanted)}"
    if resolved.exists():
        own = [each for each in wanted if each.startswith("--editable=.")]
        return install("--no-deps", *own) if own else 0
    backend = table(project.pyproject, "build-system").get("requires", ["setuptools", "wheel"]) if package else []
    if not (status := install(*backend) or install(*wanted)):
        OWN.mkdir(exist_ok=True)
        resolved.touch()
    return status


def with_manager(project: Project, program: str, checks_lock: bool) -> int:
    """A lock file that is out of date still says what to install, unless the dependencies are what changed."""
    extras = [f"--extra={name}" for name in project.extras]
    if project.manager == "uv":
        lock = ["--locked" if checks_lock else "--frozen"] if Path("uv.lock").exists() else []
        groups = [f"--group={name}" for name in project.groups]
        options = ["sync", "--all-packages", "--inexact", f"--python={sys.executable}", *lock, *extras, *groups]
    elif project.manager == "poetry":
        groups = [f"--with={name}" for name in preferred([*table(project.tool, "poetry.group"), *project.groups])]
        options = ["install", "--no-interaction", *groups, *(f"--extras={name}" for name in project.extras)]
        options += [] if project.is_package else ["--no-root"]
    elif project.manager == "pdm":
        options = ["install", "--check"] if checks_lock else ["sync"]
    else:
        options = ["install", "--dev", "--deploy"] if checks_lock else ["sync", "--dev"]
    is_new = not VENV.exists()
    make_venv(VENV)
    status = subprocess.call([program, *options], env={**os.environ, **MANAGER_SETTINGS})
    if is_new:  # or each run of the tests would compile what it imports
        subprocess.run([sys.executable, "-m", "compileall", "-qq", "-j2", "-x", "/tests?/", VENV / "lib"])
    return status


def make_venv(folder: Path, sees_the_system: bool = False) -> None:
    if not (folder / "pyvenv.cfg").exists():
        venv.create(folder, system_site_packages=sees_the_system, symlinks=True)


def add(python: str | Path, requirement: str) -> None:
    """If it can be had. The environment need not have a pip of its own."""
    elsewhere = [] if python == sys.executable else [f"--python={python}"]
    subprocess.run([sys.executable, "-m", "pip", *elsewhere, *INSTALL, requirement], capture_output=True)


def obtain(manager: str) -> str | None:
    """The image's, or else one in an environment of its own."""
    home = OWN / f"{manager}-{sys.version_info[1]}"
    places = f"{os.environ['PATH']}:{home}/bin"
    if not shutil.which(manager, path=places):
        make_venv(home)
        add(home / "bin/python", "pdm[locked]" if manager == "pdm" else manager)
    return shutil.which(manager, path=places)


def as_pinned(tool: str) -> str:
    """In the version that the project's commit hooks run, since a later linter finds more."""
    hooks = "".join(text(f"{folder}/.pre-commit-config.yaml") for folder in (".", *Path.cwd().parents))
    found = re.search(
        rf"/{tool}(?:-pre-commit)?(?:\.git)?['\"]?\s+rev: *['\"]?(?:\w+['\"]? +# frozen: )?v?(\d+\.[\d.]+)", hooks
    )
    return f"{tool}=={found[1]}" if found else tool


def compile_all() -> int:
    command = [sys.executable, "-X", "pycache_prefix=/tmp/pycache", "-m", "compileall", "-q", "-x", NOT_SOURCE, "."]
    return subprocess.call(command)


def main(arguments: list[str]) -> int:
    project = Project()
    program = obtain(project.manager) if project.manager else None
    if project.manager and not program:
        print(f"Aval: {project.manager} could not be had, so pip installed the project, without any lock file.")
    has_venv = bool(program) or "--apart" in arguments
    python = str(VENV / "bin/python") if has_venv else sys.executable
    if program:
        status = with_manager(project, program, "--check-lock" in arguments)
    else:
        if has_venv:
            make_venv(VENV, sees_the_system=True)
        status = with_pip(project, python)
    for tool in (argument for argument in arguments if not argument.startswith("--")):
        wanted = as_pinned(tool)
        if wanted == "ruff" and shutil.which("ruff"):  # it needs no Python
            continue
        if not ((VENV / "bin" / tool).exists() or (not program and is_installed(wanted))):
            add(python, wanted)
        if has_venv and tool != "ruff" and not (launcher := VENV / "bin" / tool).exists():
            launcher.write_text(LAUNCHER.format(tool))  # the system's own would not see this environment
            launcher.chmod(0o755)
    return status or (0 if project.is_package else compile_all())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
