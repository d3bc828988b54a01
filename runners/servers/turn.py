"""One turn of a server thread: from what people said to an answer, a question or a plan."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from runners.active import ActiveRun, Outcome
from runners.agent.loop import converse
from runners.agent.tools import Ending
from runners.servers.copilot import Copilot
from runners.servers.link import connect
from runners.servers.shell import Shell
from storage import plans

OUTCOMES = {"plan": Outcome.PLAN, "question": Outcome.QUESTION}


async def take_turn(active: ActiveRun) -> None:
    async with shell_for(active) as shell:
        async with active.write() as session:
            await plans.stop(session, active.thread.id)  # one that an error cut short, and nobody resumed
        await finish(active, await converse(active, Copilot(active, shell)), Outcome.ANSWER)


@asynccontextmanager
async def shell_for(active: ActiveRun) -> AsyncIterator[Shell]:
    """Connects before the model is asked anything, so that an unreachable server costs no tokens."""
    settings, thread = active.services.settings, active.thread
    active.services.model.require()
    active.report(f"Connecting to {thread.target}")
    async with connect(
        thread.team, thread.target, settings.server(thread.team, thread.target), settings.data_dir
    ) as link:
        yield Shell(active, link)


async def finish(active: ActiveRun, ending: Ending, otherwise: Outcome) -> None:
    async with active.write() as session:
        await active.finish(session, OUTCOMES.get(ending.kind, otherwise), active.services.masker.mask(ending.text))
