"""The meter in a real container, around the many ways in which tests start."""

import json

import pytest

from runners.evidence.lines import meter
from tests.support.workspaces import prepared

pytestmark = pytest.mark.docker

CALC = '''\
    """Sums."""
    from __future__ import annotations
    from typing import TYPE_CHECKING
    if TYPE_CHECKING:
        import nowhere
    def sign(n: nowhere.Number):
        """Says."""
        if n < 0:  # pragma: no cover
            return -1
        if n == 0: return 0
        return max(1,
            0)
    def later(): ...
    if __name__ == "__main__":
        sign(-1)
'''
PYTHON = {
    "calc.py": CALC,
    "unused.py": "x = 1\n",
    "test_calc.py": """\
        import sys, unittest.mock
        import calc
        class Test(unittest.TestCase):
            def test_it(self):
                assert calc.sign(1) == 1 and calc.sign.__doc__ == "Says." and sys.gettrace() is None
                with unittest.mock.patch("sys._getframe", None), unittest.mock.patch("builtins.open", None):
                    exec(compile("pass", calc.__file__ + "x/calc.py", "exec"))
    """,
    "own/sitecustomize.py": "print('own start')\n",
    "forks.py": "import calc, os\nos.wait() if os.fork() else (calc.sign(-1), os._exit(0))\n",
    "hides.py": "import calc, subprocess, sys\nsubprocess.run([sys.executable, '-I', '-c', 'pass'])\n",
}
SUM = """\
    const mark = "😀é"; function sign(n) {
      if (n === 0) return 0;
      return [mark].map((each) =>
        each.length);
    }
    const never = () => crash();
    module.exports = { sign, never };
"""
TYPED = """\
    interface P { a: number }
    export function f(p: P): number {
        if (p.a > 1) {
            return 1;
        }
        return 2;
    }
"""
NODE = {
    "sum.js": SUM,
    "unused.js": "module.exports = 1;\n",
    "typed.ts": TYPED,
    "test/sum.js": 'require("node:test")("it", () => { require("../sum").sign(1); });\n',
    "test/built.js": 'require("../dist/typed").f({ a: 0 });\n',
    "test/killed.js": """\
        require("../sum");
        require("child_process").spawnSync("node", ["-e", "child_process.execSync('kill -9 ' + process.pid)"]);
    """,
}
# As tsc writes them.
BUILT = """\
"use strict";
exports.__esModule = true;
exports.f = void 0;
function f(p) {
    if (p.a > 1) {
        return 1;
    }
    return 2;
}
exports.f = f;
//# sourceMappingURL=typed.js.map"""
SOURCE_MAP = {
    "version": 3,
    "sources": ["../typed.ts"],
    "mappings": (
        ";;;AACA,SAAgB,CAAC,CAAC,CAAI;IAClB,IAAI,CAAC,CAAC,CAAC,GAAG,CAAC,EAAE;QACT,OAAO,CAAC,CAAC;"
        "KACZ;IACD,OAAO,CAAC,CAAC;AACb,CAAC;AALD,cAKC"
    ),
}


async def measure(workspace, command, paths):
    """The lines that ran and those that did not, by path, and what the command printed."""
    await meter.start(workspace, paths)
    result = await workspace.bash(f"{meter.PREAMBLE}\n{command}")
    assert result.ok, result.text
    hits = await meter.read(workspace, paths)
    lines = {path: [[n for n in own if own[n] is ran] for ran in (True, False)] for path, own in hits.items()}
    return lines, result.text


async def test_python_is_measured_however_it_starts(lab):
    paths = ["calc.py", "unused.py"]
    tested = {"calc.py": [[3, 4, 6, 8, 11, 12, 13, 14], [9, 10, 15]], "unused.py": [[], [1]]}
    async with prepared(lab.context, await lab.under_test({"README.md": ""}, PYTHON)) as workspace:
        for command in (
            "python3 -W error -m pytest -q",
            "python3 -m compileall -q . && PYTHONPATH=. python3 -m unittest && python3 -m venv --without-pip .venv",
            "PYTHONPATH=. .venv/bin/python -m unittest",
        ):
            assert (await measure(workspace, command, paths))[0] == tested, command
        assert not (await workspace.bash("find .venv ~ -name '*.pth'")).text

        lines, printed = await measure(workspace, "PYTHONPATH=$PYTHONPATH:own python3 calc.py", paths)
        assert (lines["calc.py"][1], printed) == ([10, 11, 12], "own start\n")
        assert 9 in (await measure(workspace, "python3 forks.py", paths))[0]["calc.py"][0]

        assert (await measure(workspace, "python3 hides.py", paths))[0] == {"calc.py": [[3, 4, 6, 13, 14], []]}
        assert (await measure(workspace, "python3 -c pass; python3 -S -m unittest", paths))[0] == {}


async def test_node_is_measured_as_written_or_through_a_source_map(lab):
    paths = ["sum.js", "unused.js", "typed.ts"]
    async with prepared(lab.context, await lab.under_test({".gitignore": "dist\n"}, NODE)) as workspace:
        lines, _ = await measure(workspace, "node --test test/sum.js", paths)
        assert lines == {"sum.js": [[1, 3, 4, 7], [2, 6]], "unused.js": [[], [1]], "typed.ts": [[], [2, 3, 4, 6]]}
        assert (await measure(workspace, "node test/killed.js", paths))[0] == {"sum.js": [[7], []]}

        await workspace.write("dist/typed.js", BUILT.encode())
        assert (await measure(workspace, "node test/built.js", paths))[0] == {}
        await workspace.write("dist/typed.js.map", json.dumps(SOURCE_MAP).encode())
        assert (await measure(workspace, "node test/built.js", paths))[0]["typed.ts"] == [[2, 3, 6], [4]]
