"""The short-lived handles that come with a command or a click: trigger ids and response URLs."""

import secrets
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from aiohttp import web

from bot.playground.slack.blocks import Json
from bot.playground.slack.content import accept_content
from bot.playground.slack.errors import ApiError, Violation
from bot.playground.slack.model import BOT_ID, BOT_USER_ID, Message

if TYPE_CHECKING:
    from bot.playground.slack.people import Person
    from bot.playground.slack.workspace import Workspace

RESPONSE_USES = 5
RESPONSE_SECONDS = 30 * 60


@dataclass
class Trigger:
    person: "Person"
    issued: float = field(default_factory=time.monotonic)
    used: bool = False


@dataclass
class Origin:
    """Where a command or a click happened, and so where its responses go."""

    user: str
    channel: str
    message: Message | None = None
    issued: float = field(default_factory=time.monotonic)
    uses: int = 0


class Handles:
    def __init__(self, workspace: "Workspace") -> None:
        self.workspace = workspace
        self.triggers: dict[str, Trigger] = {}
        self.origins: dict[str, Origin] = {}

    def trigger_id(self, person: "Person") -> str:
        id = f"{self.workspace.timestamp()}.{secrets.token_hex(8)}"
        self.triggers[id] = Trigger(person)
        return id

    def exchange(self, trigger_id: str) -> "Person":
        trigger = self.triggers.get(trigger_id)
        if trigger is None:
            raise Violation("invalid_trigger_id")
        if trigger.used:
            raise Violation("exchanged_trigger_id")
        if time.monotonic() - trigger.issued > self.workspace.trigger_seconds:
            raise Violation("expired_trigger_id")
        trigger.used = True
        return trigger.person

    def response_url(self, origin: Origin) -> str:
        self.origins[key := secrets.token_urlsafe()] = origin
        return f"{self.workspace.url}/respond/{key}"

    async def serve_response(self, request: web.Request) -> web.Response:
        origin = self.origins.get(request.match_info["key"])
        if origin is None:
            raise web.HTTPNotFound(text="invalid_token")
        try:
            body = dict(await request.json())
        except (ValueError, TypeError):
            raise web.HTTPBadRequest(text="invalid_payload") from None
        try:
            self._use(origin)
            self.respond(origin, body)
        except ApiError as error:
            if isinstance(error, Violation):
                self.workspace.reject("response_url", body, error)
            return web.json_response({"ok": False, "error": error.code}, status=404 if "_url" in error.code else 400)
        return web.json_response({"ok": True})

    def respond(self, origin: Origin, body: Json) -> None:
        """Act on what came to a response URL, or in a command's ack."""
        original = origin.message and self.workspace.find(origin.channel, origin.message.ts)
        content = accept_content(body)
        # A response to a click replaces the clicked message unless it says otherwise.
        if origin.message and body.get("replace_original", True):
            if not original:
                raise ApiError("message_not_found")
            self.workspace.revise(original, **content)
            return
        message = self.workspace.post(
            origin.channel,
            BOT_USER_ID,
            bot_id=BOT_ID,
            thread_ts=body.get("thread_ts"),
            visible_to=None if body.get("response_type") == "in_channel" else origin.user,
            **content,
        )
        self.workspace.announce(message)

    @staticmethod
    def _use(origin: Origin) -> None:
        if time.monotonic() - origin.issued > RESPONSE_SECONDS:
            raise Violation("expired_url")
        if origin.uses >= RESPONSE_USES:
            raise Violation("used_url")
        origin.uses += 1
