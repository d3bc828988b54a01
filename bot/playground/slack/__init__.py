"""A strict Slack on loopback: the playground's workspace."""

from bot.playground.slack.errors import Impossible
from bot.playground.slack.model import File, Message, View
from bot.playground.slack.people import Person
from bot.playground.slack.server import Slack

__all__ = ["File", "Impossible", "Message", "Person", "Slack", "View"]
