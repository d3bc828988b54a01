"""Who people are and what channels are called, as Slack says, remembered for a short while."""

import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from runners.services import Services
from runners.teams import access
from storage.models import Json, Person

log = logging.getLogger(__name__)
T = TypeVar("T")

SLACK_ERRORS = (SlackApiError, aiohttp.ClientError, TimeoutError)
PROFILE_SECONDS, GROUP_SECONDS = 300, 30


def code_of(error: SlackApiError) -> str | None:
    """Slack's word for what went wrong. A server error may come as plain text, which has none."""
    body = error.response.data
    return body.get("error") if isinstance(body, dict) else None


def may_pass(error: Exception) -> bool:
    if isinstance(error, SlackApiError) and error.response.status_code == 200:
        return code_of(error) in ("internal_error", "fatal_error", "service_unavailable", "ratelimited")
    return isinstance(error, SLACK_ERRORS)


class Directory:
    def __init__(self, services: Services, client: AsyncWebClient, identity: Json) -> None:
        self._services, self._client = services, client
        self._ours = {identity["team_id"], identity.get("enterprise_id")} - {None}
        self._groups = sorted(access.listed_groups(services.settings))
        self._remembered: dict[str, tuple[float, Any]] = {}

    async def person(self, user: str) -> Person:
        """Looks someone up and stores what was found, for the runners to check again."""
        async with self._services.db.read() as session:
            stored = await session.get(Person, user)
        try:
            person = self._from_profile(await self._profile(user))
        except SLACK_ERRORS:
            if not stored:
                raise
            person = Person(id=user, name=stored.name, email=stored.email, outsider=stored.outsider)
        person.groups = [group for group in self._groups if user in await self._members(group)]
        if not stored or _facts(stored) != _facts(person):
            async with self._services.db.write() as session:
                await session.merge(person)
        return person

    async def name(self, user: str) -> str:
        try:
            return self._from_profile(await self._profile(user)).name
        except SLACK_ERRORS:
            return user

    async def channel(self, channel: str) -> Json | None:
        """What Slack says of a channel that Aval is in. None if it is not, which is never remembered."""

        async def fetch() -> Json | None:
            try:
                found: Json = (await self._client.conversations_info(channel=channel))["channel"]
            except SlackApiError as error:
                if code_of(error) in ("channel_not_found", "missing_scope"):
                    return None
                raise
            return found if found.get("is_member") or found.get("is_im") else None

        return await self._remember(channel, GROUP_SECONDS, fetch)

    async def channel_name(self, channel: str) -> str:
        """Its id instead, unless it is public."""
        found = await self.channel(channel) if await self.is_public(channel) else None
        return str(found["name"]) if found else channel

    async def is_guest(self, user: str) -> bool:
        """Guests cannot read a public channel that they are not in. True if Slack does not say."""
        try:
            profile = await self._profile(user)
        except SLACK_ERRORS:
            return True
        return bool(profile.get("is_restricted") or profile.get("is_ultra_restricted"))

    async def is_public(self, channel: str) -> bool:
        """False if Slack does not say."""
        try:
            found = await self.channel(channel)
        except SLACK_ERRORS:
            return False
        return bool(found and not any(found.get(kind) for kind in ("is_private", "is_im", "is_mpim")))

    async def is_shared(self, channel: str) -> bool:
        """Whether people of another organisation are in it, or have been invited."""
        found = await self.channel(channel) or {}
        return bool(found.get("is_ext_shared") or found.get("is_pending_ext_shared"))

    async def holds_message_of(self, channel: str, thread_ts: str, event_type: str) -> bool:
        """Whether a message near the thread's start has such metadata."""

        async def fetch() -> bool:
            page = await self._client.conversations_replies(
                channel=channel, ts=thread_ts, include_all_metadata=True, limit=200
            )
            return any(each.get("metadata", {}).get("event_type") == event_type for each in page["messages"])

        return await self._remember(f"{channel}:{thread_ts}", math.inf, fetch)

    async def _profile(self, user: str) -> Json:
        async def fetch() -> Json:
            return dict((await self._client.users_info(user=user))["user"])

        return await self._remember(user, PROFILE_SECONDS, fetch)

    async def _members(self, group: str) -> list[str]:
        async def fetch() -> list[str]:
            return list((await self._client.usergroups_users_list(usergroup=group))["users"])

        try:
            return await self._remember(group, GROUP_SECONDS, fetch)
        except SLACK_ERRORS as error:
            log.warning("group %s could not be looked up, so it grants nothing: %s", group, error)
            return []

    async def _remember(self, key: str, seconds: float, fetch: Callable[[], Awaitable[T]]) -> T:
        until, value = self._remembered.get(key, (0, None))
        if value is None or until < time.monotonic():
            value = await fetch()
            self._remembered[key] = time.monotonic() + seconds, value
        return value  # type: ignore[no-any-return]

    def _from_profile(self, user: Json) -> Person:
        profile = user.get("profile", {})
        theirs = {user.get("team_id"), user.get("enterprise_user", {}).get("enterprise_id")}
        return Person(
            id=user["id"],
            name=profile.get("real_name") or profile.get("display_name") or user.get("name") or user["id"],
            email=profile.get("email", ""),
            outsider=bool(user.get("is_stranger") or user.get("deleted") or not theirs & self._ours),
        )


def _facts(person: Person) -> tuple[object, ...]:
    return person.name, person.email, person.groups, person.outsider
