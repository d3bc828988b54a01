"""Looks up the people whom a team lists by email address, so that cards can mention them."""

import asyncio
import logging
import time

from handlers.cards.context import lists_of
from handlers.chat import Chat
from handlers.slack_client import SLACK_ERRORS, code_of
from runners.errors import Problem
from storage.models import Thread

log = logging.getLogger(__name__)

FROM_EACH_LIST = 8
"""More than a card mentions, since some may be gone. Slack allows about fifty look-ups a minute."""
REMEMBER_SECONDS = 3600
WAIT_SECONDS = 5


class AddressBook:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._fresh_until: dict[str, float] = {}

    async def learn(self, thread: Thread) -> None:
        """Stores them among the known people. No card is lost for want of a mention."""
        lists = [[who for who in listed if "@" in who] for listed in lists_of(self._chat.settings, thread)]
        addresses = {address for listed in lists for address in listed[:FROM_EACH_LIST]}
        due = [address for address in addresses if self._fresh_until.get(address, 0) < time.monotonic()]
        await asyncio.gather(*map(self._look_up, due))

    async def _look_up(self, address: str) -> None:
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                found = await self._chat.client.users_lookupByEmail(email=address)
                await self._chat.directory.person(found["user"]["id"])
        except (Problem, *SLACK_ERRORS) as error:
            log.warning("%s cannot be mentioned: %s", address, error)
            if code_of(error) != "users_not_found":
                return
        self._fresh_until[address] = time.monotonic() + REMEMBER_SECONDS
