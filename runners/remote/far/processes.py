"""Ends a command's whole process tree, root's processes included."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Callable

try:
    import ctypes
except ImportError:  # some minimal builds of Python leave it out
    ctypes = None  # type: ignore[assignment]

PR_SET_CHILD_SUBREAPER = 36
SUDO_SECONDS = 10
# A moment to clean up comes first. More rounds catch what was forked meanwhile.
ROUNDS = [(signal.SIGTERM, 2.0)] + [(signal.SIGKILL, 0.4)] * 5


def attempt(*argv: str) -> subprocess.CompletedProcess[str]:
    """Runs one of the system's tools. One that is missing or hangs has simply failed."""
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=SUDO_SECONDS
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(argv, 127, "", str(error))


def adopt_orphans() -> bool:
    """Makes this process the parent of each descendant that loses its own, so that none can leave the tree."""
    return ctypes is not None and bool(ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def has_children() -> bool:
    """The kernel's own answer, which holds even where /proc hides other accounts' processes."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def own_children() -> list[int]:
    found: list[int] = []
    for listing in Path("/proc/self/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def with_descendants(roots: list[int]) -> list[int]:
    """Parents come first, so that no shell sees its child die and goes on to its next command."""
    children: dict[int, list[int]] = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parent = int(status.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(status.parent.name))
    tree = list(roots)
    for pid in tree:
        tree += children.pop(pid, [])
    return [pid for pid in dict.fromkeys(tree) if pid != os.getpid()]


def end_all(find: Callable[[], list[int]], any_left: Callable[[], bool]) -> bool:
    """Says whether they are all gone."""
    for number, patience in ROUNDS:
        _signal(find(), number)
        until = time.monotonic() + patience
        while time.monotonic() < until:
            if not any_left():
                return True
            time.sleep(0.02)
    return False


def _signal(pids: list[int], number: signal.Signals) -> None:
    # The shell's own kill, since a small system may have no other. It reports by output: the reaper takes its status.
    through_sudo = ("sudo", "-n", "sh", "-c", f'kill -s {number.name[3:]} "$@"; echo sent', "sh", *map(str, pids))
    if any(map(_is_foreign, pids)) and "sent" in attempt(*through_sudo).stdout:
        return
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def _is_foreign(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
