"""One streamed call to the Messages API, with its retries, and its failures put into words."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

import anthropic
import httpx2
from anthropic.lib.streaming import AsyncMessageStreamManager
from anthropic.types import Message, RawMessageStreamEvent
from pydantic import TypeAdapter

from runners import outbound
from runners.agent import prices
from runners.errors import Problem
from runners.teams.settings import ModelSettings
from storage.models import Json, ModelCall

BODY = TypeAdapter(Json)
ATTEMPTS = 5
LONGEST_WAIT = 60
PASSING_TYPES = ("overloaded_error", "api_error", "rate_limit_error", "timeout_error")
TOO_LONG = ("prompt is too long", "context size")
UNFIT = (*TOO_LONG, "image")
# The API's own events with their fields. The SDK adds more of both.
EVENTS = {
    "message_start": ("message",),
    "content_block_start": ("index", "content_block"),
    "content_block_delta": ("index", "delta"),
    "content_block_stop": ("index",),
    "message_delta": ("delta", "usage"),
    "message_stop": (),
}
NEXT_STEPS = {
    401: "Check `ANTHROPIC_API_KEY`, then restart Aval.",
    402: "Check the billing of the account that the key belongs to.",
    403: "Check that the key may use this model.",
    404: "Check `name` and `base_url` under `[model]` in aval.toml.",
}


class TooLong(Exception):
    """The conversation does not fit the model's context, or holds an image that the model cannot take."""


class Unanswered(Exception):
    """A relayed call failed in a way that its caller may mend, by sending it again or by sending less."""

    def __init__(self, status: int, kind: str, message: str) -> None:
        super().__init__(message)
        self.status, self.kind = status, kind
        self.is_too_long = status == 413 or any(sign in message for sign in TOO_LONG)


class _BrokenStream(Exception):
    pass


FAILURES = (anthropic.APIError, httpx2.HTTPError, _BrokenStream)


@dataclass(frozen=True)
class Reply:
    content: list[Json]
    stop_reason: str


class Model:
    def __init__(self, settings: ModelSettings, env: Mapping[str, str]) -> None:
        self.settings = settings
        key, url = env.get("ANTHROPIC_API_KEY"), settings.base_url or env.get("ANTHROPIC_BASE_URL")
        self.configured = bool(key or url)
        # Retries are ours: the SDK's skip errors in mid-stream, and obey any Retry-After, however long.
        self._client = anthropic.AsyncAnthropic(api_key=key or "none", base_url=url or None, max_retries=0)

    def require(self) -> None:
        if not self.configured:
            raise Problem(
                "No model is configured, and Aval has no simulated one.",
                "Set `ANTHROPIC_API_KEY`, or set `base_url` under `[model]` in aval.toml to a server that speaks "
                "the Messages API. Then restart Aval.",
            )

    async def reply(
        self,
        prompt: Json,
        report: Callable[[str], None],
        spent: list[ModelCall],
        before_retry: Callable[[], Awaitable[None]] | None = None,
    ) -> Reply:
        """`spent` gains a row for every attempt that the endpoint began to answer, finished or not."""
        self.require()
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return await self._stream(prompt, report, spent)
            except FAILURES as error:
                if _is_too_long(error):
                    raise TooLong from error
                await self._pause(error, attempt, report)
                if before_retry:
                    await before_retry()
        raise AssertionError("unreachable")

    async def relay(
        self, request: Json, report: Callable[[str], None], spent: list[ModelCall], on_event: Callable[[Json], None]
    ) -> Json:
        """Makes another program's call, with the configured model and limits, and passes on each event of it."""
        begun = len(spent)
        for attempt in range(1, ATTEMPTS + 1):
            try:
                message = await self._message(request, report, spent, on_event)
                return message.to_dict(mode="json", exclude_none=True)
            except FAILURES as error:
                if isinstance(error, anthropic.APIStatusError) and error.status_code in (400, 413):
                    raise Unanswered(error.status_code, error.type or "invalid_request_error", _said(error)) from error
                if len(spent) > begun:  # its caller has seen a part, and must start over by itself
                    raise Unanswered(529, "overloaded_error", "The model's reply broke off.") from error
                await self._pause(error, attempt, report)
        raise AssertionError("unreachable")

    async def close(self) -> None:
        await self._client.close()

    async def _pause(self, error: Exception, attempt: int, report: Callable[[str], None]) -> None:
        """Waits until it is time for the next attempt, or gives up."""
        wait = _wait_after(error, attempt)
        if wait is None or attempt == ATTEMPTS:
            raise self._problem(error) from error
        report(f"The model did not answer; trying again ({attempt + 1} of {ATTEMPTS})")
        await asyncio.sleep(wait)

    def _options(self, asked: Json) -> Json:
        most = self.settings.max_tokens
        options: Json = {"model": self.settings.name, "max_tokens": min(asked.get("max_tokens", most), most)}
        if self.settings.effort:
            options["output_config"] = asked.get("output_config", {}) | {"effort": self.settings.effort}
        return options

    async def _stream(self, prompt: Json, report: Callable[[str], None], spent: list[ModelCall]) -> Reply:
        message = await self._message(prompt, report, spent)
        blocks = [block.to_dict(exclude_none=True) for block in message.content]
        return Reply([b for b in blocks if b["type"] != "text" or str(b["text"]).strip()], str(message.stop_reason))

    async def _message(
        self,
        prompt: Json,
        report: Callable[[str], None],
        spent: list[ModelCall],
        on_event: Callable[[Json], None] | None = None,
    ) -> Message:
        message: Message | None = None
        finished = False
        try:
            async with self._send(prompt) as stream:
                async for event in stream:
                    message = stream.current_message_snapshot
                    finished = event.type == "message_stop"
                    if event.type == "text" and (line := _line_to_show(event.snapshot)):
                        report(line)
                    if on_event and event.type in EVENTS:
                        fields = event.to_dict(mode="json", warnings=False)
                        on_event({name: fields[name] for name in ("type", *EVENTS[event.type])})
        except ValueError as error:
            raise _BrokenStream("its tool call was not valid JSON") from error
        finally:
            if message:
                spent.append(self._metered(message, finished))
        if not (message and finished and message.stop_reason):
            raise _BrokenStream("its reply was cut off")
        return message

    def _send(self, prompt: Json) -> AsyncMessageStreamManager[None]:
        """As `messages.stream`, which would first copy the whole conversation, block by block, at every step."""
        body = BODY.dump_json(prompt | self._options(prompt) | {"stream": True})
        events = anthropic.AsyncStream[RawMessageStreamEvent]
        return AsyncMessageStreamManager(
            self._client.post("/v1/messages", content=body, cast_to=Message, stream=True, stream_cls=events)
        )

    def _metered(self, message: Message, finished: bool) -> ModelCall:
        call = ModelCall(
            model=message.model,
            provider=self._client.base_url.host,
            stop_reason=message.stop_reason if finished else None,
            input_tokens=message.usage.input_tokens or 0,
            output_tokens=message.usage.output_tokens or 0,
            cache_read_tokens=message.usage.cache_read_input_tokens or 0,
            cache_write_tokens=message.usage.cache_creation_input_tokens or 0,
            cache_write_1h_tokens=getattr(message.usage.cache_creation, "ephemeral_1h_input_tokens", None) or 0,
        )
        call.nanodollars = prices.nanodollars(call, self.settings.prices)
        return call

    def _problem(self, error: Exception) -> Problem:
        if isinstance(error, anthropic.APIStatusError):
            passing = "It may pass: try again in a few minutes."
            next_step = passing if _is_passing(error) else "Check the settings under `[model]` in aval.toml."
            return Problem(
                f"The model's endpoint answered with an error ({error.type or error.status_code}): {_said(error)}",
                NEXT_STEPS.get(error.status_code, next_step),
            )
        if isinstance(error, _BrokenStream):
            return Problem(f"The model failed {ATTEMPTS} times in a row: {error}.", "Try again in a few minutes.")
        return outbound.problem_in(error, f"the model's endpoint at `{self._client.base_url.host}`") or Problem(
            f"The model's endpoint at `{self._client.base_url.host}` could not be reached.",
            "Check the network, and `base_url` under `[model]` in aval.toml.",
        )


def _line_to_show(text: str) -> str:
    """The last one, unless it is a tool call written as text, which small models do."""
    line = text.strip().rpartition("\n")[2].strip()
    return "" if line.startswith(("{", "}", '"', "<")) else line


def _said(error: anthropic.APIStatusError) -> str:
    details = error.body.get("error") if isinstance(error.body, dict) else None
    return str(details.get("message") if isinstance(details, dict) else error.message)[:500]


def _is_too_long(error: Exception) -> bool:
    if not isinstance(error, anthropic.APIStatusError):
        return False
    return error.status_code == 413 or any(sign in error.message for sign in UNFIT)


def _is_passing(error: anthropic.APIStatusError) -> bool:
    return error.status_code in (408, 409, 429) or error.status_code >= 500 or error.type in PASSING_TYPES


def _wait_after(error: Exception, attempt: int) -> float | None:
    """Seconds until the next attempt, or None if there is no point in one."""
    if isinstance(error, anthropic.APIStatusError):
        if not _is_passing(error) or error.response.headers.get("x-should-retry") == "false":
            return None
        if (asked := error.response.headers.get("retry-after", "")).isdigit():
            return int(asked) if int(asked) <= LONGEST_WAIT else None
    return random.uniform(0.25, 0.5) * 2.0**attempt
