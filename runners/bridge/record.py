"""What an agent and the model said to each other, stored for the run log and for later recaps."""

import hashlib
import itertools
from dataclasses import asdict
from typing import Any, NamedTuple

from runners import heavy
from runners.active import ActiveRun
from runners.agent.inputs import clipped, from_aval, text_block, words_of
from runners.agent.tools import Ending, ToolResult
from runners.providers.messages_api import encoded
from runners.teams.masking import Masker
from storage.models import Json

MAX_TEXT = 400_000
MAX_CHARACTERS = 20_000_000
"""For one start of the program, which decides what is sent."""


class Part(NamedTuple):
    """A request's opening, or one block that the agent added to it."""

    role: str
    content: list[Json]
    digest: bytes


class Record:
    def __init__(self, active: ActiveRun) -> None:
        self._active = active
        self._seen: set[bytes] = set()
        self._wanted: list[str] = []
        self._room = MAX_CHARACTERS
        self._last_words = ""
        self.ending: Ending | None = None
        """Set once the agent has ended its turn through the bridge."""

    async def begin(self, instructions: str, tools: list[Json], prompt: str) -> None:
        """What the program is given. What it makes of that follows."""
        await self._add(_opening(instructions, tools), ("user", [text_block(prompt)]))

    async def request(self, parts: list[Part]) -> None:
        """An agent sends its whole conversation each time, of which only the news is kept."""
        if self._room < 0:
            return
        news = [part for part in parts if part.digest not in self._seen]
        self._seen.update(part.digest for part in news)
        by_role = itertools.groupby(news, lambda part: part.role)
        await self._add(*((role, [block for part in group for block in part.content]) for role, group in by_role))

    def notice(self, event: Json) -> None:
        """An agent may act on a tool call before the reply that holds it is complete."""
        if event["type"] == "content_block_start" and event["content_block"]["type"] == "tool_use":
            self._wanted.append(event["content_block"]["name"])

    async def reply(self, content: list[Json]) -> None:
        self._last_words = "\n".join(block["text"] for block in content if block["type"] == "text").strip()
        await self._add(("assistant", [_readable(block) for block in content]))

    async def bridged(self, name: str, arguments: Json, result: ToolResult) -> None:
        """A call that the model asked for is in its conversation already, under the agent's name for the tool."""
        if wanted := next((each for each in self._wanted if each.endswith(name)), None):
            self._wanted.remove(wanted)
            return
        call = {"type": "tool_use", "name": name, "input": arguments}
        answer = {"type": "tool_result", "content": result.text, "is_error": result.is_error}
        await self._add(("assistant", [call]), ("user", [answer]))

    async def end(self, output: str, ending: Ending | None) -> None:
        content = [text_block(output)] if output and output != self._last_words else []
        entry = self._active.entry("assistant", await self._masked(content))
        entry.ending = await self._masked(asdict(ending)) if ending else None
        async with self._active.write() as session:
            session.add(entry)

    async def _add(self, *parts: tuple[str, list[Json]]) -> None:
        if not parts or self._room < 0:
            return
        self._room -= len(encoded(parts))
        if self._room < 0:
            parts = (("user", [from_aval("The log is full. The rest of this conversation is not kept.")]),)
        entries = [self._active.entry(role, await self._masked(blocks)) for role, blocks in parts]
        async with self._active.write() as session:
            session.add_all(entries)

    async def _masked(self, value: Any) -> Any:
        return await heavy.run(_masked, value, self._active.services.masker, size=len(encoded(value)))


def parts_of(asked: Json) -> list[Part]:
    """Without the model's replies, which are stored as they come."""
    tools = [_without_cache_mark(tool) for tool in asked.get("tools", [])]
    told = [(0, *_opening(words_of(asked.get("system", [])), tools))]
    for index, message in enumerate(asked["messages"]):
        if message["role"] != "assistant":
            told += [(index, "user", [_readable(block)]) for block in message["content"]]
    return [Part(role, content, hashlib.sha256(encoded([index, content])).digest()) for index, role, content in told]


def _masked(value: Any, masker: Masker) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, masker) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, masker) for item in value]
    if isinstance(value, str):
        return clipped(masker.mask(value, source_code=True), MAX_TEXT)
    return value


def _opening(system: str, tools: list[Json]) -> tuple[str, list[Json]]:
    # Aval's own loop goes on with a conversation only if `reads_live` equals its own True or False.
    # So it never replays this one, and opens a new one with a recap.
    return "opening", [{"system": system, "tools": tools, "reads_live": None}]


def _readable(block: Json) -> Json:
    """Without what only a replay needs: signatures, pictures and cache marks."""
    match block["type"]:
        case "tool_use":
            return {"type": "tool_use", "name": block["name"], "input": block["input"]}
        case "tool_result":
            return {
                "type": "tool_result",
                "content": words_of(block["content"]),
                "is_error": block.get("is_error", False),
            }
        case "thinking" | "redacted_thinking":
            return {"type": "thinking", "thinking": block.get("thinking", "")}
    return text_block(words_of([block]))


def _without_cache_mark(tool: Json) -> Json:
    return {key: value for key, value in tool.items() if key != "cache_control"}
