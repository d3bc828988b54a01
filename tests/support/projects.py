"""A tiny project, and what a coder might do to it."""

import base64
import re

from runners.evidence import shell
from runners.evidence.generic.detection import entering
from runners.evidence.generic.toolchains import DEFAULT_LINT
from runners.evidence.profile import Step
from runners.evidence.report import INSTALLED, LINTED, TESTED
from runners.sandbox import far
from runners.workspace.toolchains import Toolchain
from tests.support.memory_sandbox import Answer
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


def _as_run(level, command):
    return shell.script(entering(Step(level, command, toolchain="Python"), [], Toolchain("Python")))


PYTEST = _as_run(TESTED, "python3 -m pytest -q")


def fix_calc():
    return call("edit_file", path="calc.py", old="a - b", new="a + b"), propose("Add, not subtract.", "Fix add")


def edit_notes(old="two", new="TWO"):
    return call("edit_file", path="notes.txt", old=old, new=new), propose(f"Wrote {new}.", f"Write {new}")


def provide_for_calc(sandbox):
    """Has an in-memory sandbox answer PROJECT's checks. Only `test_add` can fail, and does unless calc.py adds."""
    install = _as_run(INSTALLED, far.command("install_python", "pytest", "ruff"))
    lint = _as_run(LINTED, DEFAULT_LINT)
    sandbox.allow(f"({install})", install, lint)
    sandbox.on(PYTEST, _pytest)


def _pytest(files):
    names = re.findall(r"def (test_\w+)", files["test_calc.py"].decode())
    failures = {} if b"a + b" in files["calc.py"] else {"test_add": "<failure>assert -1 == 5</failure>"}
    cases = [f'<testcase classname="test_calc" name="{name}">{failures.get(name, "")}</testcase>' for name in names]
    return Answer(status=int(bool(failures)), report=f"<testsuite>{''.join(cases)}</testsuite>")


async def under_review(bot):
    """A repository of NOTES, a thread that has changed it, and that changeset's card."""
    repo = bot.repo(NOTES)
    thread = await bot.ask(f"/coder {repo.name} shout", *edit_notes())
    return repo, thread, await thread.card()
