"""Gives each nested project that a change touches its own steps, where those of the project around it miss it."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from runners.evidence.generic import toolchains, workspaces
from runners.evidence.grammars import is_javascript, is_python, suffix_of
from runners.evidence.profile import Step
from runners.evidence.report import INSTALLED, TESTED
from runners.evidence.weakening import is_test_file
from runners.repos.files import Files

COMPILED = {".go": "Go", ".rs": "Rust", ".cs": ".NET", ".fs": ".NET", ".vb": ".NET"}
MANIFESTS = {
    "Python": r"pyproject\.toml|setup\.py|requirements\.txt|Pipfile",
    "Node": r"package\.json|deno\.jsonc?",
    "Go": r"go\.mod",
    "Rust": r"Cargo\.toml",
    ".NET": r".+\.(cs|fs|vb)proj",
    "other": r"pom\.xml|build\.gradle(\.kts)?|Gemfile|composer\.json|mix\.exs|pubspec\.yaml|Package\.swift",
}
FIXTURES = re.compile(r"(^|/)(_*fixtures?_*|test_?data|tests?/(.*/)?(data|cases|invalid|samples))/")


async def steps_for(old: Files, new: Files, touched: Collection[str], is_nested: bool = False) -> list[Step]:
    """Detected from `old`, but for a nested project that only `new` has."""
    own = await toolchains.detect(old, new, is_nested)
    projects = await manifests(old, new)
    changed: defaultdict[str, list[str]] = defaultdict(list)
    for path in touched:
        folder = outermost(path, projects)
        changed[folder].append(path.removeprefix(f"{folder}/"))
    own_paths = changed.pop("", [])

    nested = []
    for folder, paths in changed.items():
        if folder in new.folders:
            before = await inside(old if folder in old.folders else new, folder)
            found = await steps_for(before, await inside(new, folder), paths, is_nested=True)
            nested += [replace(step, folder=posixpath.join(folder, step.folder).rstrip("/")) for step in found]
    if nested and not own_paths:
        # The project around them matters only where it may depend on them.
        declared = {kind_of(path) for path in old.items if "/" not in path} - {"Python"}
        shared = {step.toolchain for step in nested} & {*declared, "Python" if await _declares_python(old) else ""}
        own = [step for step in own if step.toolchain in (*shared, "make", ".NET")]
    own = _without_bystanders(own, touched)
    nested = [step for step in nested if not await _is_reached(step, own, new)]
    return [*(_leaving_out(nested, step) for step in own), *nested]


def _without_bystanders(steps: list[Step], touched: Collection[str]) -> list[Step]:
    """Such as the package.json that a Python project has for its formatter: it is not touched, built or tested."""
    tested = {step.toolchain for step in steps if step.level == TESTED}
    built = {step.toolchain for step in steps if step.builds and step.toolchain != "Python"}
    needed = tested | built | {toolchain_of(path) for path in touched}
    return [step for step in steps if step.toolchain in needed] if tested else steps


async def _is_reached(step: Step, around: Sequence[Step], files: Files) -> bool:
    alike = [other for other in around if other.level == step.level]
    return any([await workspaces.reaches(other, step.folder, step.toolchain, files) for other in alike])


def _leaving_out(nested: Sequence[Step], step: Step) -> Step:
    """pytest would collect their tests without their dependencies, and the default linter would ignore their rules."""
    if step.label != "pytest" and step.command != toolchains.DEFAULT_LINT:
        return step
    option = "--ignore" if step.level == TESTED else "--extend-exclude"
    ignored = [f"{option}={other.folder}" for other in nested if other.level == step.level]
    return replace(step, command=f"{step.command} {shlex.join(ignored)}".strip())


def installed_in(step: Step, steps: Sequence[Step]) -> str:
    """The folder of the project whose tools it uses: its own, or else its workspace's."""
    installs = [other.folder for other in steps if other.level == INSTALLED and other.toolchain == step.toolchain]
    return max((folder for folder in installs if f"{step.folder}/".startswith(f"{folder}/")), key=len, default="")


async def inside(files: Files, folder: str) -> Files:
    tree = await files.mirror.text("rev-parse", f"{files.tree}:{folder}")
    return Files(files.mirror, tree, await files.mirror.items(tree))


def toolchain_of(path: str) -> str | None:
    if is_python(path):
        return "Python"
    if is_javascript(path):
        return "Node"
    return kind_of(path) or COMPILED.get(suffix_of(path))


def kind_of(path: str) -> str | None:
    """The toolchain whose manifest or lock file this is."""
    name = posixpath.basename(path)
    if name in toolchains.NODE_LOCKS or name in toolchains.PYTHON_LOCKS:
        return "Node" if name in toolchains.NODE_LOCKS else "Python"
    return next((toolchain for toolchain, pattern in MANIFESTS.items() if re.fullmatch(pattern, name)), None)


async def manifests(old: Files, new: Files) -> dict[str, str]:
    """Those below the root, by folder. The base's count too, so that removing one gains nothing."""
    projects = {}
    for files in (old, new):
        for path in files.items:
            if "/" in path and kind_of(path) and not FIXTURES.search(path) and await _is_a_project(path, files):
                projects[posixpath.dirname(path)] = path
    return projects


async def _is_a_project(manifest: str, files: Files) -> bool:
    folder, name = posixpath.split(manifest)
    if kind_of(manifest) == "Python" and is_test_file(manifest):
        return False
    if name == "requirements.txt":  # within a Python project, it lists what its docs or scripts need
        is_alone = not await _declares_python(files) and not re.search(r"(^|/)docs?$", folder)
        return is_alone and any(path.startswith(f"{folder}/") and is_python(path) for path in files.items)
    if name == "setup.py":  # also a common name for an ordinary module
        return bool(re.search("setuptools|distutils", await files.text(manifest)))
    return name != "package.json" or set(toolchains.package_json(await files.text(manifest))) != {"type"}


async def _declares_python(files: Files) -> bool:
    """A pyproject.toml or setup.cfg may hold only the settings of tools."""
    if files.items.keys() & {"setup.py", "requirements.txt", "Pipfile"}:
        return True
    tables = await files.text("pyproject.toml") + await files.text("setup.cfg")
    return bool(re.search(r"(?m)^\[?(project|build-system|tool\.poetry|tool\.uv|metadata|options)\b", tables))


def outermost(path: str, folders: Collection[str]) -> str:
    """The highest of the folders that holds the path, or ""."""
    above = (path[: slash.start()] for slash in re.finditer("/", path))
    return next((folder for folder in above if folder in folders), "")
