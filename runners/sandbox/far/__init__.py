"""Programs that run in a container: one file each, standard library only, Python 3.8 or later."""

import shlex
from importlib.resources import files


def source(name: str) -> str:
    return files(__name__).joinpath(f"{name}.py").read_text()


def command(name: str, *arguments: str) -> str:
    """A shell command that carries the program's source, so that nothing needs installing."""
    # The workspace is taken off the module path, or a project's own `json.py` would stand in for Python's.
    return shlex.join(
        ["python3", "-c", f"import sys; sys.path[:] = filter(None, sys.path); exec({source(name)!r})", *arguments]
    )
