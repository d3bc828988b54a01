"""Reads the files in `tools/`."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).with_name("tools")


def load(name: str) -> dict[str, Any]:
    return tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))


def filled(regex: str, lists: dict[str, str]) -> str:
    """In the regular expression, `<name>` stands for any word of that list."""
    return re.sub(r"<([a-z_]+)>", lambda name: _any_of(lists[name[1]]), regex)


@cache
def patterns(name: str) -> dict[str, re.Pattern[str]]:
    """The `[patterns]` of a file, with its `[lists]` filled in."""
    tables = load(name)
    return {key: re.compile(filled(regex, tables["lists"]), re.DOTALL) for key, regex in tables["patterns"].items()}


def _any_of(words: str) -> str:
    """A word that is listed twice would double the backtracking at each repeat."""
    return f"(?:{'|'.join(dict.fromkeys(words.split()))})"
