"""Prints how a container's workspace differs from the tree that was put there, as a line of JSON and the contents.

Usage: collect GIT_DIR MAX_FILES MAX_FILE_BYTES MAX_BYTES, in the workspace. Aval believes none of it.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
import subprocess
import sys
from pathlib import Path
from typing import Any

GIT_ENVIRONMENT = {"PATH": os.defpath + ":/usr/local/bin"}


def listed(git_dir: str, *options: str) -> list[str]:
    command = ["git", f"--git-dir={git_dir}", "--work-tree=.", "ls-files", "-z", *options]
    output = subprocess.run(command, check=True, capture_output=True, env=GIT_ENVIRONMENT).stdout
    return [os.fsdecode(name) for name in output.split(b"\0")[:-1]]


def described(name: str, submodules: set[str], max_bytes: int) -> dict[str, Any]:
    path = Path(name)
    if name.endswith("/") or (name in submodules and path.is_dir()):
        return {"path": name.rstrip("/"), "mode": "160000"}
    if not os.path.lexists(path) or any(parent.is_symlink() for parent in path.parents):
        return {"path": name, "mode": None}
    about = path.lstat()
    if stat.S_ISLNK(about.st_mode):
        return {"path": name, "mode": "120000", "content": os.readlink(os.fsencode(name))}
    if not stat.S_ISREG(about.st_mode):
        return {"path": name, "mode": None}
    entry = {"path": name, "mode": "100755" if about.st_mode & stat.S_IXUSR else "100644"}
    if about.st_size > max_bytes:
        return {**entry, "too_large": True}
    path.chmod(about.st_mode | stat.S_IRUSR)
    return {**entry, "content": path.read_bytes()}


def size_of(name: str, max_bytes: int) -> int:
    """0 for what is gone, no plain file, or too large by itself."""
    with contextlib.suppress(OSError):
        about = os.lstat(name)
        if stat.S_ISREG(about.st_mode) and about.st_size <= max_bytes:
            return about.st_size
    return 0


def text_size(name: str, max_bytes: int) -> int:
    size = size_of(name, max_bytes)
    with contextlib.suppress(OSError):  # one that cannot be read yet counts as text
        return size if size and is_text(name) else 0
    return size


def new_and_ignored(git_dir: str, collected: set[str], most: int) -> list[str]:
    """Text files that the task made, and that only the repository's own rules ignore."""
    aval_rules = Path(git_dir, "info", "exclude")
    began = aval_rules.stat().st_ctime_ns  # it is written last, after the clone and the project's setup
    names = set(listed(git_dir, "--others", f"--exclude-from={aval_rules}")) - collected
    found = []
    for name in sorted(names, key=lambda name: (name.count("/"), name)):
        with contextlib.suppress(OSError):
            about = os.lstat(name)
            if stat.S_ISREG(about.st_mode) and about.st_ctime_ns > began and is_text(name):
                found.append(name)
        if len(found) == most:
            break
    return found


def is_text(name: str) -> bool:
    with Path(name).open("rb") as file:
        return b"\0" not in file.read(8000)


def ignored_folders(git_dir: str, names: list[str]) -> list[str]:
    """Those of the files' folders that git ignores whole."""
    if not (folders := {str(Path(name).parent) for name in names} - {"."}):
        return []
    command = ["git", f"--git-dir={git_dir}", "--work-tree=.", "check-ignore", "-z", "--stdin", "--no-index"]
    asked = os.fsencode("".join(f"./{folder}\0" for folder in folders))
    output = subprocess.run(command, input=asked, capture_output=True, env=GIT_ENVIRONMENT).stdout
    return [os.fsdecode(name)[2:] for name in output.split(b"\0")[:-1]]


def is_written_into(submodule: str) -> bool:
    """In one that was fetched, a build may leave files."""
    if not Path(submodule, ".git").exists():
        return any(Path(submodule).glob("*"))
    command = ["git", "-C", f"./{submodule}", "diff", "--quiet", "--ignore-submodules=untracked", "HEAD", "--"]
    return subprocess.run(command, capture_output=True, env=GIT_ENVIRONMENT).returncode == 1


def main(git_dir: str, max_files: int, max_file_bytes: int, max_bytes: int) -> None:
    submodules = {line.partition("\t")[2] for line in listed(git_dir, "--stage") if line.startswith("160000")}
    written_into = [name for name in submodules if is_written_into(name)]
    names = {*listed(git_dir, "--modified", "--deleted", "--others", "--exclude-standard"), *written_into}
    ordered = sorted(names, key=lambda name: (name.count("/"), name))[:max_files]
    files: list[dict[str, Any]] = []
    contents = bytearray()
    for name in sorted(ordered, key=lambda name: size_of(name, max_file_bytes)):
        entry = described(name, submodules, max_file_bytes)
        content = entry.pop("content", b"")
        if len(contents) + len(content) > max_bytes:
            break
        files.append({**entry, "length": len(content)})
        contents += content
    ignored = new_and_ignored(git_dir, names, max_files)
    found = {
        "files": files,
        "left_out": len(names) - len(files),
        "sizes": [(name, text_size(name, max_file_bytes)) for name in ordered],
        "ignored": ignored,
        "ignored_folders": ignored_folders(git_dir, ignored),
    }
    sys.stdout.buffer.write(json.dumps(found).encode() + b"\n" + contents)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
