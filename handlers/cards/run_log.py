"""A run's log: what the model was sent and what it answered, as one text."""

import asyncio
import json
from collections.abc import Iterator

from sqlalchemy.ext.asyncio import AsyncSession

from handlers.cards import blocks as b
from handlers.cards.blocks import Drawn, File
from handlers.cards.context import CardContext
from runners import heavy
from runners.agent.inputs import words_of
from runners.teams.masking import Masker
from runners.wording import sendable
from storage import entries, runs
from storage.models import Entry, Json, Run, Snapshot, Thread

PAGE_CHARACTERS = 7000
LAST = -1
SPEAKERS = {"user": "To the model", "assistant": "Model"}


async def file(context: CardContext) -> Drawn:
    run = await context.session.get_one(Run, context.card.details["run"])
    # Only as far as the click, which was checked against what the run had read by then.
    told = [each for each in await entries.of_run(context.session, run) if each.id <= context.card.details["until"]]
    heading = await facts(context.session, context.thread, run)
    await context.session.close()
    parts = [heading, *await _all_parts(run, told)]
    content = await heavy.run(_as_file, parts, context.masker, size=sum(map(len, parts)))
    return Drawn(file=File("run-log.txt", "Run log", content, "text"))


async def page(run: Run, told: list[Entry], number: int) -> tuple[str, int]:
    """That page, or the last one if there is none such, and how many there are. Slack waits three seconds for it."""
    wanted = "Nothing has been sent to the model yet."
    count = 0
    for text in _pages(await _all_parts(run, told)):
        if count <= number or number == LAST:
            wanted = text
        count += 1
        if count % entries.AT_ONCE == 0:
            await asyncio.sleep(0)
    return wanted, max(count, 1)


async def facts(session: AsyncSession, thread: Thread, run: Run) -> str:
    usage = await runs.usage(session, thread.id, only=run.id)
    parts = [f"Run {run.id}", run.state, usage.provider, b.spending(usage)]
    if thread.work_id:
        work = await session.get_one(Snapshot, thread.work_id)
        parts.append(f"from {work.branch}, kept on the mirror's work/{thread.id}")
    if thread.branch:
        parts.append(f"committed to {thread.branch}")
    return " · ".join(filter(None, parts))


async def _all_parts(run: Run, told: list[Entry]) -> list[str]:
    parts: list[str] = []
    for number, entry in enumerate(told, 1):
        parts += map(sendable, _parts(run, entry))
        if number % entries.AT_ONCE == 0:
            await asyncio.sleep(0)  # a run can have thousands, and other people's work goes on in between
    return parts


def _as_file(parts: list[str], masker: Masker) -> bytes:
    return masker.mask("\n\n".join(parts), source_code=True).encode()


def _pages(parts: list[str]) -> Iterator[str]:
    """Cut at line ends where there are any. The whole text is never in memory at once."""
    rest = ""
    for number, part in enumerate(parts):
        text = f"{rest}\n\n{part}" if number else part
        start = 0
        while (end := start + PAGE_CHARACTERS) < len(text):
            end = text.rfind("\n", start + PAGE_CHARACTERS // 2, end) + 1 or end
            yield text[start:end]
            start = end
        rest = text[start:]
    if rest:
        yield rest


def _parts(run: Run, entry: Entry) -> Iterator[str]:
    if entry.role != "opening":
        yield from filter(None, (_told(entry, block) for block in entry.content))
        return
    [opening] = entry.content
    yield f"── System prompt\n{opening['system']}"
    yield "── Tools\n" + "\n".join(json.dumps(tool, ensure_ascii=False) for tool in opening["tools"])
    if entry.run_id != run.id:
        yield "── The conversation so far was sent here. It is in the logs of the earlier runs."


def _told(entry: Entry, block: Json) -> str:
    at = f"── {entry.created_at:%H:%M:%S} UTC"
    match block["type"]:
        case "tool_use":
            arguments = (f"\n{name}: {_plain(value)}" for name, value in block["input"].items())
            return f"{at} Model calls {block['name']}{''.join(arguments)}"
        case "tool_result":
            return f"{at} {'Error' if block.get('is_error') else 'Result'}\n{words_of(block['content'])}"
        case "thinking" | "redacted_thinking":
            return f"{at} Model thinks\n{block['thinking']}" if block.get("thinking") else ""
    return f"{at} {SPEAKERS[entry.role]}\n{words_of([block])}"


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
