"""The server agent as one program, and the command line that takes it over SSH."""

from runners.remote.channel import far_source
from runners.remote.far.agent import BANNER

# Each may import those before it, as `from runners.remote.far.MODULE import NAME`.
MODULES = (
    *("executor", "journal", "processes", "copies", "files", "timer", "outputs", "facts", "changes"),
    *("supervisor", "agent"),
)
PYTHONS = ("python3", *(f"python3.{minor}" for minor in range(14, 7, -1)))

PROGRAM = """\
# Aval's server agent. It runs only what is signed by the key at the end of this file.
import sys, types
for name, source in {sources!r}:
    module = types.ModuleType("runners.remote.far." + name)
    module.SOURCE = source
    sys.modules[module.__name__] = module
    exec(compile(source, "<aval " + name + ">", "exec"), module.__dict__)
module.main({server!r}, {signer!r})
"""


def agent_program(server: str, signer: str) -> bytes:
    """The agent for one server's name and one public signing key."""
    sources = [(name, far_source(name).decode()) for name in MODULES]
    return PROGRAM.format(sources=sources, server=server, signer=signer).encode()


def launcher(size: int) -> str:
    """Finds a recent Python, which asks for a program of this size and runs it.

    Any login shell reads this alike, csh and fish too: it has no backslash, `!`, newline or inner single quote.
    """
    is_recent = '$p -I -S -c "import sys; sys.exit(sys.version_info < (3, 8))" 2>/dev/null'
    ask = f'echo {BANNER} send && exec $p -I -S -c "import sys; exec(sys.stdin.buffer.read({size}))" aval-agent'
    none = f"echo {BANNER} no-python $(python3 -V 2>/dev/null)"
    return f"/bin/sh -c 'for p in {' '.join(PYTHONS)}; do {is_recent} && {ask}; done; {none}'"
