"""Asking for the review of a pull request, in which no model and so no script's marker takes part."""

from tests.support.bot import Conversation, eventually

POST = "Post on the pull request"


async def review(bot, request, by=None):
    def roots():
        return [message for message in bot.slack.messages if "· Review ·" in message.shown]

    before = len(roots())
    await (by or bot.developer).command(f"/coder {request}")
    return Conversation(bot, None, (await eventually(lambda: roots()[before:]))[0])
