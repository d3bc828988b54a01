"""Is `sitecustomize` to every Python of a test run, and notes which statements of the changed files are reached.

As a changed file is compiled, each statement gets another before it, on the same line, that sets a byte in a shared
file. No other code is slowed, the one trace function stays free for the project's own coverage.py, and nothing is lost
when a process forks or is killed. lines_python.py lays that file out, and reads it.
"""

# ruff: noqa: PTH119, PTH120
# Functions are imported by name, since tests replace those in `sys`, `os` and `builtins`.
# Every process pays for each import, so there is no pathlib, and no `ast` until it is needed.
import __future__

import builtins
import marshal
import mmap
import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from io import FileIO
from os.path import basename, realpath
from sys import _getframe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)
MARKS = "__aval_marks__"
WORKS, HAS_BLIND_SPOT = 0, 1
TOOLS = ("setup.py", "noxfile.py", "toxfile.py", "tasks.py", "sitecustomize.py")
FUTURES = sum(getattr(__future__, name).compiler_flag for name in __future__.all_feature_names[1:])
ONLY_AST = 0x400

with FileIO(f"{HERE}/layout") as layout:
    ROOT, WIDTH, FILES = marshal.loads(layout.readall())
with FileIO(f"{HERE}/marks", "r+") as shared:
    marks = mmap.mmap(shared.fileno(), 0)
NAMES = {basename(path) for path in FILES}
plain_compile, plain_get_code = compile, SourceFileLoader.get_code


def changed_file(filename: object) -> "str | None":
    """The changed file that this is, or of which it is an installed copy."""
    name = os.fsdecode(filename) if isinstance(filename, (str, bytes, os.PathLike)) else ""
    if basename(name) not in NAMES:
        return None
    real = realpath(name)
    installed = real.partition("-packages/")[2]
    found = [path for path in FILES if path == real or (installed and path.endswith(f"/{installed}"))]
    return found[0] if len(found) == 1 else None


def content_of(filename: str) -> bytes:
    try:
        with FileIO(filename) as file:
            return file.readall()
    except OSError:
        return b""


def slot_of(node: "Any", start: int) -> int:
    return int(start + node.lineno * WIDTH + min(node.col_offset, WIDTH - 1))


def probed_body(function: "Any", start: int) -> "Any":
    """Of a lambda, which can hold no statement."""
    import ast

    added = ast.parse(f"{MARKS}.__setitem__({slot_of(function, start)}, 1)", mode="eval").body
    for node in ast.walk(added):
        ast.copy_location(node, function.body)
    return ast.copy_location(ast.BoolOp(ast.Or(), [added, function.body]), function.body)


def probe(statement: "Any", start: int) -> "Any":
    """The name is gone while Python shuts down, and in a process to which the code was sent."""
    import ast

    added = ast.parse(f"try: {MARKS}[{slot_of(statement, start)}] = 1\nexcept NameError: pass").body[0]
    first = (getattr(statement, "decorator_list", None) or [statement])[0]
    for node in ast.walk(added):
        vars(node).update(lineno=first.lineno, end_lineno=first.lineno, col_offset=0, end_col_offset=0)
    return added


def with_probes(tree: "Any", start: int, lines: int) -> "Any":
    import ast

    def needs_one(owner: "Any", statement: "Any") -> bool:
        is_constant = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        may_be_docstring = is_constant and isinstance(owner, (ast.Module, ast.ClassDef, *functions))
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        is_only_a_type = isinstance(statement, ast.AnnAssign) and not statement.value and statement in local
        # These leave no bytecode. With a probe, the project's own coverage would count them.
        is_idle = is_only_a_type or isinstance(statement, (ast.Global, ast.Nonlocal))
        return not (may_be_docstring or is_future or is_idle) and 0 < statement.lineno <= lines

    functions = (ast.FunctionDef, ast.AsyncFunctionDef)
    local = {inner for node in ast.walk(tree) if isinstance(node, functions) for inner in ast.walk(node)}
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Lambda) and node.lineno <= lines:
            node.body = probed_body(node, start)
        for field, block in ast.iter_fields(node):
            if isinstance(block, list) and block and isinstance(block[0], ast.stmt):
                pairs = ([probe(each, start), each] if needs_one(node, each) else [each] for each in block)
                setattr(node, field, [each for pair in pairs for each in pair])
    return tree


def compile_with_probes(
    source: "Any", filename: "Any", mode: str, flags: int = 0, dont_inherit: bool = False, *more: "Any", **named: "Any"
) -> "Any":
    if not dont_inherit:
        flags |= _getframe(1).f_code.co_flags & FUTURES
    code = plain_compile(source, filename, mode, flags, True, *more, **named)
    if mode != "exec" or flags & ONLY_AST or not (path := changed_file(filename)):
        return code
    import copy

    start, lines, content = FILES[path]
    text = source.encode(errors="replace") if isinstance(source, str) else source
    is_text = isinstance(text, bytes)
    given = text if is_text else content_of(filename)
    if given.rstrip().splitlines() != content.rstrip().splitlines() or b"numba" in content:  # Numba reads bytecode
        return code
    try:
        tree = plain_compile(source, filename, mode, flags | ONLY_AST, True) if is_text else copy.deepcopy(source)
        return plain_compile(with_probes(tree, start, lines), filename, mode, flags, True, *more, **named)
    except Exception:  # then it runs as it is, and is not measured
        return code


def get_code(self: "Any", fullname: str) -> "Any":
    return self.source_to_code(self.get_data(self.path), self.path)


class CodeGetter:
    """Bypasses a changed file's cached bytecode. A wrapper's frame would shift the place of warnings at import."""

    def __get__(self, loader: "Any", owner: "Any" = None) -> "Any":
        chosen: Any = get_code if changed_file(getattr(loader, "path", None)) else plain_get_code
        return chosen.__get__(loader, owner)


def note_execution(code: "Any") -> None:
    name = getattr(code, "co_filename", "")
    is_the_projects = name.endswith(".py") and "-packages/" not in name and name.startswith(f"{ROOT}/")
    if is_the_projects and basename(name) not in TOOLS:
        marks[WORKS] = 1
    if basename(name) in NAMES and MARKS not in code.co_names:
        path, content = changed_file(name), content_of(name)
        for each, (start, _, known) in FILES.items():
            if each == path or content == known:
                marks[start] = 1


def note_child(arguments: "Any", env: "Any") -> None:
    words = [str(word) for word in (arguments if isinstance(arguments, (list, tuple)) else [arguments])]
    is_cut_off = HERE not in str((os.environ if env is None else env).get("PYTHONPATH"))
    if words and ("python" in words[0] or words[0].endswith(".py")) and (is_cut_off or {"-I", "-E", "-S"} & {*words}):
        marks[HAS_BLIND_SPOT] = 1


def run_script(filename: str) -> None:
    """Python would compile a script without `compile`. It ends with whatever is raised here."""
    main = vars(sys.modules["__main__"])
    main.update(__file__=filename, __cached__=None, __loader__=SourceFileLoader("__main__", filename))
    exec(compile_with_probes(content_of(filename), filename, "exec", dont_inherit=True), main)
    raise SystemExit


def watch(event: str, arguments: "Any") -> None:
    if event == "exec":
        note_execution(arguments[0])
    elif event == "subprocess.Popen":
        note_child(arguments[1], arguments[3])
    elif event == "cpython.run_file" and changed_file(arguments[0]):
        watch.__cantrace__ = True  # type: ignore[attr-defined]
        run_script(arguments[0])


def run_the_next_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if folder != HERE])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if not hasattr(builtins, MARKS):
    vars(builtins).update({MARKS: marks, "compile": compile_with_probes})
    SourceFileLoader.get_code = CodeGetter()  # type: ignore[method-assign, assignment]
    sys.addaudithook(watch)
if __name__ == "sitecustomize":
    run_the_next_sitecustomize()
