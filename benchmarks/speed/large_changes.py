"""The holds of changes that are as large as a changeset may be."""

from benchmarks.speed import report
from benchmarks.speed.holds import TARGET_MS, log_of, thread_of, timed, warm_up
from benchmarks.speed.stage import begin, stage
from tests.support.bot import PATIENCE
from tests.support.model import call, propose

MANY = 'mkdir many; for n in $(seq 1000); do seq -f "line %g of $n" 1000 > many/$n.txt; done; echo made'


async def measure():
    report.heading("changes: the longest hold, in CPU time of Aval's process")
    async with stage(module="benchmarks.speed.stopwatch") as (bot, _):
        await warm_up(bot)
        bot.repo({f"old{number}.log": log_of(4_900_000, number) for number in range(4)}, "spare")
        longest = [await case(bot) for case in (file_tools, deletion, rewriting, second_version, many_files)]
    report.verdict(f"at most {max(longest)} ms", f"{TARGET_MS} ms", max(longest) <= TARGET_MS)


async def file_tools(bot):
    edit = call("edit_file", path="old0.log", old="/0/7?", new="/0/seven?")
    steps = (call("read_file", path="old0.log"), "goes on"), (edit, "Wrote")
    return await committed(bot, "reading and editing a file of 4.9 MB", *steps)


async def deletion(bot):
    command = call("bash", command="rm old?.log; echo made")
    return await committed(bot, "deleting four such files", (command, "made"))


async def rewriting(bot):
    command = call("bash", command="sed -i s/GET/PUT/ old?.log; echo made")
    return await committed(bot, "changing every line of four such files", (command, "made"))


async def second_version(bot):
    part = await begin(bot, "/coder spare change it")
    thread = await thread_of(bot, part)
    await part.step(call("bash", command="echo more >> old0.log; echo made"), "made")
    part.answer(propose())
    await thread.card()
    with timed(bot, "the same as a v2, with its changes since v1") as longest:
        await bot.developer.say("All of them.", thread=thread.root)
        await part.asked()
        await part.step(call("bash", command="sed -i s/GET/PUT/ old?.log; echo made"), "made")
        part.answer(propose())
        await bot.developer.click(await thread.card(2), "View diff")
        await bot.developer.click(await bot.developer.modal("Changes since v1", PATIENCE), "Changes since v1")
        await thread.file("v2-changes.diff")
        bot.developer.form = None
    return max(longest)


async def many_files(bot):
    return await committed(bot, "adding 1,000 files, of 16 MB in all", (call("bash", command=MANY), "made"))


async def committed(bot, name, *steps):
    with timed(bot, name) as longest:
        part = await begin(bot, "/coder spare change it")
        for step in steps:
            await part.step(*step)
        part.answer(propose())
        thread = await thread_of(bot, part)
        await bot.developer.click(await thread.card(), "View diff")
        await thread.commit()
        bot.developer.form = None
    return max(longest)
