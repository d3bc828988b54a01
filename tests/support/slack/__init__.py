"""The playground's strict Slack, with what only tests need: records, faults, waiting and gestures by label."""

from tests.support.slack.people import Person
from tests.support.slack.server import Slack

__all__ = ["Person", "Slack"]
