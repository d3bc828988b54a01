"""How `/aval history`, `/aval costs` and the home tab grow with the number of stored runs.

Usage: python -m benchmarks.history

Two real bots, on 10,000 and 100,000 runs, are asked in turn through the playground's Slack. Both histories cover one
year, 50 people and one team, with three model calls and one decided changeset for each run. Twenty are still open.
"""

import asyncio
import contextlib
import os
import random
import statistics
import tempfile
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path

from sqlalchemy import insert

from storage.database import Database
from storage.models import Changeset, ModelCall, Run, Snapshot, Spending, Thread, now
from tests.support.bot import world

SIZES, ROUNDS, OPEN = (10_000, 100_000), 25, 20
PEOPLE = ["UOWNER", *(f"U{number:04}" for number in range(49))]
TOKENS = {"input_tokens": 100, "output_tokens": 50, "cache_read_tokens": 1000, "cache_write_tokens": 200}
CALL = TOKENS | {"nanodollars": 1_300_000}


async def fill(folder, size):
    rows, days, choose = (
        {table: [] for table in (Snapshot, Thread, Run, ModelCall, Changeset)},
        Counter(),
        random.Random(1),
    )
    rows[Snapshot].append(
        {"id": "s", "branch": "main", "base": "", "fork": "", "tree": "", "files": [], "diff": b"", "refused": []}
    )
    for number in range(size):
        key, who, at = f"{number:016x}", choose.choice(PEOPLE), now() - timedelta(days=365) * number / size
        where = {
            "team": "shop",
            "pool": "shop",
            "kind": "coder",
            "target": "web",
            "mode": "fix",
            "channel": "CGENERAL",
            "ts": f"{at.timestamp():.6f}",
        }
        rows[Thread].append(dict(id=key, request=f"Request {number}", started_by=who, created_at=at, **where))
        ended = {"task": "turn", "state": "done", "outcome": "changeset", "ended_at": at}
        rows[Run].append(dict(id=key, thread_id=key, requested_by=who, created_at=at, **ended))
        rows[ModelCall] += [dict(run_id=key, model="m", stop_reason="end_turn", created_at=at, **CALL)] * 3
        change = {"version": 1, "snapshot_id": "s", "summary": "", "commit_message": "", "branch": "aval/x"}
        state = "review" if number < OPEN else "committed"
        rows[Changeset].append(dict(id=key, thread_id=key, run_id=key, state=state, **change))
        days[at.date(), who] += 3
    rows[Spending] = [
        dict(team="shop", day=day, person=who, calls=calls, **{name: calls * each for name, each in CALL.items()})
        for (day, who), calls in days.items()
    ]
    folder.mkdir()
    db = Database(folder / "aval.sqlite")
    await db.migrate()
    async with db.write() as session:
        for table, values in rows.items():
            await session.execute(insert(table), values)
    await db.close()


async def command(bot, words, expected):
    await bot.owner.command(f"/aval {words}")
    await bot.whisper(bot.owner, expected)


async def home(bot):
    bot.owner.home = None
    await bot.owner.open_home()
    while not bot.owner.home:  # noqa: ASYNC110
        await asyncio.sleep(0.001)
    assert "Request 0" in bot.owner.home.text


ASKED = {
    "history": lambda bot: command(bot, "history", "Request 0"),
    "history of a project": lambda bot: command(bot, "history web", "Request 0"),
    "costs": lambda bot: command(bot, "costs", "By person"),
    "home tab": home,
}


async def main():
    async with contextlib.AsyncExitStack() as stack:
        bots = []
        for size in SIZES:
            bot = await stack.enter_async_context(world(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
            bot.declare("web")
            await fill(bot.folder / "data", size)
            await bot.start()
            bots.append(bot)
        print(f"Median of {ROUNDS}, in ms, with {SIZES[0]:,} and {SIZES[1]:,} runs")
        for name, ask in ASKED.items():
            times = [[], []]
            for _ in range(ROUNDS):
                for bot, taken in zip(bots, times, strict=True):
                    began = time.perf_counter()
                    await ask(bot)
                    taken.append((time.perf_counter() - began) * 1000)
            few, many = map(statistics.median, times)
            print(f"{name:22} {few:7.1f} {many:7.1f}   {many / few:.2f}x")
        print(f"Load: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    asyncio.run(main())
