"""Starts Aval's Slack half in this process: Bolt and a database, but no jobs and so no model."""

import contextlib

from bot import transport
from bot.playground.processes import free_port
from runners.config.settings import Settings
from storage.database import Database
from tests.support.services import services_for


@contextlib.asynccontextmanager
async def slack_half(slack, database_file, team, **limits):
    """Starts `slack` too, and gives the chat. The one team is called shop."""
    slack.ack_seconds = slack.trigger_seconds = 30
    async with slack, contextlib.AsyncExitStack() as stack:
        addresses = {"slack": {"api_url": slack.api_url, **limits}, "http": {"listen": f"127.0.0.1:{free_port()}"}}
        settings = Settings.model_validate(addresses | {"teams": {"shop": team}})
        env = {"SLACK_BOT_TOKEN": slack.bot_token, "SLACK_APP_TOKEN": slack.app_token}
        db = Database(database_file)
        stack.push_async_callback(db.close)
        services = services_for(settings, db, env)
        chat = await transport.log_in(services)
        await stack.enter_async_context(chat.client.keeping_connections())
        await stack.enter_async_context(transport.listening(chat))
        await slack.connected()
        yield chat
