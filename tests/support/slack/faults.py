"""The parts of the server that keep records, and fail when they are told to."""

import asyncio
import contextlib
import json
import time
from collections import defaultdict, deque
from typing import NamedTuple
from urllib.parse import urlencode

import aiohttp
from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from bot.playground.slack import delivery, gateway, handles
from bot.playground.slack.delivery import NoAck
from bot.playground.slack.errors import ApiError
from tests.support.slack.methods import Methods


class Call(NamedTuple):
    method: str
    arguments: dict


class Fault(NamedTuple):
    error: str | int
    after_effect: bool


class Gateway(gateway.Gateway):
    def __init__(self, workspace):
        super().__init__(workspace)
        self.faults = defaultdict(deque)
        self.methods = Methods(workspace, self.faults["upload"])

    def _answer(self, method, arguments):
        self.workspace.calls.append(Call(method, arguments))
        if self.faults[method]:
            return self._fail(method, arguments, self.faults[method].popleft())
        response = super()._answer(method, arguments)
        if response.status == 429:
            self.workspace.throttled.append(Call(method, arguments))
        return response

    def _fail(self, method, arguments, fault):
        if fault.after_effect:
            self.methods.call(method, arguments)
        if isinstance(fault.error, int):
            return web.Response(status=fault.error, text="Server error")
        if fault.error == "ratelimited":
            return web.json_response({"ok": False, "error": fault.error}, status=429, headers={"Retry-After": "1"})
        raise ApiError(fault.error)


class Handles(handles.Handles):
    async def serve_response(self, request):
        with contextlib.suppress(ValueError):
            self.workspace.calls.append(Call("response_url", await request.json()))
        return await super().serve_response(request)


class Delivery(delivery.Delivery):
    """Also delivers over signed HTTP, twice at once, or to no avail."""

    def __init__(self, workspace):
        super().__init__(workspace)
        self._connections = set()

    async def serve_socket(self, request):
        self._connections.add(connection := request.transport)
        try:
            return await super().serve_socket(request)
        finally:
            self._connections.discard(connection)

    def silence_sockets(self):
        self._sockets = {}
        for connection in self._connections:
            connection.pause_reading()

    async def close(self):
        await self.drop_sockets()
        for silent in list(self._connections):
            silent.abort()
        await super().close()

    async def request(self, kind, payload):
        if not self.workspace.duplicate or payload.get("type") == "view_submission":
            return await self._send(kind, payload) or {}
        attempts = [self._send(kind, payload) for _ in range(2)]
        outcomes = await asyncio.gather(*attempts, return_exceptions=True)
        if isinstance(outcomes[0], BaseException):
            raise outcomes[0]
        return next((outcome for outcome in outcomes if outcome and isinstance(outcome, dict)), {})

    async def _send(self, kind, payload, attempt=0, reason=""):
        send = self._send_over_http if self.workspace.request_url else super()._send
        try:
            ack = await send(kind, payload, attempt, reason)
            if kind == "events_api" and self.workspace.loses_acks:
                raise NoAck("http_timeout")
            return ack
        except NoAck as error:
            if str(error) != "connection_failed":
                self.workspace.missed_acks.append(payload)
            raise

    async def _send_over_http(self, kind, payload, attempt, reason):
        try:
            async with asyncio.timeout(self.workspace.ack_seconds):
                return await self._post(kind, payload, attempt, reason)
        except TimeoutError:
            raise NoAck("http_timeout") from None
        except aiohttp.ClientResponseError:
            raise NoAck("http_error") from None
        except (aiohttp.ClientError, ConnectionError):
            raise NoAck("connection_failed") from None

    async def _post(self, kind, payload, attempt, reason):
        if kind == "events_api":
            body, content_type = json.dumps(payload), "application/json"
        else:
            form = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
            body, content_type = urlencode(form), "application/x-www-form-urlencoded"
        now = str(int(time.time()))
        signature = SignatureVerifier(self.workspace.signing_secret).generate_signature(timestamp=now, body=body)
        headers = {"Content-Type": content_type, "X-Slack-Request-Timestamp": now, "X-Slack-Signature": str(signature)}
        if attempt:
            headers |= {"X-Slack-Retry-Num": str(attempt), "X-Slack-Retry-Reason": reason}
        url = str(self.workspace.request_url)
        async with aiohttp.request("POST", url, data=body, headers=headers, raise_for_status=True) as response:
            text = await response.text()
            if text and response.content_type == "application/json":
                return dict(json.loads(text))
            return {"text": text} if text else {}
