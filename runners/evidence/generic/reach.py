"""Finds the changed files that the detected commands do not reach. Configured commands are taken to reach all."""

import posixpath
import re
import shlex
import tomllib
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import PurePosixPath

import yaml
from wcmatch import glob
from wcmatch._wcparse import PatternLimitException

from runners import heavy
from runners.evidence.generic.parsing import FIXTURES, SOURCE
from runners.evidence.generic.toolchains import package_json
from runners.evidence.grammars import is_javascript, is_python, suffix_of
from runners.evidence.profile import Gap, Step
from runners.evidence.report import INSTALLED, TESTED
from runners.repos.files import Delta, Files

COMPILED = {".go": "Go", ".rs": "Rust", ".cs": ".NET", ".fs": ".NET", ".vb": ".NET"}
MANIFESTS = {
    "Python": r"pyproject\.toml|setup\.py",
    "Node": r"package\.json|deno\.jsonc?",
    "Go": r"go\.mod",
    "Rust": r"Cargo\.toml",
    ".NET": r".+\.(cs|fs|vb)proj",
    "other": r"pom\.xml|build\.gradle(\.kts)?|Gemfile|composer\.json|mix\.exs|pubspec\.yaml|Package\.swift",
}
NODE_GLOBS = glob.GLOBSTAR | glob.NEGATE | glob.BRACE | glob.EXTGLOB
RUNS_WORKSPACES = re.compile(r"--workspaces\b| -ws\b|\bpnpm (run )?(-r|--recursive)\b|\b(turbo|lerna|nx|workspaces) ")


async def gaps(steps: Sequence[Step], delta: Delta, tests_run: Collection[str]) -> list[Gap]:
    detected = [step for step in steps if not step.is_configured]
    by_level = {step.level: [other for other in detected if other.level == step.level] for step in detected}
    projects = await _nested_projects(delta)
    changed: dict[str, list[str]] = defaultdict(list)
    for path in delta.touched:
        changed[_manifest_above(path, projects)].append(path)

    found, reached = [], changed.pop("", [])
    for manifest, paths in changed.items():
        ran_its_tests = any(name.startswith(f"{posixpath.dirname(manifest)}/") for name in tests_run)
        missed = [
            level
            for level, its_steps in by_level.items()
            if not (ran_its_tests and level != INSTALLED)
            and not any([await _reaches(step, manifest, delta.new) for step in its_steps])
        ]
        if missed:
            found.append(Gap(missed, paths, f"no detected command does that for the project of {manifest}", True))
        else:
            reached += paths
    return found + _other_languages(by_level, await _sources(reached, delta))


def _other_languages(by_level: dict[int, list[Step]], sources: list[str]) -> list[Gap]:
    """Such files end the badge only at a level that reads none of the changed source."""
    missed: dict[str, list[int]] = defaultdict(list)
    blind = set()
    for level, steps in by_level.items():
        toolchains = {step.toolchain for step in steps}
        if level == INSTALLED or "make" in toolchains:
            continue
        unread = [path for path in sources if _toolchain_of(path) not in toolchains]
        for path in unread:
            missed[path].append(level)
        if unread == sources:
            blind.add(level)
    alike: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for path, its_levels in missed.items():
        alike[tuple(its_levels)].append(path)
    why = "no detected command does that for this kind of file"
    # A file that is missed at a level where other source was read must not end the badge there.
    return [
        Gap(part, paths, why, ends)
        for levels, paths in alike.items()
        for ends in (True, False)
        if (part := [level for level in levels if (level in blind) == ends])
    ]


async def _sources(paths: list[str], delta: Delta) -> list[str]:
    """The program source among the paths. In a change that has none, the manifests stand for it."""
    paths = [path for path in paths if not FIXTURES.search(path)]
    bare = await delta.new.read(path for path in paths if not suffix_of(path))
    sources = [path for path in paths if suffix_of(path) in {*SOURCE, ".css"} or bare.get(path, b"").startswith(b"#!")]
    return sources or [path for path in paths if _kind(path)]


def _toolchain_of(path: str) -> str | None:
    if is_python(path):
        return "Python"
    if is_javascript(path):
        return "Node"
    return _kind(path) or COMPILED.get(suffix_of(path))


def _kind(path: str) -> str | None:
    """The toolchain whose manifest this is."""
    name = posixpath.basename(path)
    return next((toolchain for toolchain, pattern in MANIFESTS.items() if re.fullmatch(pattern, name)), None)


async def _nested_projects(delta: Delta) -> dict[str, str]:
    """Manifests below the root, by folder. The base's count too, so that removing one gains nothing."""
    projects = {}
    for files in (delta.old, delta.new):
        for path in files.items:
            if "/" in path and _kind(path) and not FIXTURES.search(path) and await _is_a_project(path, files):
                projects[posixpath.dirname(path)] = path
    return projects


async def _is_a_project(manifest: str, files: Files) -> bool:
    if manifest.endswith("/setup.py"):  # also a common name for an ordinary module
        return bool(re.search("setuptools|distutils", await files.text(manifest)))
    return not manifest.endswith("/package.json") or set(package_json(await files.text(manifest))) != {"type"}


def _manifest_above(path: str, projects: dict[str, str]) -> str:
    while path := posixpath.dirname(path):
        if path in projects:
            return projects[path]
    return ""


async def _reaches(step: Step, manifest: str, files: Files) -> bool:
    """Whether a command at the root takes in a nested project."""
    folder = posixpath.dirname(manifest)
    if step.toolchain == "make":
        return _names(folder, "\n".join([await files.text(name) for name in ("GNUmakefile", "Makefile", "makefile")]))
    if step.toolchain != _kind(manifest):
        return False
    if step.toolchain == ".NET":
        target = next(word for word in shlex.split(step.command) if word.startswith("./")).removeprefix("./")
        return target == manifest or posixpath.basename(manifest) in await files.text(target)
    if step.toolchain == "Rust":
        return _is_default_crate(folder, await files.text("Cargo.toml"))
    if step.toolchain == "Node":
        is_member = await _is_node_workspace(folder, files)
        return _names(folder, step.script) or (
            is_member and (step.level != TESTED or bool(RUNS_WORKSPACES.search(step.script)))
        )
    return False


def _names(folder: str, script: str) -> bool:
    return bool(re.search(rf"(?:\bcd|-C|--prefix|--cwd|--workspace|-w)[ =](\./)?{re.escape(folder)}/?(\s|;|$)", script))


def _is_default_crate(folder: str, manifest: str) -> bool:
    """Whether cargo takes it when it is given no package."""
    try:
        tables = tomllib.loads(manifest)
    except ValueError:
        return False
    workspace = table if isinstance(table := tables.get("workspace"), dict) else {}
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
