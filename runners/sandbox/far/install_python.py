"""Installs a Python project and what its tests need, as the files in the current folder declare it.

Usage: install_python [TOOL...]. A tool that is absent is installed if it can be.
"""

from __future__ import annotations

import importlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--no-warn-script-location"]
FOR_TESTS = ("test", "tests", "testing")
FOR_DEVELOPMENT = ("dev", "develop", "development")
REQUIREMENTS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt")
NOT_SOURCE = r"(^|/)(\.[^/.]|node_modules/|venv/|tests?/|docs?/|fixtures/|templates?/|examples?/)"


def text(name: str) -> str:
    return Path(name).read_text(errors="replace") if Path(name).is_file() else ""


def preferred(names: Any) -> list[str]:
    """The groups for tests if there are any, or else those for development, which are heavier."""
    return [name for name in FOR_TESTS if name in names] or [name for name in FOR_DEVELOPMENT if name in names]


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


def from_poetry(table: dict[str, Any]) -> Iterator[str]:
    for name, wanted in table.items():
        about = wanted if isinstance(wanted, dict) else {}
        version = wanted if isinstance(wanted, str) else about.get("version", "*")
        caret = re.fullmatch(r"\^((?:0\.)*\d+).*", version)
        if caret:
            version = f">={version[1:]},=={caret[1]}.*"
        elif re.match(r"~\d", version):
            version = f">={version[1:]},=={'.'.join(version[1:].split('.')[:2])}.*"
        elif version[0].isdigit():
            version = f"=={version}"
        if name != "python" and not about.get("optional"):
            yield f"{name}[{','.join(about.get('extras', []))}]{'' if version == '*' else version}"


def requirements(pyproject: dict[str, Any], is_package: bool) -> Iterator[str]:
    project = pyproject.get("project", {})
    tool = pyproject.get("tool", {})
    groups = pyproject.get("dependency-groups", {})
    poetry = tool.get("poetry", {})
    yield from requirement_files()
    yield from tool.get("uv", {}).get("dev-dependencies", [])
    yield from from_poetry(poetry.get("dev-dependencies", {}))
    for name in preferred(groups):
        yield from group(groups, name)
    for name in preferred(poetry.get("group", {})):
        yield from from_poetry(poetry["group"][name].get("dependencies", {}))
    if not is_package:
        yield from project.get("dependencies", [])
        yield from from_poetry(poetry.get("dependencies", {}))
        for name in preferred(project.get("optional-dependencies", {})):
            yield from project["optional-dependencies"][name]


def is_a_package(pyproject: dict[str, Any]) -> bool:
    """Many applications have a pyproject.toml only to list what they need."""
    tool = pyproject.get("tool", {})
    if False in (tool.get("poetry", {}).get("package-mode"), tool.get("uv", {}).get("package")):
        return False
    laid_out = "project" in pyproject and (
        Path("src").is_dir() or "setuptools" in tool or "scripts" in pyproject["project"]
    )
    return laid_out or "build-system" in pyproject or bool(text("setup.py"))


def is_installed(requirement: str) -> bool:
    """Saves starting pip. Without the `packaging` library the answer is no, and pip decides."""
    try:
        wanted = importlib.import_module("packaging.requirements").Requirement(requirement)
        version = importlib.import_module("importlib.metadata").version(wanted.name)
    except (ImportError, ValueError):
        return False
    return not wanted.extras and not wanted.url and version in wanted.specifier


def install(wanted: list[str]) -> int:
    return 0 if all(map(is_installed, wanted)) else subprocess.call([*PIP, *wanted])


def install_package(pyproject: dict[str, Any]) -> int:
    """Without build isolation if possible: that is quicker, and needs no network."""
    declared = [*pyproject.get("project", {}).get("optional-dependencies", {})]
    declared += re.findall(r"""["'](\w+)["']\s*:""", text("setup.py").partition("extras_require")[2])
    declared += re.findall(r"(?m)^(\w+)\s*=", text("setup.cfg").partition("extras_require]")[2].partition("\n[")[0])
    extras = ",".join(preferred(declared))
    command = [*PIP, "--use-pep517", "--editable", f".[{extras}]" if extras else "."]
    status = install(pyproject.get("build-system", {}).get("requires", ["setuptools", "wheel"]))
    status = status or subprocess.call([*command, "--no-build-isolation"])
    if status and subprocess.run(command, capture_output=True).returncode == 0:
        return 0
    return status


def main(tools: list[str]) -> int:
    toml = importlib.import_module("tomllib" if sys.version_info[:2] > (3, 10) else "pip._vendor.tomli")
    pyproject = toml.loads(text("pyproject.toml"))
    is_package = is_a_package(pyproject)
    status = install(list(requirements(pyproject, is_package)))
    if is_package:
        status = install_package(pyproject) or status
    else:
        compiler = [
            sys.executable,
            "-X",
            "pycache_prefix=/tmp/pycache",
            "-m",
            "compileall",
            "-q",
            "-x",
            NOT_SOURCE,
            ".",
        ]
        status = subprocess.call(compiler) or status
    if not all(map(is_installed, tools)):
        subprocess.run([*PIP, *tools], capture_output=True)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
