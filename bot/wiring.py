"""What a run is handed, and which code takes each kind of run."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from runners.active import ActiveRun
from runners.coding import reviewing, versions
from runners.coding import turn as coding
from runners.coding.coder import Coder
from runners.coding.rounds import Talk
from runners.config.settings import CodingTool, Settings
from runners.providers.messages_api import MessagesApi
from runners.remote.link import connect
from runners.servers import turn as servers
from runners.servers import undo
from runners.services import Services
from runners.teams.masking import Masker
from runners.worker import Tasks
from runners.workflows import deploying
from runners.workspace.checkout import Workspace
from runners.workspace.containers import ContainerSandbox
from storage.database import Database
from storage.models import Kind, Task


@asynccontextmanager
async def real_services(
    settings: Settings, env: Mapping[str, str], db: Database, masker: Masker, worker: str
) -> AsyncIterator[Services]:
    model = MessagesApi(settings.model, env)
    over_ssh = partial(connect, data_dir=settings.data_dir)
    try:
        yield Services(settings, env, db, masker, model, over_ssh, ContainerSandbox(settings.coders, worker))
    finally:
        await model.close()


def _start_external(active: ActiveRun, coder: Coder, workspace: Workspace, name: str, tool: CodingTool) -> Talk:
    from runners.bridge.external import External  # the MCP package is slow to import

    return External(active, coder, workspace, name, tool).converse


TASKS: Tasks = {
    (Kind.CODER, Task.TURN): partial(coding.take_turn, _start_external),
    (Kind.CODER, Task.EDIT): versions.edit,
    (Kind.CODER, Task.RECHECK): versions.recheck,
    (Kind.CODER, Task.REBASE): versions.rebase,
    (Kind.CODER, Task.REVIEW): reviewing.review,
    (Kind.OPS, Task.TURN): deploying.take_turn,
    (Kind.OPS, Task.PLAN): deploying.take_turn,
    (Kind.OPS, Task.UNDO): undo.propose,
    (Kind.OPS, Task.RESTORE): servers.restore,
}
