"""Finds the changed files that the detected commands do not reach. Configured commands are taken to reach all."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from runners.evidence.generic import nesting, workspaces
from runners.evidence.generic.parsing import SOURCE
from runners.evidence.grammars import suffix_of
from runners.evidence.profile import Gap, Step
from runners.evidence.report import INSTALLED, LINTED
from runners.repos.files import Delta


async def gaps(steps: Sequence[Step], delta: Delta) -> list[Gap]:
    """Of linting and installing. What the tests reach is measured."""
    detected = [step for step in steps if not step.is_configured]
    projects = await nesting.manifests(delta.old, delta.new)
    changed: dict[str, list[str]] = defaultdict(list)
    sources = await _sources(delta)
    for path in (*sources, *filter(nesting.kind_of, delta.written)):
        changed[nesting.outermost(path, projects)].append(path)

    found = []
    installs = [step for step in detected if step.level == INSTALLED]
    for folder, paths in changed.items():
        if folder and installs and not any([await _installs(step, projects[folder], delta) for step in installs]):
            why = f"no detected command does that for the project of {projects[folder]}"
            found.append(Gap([INSTALLED], paths, why, ends_the_badge=True))
    linters = {step.toolchain for step in detected if step.level == LINTED}
    unread = [path for path in sources if nesting.toolchain_of(path) not in linters]
    if linters and unread and "make" not in linters:
        found.append(Gap([LINTED], unread, "no detected command does that for this kind of file", ends_the_badge=False))
    return found


async def _installs(step: Step, manifest: str, delta: Delta) -> bool:
    folder = posixpath.dirname(manifest)
    if step.folder:
        return f"{step.folder}/".startswith(f"{folder}/")
    return await workspaces.reaches(step, folder, nesting.kind_of(manifest) or "", delta.new)


async def _sources(delta: Delta) -> list[str]:
    paths = [path for path in delta.written if not nesting.FIXTURES.search(path)]
    bare = await delta.new.read(path for path in paths if not suffix_of(path))
    return [path for path in paths if suffix_of(path) in {*SOURCE, ".css"} or bare.get(path, b"").startswith(b"#!")]
