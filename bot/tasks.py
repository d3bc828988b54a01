"""Which code takes each kind of run."""

from functools import partial

from runners.active import ActiveRun
from runners.coding import turn as coding
from runners.coding import versions
from runners.coding.coder import Coder
from runners.coding.rounds import Talk
from runners.config.settings import CodingTool
from runners.servers import turn as servers
from runners.worker import Tasks
from runners.workspace.checkout import Workspace
from storage.models import Kind, Task


def _start_external(active: ActiveRun, coder: Coder, workspace: Workspace, name: str, tool: CodingTool) -> Talk:
    from runners.bridge.external import External  # the MCP package is slow to import

    return External(active, coder, workspace, name, tool).converse


TASKS: Tasks = {
    (Kind.CODER, Task.TURN): partial(coding.take_turn, _start_external),
    (Kind.CODER, Task.EDIT): versions.edit,
    (Kind.CODER, Task.RECHECK): versions.recheck,
    (Kind.CODER, Task.REBASE): versions.rebase,
    (Kind.OPS, Task.TURN): servers.take_turn,
    (Kind.OPS, Task.PLAN): servers.take_turn,
}
