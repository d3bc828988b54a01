"""HTTP as the forges speak it: pages, ETags, rate limits, and refusals put into words."""

import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import count
from typing import Any, NamedTuple, TypeVar

import aiohttp
from aiolimiter import AsyncLimiter

from runners import outbound
from runners.errors import Problem
from runners.repos import git, http_status

T = TypeVar("T")
Query = Mapping[str, str | int]

MAX_PAGES = 100
MAX_REMEMBERED = 5000
MAX_LOG_BYTES = 200_000
READS_A_MINUTE = 600
"""GitHub allows 900, and counts a 304 among them."""
USUAL_WAIT_SECONDS = 60
STRANGE = (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError, AttributeError)


class Refused(Problem):
    """The API answered with an error."""

    def __init__(self, status: int, cause: str, next_step: str) -> None:
        super().__init__(cause, next_step)
        self.status = status

    @property
    def is_absent_or_forbidden(self) -> bool:
        return self.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class Limited(Problem):
    """The forge wants no further call for `seconds`."""

    def __init__(self, seconds: float, cause: str) -> None:
        super().__init__(f"{cause} The host is limiting Aval's requests.", "Try again in a few minutes.")
        self.seconds = seconds


class Answer(NamedTuple):
    etag: str | None
    value: Any
    has_next: bool


@dataclass
class Memory:
    """What one who asks again and again keeps between connections, for one token."""

    answers: dict[str, Answer] = field(default_factory=dict)
    refused_at: dict[str, float] = field(default_factory=dict)
    pace: AsyncLimiter = field(default_factory=lambda: AsyncLimiter(READS_A_MINUTE / 6, 10))

    def keep(self, key: str, answer: Answer) -> None:
        self.answers.pop(key, None)
        self.answers[key] = answer
        if len(self.answers) > MAX_REMEMBERED:
            del self.answers[next(iter(self.answers))]


@dataclass(frozen=True)
class Client:
    """Each call takes a function that reads the JSON, so that an answer of another shape is a Problem too."""

    http: aiohttp.ClientSession
    kind: str
    api_url: str
    memory: Memory

    async def get(self, path: str, read: Callable[[Any], T], needed: str, query: Query | None = None) -> T:
        """`needed` says what sort of token would do."""
        value: T = (await self._get(path, read, needed, query or {})).value
        return value

    async def pages(
        self, path: str, read: Callable[[Any], list[T]], needed: str, query: Query, size: int
    ) -> AsyncIterator[list[T]]:
        """`read` gives one item for each that it is given. By number, since a link may name the forge's other host."""
        size_key = "limit" if self.kind == "gitea" else "per_page"
        for page in count(1):
            if page > MAX_PAGES:
                raise Problem(f"`{self.api_url}` lists more than {MAX_PAGES * size:,} of these.", "Read them there.")
            answer = await self._get(path, read, needed, {**query, size_key: size, "page": page})
            yield answer.value
            # A full page keeps its ETag when another begins behind it.
            if not answer.has_next and len(answer.value) < size:
                return

    async def every(
        self, path: str, read: Callable[[Any], list[T]], needed: str, query: Query | None = None
    ) -> list[T]:
        size = 50 if self.kind == "gitea" else 100
        return [item async for page in self.pages(path, read, needed, query or {}, size) for item in page]

    async def post(self, path: str, read: Callable[[Any], T], needed: str, body: Mapping[str, str]) -> T:
        with self._in_words():
            async with self.http.post(self.api_url + path, json=body) as response:
                await self._require_ok(response, needed)
                return read(await response.json())

    async def end_of(self, path: str, needed: str) -> str:
        """The last whole lines of a text of any length."""
        kept, is_cut = b"", False
        with self._in_words():
            async with self.http.get(self.api_url + path) as response:
                await self._require_ok(response, needed)
                async for chunk in response.content.iter_chunked(MAX_LOG_BYTES):
                    is_cut = is_cut or len(kept) + len(chunk) > MAX_LOG_BYTES
                    kept = (kept + chunk)[-MAX_LOG_BYTES:]
        return (kept.partition(b"\n")[2] if is_cut else kept).decode(errors="replace")

    async def _get(self, path: str, read: Callable[[Any], Any], needed: str, query: Query) -> Answer:
        reader = getattr(read, "func", read).__qualname__  # what is kept is what it made of the answer
        key = f"{self.api_url}{path} {query} {reader}"
        answer = self.memory.answers.get(key)
        headers = {"If-None-Match": answer.etag} if answer and answer.etag else {}
        await self.memory.pace.acquire()
        with self._in_words():
            async with self.http.get(self.api_url + path, params=query, headers=headers) as response:
                if not answer or response.status != HTTPStatus.NOT_MODIFIED:
                    await self._require_ok(response, needed)
                    answer = Answer(response.headers.get("ETag"), read(await response.json()), "next" in response.links)
        if answer.etag:
            self.memory.keep(key, answer)
        return answer

    async def _require_ok(self, response: aiohttp.ClientResponse, needed: str) -> None:
        if response.ok:
            return
        text = await response.text(errors="replace")
        said = f"`{self.api_url}` answered {response.status}: {git.quoted(text)}."
        if http_status.is_limited(response.status, response.headers) or _is_secondary_limit(response.status, text):
            raise Limited(_seconds_to_wait(response.headers), said)
        if found := http_status.meaning(response.status, response.headers, needed, "forge_api_url"):
            raise Refused(response.status, f"{said} {found.cause}", found.next_step)
        raise Refused(response.status, said, "Mend that on the host, and try again.")

    @contextmanager
    def _in_words(self) -> Iterator[None]:
        try:
            yield
        except STRANGE as error:
            raise outbound.problem_in(error, f"`{self.api_url}`") or Problem(
                f"`{self.api_url}` did not answer as {self.kind} does.", "Try again, or set `forge_api_url`."
            ) from error


def _is_secondary_limit(status: int, text: str) -> bool:
    """GitHub may send it with no header, and then only these words tell it from a lack of rights."""
    return status == HTTPStatus.FORBIDDEN and "secondary rate limit" in text


def _seconds_to_wait(headers: Mapping[str, str]) -> float:
    after, reset = headers.get("Retry-After", ""), headers.get("X-RateLimit-Reset", "")
    if after.isdecimal():
        return int(after)
    if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 1)
    return USUAL_WAIT_SECONDS
