"""`kill -9` at random moments, while people code, approve, run plans and ship.

The seed fixes the pauses between kills. What Aval is doing at the end of each still depends on the machine.
"""

import asyncio
import contextlib
import os
import random
import signal
import time
from collections import Counter

import pytest

from tests.faults.answers import LEDGER
from tests.faults.kit import assert_at_rest
from tests.faults.stories import STORIES, WORKFLOW
from tests.support.bot import PATIENCE, eventually, server_settings
from tests.support.projects import NOTES

pytestmark = pytest.mark.docker

KILLS, SEED = int(os.environ.get("AVAL_KILLS", 200)), int(os.environ.get("AVAL_SEED", 1))
SHORT_LIFE, LONG_LIFE, LONG_EVERY = (0, 1.4), (4, 13), 7
"""Seconds. Now and then Aval lives long enough for a coder to finish, or no kill would come after that."""
WHILE_STARTING, AT_A_COMMIT = 0.1, 0.5


async def live(bot, seconds, chance):
    """A commit is so brief that chance alone would seldom hit one, so some kills come early when they see one."""
    is_aimed, delay = chance.random() < AT_A_COMMIT, chance.uniform(0, 0.3)
    with contextlib.suppress(TimeoutError):
        await eventually(lambda: is_aimed and bot.rows("select 1 from changesets where state = 'committing'"), seconds)
        await asyncio.sleep(delay)


async def kill_again_and_again(bot, kills, chance, start_seconds):
    """Counts what each kill found under way."""
    found, starting = Counter(), None
    for number in range(1, kills + 1):
        if starting and chance.random() < WHILE_STARTING:
            await asyncio.sleep(chance.uniform(0.5, 1) * start_seconds)
            found["while starting"] += starting.cancel()
        else:
            await (starting or asyncio.sleep(0))
            await live(bot, chance.uniform(*(SHORT_LIFE if number % LONG_EVERY else LONG_LIFE)), chance)
        assert bot.process.returncode is None, bot.log[-3000:]
        await bot.stop(signal.SIGKILL)
        found.update(f"during {what}" for (what,) in bot.rows(UNDER_WAY))
        starting = asyncio.create_task(bot.start())
    await starting
    return found


UNDER_WAY = """
    select 'a run of kind ' || kind from runs join threads on threads.id = thread_id where state = 'running'
    union select 'a commit' from changesets where state = 'committing'
    union select 'a server command' from commands where state = 'sent'
    union select 'a post' from cards where attempted_at is not null and ts is null and urgency is not null
"""


@pytest.mark.parametrize(
    ("kills", "seed"),
    [(3, 1), pytest.param(KILLS, SEED, marks=[pytest.mark.faults, pytest.mark.timeout(300 + 20 * KILLS)])],
)
async def test_no_kill_loses_a_request_or_repeats_an_effect(new_bot, server, sh, kills, seed):
    bot, repo = new_bot, new_bot.repo(NOTES, "shop")
    people = [bot.slack.add_person(f"UPERSON{number}", f"Person {number}") for number in range(len(STORIES))]
    bot.declare("shop")
    bot.team["roles"]["developer"] = [person.id for person in people]
    bot.team |= {"servers": {"web1": server_settings(server)}, "workflows": {"ship": WORKFLOW}}
    sh(f"install -o deploy /dev/null {LEDGER}")
    bot.module = "bot"  # not forked, so that a kill can come during any part of a start
    began = time.monotonic()
    await bot.start()
    killing = asyncio.create_task(kill_again_and_again(bot, kills, random.Random(seed), time.monotonic() - began))
    stories = []

    async def keep_asking(kind, person):
        chance = random.Random(f"{seed} {person.id}")
        while not killing.done():
            stories.append(story := kind(bot, repo, person, chance))
            try:
                await story.play()
            except asyncio.CancelledError:
                print(f"Unfinished:\n{story.describe()}")
                raise

    asking = [asyncio.create_task(keep_asking(*pair)) for pair in zip(STORIES, people, strict=True)]
    try:
        found = await killing
        await asyncio.wait_for(asyncio.gather(*asking), PATIENCE)
    finally:
        for task in asking:
            task.cancel()

    await assert_at_rest(bot)
    found.update(f"requests of kind {type(story).__name__}" for story in stories for _ in story.threads)
    print(f"{kills} kills, seed {seed}:", dict(sorted(sum((story.gestures for story in stories), found).items())))
    ledger = sh(f"cat {LEDGER}").split()
    faults = ["\n".join([*wrong, story.describe()]) for story in stories if (wrong := list(story.faults(ledger)))]
    assert not faults, "\n\n\n".join(faults)
    assert len(repo.aval_branches()) == sum(len(story.threads) for story in stories if story.commits)
