"""A pytest plugin. `selection.json` beside it names the `only` tests to run, or those that are `spared`."""

from __future__ import annotations

import importlib
import json
import os
import re
from pathlib import Path
from typing import Any

SELECTION = json.loads(Path(__file__).with_name("selection.json").read_text())


def name_of(item: Any) -> str:
    """From the repository's root, which pytest's own need not be."""
    path = os.path.relpath(str(item.fspath), SELECTION["root"])
    return " ".join("::".join([path, *item.nodeid.split("::", 1)[1:]]).split())


def parts_of(name: str) -> set[str]:
    """What a test may be asked for by: its folders, file and class, and its name with or without parameters."""
    cuts = [found.start() for found in re.finditer(r"/|::|\[", name)]
    own = name.partition("[")[0].split("::")[1:]
    return {name, *(name[:cut] for cut in cuts), *own}


def pytest_collection_modifyitems(items: list[Any]) -> None:
    only = set(SELECTION["only"])
    spared = set(SELECTION["spared"])
    if only:
        items[:] = [item for item in items if only & parts_of(name_of(item))]
    skip = importlib.import_module("pytest").mark.skip(reason=SELECTION["reason"])
    for item in items:
        if name_of(item) in spared:
            item.add_marker(skip)
