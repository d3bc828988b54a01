"""Installs the agent for this account, and pins it as one key's forced command.

Usage: install FILE_NAME PUBLIC_KEY COMMENT PROGRAM, the last compressed and in base64.
"""

from __future__ import annotations

import base64
import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import zlib
from pathlib import Path


def replace(path: Path, content: bytes, mode: int) -> None:
    """All or nothing: on a full disk, half an authorized_keys would lock people out."""
    draft = path.with_name(f".{path.name}.aval")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def pin(key: str, comment: str, agent: Path) -> None:
    command = shlex.join([sys.executable, "-I", "-S", str(agent)]).replace('"', '\\"')
    folder = Path.home() / ".ssh"
    folder.mkdir(0o700, exist_ok=True)
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    keys = (folder / "authorized_keys").resolve()
    content, mode = (keys.read_bytes(), keys.stat().st_mode & 0o777) if keys.exists() else (b"", 0o600)
    others = b"".join(line for line in content.splitlines(keepends=True) if key.encode() not in line)
    if others and not others.endswith(b"\n"):
        others += b"\n"
    replace(keys, others + f'restrict,command="{command}" {key} {comment}\n'.encode(), mode)
    if shutil.which("restorecon"):  # under SELinux, sshd reads only files with the right label
        subprocess.run(["restorecon", "-R", str(folder)], capture_output=True)


def main(file_name: str, key: str, comment: str, program: str) -> None:
    agent = Path.home() / ".aval" / file_name
    try:
        agent.parent.mkdir(0o700, exist_ok=True)
        replace(agent, zlib.decompress(base64.b64decode(program)), 0o600)
        pin(key, comment, agent)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
