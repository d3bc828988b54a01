"""Whether a request could start now. Each check gives a sentence, or raises the Problem that is in the way."""

from runners.coding.repository import origin_of
from runners.servers.link import connect
from runners.services import Services


async def of_project(services: Services, team: str, name: str) -> str:
    services.model.require()
    await services.engine.image_id(services.settings.project(team, name).image or services.settings.coders.image)
    branch, commit = await origin_of(services, team, name).base()
    return f"`{branch}` is at `{commit[:7]}`." if commit else "The repository is empty."


async def of_server(services: Services, team: str, name: str) -> str:
    services.model.require()
    server = services.settings.server(team, name)
    async with connect(team, name, server, services.settings.data_dir):
        return f"Aval can log in as `{server.user}`."
