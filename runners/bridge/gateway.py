"""The Messages API as an agent sees it. The key is added, and the usage counted, on this side of the channel."""

import asyncio
import json
from collections.abc import Callable

from aiohttp import web

from runners.active import ActiveRun
from runners.agent.meter import metered
from runners.agent.model import Unanswered
from runners.bridge.errands import Errands
from runners.bridge.record import Record
from runners.bridge.requests import admitted
from runners.errors import Problem
from storage import runs
from storage.models import Json

MAX_CALLS = 4
MAX_BROKEN = 5
PING_SECONDS = 10


def error_body(kind: str, message: str) -> Json:
    return {"type": "error", "error": {"type": kind, "message": message}}


def refusal(status: int, kind: str, message: str) -> web.Response:
    return web.json_response(error_body(kind, message), status=status)


class Outgrown(Exception):
    """The agent's conversation no longer fits the model's context."""

    def __init__(self, has_advanced: bool) -> None:
        self.has_advanced = has_advanced


class Gateway:
    def __init__(self, active: ActiveRun, record: Record, errands: Errands, on_step: Callable[[], None]) -> None:
        self._active, self._record, self._errands, self._on_step = active, record, errands, on_step
        self._room = asyncio.Semaphore(MAX_CALLS)
        self._calls: set[asyncio.Task[object]] = set()
        self._turns = self._broken = 0
        self._has_advanced = self._drops_thinking = False
        self.overrun = asyncio.Event()
        """Set when the agent comes back for more after it has ended its turn."""

    async def open(self) -> None:
        async with self._active.services.db.read() as session:
            self._turns = (await runs.usage(session, self._active.thread.id, only=self._active.run.id)).turns

    async def settle(self) -> None:
        """A call that the agent walked away from is billed in full, and the endpoint says how much at its end."""
        if self._calls:
            await asyncio.wait(self._calls)

    async def messages(self, request: web.Request) -> web.StreamResponse:
        await self._room.acquire()  # before the body is read, so that few are in memory
        try:
            asked = await asyncio.to_thread(self._screened, await request.read())
        except BaseException:
            self._room.release()
            raise
        is_streamed = asked.pop("stream")
        events: asyncio.Queue[Json | Unanswered] = asyncio.Queue()  # as long as one reply at most
        call = self._errands.start(self._call(asked, events.put_nowait, is_streamed))
        self._calls.add(call)
        call.add_done_callback(self._ended)
        if is_streamed:
            return await _streamed(request, events)
        if isinstance(answer := await events.get(), Unanswered):
            raise answer
        return web.json_response(answer)

    def _ended(self, call: asyncio.Task[object]) -> None:
        self._calls.discard(call)
        self._room.release()

    def _screened(self, body: bytes) -> Json:
        """Only what is surely a secret is hidden: the agent's own tools edit files by what the model has read."""
        hidden = self._active.services.masker.mask_the_sure
        asked = admitted(body)
        told = [
            block for message in asked["messages"] if message["role"] != "assistant" for block in message["content"]
        ]
        for block in (*asked.get("system", []), *told):
            for part in block.get("content", [block]):
                if part["type"] == "text":
                    part["text"] = hidden(part["text"])
                elif part.get("source", {}).get("type") == "text":
                    part["source"]["data"] = hidden(part["source"]["data"])
        return asked

    async def _call(self, asked: Json, give: Callable[[Json | Unanswered], None], is_streamed: bool) -> None:
        active, model = self._active, self._active.services.model

        def on_event(event: Json) -> None:
            self._record.notice(event)
            if is_streamed and event["type"] != "message_stop":
                give(event)

        await self._record.request(asked)
        if self._record.ending:
            self.overrun.set()
            return
        self._on_step()
        self._turns += 1
        if self._turns > model.settings.max_turns:
            turns = model.settings.max_turns
            raise Problem(f"The model used all {turns} turns of one run without finishing.", "Retry lets it go on.")
        active.report("Thinking")
        try:
            message = await self._relay(asked, on_event)
        except Unanswered as failure:
            if failure.is_too_long:
                raise Outgrown(self._has_advanced) from failure
            self._broken += 1
            if self._broken == MAX_BROKEN:
                cause = f"The model failed {MAX_BROKEN} times in a row: {failure}"
                raise Problem(cause, "Try again in a few minutes, or check the settings under `[model]`.") from failure
            give(failure)
            return
        self._broken, self._has_advanced = 0, True
        await self._record.reply(message["content"])
        if calls := [block for block in message["content"] if block["type"] == "tool_use"]:
            active.report(_doing(calls[0]))
        give({"type": "message_stop"} if is_streamed else message)

    async def _relay(self, asked: Json, on_event: Callable[[Json], None]) -> Json:
        """Thinking is bound to the history before it. If an agent rewrites that, the API takes it only without any."""
        active, bare = self._active, _without_thinking(asked)
        request = bare if self._drops_thinking else asked
        try:
            async with metered(active, request) as spent:
                return await active.services.model.relay(request, active.report, spent, on_event)
        except Unanswered as failure:
            if failure.status != 400 or failure.is_too_long or request == bare:
                raise
        self._drops_thinking = True
        return await self._relay(asked, on_event)


def _without_thinking(asked: Json) -> Json:
    messages = [
        message | {"content": [block for block in message["content"] if not block["type"].endswith("thinking")]}
        for message in asked["messages"]
    ]
    return asked | {"messages": [message for message in messages if message["content"]]}


def _doing(call: Json) -> str:
    subject = next((value for value in call["input"].values() if isinstance(value, str)), "")
    return f"Using {call['name']} `{subject.strip()}`" if subject.strip() else f"Using {call['name']}"


async def _streamed(request: web.Request, events: asyncio.Queue[Json | Unanswered]) -> web.StreamResponse:
    event = await events.get()
    if isinstance(event, Unanswered):
        raise event
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    while True:
        await response.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        if event["type"] in ("message_stop", "error"):
            return response
        try:
            event = await asyncio.wait_for(events.get(), PING_SECONDS)
        except TimeoutError:
            event = {"type": "ping"}
        if isinstance(event, Unanswered):
            event = error_body(event.kind, str(event))
