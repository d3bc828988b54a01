"""Archives what a setup made: the home folder, and the workspace's untracked files.

Usage: pack ARCHIVE GIT_DIR HOME, in the workspace. A file that holds one of AVAL_SECRETS is left out.
"""

from __future__ import annotations

import base64
import json
import os
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

# Setuptools would put modules that a change removed back into the package from here.
STALE = re.compile(r"build/(lib|bdist)[^/]*/.*\.py$")


def spellings(secret: str) -> Iterator[bytes]:
    """As it is, in an address, and in Base64 at each alignment, as in a stored `user:token`."""
    yield from (text.encode() for text in (secret, quote(secret, safe=""), *secret.splitlines()))
    for skipped in range(3):
        rest = secret.encode()[skipped:]
        yield base64.b64encode(rest[: len(rest) // 3 * 3])


def holds(path: Path, needles: set[bytes]) -> bool:
    content = os.fsencode(os.readlink(str(path))) if path.is_symlink() else path.read_bytes()  # noqa: PTH115
    return any(needle in content for needle in needles)


def everything_in(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        yield from (Path(parent, name) for name in folders + files)


def made(git_dir: str, home: str) -> Iterator[Path]:
    yield from everything_in(Path(home))
    if not Path(git_dir).exists():  # an image without git
        return
    listing = subprocess.check_output(["git", f"--git-dir={git_dir}", "--work-tree=.", "ls-files", "-z", "--others"])
    for name in map(os.fsdecode, listing.split(b"\0")[:-1]):
        if name.endswith("/"):  # a repository of its own
            yield from everything_in(Path.cwd() / name)
        elif not STALE.match(name):
            yield Path.cwd() / name


def main(archive: str, git_dir: str, home: str) -> None:
    secrets = json.loads(os.environ["AVAL_SECRETS"])
    needles = {spelling for secret in secrets for spelling in spellings(secret) if len(spelling) >= 6}
    vars(tarfile).update(pwd=None, grp=None)  # looking up each file's owner took most of the time
    with tarfile.open(archive, "w", format=tarfile.GNU_FORMAT) as tar:
        for path in made(git_dir, home):
            has_content = path.is_symlink() or path.is_file()
            if (has_content and not (needles and holds(path, needles))) or (not has_content and path.is_dir()):
                about = tar.gettarinfo(path)
                if about.isdir():
                    about.mode |= 0o700  # Go's module cache is read-only, which would hinder unpacking
                if about.isreg():
                    with path.open("rb") as content:
                        tar.addfile(about, content)
                else:
                    tar.addfile(about)


if __name__ == "__main__":
    main(*sys.argv[1:])
