from runners.providers.messages_api import MessagesApi
from runners.sandbox.engine import Engine
from runners.services import Services
from runners.teams.masking import Masker


def services_for(settings, db, env=None, model=None):
    """For a test that calls a runner or a handler itself."""
    model = model or MessagesApi(settings.model, env or {})
    return Services(settings, env or {}, db, Masker(), model, Engine(settings.coders, "test"))
