"""The chat page's routes: its files, a live feed of what a person sees, and what that person does."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from pydantic import ValidationError

from bot.playground.page_access import Access
from bot.playground.page_feed import Feed
from bot.playground.page_gestures import GESTURE
from bot.playground.slack import Impossible, Person, Slack
from bot.playground.slack.errors import Violation

STATIC = Path(__file__).parent / "static"
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# No SVG: a file in a conversation may come from anyone, and must not be able to carry a script.
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
FRAME_SECONDS = 0.03


def add_page(slack: Slack, suggestions: Sequence[tuple[str, str]]) -> Callable[[], str]:
    """Serve the chat page from `slack`, offering each (title, text for the composer) as a first request.

    Call this before entering `slack`, as it adds routes. Call the result after entering, when the port is
    known: it gives the link that lets a browser in.
    """
    page, access = Page(slack, suggestions), Access()
    slack.app.add_routes(
        [
            web.get("/", access.guard(page.serve_static)),
            web.get("/archives/{channel}/{message}", access.guard(page.serve_static)),
            web.get("/static/{name}", access.guard(page.serve_static)),
            web.get("/page/live", access.guard(page.serve_feed)),
            web.get("/page/files/{id}", access.guard(page.serve_file)),
            web.post("/page/do", access.guard(page.serve_gesture)),
        ]
    )
    slack.app.on_shutdown.append(page.close)
    return lambda: f"{slack.url}/?token={access.token}"


class Page:
    def __init__(self, slack: Slack, suggestions: Sequence[tuple[str, str]]) -> None:
        self.slack = slack
        self.suggestions = suggestions
        self._static = {path.name: path for path in STATIC.iterdir() if path.suffix in CONTENT_TYPES}
        self._sockets: set[web.WebSocketResponse] = set()

    async def serve_static(self, request: web.Request) -> web.StreamResponse:
        path = self._static.get(request.match_info.get("name", "index.html"))
        if path is None:
            raise web.HTTPNotFound
        return web.FileResponse(path, headers={"Content-Type": f"{CONTENT_TYPES[path.suffix]}; charset=utf-8"})

    async def serve_file(self, request: web.Request) -> web.Response:
        file = self.slack.files.get(request.match_info["id"])
        if file is None:
            raise web.HTTPNotFound
        if file.mimetype in PICTURES:
            return web.Response(body=file.content, content_type=file.mimetype)
        download = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"}
        return web.Response(body=file.content, content_type="application/octet-stream", headers=download)

    async def serve_gesture(self, request: web.Request) -> web.Response:
        person = self._person(request)
        try:
            errors = await GESTURE.validate_json(await request.read()).perform(person)
        except Impossible as error:
            return web.json_response({"problem": str(error)}, status=409)
        except (ValidationError, Violation):
            return web.json_response({"problem": "The page sent something malformed. Reload it."}, status=400)
        return web.json_response({"errors": errors or {}})

    async def serve_feed(self, request: web.Request) -> web.WebSocketResponse:
        feed = Feed(self._person(request), self.suggestions)
        socket = web.WebSocketResponse(timeout=1, heartbeat=30, compress=False)
        await socket.prepare(request)
        self._sockets.add(socket)
        pump = asyncio.create_task(self._pump(feed, socket))
        try:
            async for _ in socket:
                pass
        finally:
            pump.cancel()
            self._sockets.discard(socket)
        return socket

    async def close(self, _: web.Application) -> None:
        await asyncio.gather(*(socket.close() for socket in self._sockets))

    async def _pump(self, feed: Feed, socket: web.WebSocketResponse) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await socket.send_json(feed.next_frame())
                await asyncio.sleep(FRAME_SECONDS)
                await self.slack.until(feed.is_behind, None)

    def _person(self, request: web.Request) -> Person:
        person = self.slack.people.get(request.query.get("person", ""))
        if person is None:
            raise web.HTTPNotFound(text="There is no such person.")
        return person
