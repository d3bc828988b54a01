"""Measures Rust, where LLVM's coverage tools are at hand. Usage: lines_rust start|read FOLDER"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

# Cargo calls it for the workspace's own crates only, so no dependency is built again.
WRAPPER = """#!/bin/bash
[[ " $* " =~ \\ --(target|print)[\\ =] ]] && exec "$@"
[[ " $* " =~ --crate-name\\ ([^ ]+).*extra-filename=([^ ]+).*--out-dir\\ ([^ ]+) ]] &&
    echo "${{BASH_REMATCH[3]}}/*${{BASH_REMATCH[1]}}${{BASH_REMATCH[2]}}*" >> {built}
exec "$@" -C instrument-coverage
"""
DOCTEST = re.compile(rb"(?m)^\s*//[/!] *```(rust)?\s*$")


def output(*command: object) -> str:
    return subprocess.check_output([*map(str, command)], text=True)


def libraries() -> Path:
    return Path(output("rustc", "--print", "target-libdir").strip())


def tool(name: str) -> str | None:
    return shutil.which(name, path=f"{libraries().parent}/bin:{os.environ['PATH']}")


def built(folder: Path) -> Path:
    """Lists what was compiled. It outlives the hits, as Cargo's cache does."""
    return folder.parent.with_name("rust-built")


def start(paths: list[str], folder: Path) -> None:
    if shutil.which("rustc") and tool("llvm-cov") and tool("llvm-profdata") and any(libraries().glob("libprofiler_b*")):
        folder.mkdir()
        (folder / "wrapper").write_text(WRAPPER.format(built=built(folder)))
        (folder / "wrapper").chmod(0o755)
        print(f"export RUSTC_WORKSPACE_WRAPPER=${{RUSTC_WORKSPACE_WRAPPER:-{folder}/wrapper}}")
        print(f'export LLVM_PROFILE_FILE={folder}/%m.profraw RUSTDOCFLAGS="$RUSTDOCFLAGS -C instrument-coverage"')


def view_of(segments: list[Any]) -> list[tuple[int, int, bool | None]]:
    """A region leaves out a statement's first words, such as `let`. So a gap counts as what follows on its line."""
    marks: dict[tuple[int, int], bool | None] = {}
    gap: tuple[int, int] | None = (0, 0)
    for line, column, count, has_count, *_ in segments:
        place = line, column - 1
        marks[place] = count > 0 if has_count else None
        if has_count and gap:
            marks[max(gap, (line, 0))] = count > 0
        gap = None if has_count else place
    return [(*place, ran) for place, ran in sorted(marks.items())]


def read(paths: list[str], folder: Path) -> None:
    output(tool("llvm-profdata"), "merge", "--failure-mode=all", *folder.glob("*.profraw"), "-o", folder / "merged")
    patterns = map(Path, set(built(folder).read_text().splitlines()))
    files = [file for pattern in patterns for file in pattern.parent.glob(pattern.name)]
    for library in (file for file in files if file.suffix == ".rlib"):  # doctests link these, and llvm-cov reads none
        subprocess.run([tool("llvm-ar") or "ar", "x", str(library)], cwd=folder, check=True)
    programs = [file for file in files if file.suffix in ("", ".so")]
    objects = [f"--object={file}" for file in (*programs, *folder.glob("*.o"))]
    options = ["--skip-functions", "--skip-expansions", f"--instr-profile={folder}/merged"]
    export = json.loads(output(tool("llvm-cov"), "export", *options, *objects))
    views = {}
    for file in export["data"][0]["files"]:
        if (path := os.path.relpath(file["filename"])) in paths:
            # Generic code is compiled into each doctest, whose program Rust does not keep.
            has_doctests = DOCTEST.search(Path(path).read_bytes())
            views[path] = [view_of(file["segments"]), *([[]] if has_doctests else [])]
    print(json.dumps(views))


if __name__ == "__main__":
    action = {"start": start, "read": read}[sys.argv[1]]
    action(json.loads(Path(sys.argv[2], "rust.json").read_text()), Path(sys.argv[2], "rust"))
