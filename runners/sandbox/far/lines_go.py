"""Measures Go, with its own cover profiles. Usage: lines_go start|read FOLDER"""

from __future__ import annotations

import json
import posixpath
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

# GOFLAGS would also reach the programs that tests build, alter a project's own figures, and keep only the last profile.
GO = r"""#!/bin/bash
go=$(PATH=${{PATH//"{folder}/bin:"/}} type -P go)
[ "$1" = test ] || exec "$go" "$@"
if [[ " $* $GOFLAGS " =~ \ --?(cover[a-z]*|fuzz|c|C)[\ =] ]]; then
    "$go" "$@"
    status=$?
    own=$(mktemp {folder}/XXXXXX.own)
    [[ " $* " =~ -coverprofile[\ =]([^ ]+) ]] && cp "${{BASH_REMATCH[1]}}" "$own" 2> /dev/null
    exit $status
fi
exec "$go" test -coverprofile="$(mktemp {folder}/XXXXXX.profile)" -coverpkg={packages} "${{@:2}}"
"""
BLOCK = re.compile(r"(?m)^(.+):(\d+)\.(\d+),(\d+)\.(\d+) \d+ (\d+)$")
BUILDS_A_PROGRAM = r'exec\.Command(Context)?\(.*("(build|run|install)"|os\.Args\[0\])'


def import_path(path: str) -> str | None:
    for folder in Path(path).parents:
        text = (folder / "go.mod").read_text(errors="replace") if (folder / "go.mod").is_file() else ""
        if module := re.search(r'(?m)^module\s+"?([^\s"]+)', text):
            return f"{module[1]}/{Path(path).relative_to(folder)}"
    return None


def start(paths: list[str], folder: Path) -> None:
    packages = ",".join(sorted({posixpath.dirname(name) for name in map(import_path, paths) if name}))
    if packages and shutil.which("go"):
        (folder / "bin").mkdir(parents=True)
        (folder / "bin/go").write_text(GO.format(folder=folder, packages=shlex.quote(packages)))
        (folder / "bin/go").chmod(0o755)
        print(f"export PATH={folder}/bin:$PATH")
        print(f'go() {{ {folder}/bin/go "$@"; }}')  # a project's own toolchain may yet go first on PATH


def view_of(name: str, profiles: str) -> list[tuple[int, int, bool | None]]:
    """Outside the blocks are the package's variables. They were set if any of the file's code ran."""
    blocks: dict[tuple[int, ...], bool] = {}
    for file, *span, count in BLOCK.findall(profiles):
        if file == name:
            key = tuple(map(int, span))
            blocks[key] = blocks.get(key, False) or count != "0"
    outside = any(blocks.values()) or None
    marks: dict[tuple[int, int], bool | None] = {(0, 0): outside}
    for (line, column, last_line, last_column), ran in sorted(blocks.items()):
        marks[last_line, last_column - 1] = outside
        marks[line, column - 1] = ran
    return [(*place, ran) for place, ran in sorted(marks.items())]


def read(paths: list[str], folder: Path) -> None:
    own, ours = ([file.read_text() for file in folder.glob(pattern)] for pattern in ("*.own", "*.profile"))
    search = subprocess.run(["git", "grep", "-qE", "--untracked", BUILDS_A_PROGRAM, "--", "*_test.go"])
    is_certain = any(ours) and not own and search.returncode != 0
    views = {path: view_of(name, "\n".join(own + ours)) for path in paths if (name := import_path(path))}
    print(json.dumps({path: [view] if is_certain else [view, []] for path, view in views.items()}))


if __name__ == "__main__":
    action = {"start": start, "read": read}[sys.argv[1]]
    action(json.loads(Path(sys.argv[2], "go.json").read_text()), Path(sys.argv[2], "go"))
