"""Carries events, commands and interactions to the app, over Socket Mode, and awaits the ack."""

import asyncio
import contextlib
import random
import secrets
import time
import uuid
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

import aiohttp
from aiohttp import web

from bot.playground.slack.blocks import Json
from bot.playground.slack.model import APP_ID, BOT_USER_ID, TEAM_ID, new_id

if TYPE_CHECKING:
    from bot.playground.slack.workspace import Workspace

RETRY_DELAYS = (0, 60, 300)


class NoAck(Exception):
    """The app did not acknowledge. The argument is Slack's word for why."""


class Delivery:
    def __init__(self, workspace: "Workspace") -> None:
        self.workspace = workspace
        self._sockets: dict[web.WebSocketResponse, dict[str, asyncio.Future[Json]]] = {}
        self._tickets: set[str] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def is_connected(self) -> bool:
        return bool(self._sockets)

    def socket_url(self) -> str:
        self._tickets.add(ticket := secrets.token_urlsafe())
        return f"{self.workspace.url.replace('http', 'ws', 1)}/link/{ticket}"

    async def serve_socket(self, request: web.Request) -> web.StreamResponse:
        if request.match_info["ticket"] not in self._tickets:
            raise web.HTTPUnauthorized
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        hello = {"type": "hello", "num_connections": len(self._sockets) + 1, "connection_info": {"app_id": APP_ID}}
        await socket.send_json(hello)
        waiting = self._sockets[socket] = {}
        self.workspace.changed()
        try:
            async for frame in socket:
                ack = frame.json() if frame.type is aiohttp.WSMsgType.TEXT else {}
                if (future := waiting.get(ack.get("envelope_id", ""))) and not future.done():
                    future.set_result(ack.get("payload") or {})
        finally:
            self._sockets.pop(socket, None)
            for future in waiting.values():
                if not future.done():
                    future.set_exception(NoAck("connection_failed"))
            self.workspace.changed()
        return socket

    async def drop_sockets(self) -> None:
        sockets, self._sockets = self._sockets, {}
        await asyncio.gather(*(socket.close() for socket in sockets))

    async def close(self) -> None:
        await self.drop_sockets()
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    def publish(self, event: Json) -> "asyncio.Task[None]":
        """Send an event. The task ends with the first attempt; retries go on behind it."""
        payload = {
            "type": "event_callback",
            "team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "event_id": new_id("Ev"),
            "event_time": int(time.time()),
            "event": event,
            "authorizations": [{"enterprise_id": None, "team_id": TEAM_ID, "user_id": BOT_USER_ID, "is_bot": True}],
            "is_ext_shared_channel": event.get("user_team", TEAM_ID) != TEAM_ID,
        }
        return self._spawn(self._publish(payload))

    async def request(self, kind: str, payload: Json) -> Json:
        """Send a payload and return the body of its ack."""
        return await self._send(kind, payload)

    async def _publish(self, payload: Json) -> None:
        try:
            await self.request("events_api", payload)
        except NoAck as error:
            self._spawn(self._retry(payload, str(error)))

    async def _retry(self, payload: Json, reason: str) -> None:
        for attempt, delay in enumerate(RETRY_DELAYS, 1):
            await asyncio.sleep(delay / self.workspace.speed)
            with contextlib.suppress(NoAck):
                await self._send("events_api", payload, attempt, reason)
                return

    async def _send(self, kind: str, payload: Json, attempt: int = 0, reason: str = "") -> Json:
        socket = await self._any_socket()
        id = str(uuid.uuid4())
        envelope = {"envelope_id": id, "type": kind, "accepts_response_payload": kind != "events_api"}
        retry = {"retry_attempt": attempt, "retry_reason": reason} if kind == "events_api" else {}
        waiting = self._sockets[socket]
        waiting[id] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(self.workspace.ack_seconds):
                await socket.send_json({**envelope, **retry, "payload": payload})
                return await waiting[id]
        except TimeoutError:
            raise NoAck("http_timeout") from None
        except (aiohttp.ClientError, ConnectionError):
            raise NoAck("connection_failed") from None
        finally:
            del waiting[id]

    async def _any_socket(self) -> web.WebSocketResponse:
        try:
            return random.choice(await self.workspace.until(lambda: list(self._sockets), self.workspace.ack_seconds))
        except TimeoutError:
            raise NoAck("connection_failed") from None

    def _spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
