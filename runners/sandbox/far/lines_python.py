"""Measures Python, through probe_python.py. Usage: lines_python start|read FOLDER

The shared file begins with two flags. Then each changed file has a row of bytes for each of its lines, with a byte for
each column. Its row 0 tells that it also ran without probes.
"""

from __future__ import annotations

import json
import marshal
import re
import sys
from contextlib import suppress
from pathlib import Path

WIDTH = 256
HOOK = (
    "import importlib.util as u, os; probe = {probe!r}; spec = u.spec_from_file_location('aval_probe', probe); "
    "os.path.exists(probe) and spec.loader.exec_module(u.module_from_spec(spec))\n"
)


def hooks(paths: list[str]) -> set[Path]:
    """For a command that sets PYTHONPATH anew, as in `PYTHONPATH=. pytest`. They are removed after it."""
    users = {Path.home() / f".local/lib/python3.{minor}/site-packages" for minor in range(8, 16)}
    venvs = {folder / name for path in paths for folder in Path(path).parents for name in (".venv", "venv")}
    sites = users | {site for venv in venvs for site in venv.glob("lib/python*/site-packages")}
    return {site / "aval_probe.pth" for site in sites}


def start(paths: list[str], folder: Path) -> None:
    files, size = {}, WIDTH
    for path in paths:
        content = Path(path).read_bytes()
        lines = len(content.splitlines())
        files[str(Path.cwd() / path)] = size, lines, content
        size += (lines + 1) * WIDTH
    (folder / "layout").write_bytes(marshal.dumps((str(Path.cwd()), WIDTH, files), 4))
    with (folder / "marks").open("wb") as marks:
        marks.truncate(size)
    for hook in hooks(paths):
        with suppress(OSError):
            hook.parent.mkdir(parents=True, exist_ok=True)
            hook.write_text(HOOK.format(probe=f"{folder}/sitecustomize.py"))
    print(f"export PYTHONPATH={folder}${{PYTHONPATH:+:$PYTHONPATH}}")


def read(paths: list[str], folder: Path) -> None:
    for hook in hooks(paths):
        with suppress(OSError):
            hook.unlink()
    _, _, files = marshal.loads((folder / "layout").read_bytes())
    marks = (folder / "marks").read_bytes()
    works, has_blind_spot = marks[:2]
    views = {}
    for path in paths:
        first, lines, _ = files[str(Path.cwd() / path)]
        own = marks[first : first + (lines + 1) * WIDTH]
        view = [(0, 0, False)]
        for found in re.finditer(b"\1", own):
            line, column = divmod(found.start(), WIDTH)
            view += [(line, column, True), (line, column + 1, False)]
        is_certain = (works or len(view) > 1) and not (has_blind_spot or own[0])
        views[path] = [view] if is_certain else [view, []]
    print(json.dumps(views))


if __name__ == "__main__":
    action = {"start": start, "read": read}[sys.argv[1]]
    action(json.loads(Path(sys.argv[2], "python.json").read_text()), Path(sys.argv[2], "python"))
