"""Asks a runner for only some tests. One that cannot be asked runs them all, which takes longer and tells the same."""

import json
import re
import shlex
from dataclasses import dataclass

from runners.evidence.profile import Step
from runners.evidence.results import SPARED
from runners.sandbox import far
from runners.sandbox.engine import PRIVATE, WORKSPACE
from runners.workspace.checkout import Workspace

FOLDER = f"{PRIVATE}/selection"
PREAMBLE = f"[ ! -f {FOLDER}/env ] || . {FOLDER}/env"
MAX_ARGUMENTS = 200
GO_TEST = re.compile(r"(?:\S+ > )?((?:Test|Example|Fuzz)\w*)(?:/.*)?")


@dataclass(frozen=True)
class Selection:
    only: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    """Tests that pytest lists, as passed, and does not run."""

    async def ask_for(self, step: Step, workspace: Workspace) -> None:
        """Puts there what PREAMBLE needs."""
        selection = {"only": self.only, "spared": self.spared, "root": WORKSPACE, "reason": SPARED}
        files = {
            f"{FOLDER}/env": "\n".join(self._variables(step)),
            f"{FOLDER}/selection.json": json.dumps(selection),
            **far.pytest_plugin("select_tests", FOLDER),
        }
        for path, text in files.items():
            await workspace.write(path, text.encode())

    def _variables(self, step: Step) -> list[str]:
        lines = [f'export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}{FOLDER}"']
        if not 0 < len(self.only) <= MAX_ARGUMENTS:
            return lines
        go_tests = [found[1] for name in self.only if (found := GO_TEST.fullmatch(name))]
        if len(go_tests) == len(self.only):
            lines.append(f"GOFLAGS+=' -run=^({'|'.join(go_tests)})$'")
        return [*lines, shlex.join(["set", "--", *_arguments(step, self.only)])]


ALL = Selection()


def _arguments(step: Step, names: tuple[str, ...]) -> list[str]:
    """For a detected command that ends in "$@". Cargo takes parts of names, and Node's runners take files."""
    if step.toolchain == "Rust":
        filters = [name.rpartition(" ")[2] for name in names]
        return filters if all(re.fullmatch(r"\w[\w:]*", each) for each in filters) else []
    files = [name.partition(" > ")[0].removeprefix(f"{step.folder}/") for name in names]
    if step.toolchain == "Node" and all(re.fullmatch(r"\w[\w./-]*\.[cm]?[jt]sx?", file) for file in files):
        return list(dict.fromkeys(files))
    return []
