"""The Web API's front door: arguments, tokens and rate limits."""

import contextlib
import json

from aiohttp import web

from bot.playground.slack.blocks import Json
from bot.playground.slack.errors import ApiError, Violation
from bot.playground.slack.methods import Methods
from bot.playground.slack.rates import RateLimits
from bot.playground.slack.workspace import Workspace

JSON_ARGUMENTS = ("attachments", "blocks", "files", "metadata", "view")


class Gateway:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.methods = Methods(workspace)
        self._rates = RateLimits()

    async def serve_call(self, request: web.Request) -> web.Response:
        method = request.match_info["method"]
        arguments: Json = {}
        try:
            arguments = await _arguments(request)
            self._authenticate(method, _bearer(request) or arguments.pop("token", ""))
            return self._answer(method, arguments)
        except Violation as violation:
            self.workspace.reject(method, arguments, violation)
            needed = {"needed": violation.detail} if violation.code == "missing_scope" else {}
            return _failure(violation.code, response_metadata={"messages": [f"[ERROR] {violation}"]}, **needed)
        except ApiError as error:
            return _failure(error.code)

    async def serve_download(self, request: web.Request) -> web.Response:
        if _bearer(request) != self.workspace.bot_token or "files:read" not in self.workspace.manifest.scopes:
            # Slack does not refuse: it answers with its sign-in page.
            return web.Response(text="<!DOCTYPE html><title>Sign in</title>", content_type="text/html")
        file = self.workspace.files.get(request.match_info["id"])
        if file is None:
            raise web.HTTPNotFound
        return web.Response(body=file.content, content_type=file.mimetype)

    def _authenticate(self, method: str, token: str) -> None:
        if not token:
            raise ApiError("not_authed")
        if token not in (self.workspace.bot_token, self.workspace.app_token):
            raise ApiError("invalid_auth")
        if (token == self.workspace.app_token) != (method == "apps.connections.open"):
            raise ApiError("not_allowed_token_type")

    def _answer(self, method: str, arguments: Json) -> web.Response:
        if wait := self._rates.admit(method, str(arguments.get("channel")), self.workspace.speed):
            refusal = {"ok": False, "error": "ratelimited"}
            return web.json_response(refusal, status=429, headers={"Retry-After": str(wait)})
        scopes = {"x-oauth-scopes": ",".join(sorted(self.workspace.manifest.scopes))}
        return web.json_response({"ok": True, **self.methods.call(method, arguments)}, headers=scopes)


async def _arguments(request: web.Request) -> Json:
    arguments: Json = dict(request.query)
    if request.content_type != "application/json":
        arguments.update(await request.post())
    elif request.body_exists:
        try:
            arguments.update(await request.json())
        except (ValueError, TypeError):
            raise Violation("invalid_json") from None
    for name in JSON_ARGUMENTS:
        # What does not parse stays a string, which the method then refuses in its own words.
        with contextlib.suppress(KeyError, TypeError, ValueError):
            arguments[name] = json.loads(arguments[name])
    return arguments


def _bearer(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


def _failure(code: str, **details: object) -> web.Response:
    return web.json_response({"ok": False, "error": code, **details})
