"""Chooses a project's commands: from aval.toml, or else from the base, so that a change cannot pick its own."""

import posixpath
import re
import shlex
from dataclasses import replace

from pathspec import GitIgnoreSpec

from runners.config.settings import Project
from runners.evidence import shell
from runners.evidence.generic import nesting, settings, toolchains, versions
from runners.evidence.profile import Plan, Step
from runners.evidence.report import INSTALLED, LINTED, TESTED
from runners.repos.files import Delta
from runners.sandbox.engine import WORKSPACE
from runners.wording import some
from runners.workspace.toolchains import Toolchain

PROJECTS_BY_DEFAULT = 3
# These fill the compiler's cache with what linting and testing need too. No test runs.
WARM_UPS = {
    "Go": " && { go vet ./...; go test -exec=true -cover ./...; true; }",
    "Rust": " && { cargo clippy --tests; cargo test --no-run; true; }",
}
_DEPENDENCY_FILES = """
    pyproject.toml setup.py setup.cfg *requirements*.txt requirements/ constraints*.txt Pipfile *.lock
    package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml .npmrc .yarnrc*
    go.mod go.sum Cargo.toml *.csproj *.fsproj *.props packages.lock.json global.json Gemfile composer.json
    pom.xml *.gradle *.gradle.kts /Makefile tox.ini tox.toml go.work go.work.sum
"""
DEPENDENCY_FILES = GitIgnoreSpec.from_lines(_DEPENDENCY_FILES.split())


async def plan(project: Project, delta: Delta) -> Plan:
    touched = await _touched(delta)
    from_base = await nesting.steps_for(delta.old, delta.new, touched)
    detected = from_base or await nesting.steps_for(delta.new, delta.new, touched)
    wanted = {step: await _toolchain(step, detected, delta) for step in detected}
    given = {
        LINTED: project.checks.lint,
        INSTALLED: project.checks.install or project.setup,
        TESTED: project.checks.test,
    }
    steps = [entering(step, detected, wanted[step]) for step in detected if not given[step.level]]
    venvs = [_venv(step.folder) for step in steps if (step.level, step.toolchain) == (INSTALLED, "Python")]
    notes = []
    if steps and not from_base and delta.old.items:
        notes.append("The base holds no project that Aval knows, so the commands were detected from the change.")
    elif new := {step.folder for step in steps} - delta.old.folders:
        notes.append(f"The commands for {some(sorted(new))} were detected from the change, which adds that project.")
    unchanged = replace(delta, new=delta.old)
    for step, toolchain in wanted.items():
        if toolchain and from_base and toolchain != await _toolchain(step, detected, unchanged):
            notes.append(f"The change alters the version of {toolchain.language}, so the checks use its own.")
    steps += [await _configured(level, command, delta) for level, command in given.items() if command]

    old_steps = await nesting.steps_for(delta.old, delta.old, touched)
    setup = project.setup or project.checks.install or await _setup(delta, old_steps)
    return Plan(
        steps=sorted(steps, key=lambda step: step.level),
        setup=setup if delta.old.items else None,
        setup_files=setup_files(project, delta),
        toolchains=list(dict.fromkeys(filter(None, wanted.values()))),
        toolchains_of_base=[found for step in old_steps if (found := await _toolchain(step, old_steps, unchanged))],
        bins=venvs[:1],
        base_settings={
            level: await settings.as_on_the_base(delta, level, _scripts(steps, level, delta))
            for level in (LINTED, TESTED)
            if from_base or (given[level] and delta.old.items)
        },
        notes=notes,
    )


async def _touched(delta: Delta) -> list[str]:
    """Where the root holds no project and no source is changed, as before a coder begins, the first few count."""
    if any("/" not in path and nesting.kind_of(path) for path in delta.old.items):
        return delta.touched
    projects = await nesting.manifests(delta.old, delta.old)
    if any(nesting.toolchain_of(path) or nesting.outermost(path, projects) for path in delta.touched):
        return delta.touched
    return sorted(projects.values(), key=lambda path: path.count("/"))[:PROJECTS_BY_DEFAULT] or delta.touched


async def _toolchain(step: Step, steps: list[Step], delta: Delta) -> Toolchain | None:
    """The base's, unless the change rules that out: then a run under the old version would show nothing."""
    if step.toolchain not in versions.MANIFESTS:
        return None
    folder = nesting.installed_in(step, steps)
    old = await versions.declared(delta.old, folder, step.toolchain)
    new = await versions.declared(delta.new, folder, step.toolchain)
    return old if old == new or old.is_within(new) else new


def entering(step: Step, steps: list[Step], toolchain: Toolchain | None) -> Step:
    lines = [f"cd {shlex.quote(f'./{step.folder}')} || exit"] if step.folder else []
    if toolchain:
        lines.append(f'PATH="{toolchain.bin}:${{PATH#*/.venv/bin:}}"')
    if step.toolchain == "Python" and step.level != INSTALLED:
        lines.append(f'PATH={shlex.quote(_venv(nesting.installed_in(step, steps)))}:"$PATH"')
    return replace(step, entry="\n".join(lines))


def _venv(folder: str) -> str:
    return posixpath.join(WORKSPACE, folder, ".venv/bin")


async def _setup(delta: Delta, old_steps: list[Step]) -> str | None:
    installs = [step for step in old_steps if step.level == INSTALLED]
    entered = [entering(step, installs, await _toolchain(step, installs, delta)) for step in installs]
    warmed = [replace(step, command=step.command + WARM_UPS.get(step.toolchain, "")) for step in entered]
    return " && ".join(f"({shell.script(step)})" for step in warmed) or None


def setup_files(project: Project, delta: Delta) -> list[str]:
    everything = {*delta.old.items, *delta.new.items}
    return sorted({*DEPENDENCY_FILES.match_files(everything), *_named_in(project.setup or "", delta)})


async def _configured(level: int, command: str, delta: Delta) -> Step:
    step = Step(level, command, is_configured=True)
    if found := re.fullmatch(r"(?:npm|pnpm|yarn) (?:run )?([\w:-]+)", command):
        scripts = toolchains.package_json(await delta.old.text("package.json")).get("scripts")
        return replace(step, script=str(scripts.get(found[1], ""))) if isinstance(scripts, dict) else step
    return step


def _scripts(steps: list[Step], level: int, delta: Delta) -> set[str]:
    """The files that a level's commands run, or take their settings from."""
    # A label stands for a command of Aval's own making, which names none of the project's files.
    named: set[str] = set()
    for step in (step for step in steps if step.level == level):
        command = f"{'' if step.label else step.command} {step.script}"
        named |= _named_in(command, delta, step.folder)
        if re.search(r"\bmake\b", command):
            named |= {path for path in delta.touched if re.search(r"(^|/)(GNUm|M|m)akefile$|\.mk$", path)}
    return named


def _named_in(command: str, delta: Delta, folder: str = "") -> set[str]:
    paths = (posixpath.normpath(posixpath.join(folder, word)) for word in re.findall(r"[\w./-]+", command))
    return {path for path in paths if path in delta.old}
