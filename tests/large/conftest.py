"""Conversations that are too large for the quick tier: they take seconds each, in the same one process."""

from tests.conversations.conftest import bot, in_one_process, new_bot, only_provided_commands, running_bot, server  # noqa: F401
