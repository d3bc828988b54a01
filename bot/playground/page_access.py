"""Keeps the chat page to the browser that holds its link. Whoever gets in can act as anybody."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

LOOPBACK = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
REFUSAL = "To use the playground, open the link that `aval try` printed. Each start prints a new one."


class Access:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)

    def guard(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            response = await self._admit(request, handler)
            if not response.prepared:
                response.headers.update(HEADERS)
            return response

        return guarded

    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host, _, port = request.host.partition(":")
        # Browsers share cookies among a host's ports, and two playgrounds may run at once.
        cookie = f"aval-playground-{port}"
        if host in LOOPBACK and _is_same_origin(request):
            if self._is_token(request.query.get("token", "")):
                response = web.Response(status=303, headers={"Location": "/"})
                response.set_cookie(cookie, self.token, httponly=True, samesite="Lax")
                return response
            if self._is_token(request.cookies.get(cookie, "")):
                return await handler(request)
        return web.Response(status=403, text=REFUSAL)

    def _is_token(self, candidate: str) -> bool:
        return candidate.isascii() and secrets.compare_digest(candidate, self.token)


def _is_same_origin(request: web.Request) -> bool:
    """A browser names the origin of every POST and WebSocket, and may leave it out of a plain GET."""
    if "Origin" not in request.headers:
        return request.method in ("GET", "HEAD") and "Upgrade" not in request.headers
    return request.headers["Origin"] == f"http://{request.host}"
