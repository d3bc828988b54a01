"""Acks, approval cards and memory with 100 threads at work, under Slack's real rate limits.

The threads ask for more steps than two cores give. Acks and cards write ahead of runs, so it is the steps that wait.
The conversations stay under about 50 kB; longer ones take more memory.
"""

import asyncio
import contextlib
import itertools
import random
import time
from datetime import datetime

from benchmarks.speed import memory, report
from benchmarks.speed.peers import bare_bolt
from benchmarks.speed.stage import CHANNELS, PAGE, begin, stage
from tests.support.bot import PATIENCE
from tests.support.copilot import run
from tests.support.model import call, say, together

ROWS = ("ack", "approval", "memory")
THREADS, CODERS = 100, 4
THINKING_SECONDS = (2, 8)
STARTING_AT_ONCE = 4
ACKS, ACK_PAUSE, COMMAND_EVERY = 300, 0.15, 5
APPROVALS, APPROVAL_PAUSE = 7, 6  # each takes two of Slack's updates, of which progress leaves twenty a minute
DELAYS = ("model's reply to card", "stored command to card", "Deny to no buttons")
LEAST_SECONDS = 45


async def measure(rows):
    async with stage(slack_speed=1) as (bot, _):
        idle_megabytes = memory.resident(bot)
        idle = await approvals(bot) if "approval" in rows else None
        async with crowd(bot) as (parts, steps):
            began = time.monotonic()
            if idle:
                await compare_approvals(bot, idle)
            if "ack" in rows:
                await acks(bot, parts)
            await asyncio.sleep(began + LEAST_SECONDS - time.monotonic())
            rate = len(steps) / (time.monotonic() - began)
            report.heading(f"The {THREADS} threads made {rate:.1f} steps a second")
            for kind in ("coder", "copilot"):
                report.times(f"Aval's time for a {kind}'s", [seconds for whose, seconds in steps if whose == kind])
            if "memory" in rows:
                memory.with_crowd(bot, idle_megabytes)


@contextlib.asynccontextmanager
async def crowd(bot):
    """Threads that each think, say a line and run a command, again and again. Gives their parts and step times."""
    starting, steps, choose = asyncio.Semaphore(STARTING_AT_ONCE), [], random.Random(1)

    async def start(number):
        async with starting:
            command = "/coder notes" if number < CODERS else "/ops web1 ask"
            return await begin(bot, f"{command} look around", CHANNELS[number % len(CHANNELS)])

    async def work(number, part):
        kind, tool = ("coder", call("bash", command=PAGE)) if number < CODERS else ("copilot", run(PAGE))
        await asyncio.sleep(choose.uniform(0, THINKING_SECONDS[1]))
        for count in itertools.count(1):
            steps.append((kind, await part.step(together(say(f"Look {count}."), tool), "250")))
            await asyncio.sleep(choose.uniform(*THINKING_SECONDS))

    parts = await asyncio.gather(*map(start, range(THREADS)))
    async with asyncio.TaskGroup() as group:
        working = [group.create_task(work(number, part)) for number, part in enumerate(parts)]
        await asyncio.sleep(THINKING_SECONDS[1])
        steps.clear()
        yield parts, steps
        for task in working:
            task.cancel()


async def approvals(bot):
    """A series of seconds for each of DELAYS."""
    part, posted, delivered, retired = await begin(bot, "/ops web1 auto tidy up", CHANNELS[0]), [], [], []
    for number in range(APPROVALS):
        await asyncio.sleep(APPROVAL_PAUSE)
        part.answer(run(f"rm /tmp/unused-{number}"))
        card = await bot.slack.wait_for(lambda message: "Deny" in message.buttons, timeout=PATIENCE)
        posted.append(time.perf_counter() - part.replied_at)
        [(stored_at,)] = bot.rows("select created_at from commands where state = 'waiting'")
        delivered.append(float(card.ts) - datetime.fromisoformat(f"{stored_at}Z").timestamp())
        await asyncio.sleep(0.5)
        began = time.perf_counter()
        await bot.developer.click(card, "Deny")
        await bot.slack.until(lambda card=card: not card.buttons, PATIENCE)
        retired.append(time.perf_counter() - began)
        await part.asked()
    part.answer(say("Left alone."))
    return posted, delivered, retired


async def compare_approvals(bot, idle):
    first_call = len(bot.slack.calls)
    busy = await approvals(bot)
    report.heading("approval: a card's delay")
    for name, without, among in zip(DELAYS, idle, busy, strict=True):
        report.times(f"{name}, idle", without)
        report.times(f"{name}, {THREADS} threads", among)
    updates = sum(each.method == "chat.update" for each in bot.slack.calls[first_call:])
    [(waiting,)] = bot.rows("select count(*) from cards where urgency = 2")
    report.line("updates sent meanwhile", f"{updates}, with {waiting} progress updates still waiting")
    slowest, throttled = max(itertools.chain(*busy)), len(bot.slack.throttled)
    target = "none refused, and less than the 1.2 s that Slack allows for one update"
    report.verdict(f"at most {slowest:.2f} s, {throttled} calls refused", target, slowest < 1.2 and not throttled)


async def acks(bot, parts):
    """Sent by the clock, whether or not the one before was acknowledged, so that a stall counts in full."""
    roots = [await bot.slack.wait_for(part.marker, timeout=PATIENCE) for part in parts]
    ours, theirs = [], []

    async def send(number, slack, root, taken):
        person, is_command = slack.people["UDEVELOPER"], number % COMMAND_EVERY == 0
        part = bot.model.part()
        part.answer(say("All is well."))
        began = time.perf_counter()
        if is_command:
            await person.command(f"/ops web1 ask how is it? {part.marker}", root.channel)
        else:
            await person.say("Look at the logs too.", thread=root)
        taken.append(time.perf_counter() - began)

    async with bare_bolt() as bare, asyncio.TaskGroup() as group:
        bare_root = await bare.people["UDEVELOPER"].say("Hello.")
        for number, root in zip(range(ACKS), itertools.cycle(roots)):
            for slack, where, taken in ((bot.slack, root, ours), (bare, bare_root, theirs)):
                group.create_task(send(number, slack, where, taken))
                await asyncio.sleep(ACK_PAUSE / 2)
    report.heading(f"ack: replies and slash commands, with {THREADS} threads active")
    report.times("bare Bolt", theirs)
    report.times("Aval", ours)
    p99, missed = report.percentile(ours, 0.99), len(bot.slack.missed_acks)
    report.verdict(f"p99 {p99 * 1000:.0f} ms, {missed} missed", "under 300 ms, none missed", p99 < 0.3 and not missed)
