"""What following costs on GitHub, and how soon it tells. GitHub is the tests' stand-in, with its limits.

Usage: python -m benchmarks.following [PULL_REQUESTS]

The real bot runs with its default settings, for about ten minutes. Each pull request has a comment and a passed check.
Calls are counted over two whole looks once all is quiet, and over the first look after a restart. Then a comment and
a failed check are made at the worst time: just after a look has read what would show them.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

from runners.triggers.pull_request import SETTLING_SECONDS
from storage.database import Database
from storage.follows import READ_ON_CHANGE
from storage.models import Follow
from tests.support.bot import eventually, world
from tests.support.forges import GitHub
from tests.support.forges.github import HOURLY_LIMIT, POINTS_A_MINUTE
from tests.support.model import say
from tests.support.projects import NOTES

LOOKS_AN_HOUR = 60
PATIENCE = 600


async def follow(bot, site, thread, count):
    """All belong to one thread, which changes nothing in what is asked of the forge."""
    db = Database(bot.database_file)
    rows = []
    for number in range(count):
        branch = f"aval/change-{number}"
        site.repo.git("branch", branch)
        head = site.repo.commit({f"{number}.txt": "new\n"}, branch=branch)
        pull = site.open(branch)
        note = pull.comment("An old remark")
        site.check(head, "tests", "passed", log="")
        told = {"head": head, "comments": [f"comment-{note.id}"], "unread": READ_ON_CHANGE}
        rows.append(Follow(thread_id=thread.id, address=pull.address, branch=branch, **told))
    async with db.write() as session:
        session.add_all(rows)
    await db.close()


async def next_look(forge):
    """Waits until one begins, and gives the number of the calls before it."""
    start = len(forge.calls)

    def listings():
        return [number for number, call in enumerate(forge.calls[start:], start) if call.path.endswith("/pulls")]

    return (await eventually(listings, PATIENCE))[0]


def counted(calls):
    return sum(call.status != 304 for call in calls)


async def seconds_until(bot, text):
    began = time.monotonic()
    await bot.slack.wait_for(lambda message: text in message.shown, timeout=PATIENCE)
    return time.monotonic() - began


async def measure(bot, forge, count):
    site = forge.project("web", NOTES)
    forge.declare(bot, "web")
    await bot.start()
    thread = await bot.ask("/coder web hello", say("Hello."))
    await thread.sees("Hello.")
    await follow(bot, site, thread, count)
    await eventually(lambda: not bot.rows("select 1 from follows where unread != '[]'"), PATIENCE + SETTLING_SECONDS)

    first, _, last = [await next_look(forge) for _ in range(3)]
    quiet = forge.calls[first:last]
    print(f"{count} quiet pull requests: {len(quiet) // 2} calls a look, of {POINTS_A_MINUTE} allowed in a minute")
    print(f"  counted: {counted(quiet) * LOOKS_AN_HOUR // 2} an hour, of {HOURLY_LIMIT}")

    pull = site.pulls[0]  # the last to be read
    pull.comment("A new remark")
    comment = asyncio.create_task(seconds_until(bot, "A new remark"))
    await eventually(lambda: forge.calls[-1].path.endswith(f"{pull.head}/check-runs"), PATIENCE)
    site.check(pull.head, "tests", "failed", log="A new failure")
    check = await seconds_until(bot, "A new failure")
    print(f"  to the thread: a comment {await comment:.0f} s, a failed check {check:.0f} s")

    await bot.stop()
    start = len(forge.calls)
    await bot.start()
    await eventually(lambda: len(forge.calls) > start + 2, PATIENCE)
    print(f"  counted after a restart, once: {counted(forge.calls[start : await next_look(forge)])}")
    print(f"  refused for a limit, in all: {sum(call.status == 403 for call in forge.calls)}")


async def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with GitHub(Path(folder)) as forge, world(Path(folder)) as bot:
            await measure(bot, forge, count)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 200))
