"""A thread's conversation with the model, stored as it happens and replayed exactly.

The API binds each thinking block to the system prompt, the tools and every earlier message. So nothing
here is ever edited, and the prompt and tools are stored too: a conversation outlives an upgrade.

For the same reason, live data cannot be taken out of a conversation. One that can read it is only ever continued by
turns that have clearance, and any other turn opens a new one.
"""

import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession

from runners.active import ActiveRun
from runners.agent import inputs
from runners.agent.tools import Agent, Ending, ToolResult
from storage import threads
from storage.models import Entry, Input, Json, Person

CACHE = {"type": "ephemeral"}
RECAP_CHARACTERS = 40_000
LEFT_OUT = "What you read in the live environment, and all that you did and said after that, is left out."

Clearance = Callable[[Person], bool]
"""What a turn that may read live data has: it says who else may."""


class Transcript:
    def __init__(
        self, active: ActiveRun, agent: Agent, entries: Sequence[Entry], clearance: Clearance | None = None
    ) -> None:
        self._active, self._agent, self._entries, self._clearance = active, agent, list(entries), clearance

    @classmethod
    async def open(cls, active: ActiveRun, agent: Agent, clearance: Clearance | None = None) -> "Transcript":
        in_thread = Entry.thread_id == active.thread.id
        opening = select(func.max(Entry.id)).where(in_thread, Entry.role == "opening").scalar_subquery()
        async with active.services.db.read() as session:
            entries = await session.scalars(select(Entry).where(in_thread, Entry.id >= opening).order_by(Entry.id))
            transcript = cls(active, agent, entries.all(), clearance)
        if not transcript._entries:
            await transcript._begin()
        elif transcript._has_other_tools():
            await transcript._begin_again("Your tools changed, so this is a new conversation.", RECAP_CHARACTERS)
        active.holds_live_data |= transcript._holds_live_data()
        return transcript

    def prompt(self) -> Json:
        """The request's system prompt, tools and messages, with cache marks on the prompt and the newest block."""
        [opening] = self._entries[0].content
        messages: list[Json] = [
            {"role": role, "content": [block for entry in entries for block in entry.content]}
            for role, entries in itertools.groupby(self._entries[1:], lambda entry: entry.role)
        ]
        if messages[-1]["role"] == "user":
            messages[-1]["content"][-1] = messages[-1]["content"][-1] | {"cache_control": CACHE}
        system = [inputs.text_block(opening["system"]) | {"cache_control": CACHE}]
        return {"system": system, "tools": opening["tools"], "messages": messages}

    def open_calls(self) -> list[tuple[Entry, Json]]:
        """The tool calls of the last reply that have no result yet."""
        tail = self._since_last_reply()
        answered = {block.get("tool_use_id") for entry in tail for block in entry.content}
        calls = [(entry, block) for entry in tail for block in entry.content if block["type"] == "tool_use"]
        return [(entry, block) for entry, block in calls if block["id"] not in answered]

    def ending(self) -> Ending | None:
        """How the model ended its turn, if nothing has been said to it since."""
        for entry in reversed(self._since_last_reply()):
            if entry.ending:
                return Ending(**entry.ending)
            if entry.content[0]["type"] != "tool_result":
                break
        return None

    def add(
        self, session: AsyncSession, role: str, content: list[Json], ending: Ending | None = None, live: bool = False
    ) -> None:
        run = self._active.run
        entry = Entry(
            thread_id=run.thread_id, run_id=run.id, role=role, content=content, ending=ending and asdict(ending)
        )
        entry.live = live or self._holds_live_data()
        session.add(entry)
        self._entries.append(entry)
        self._active.holds_live_data |= entry.live

    async def add_result(self, call: Json, result: ToolResult) -> None:
        """With the last result of a turn that goes on, it also hears what was said."""
        text = result.text or "(no output)"
        shown = [inputs.text_block(text), *result.images] if result.images else text
        block = {"type": "tool_result", "tool_use_id": call["id"], "content": shown}
        content = [block | {"is_error": True} if result.is_error else block]
        async with self._active.write() as session:
            self.add(session, "user", content, result.ending, result.live)
            if not (self.open_calls() or self.ending()):
                await self._take_in(session)

    async def hear(self) -> None:
        """Takes in what was said since the model's last step."""
        async with self._active.services.db.read() as session:
            if not await self._audible(session):
                return
        async with self._active.write() as session:
            await self._take_in(session)

    async def compact(self) -> None:
        length = len(self._steps())
        room = min(RECAP_CHARACTERS, max(length // 2, min(length, 2000)))
        await self._begin_again("The conversation got too long and was cut.", room)

    def _has_other_tools(self) -> bool:
        """New tools can wait until the calls under way are answered. Other clearance cannot."""
        [opening] = self._entries[0].content
        if opening.get("reads_live", False) != bool(self._clearance):
            return True
        return any(tool.definition() not in opening["tools"] for tool in self._agent.tools) and not self.open_calls()

    async def _take_in(self, session: AsyncSession) -> None:
        for said in await self._audible(session):
            self.add(session, "user", await inputs.blocks_of(session, said, self._active.services.masker))
            said.read = True
            self._active.inputs_heard += 1

    async def _audible(self, session: AsyncSession) -> list[Input]:
        """With clearance, the words of those who lack it stay unread, and so start a turn when this one ends."""
        return [
            said
            for said in await threads.unread(session, self._active.thread.id)
            if not (self._clearance and said.author) or self._clearance(await session.get_one(Person, said.author))
        ]

    async def _begin_again(self, why: str, room: int) -> None:
        """Opens a new conversation with a recap of this one: all that people asked, and the latest steps."""
        async with self._active.services.db.read() as session:
            said = await threads.said_by_people(session, self._active.thread.id)
        asked = inputs.clipped("\n\n".join(each.text for each in said if each.read), RECAP_CHARACTERS)
        recap = inputs.untrusted("your latest steps", self._steps()[-room:])
        if self._holds_live_data():
            recap += f"\n{LEFT_OUT} Your changes to files are kept."
        await self._begin(inputs.from_aval(f"{why}\n{recap}\nYou were asked:\n{asked}"))

    def _steps(self) -> str:
        entries = (entry for entry in self._entries[1:] if not entry.live)
        return "\n".join(_told(entry.role, block) for entry in entries for block in entry.content)

    def _holds_live_data(self) -> bool:
        return bool(self._entries) and self._entries[-1].live

    async def _begin(self, *more: Json) -> None:
        briefing = inputs.text_block(await self._agent.briefing())
        opening = {"system": self._agent.system, "tools": [tool.definition() for tool in self._agent.tools]}
        self._entries = []
        async with self._active.write() as session:
            self.add(session, "opening", [opening | {"reads_live": True} if self._clearance else opening])
            self.add(session, "user", [briefing, *more])

    def _since_last_reply(self) -> list[Entry]:
        last = next((i for i in reversed(range(len(self._entries))) if self._entries[i].role == "assistant"), None)
        return [] if last is None else self._entries[last:]


def _told(role: str, block: Json) -> str:
    match block["type"]:
        case "text":
            return f"{role}: {inputs.clipped(block['text'], 2000)}"
        case "image":
            return "(an image, which you cannot see: say so if it matters)"
        case "tool_use":
            return f"call: {block['name']} {inputs.clipped(json.dumps(block['input']), 1000)}"
        case "tool_result":
            return f"result: {inputs.clipped(inputs.words_of(block['content']), 1000)}"
    return ""
