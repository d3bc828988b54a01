"""Lints a project's JavaScript and TypeScript with Deno's linter, for mistakes and not for style."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

RULES = """
    constructor-super for-direction getter-return no-class-assign no-compare-neg-zero no-const-assign no-debugger
    no-dupe-args no-dupe-class-members no-dupe-else-if no-dupe-keys no-duplicate-case no-empty-character-class
    no-func-assign no-import-assign no-invalid-regexp no-new-symbol no-obj-calls no-self-assign no-setter-return
    no-this-before-super no-unreachable no-unsafe-finally no-unsafe-negation use-isnan valid-typeof
"""
SOURCE = re.compile(r"\.([cm]?[jt]s|[jt]sx)$")
NOT_OURS = re.compile(r"(^|/)(node_modules|vendor|dist|_*fixtures?_*|templates?)/|\.min\.js$")


def main() -> int:
    if not shutil.which("deno"):
        print("deno: command not found")
        return 127
    listing = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"])
    with tempfile.TemporaryDirectory() as copies:
        for name in map(os.fsdecode, listing.split(b"\0")):
            if SOURCE.search(name) and not NOT_OURS.search(name) and Path(name).is_file():
                content = Path(name).read_bytes().decode(errors="replace").encode()
                if b"@flow" not in content[:1000]:
                    # Deno reads JSX only in a file that is named for it, and many projects keep it in .js files.
                    copy = Path(copies, f"{name}.jsx" if name.endswith(".js") else name)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    copy.write_bytes(content)
        rules = ["--rules-tags=", f"--rules-include={','.join(RULES.split())}"]
        command = ["deno", "lint", "--no-config", "--compact", "--permit-no-files", *rules]
        ran = subprocess.run(command, cwd=copies, capture_output=True, text=True)
    said = (ran.stdout + ran.stderr).replace(f"file://{copies}/", "").replace(f"{copies}/", "")
    print(said.replace(".js.jsx", ".js"))
    return ran.returncode


if __name__ == "__main__":
    sys.exit(main())
