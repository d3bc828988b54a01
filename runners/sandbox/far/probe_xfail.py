"""A pytest plugin for probe_python.py. A test that is expected to fail swallows any crash, so its lines don't count."""

from __future__ import annotations

import builtins
import re
from typing import Any

MARKS = "__aval_marks__"
shared = getattr(builtins, MARKS, None)


def pytest_runtest_call(item: Any) -> None:
    if shared is not None and item.get_closest_marker("xfail"):
        setattr(builtins, MARKS, bytearray(len(shared)))


def pytest_runtest_logreport(report: Any) -> None:
    own: Any = getattr(builtins, MARKS, None)
    if shared is not None and own is not shared:
        setattr(builtins, MARKS, shared)
        for mark in re.finditer(b"\1", own) if report.passed else ():
            shared[mark.start()] = 1
