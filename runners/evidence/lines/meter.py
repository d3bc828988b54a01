"""Measures a test command in its container, whatever that command is.

Each language has a program in sandbox/far. Its `start` prints the variables that switch measuring on. Its `read`
prints, by path, a view for each time that the file was seen. A view is a sorted list of marks, [line, column, ran],
each of which holds up to the next. `ran` is null where it is not known, so an empty view says that more may have run.
"""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.resources import files

from pydantic import TypeAdapter, ValidationError

from runners import heavy
from runners.evidence.lines.hits import Hits
from runners.evidence.lines.statements import LANGUAGES, Place, language_of, statements
from runners.sandbox import far
from runners.sandbox.engine import PRIVATE
from runners.workspace.checkout import Workspace

FOLDER = f"{PRIVATE}/lines"
PREAMBLE = f"[ ! -f {FOLDER}/variables ] || . {FOLDER}/variables"
FORGET = f"rm -rf {FOLDER}"
NAMES = sorted(set(LANGUAGES.values()))
STARTS = {name: f"{far.command(f'lines_{name}', 'start', FOLDER)} >> {FOLDER}/variables" for name in NAMES}
READS = {name: f"{far.command(f'lines_{name}', 'read', FOLDER)} 2> /dev/null" for name in NAMES}
PROBES = {
    "python": {
        f"{FOLDER}/python/sitecustomize.py": far.source("probe_python"),
        **far.pytest_plugin("probe_xfail", f"{FOLDER}/python"),
    },
    "node": {f"{FOLDER}/node/probe.cjs": files(far).joinpath("probe_node.cjs").read_text()},
}
"""What is loaded into the tests' own processes, by path."""
VIEWS_CAP = 50_000_000

View = list[tuple[int, int, bool | None]]
VIEWS = TypeAdapter(dict[str, list[View]])


async def start(workspace: Workspace, paths: Sequence[str]) -> None:
    await workspace.bash(FORGET)
    for language, own in _by_language(paths).items():
        await workspace.write(f"{FOLDER}/{language}.json", json.dumps(own).encode())
        for path, text in PROBES.get(language, {}).items():
            await workspace.write(path, text.encode())
        await workspace.bash(STARTS[language])


async def read(workspace: Workspace, paths: Sequence[str]) -> Hits:
    hits: Hits = {}
    for language, own in _by_language(paths).items():
        printed = (await workspace.bash(READS[language], cap=VIEWS_CAP)).output
        reads = {path: await workspace.read(path) for path in own}
        sources = {path: read.output for path, read in reads.items() if read.ok and not read.dropped}
        hits |= await heavy.run(hits_of, printed, sources, size=len(printed) + sum(map(len, sources.values())))
    return hits


def hits_of(printed: bytes, sources: Mapping[str, bytes]) -> Hits:
    try:
        views = VIEWS.validate_json(printed)
    except ValidationError:
        return {}
    hits = {path: _lines(path, source, views[path]) for path, source in sources.items() if views.get(path)}
    return {path: lines for path, lines in hits.items() if lines}


def _by_language(paths: Sequence[str]) -> dict[str, list[str]]:
    grouped = {name: [path for path in paths if language_of(path) == name] for name in NAMES}
    return {name: own for name, own in grouped.items() if own}


def _lines(path: str, source: bytes, views: list[View]) -> dict[int, bool]:
    """A line with several statements ran only if they all did."""
    states: defaultdict[int, set[bool | None]] = defaultdict(set)
    for place, lines in (statements(path, source) or {}).items():
        seen = {_state_at(place, view) for view in views}
        for line in lines:
            states[line].add(True if True in seen else None if None in seen else False)
    return {line: False not in each for line, each in sorted(states.items()) if False in each or None not in each}


def _state_at(place: Place, view: View) -> bool | None:
    after = bisect_right(view, place, key=lambda mark: mark[:2])
    return view[after - 1][2] if after else None
