"""Programs that run in a container: one file each, standard library only, Python 3.8 or later."""

import shlex
from importlib.resources import files


def source(name: str) -> str:
    return files(__name__).joinpath(f"{name}.py").read_text()


def pytest_plugin(name: str, folder: str) -> dict[str, str]:
    """The files that have pytest load it if the folder is on PYTHONPATH. If it is not, there is no error."""
    module = f"aval_{name}"
    return {
        f"{folder}/{module}.py": source(name),
        f"{folder}/{module}-1.dist-info/METADATA": f"Name: {module}\nVersion: 1\n",
        f"{folder}/{module}-1.dist-info/entry_points.txt": f"[pytest11]\n{module} = {module}\n",
    }


def command(name: str, *arguments: str) -> str:
    """A shell command that carries the program's source, so that nothing needs installing."""
    # The workspace is taken off the module path, or a project's own `json.py` would stand in for Python's.
    return shlex.join(
        ["python3", "-c", f"import sys; sys.path[:] = filter(None, sys.path); exec({source(name)!r})", *arguments]
    )
