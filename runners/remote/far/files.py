"""Reads a file for its diff or to send it, and replaces it at once. This is a process of its own, root if need be.

Each path here has had its links resolved. If one has appeared in it since, nothing is done.
"""

from __future__ import annotations

import base64
import contextlib
import errno
import fcntl
import hashlib
import json
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

MAX_BYTES = 1024 * 1024
UNTOUCHED = 74
"""The exit status of an edit that could not be made."""
STALE = 75
"""The exit status of an edit whose file is no longer what was shown."""


class Refused(Exception):
    pass


class Version(NamedTuple):
    content: bytes
    owner: list[int]
    """The user, the group and the mode."""


def hash_of(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


@contextlib.contextmanager
def pinned(path: str) -> Iterator[Path]:
    """The file by way of its open folder, which no link can then be put in place of."""
    parent, name = os.path.split(path)
    folder = os.open(parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if os.readlink(f"/proc/self/fd/{folder}") != parent:
            raise Refused("a link in its path was changed")
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield Path(f"/proc/self/fd/{folder}", name)
        with contextlib.suppress(OSError):
            os.fsync(folder)
    finally:
        os.close(folder)


def read(file: Path) -> Version | None:
    try:
        found = file.lstat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(found.st_mode):
        raise Refused("it is not a regular file")
    if found.st_size > MAX_BYTES:
        raise Refused(f"it is larger than {MAX_BYTES >> 20} MB")
    if found.st_nlink > 1:
        raise Refused("it has other hard links, which an atomic write would leave behind")
    with os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
        return Version(opened.read(MAX_BYTES), [found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)])


def content_of(version: Version | None) -> bytes | None:
    return version.content if version else None


def write(file: Path, content: bytes | None, owner: list[int] | None) -> None:
    """No content removes the file. With no owner, it gets what any new file would."""
    if content is None:
        file.unlink(missing_ok=True)
        return
    draft = file.with_name(f".{file.name[:50]}.aval")
    draft.unlink(missing_ok=True)
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if owner else 0o644), "wb") as opened:
            opened.write(content)
            opened.flush()
            if owner:
                os.fchown(opened.fileno(), owner[0], owner[1])
                _copy_attributes(file, opened.fileno())
                os.fchmod(opened.fileno(), owner[2])
            os.fsync(opened.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def keep(file: Path, content: bytes) -> None:
    """Only this process's user can read the copy."""
    write(file, content, [-1, -1, 0o600])


def _copy_attributes(original: Path, draft: int) -> None:
    """Access lists and SELinux labels are among them."""
    try:
        names = os.listxattr(original)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTSUP):
            raise
        return
    for name in set(os.listxattr(draft)) - set(names):  # what it inherited from its folder
        os.removexattr(draft, name)
    for name in names:
        if name not in ("security.ima", "security.evm"):  # these vouch for the old content
            os.setxattr(draft, name, os.getxattr(original, name))


def _kept(request: dict[str, Any]) -> bytes:
    for copy in (copy for folder in request["copies"] for copy in Path(folder).glob("*")):
        with contextlib.suppress(OSError, Refused):
            content = content_of(read(copy))
            if content is not None and hash_of(content) == request["restores"]:
                return content
    raise Refused("the server has no intact copy of its earlier version")


def _is_ours(path: Path) -> bool:
    """Whether this user can replace the file and keep its owner."""
    try:
        folder = next(each for each in path.parents if each.exists())
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            return False
        found = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return True
    except PermissionError:
        return False
    is_own = found.st_uid == os.geteuid() and found.st_gid in (os.getegid(), *os.getgroups())
    return os.geteuid() == 0 or (is_own and os.access(path, os.R_OK))


def _is_readable(path: Path) -> bool:
    """Or missing, which sudo would not change."""
    try:
        path.stat()
    except OSError as error:
        return not isinstance(error, PermissionError)
    return os.access(path, os.R_OK) and os.access(path.parent, os.R_OK)


def resolve(request: dict[str, Any]) -> dict[str, Any]:
    path = os.path.realpath(request["named"])
    if request.get("sends"):
        return {"path": path, "needs_sudo": not _is_readable(Path(path))}
    return {"path": path, "needs_sudo": not _is_ours(Path(path))}


def look(request: dict[str, Any]) -> dict[str, Any]:
    answer: dict[str, Any] = {}
    with contextlib.suppress(FileNotFoundError), pinned(request["path"]) as file:
        if found := read(file):
            answer = {"content": base64.b64encode(found.content).decode(), "owner": found.owner}
    if request.get("restores"):
        answer["copy"] = base64.b64encode(_kept(request)).decode()
    return answer


def piece(request: dict[str, Any]) -> dict[str, Any]:
    """Of a file that is to be sent. Its `identity` changes when a log is rotated."""
    with pinned(request["path"]) as file:
        if not stat.S_ISREG(file.lstat().st_mode):
            raise Refused("it is not a regular file")
        with os.fdopen(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as opened:
            found = os.fstat(opened.fileno())
            opened.seek(request["at"])
            content = base64.b64encode(opened.read(request["length"]) or b"").decode()
    return {"content": content, "size": found.st_size, "identity": [found.st_dev, found.st_ino]}


def edit(request: dict[str, Any]) -> int:
    """Gives its exit status. The request names the content by its hash, before and after."""
    if os.path.realpath(request["named"]) != request["path"]:
        raise Refused(f"{request['named']} leads to another file now, through a link that was changed")
    with pinned(request["path"]) as file:
        found = read(file)
        current = hash_of(content_of(found))
        if current != request["before"]:
            return 0 if current == request["after"] else STALE
        content = _new_content(request, content_of(found) or b"")
        if hash_of(content) != request["after"]:
            raise Refused("the result would not be what was shown")
        if found:
            keep(Path(request["keep_in"], str(os.geteuid())), found.content)
        if read(file) != found:  # keeping the copy takes a moment
            return STALE
        write(file, content, request["owner"] or (found and found.owner))
    return 0


def _new_content(request: dict[str, Any], old: bytes) -> bytes | None:
    if request.get("restores"):
        return _kept(request)
    if request["after"] is None:
        return None
    start, end, middle = request["splice"]
    return old[:start] + base64.b64decode(middle) + old[end:]


def cause_of(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


def answer_to(request: dict[str, Any]) -> dict[str, Any]:
    try:
        if "path" not in request:
            return resolve(request)
        return piece(request) if request.get("sends") else look(request)
    except (Refused, OSError, ValueError) as error:
        return {"refused": cause_of(error)}


def carry_out(request: dict[str, Any]) -> tuple[int, str]:
    """An edit's exit status and output."""
    try:
        status = edit(request)
    except (Refused, OSError, ValueError) as error:
        return UNTOUCHED, f"{request['path']} is untouched: {cause_of(error)}."
    return status, "The file has changed since its diff was made, so nothing was written." if status else ""


def main(request: dict[str, Any]) -> None:
    if "before" not in request:
        print(json.dumps(answer_to(request)))
        return
    status, output = carry_out(request)
    print(output, end="")
    sys.exit(status)
