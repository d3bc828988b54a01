"""Whether a project's own commands take in a project that is nested in it."""

import posixpath
import re
import shlex
import tomllib
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

import yaml
from wcmatch import glob
from wcmatch._wcparse import PatternLimitException

from runners import heavy
from runners.evidence.generic.toolchains import MAKEFILES, package_json
from runners.evidence.profile import Step
from runners.evidence.report import TESTED
from runners.repos.files import Files

NODE_GLOBS = glob.GLOBSTAR | glob.NEGATE | glob.BRACE | glob.EXTGLOB
RUNS_WORKSPACES = re.compile(r"--workspaces\b| -ws\b|\bpnpm (run )?(-r|--recursive)\b|\b(turbo|lerna|nx|workspaces) ")


async def reaches(step: Step, folder: str, toolchain: str, files: Files) -> bool:
    """`step` runs at the root of `files`. The nested project is of that `toolchain`, and in that `folder`."""
    if step.toolchain == "make":
        return _names(folder, "\n".join([await files.text(name) for name in MAKEFILES]))
    if step.toolchain != toolchain:
        return False
    if toolchain == ".NET":
        target = next(word for word in shlex.split(step.command) if word.startswith("./")).removeprefix("./")
        listed = (await files.text(target)).replace("\\", "/")
        return posixpath.dirname(target) == folder or bool(
            re.search(rf"\b{re.escape(posixpath.basename(folder))}/[^/]+proj", listed)
        )
    if toolchain == "Rust":
        return _is_default_crate(folder, _toml(await files.text("Cargo.toml")))
    if toolchain == "Python":
        return step.level != TESTED and _is_uv_member(folder, _toml(await files.text("pyproject.toml")))
    if toolchain == "Node":
        is_member = await _is_node_workspace(folder, files)
        return _names(folder, step.script) or (
            is_member and (step.level != TESTED or bool(RUNS_WORKSPACES.search(step.script)))
        )
    return False


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError:
        return {}


def _table(tables: dict[str, Any], *names: str) -> dict[str, Any]:
    for name in names:
        tables = found if isinstance(found := tables.get(name), dict) else {}
    return tables


def _is_uv_member(folder: str, pyproject: dict[str, Any]) -> bool:
    workspace = _table(pyproject, "tool", "uv", "workspace")
    members = _paths(workspace.get("members"))
    return glob.globmatch(folder, members, flags=glob.GLOBSTAR, limit=0, exclude=_paths(workspace.get("exclude")))


def _names(folder: str, script: str) -> bool:
    return bool(re.search(rf"(?:\bcd|-C|--prefix|--cwd|--workspace|-w)[ =](\./)?{re.escape(folder)}/?(\s|;|$)", script))


def _is_default_crate(folder: str, tables: dict[str, Any]) -> bool:
    """Whether cargo takes it when it is given no package."""
    workspace = _table(tables, "workspace")
    members = _paths(workspace.get("members"))
    is_inside = PurePosixPath(folder).is_relative_to
    # `exclude` holds no patterns, and gives way to a member that is named without one.
    if any(map(is_inside, _paths(workspace.get("exclude")))) and not any(map(is_inside, members)):
        return False
    default = _paths(workspace.get("default-members", [] if "package" in tables else members))
    return glob.globmatch(folder, default, flags=glob.GLOBSTAR | glob.DOTGLOB, limit=0)


async def _is_node_workspace(folder: str, files: Files) -> bool:
    if text := await files.text("pnpm-workspace.yaml"):  # pnpm then ignores `workspaces`
        declared = await heavy.run(_read_yaml, text, size=len(text))
    else:
        declared = package_json(await files.text("package.json")).get("workspaces")
    folders = _paths(declared.get("packages") if isinstance(declared, dict) else declared)
    # The tools look for manifests, so `a/**` takes in `a` itself, and `!a/**` leaves it out.
    patterns = [f"{each}/package.json" for each in (*folders, "!**/{node_modules,bower_components}/**")]
    try:
        return glob.globmatch(f"{folder}/package.json", patterns, flags=NODE_GLOBS)
    except PatternLimitException:
        return False


@lru_cache(maxsize=4)
def _read_yaml(text: str) -> object:
    try:
        return yaml.load(text, yaml.BaseLoader)  # builds only strings, lists and dicts
    except (yaml.YAMLError, RecursionError):
        return None


def _paths(listed: object) -> list[str]:
    texts = [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []
    return [re.sub(r"^(!?)\./|^(!)/", r"\1\2", text).rstrip("/") for text in texts]
