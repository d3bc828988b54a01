"""A tiny project, and what a coder might do to it."""

import base64

from tests.support.model import call, propose

CALC = "def add(a, b):\n    return a - b\n"
FIXED = CALC.replace("-", "+")
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
PROJECT = {"calc.py": CALC, "test_calc.py": TEST}
NOTES = {"notes.txt": "one\ntwo\nthree\n", "other.txt": "other\n"}
"""Has nothing to install or test, so its checks are quick."""
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def fix_calc():
    return call("edit_file", path="calc.py", old="a - b", new="a + b"), propose("Add, not subtract.", "Fix add")


def edit_notes(old="two", new="TWO"):
    return call("edit_file", path="notes.txt", old=old, new=new), propose(f"Wrote {new}.", f"Write {new}")
