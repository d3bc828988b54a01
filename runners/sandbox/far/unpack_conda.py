"""Unpacks conda's packages into the folder that they will run from. None of their install scripts is run.

Usage: unpack_conda PREFIX NAME, with a package on the input. Then unpack_conda PREFIX, to finish.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

# Debian's Python cannot read zstd, but apt can.
UNTAR = '/usr/lib/apt/apt-helper cat-file "$0" | tar -xf - --no-same-owner -C "$1"'
UNUSED = ("share/doc", "share/man", "man", "go/test")
SCRIPT = "#!{python}\nimport sys\nfrom {module} import {function}\nsys.exit({function}())\n"
# Conda's programs look for its own compilers, by such names as x86_64-conda-linux-gnu-cc.
COMPILERS = {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++", "ar": "ar"}


def extract(package: Path, into: Path) -> None:
    if package.name.endswith(".tar.bz2"):
        with tarfile.open(package) as tar:
            tar.extractall(into, map(as_ours, tar))
        return
    with zipfile.ZipFile(package) as outer:
        parts = [outer.extract(name, package.parent) for name in outer.namelist() if name.endswith(".tar.zst")]
    for part in parts:
        subprocess.run(["bash", "-o", "pipefail", "-c", UNTAR, part, into], check=True)


def as_ours(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def relocate(file: Path, placeholder: bytes, prefix: bytes, is_binary: bool) -> None:
    """In a program, each string keeps its length."""

    def padded(found: re.Match[bytes]) -> bytes:
        return found[0].replace(placeholder, prefix).ljust(len(found[0]), b"\0")

    content = file.read_bytes()
    if is_binary:
        content = re.sub(re.escape(placeholder) + rb"[^\0]*", padded, content)
    else:
        content = content.replace(placeholder, prefix)
    file.chmod(file.stat().st_mode | 0o200)
    file.write_bytes(content)


def move(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink():
        target.mkdir(exist_ok=True)
        for child in list(source.iterdir()):
            move(child, target / child.name)
        return
    if not source.is_symlink():
        source.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)
    source.replace(target)


def add(prefix: Path, name: str) -> None:
    scratch = prefix / "scratch"
    files = scratch / "files"
    files.mkdir(parents=True)
    with (scratch / name).open("wb") as package:
        shutil.copyfileobj(sys.stdin.buffer, package)
    extract(scratch / name, files)
    info = (files / "info").rename(scratch / "info")
    for about in json.loads((info / "paths.json").read_text())["paths"]:
        file = files / about["_path"]
        if about.get("prefix_placeholder") and not file.is_symlink():
            relocate(file, about["prefix_placeholder"].encode(), bytes(prefix), about.get("file_mode") == "binary")
    if (files / "site-packages").is_dir():
        add_to_python(prefix, (files / "site-packages").rename(scratch / "site-packages"), info)
    move(files, prefix)
    shutil.rmtree(scratch)


def add_to_python(prefix: Path, packages: Path, info: Path) -> None:
    """A package that serves any Python, such as pip."""
    python = (prefix / "bin/python3").resolve()
    move(packages, prefix / "lib" / python.name / "site-packages")
    for entry in json.loads((info / "link.json").read_text())["noarch"].get("entry_points", ()):
        name, module, function = re.split(r"\s*[=:]\s*", entry)
        (prefix / "bin" / name).write_text(SCRIPT.format(python=python, module=module, function=function))
        (prefix / "bin" / name).chmod(0o755)


def finish(prefix: Path) -> None:
    for folder in UNUSED:
        shutil.rmtree(prefix / folder, ignore_errors=True)
    for name, program in COMPILERS.items():
        (prefix / f"bin/{os.uname().machine}-conda-linux-gnu-{name}").symlink_to(f"/usr/bin/{program}")
    if (python := prefix / "bin/python3").exists():  # it cannot write its bytecode later
        library = prefix / "lib" / python.resolve().name
        subprocess.run([python, "-m", "compileall", "-qq", "-j0", "-x", "/(tests?|idlelib)/", library])
    subprocess.run(["sync", "--file-system", prefix], check=True)


if __name__ == "__main__":
    os.umask(0o022)
    if sys.argv[2:]:
        add(Path(sys.argv[1]), sys.argv[2])
    else:
        finish(Path(sys.argv[1]))
