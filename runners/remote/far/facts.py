"""What a person would look up first on a server that they do not know."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from pathlib import Path

from runners.remote.far.processes import attempt


def facts() -> dict[str, str]:
    kernel = os.uname()
    name = re.search(r'^PRETTY_NAME="?([^"\n]+)', _read("/etc/os-release"), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    disk = shutil.disk_usage("/")
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return {
        "System": f"{name[1] if name else 'Linux'}, kernel {kernel.release}, {kernel.machine}",
        "Init": _init(),
        "Time": time.strftime("%a %Y-%m-%d %H:%M %Z (%z)"),
        "Booted": time.strftime("%Y-%m-%d %H:%M", time.localtime(booted)),
        "sudo": _sudo(),
        "Size": f"{os.cpu_count()} CPUs, {memory / 2**30:.1f} GB of memory, {disk.free / 2**30:.1f} GB free on /",
    }


def _read(path: str) -> str:
    with contextlib.suppress(OSError):
        return Path(path).read_text(errors="replace").strip()
    return ""


def _init() -> str:
    if Path("/run/systemd/system").is_dir():
        return "systemd"
    return f"{_read('/proc/1/comm') or 'unknown'}, not systemd"


def _sudo() -> str:
    if os.getuid() == 0:
        return "not needed, the account is root"
    if attempt("sudo", "-n", "true").returncode == 0:
        return "works without a password"
    if attempt("sudo", "-n", "-l").returncode == 0:
        return "only for what `sudo -l` lists with NOPASSWD"
    return "not available without a password"
