from runners import starting
from runners.providers.messages_api import MessagesApi
from runners.services import Services
from runners.teams.masking import Masker
from runners.workspace.containers import ContainerSandbox
from storage.models import Input, Kind
from tests.support import memory_server


def services_for(settings, db, env=None, model=None):
    """For a test that calls a runner or a handler itself."""
    model = model or MessagesApi(settings.model, env or {})
    return Services(
        settings, env or {}, db, Masker(), model, memory_server.connect, ContainerSandbox(settings.coders, "test")
    )


async def coding_thread(session, settings):
    """Begun by U1, on the project web of the team shop."""
    new = starting.NewThread(team="shop", kind=Kind.CODER, target="web", mode="modify", channel="C1", ts=None)
    return await starting.start(session, settings, new, Input(author="U1", text="r"))
