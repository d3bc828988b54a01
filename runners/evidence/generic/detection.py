"""Chooses a project's commands: from aval.toml, or else from the base, so that a change cannot pick its own."""

import posixpath
import re
from dataclasses import replace

from pathspec import GitIgnoreSpec

from runners.config.settings import Project
from runners.evidence.generic import settings, toolchains
from runners.evidence.profile import Plan, Step
from runners.evidence.report import INSTALLED, LINTED, TESTED
from runners.repos.files import Delta

_DEPENDENCY_FILES = """
    pyproject.toml setup.py setup.cfg *requirements*.txt requirements/ constraints*.txt Pipfile *.lock
    package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml .npmrc .yarnrc*
    go.mod go.sum Cargo.toml *.csproj *.fsproj *.props packages.lock.json global.json Gemfile composer.json
    pom.xml *.gradle *.gradle.kts /Makefile
"""
DEPENDENCY_FILES = GitIgnoreSpec.from_lines(_DEPENDENCY_FILES.split())


async def plan(project: Project, delta: Delta) -> Plan:
    from_base = await toolchains.detect(delta.old, delta.new)
    detected = from_base or await toolchains.detect(delta.new, delta.new)
    given = {
        LINTED: project.checks.lint,
        INSTALLED: project.checks.install or project.setup,
        TESTED: project.checks.test,
    }
    steps = [step for step in detected if not given[step.level]]
    notes = []
    if steps and not from_base and delta.old.items:
        notes.append("The base holds no project that Aval knows, so the commands were detected from the change.")
    steps += [await _configured(level, command, delta) for level, command in given.items() if command]

    installs = [f"({step.command})" for step in from_base if step.level == INSTALLED]
    setup = project.setup or project.checks.install or " && ".join(installs) or None
    return Plan(
        steps=sorted(steps, key=lambda step: step.level),
        setup=setup if delta.old.items else None,
        setup_files=setup_files(project, delta),
        base_settings={
            level: await settings.as_on_the_base(delta, level, _scripts(steps, level, delta))
            for level in (LINTED, TESTED)
            if from_base or (given[level] and delta.old.items)
        },
        notes=notes,
    )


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
    commands = " ".join(f"{'' if s.label else s.command} {s.script}" for s in steps if s.level == level)
    named = _named_in(commands, delta)
    if re.search(r"\bmake\b", commands):
        named |= {path for path in delta.touched if re.search(r"(^|/)(GNUm|M|m)akefile$|\.mk$", path)}
    return named


def _named_in(command: str, delta: Delta) -> set[str]:
    return {path for word in re.findall(r"[\w./-]+", command) if (path := posixpath.normpath(word)) in delta.old}
