"""Times a warm task's way to its first tool call, against starting a fresh container and cloning into it.

Usage: python -m benchmarks.pool [ROUNDS]

Warm: the real bot, between the playground's Slack and the scripted model, with an idle container in its pool. The clock
starts just before the slash command is sent. It stops when the first `bash` call runs in the container, which prints
the time, so the engine has to be on this machine. "Warm, base moved" has a commit pushed to the origin just before.

Fresh: Aval's own engine and clone, called directly on the bot's filled mirror. The clock starts before the container
is created, and stops when the files are checked out. It holds no Slack, queue, fetch or model.

The three alternate, and each starts once the pool is at rest.
"""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from runners.config.settings import Coders
from runners.repos.mirror import Mirror
from runners.sandbox.engine import Engine
from runners.workspace.cloned import ClonedWorkspace
from tests.support.bot import eventually, world
from tests.support.model import call, say

FILES = 5000


def fill(repo: Any) -> None:
    """One commit of small Python files, fifty to a folder."""
    script = "commit refs/heads/main\ncommitter Aval <aval@localhost> 0 +0000\ndata 5\nBegin\n"
    for number in range(FILES):
        text = "".join(f"def step_{number}_{line}(x):\n    return x * {number} + {line}\n\n\n" for line in range(40))
        script += f"M 100644 inline src/part{number // 50}/file{number}.py\ndata {len(text)}\n{text}\n"
    repo.git("fast-import", "--quiet", stdin=script.encode())


async def task(bot: Any) -> float:
    started = time.time()
    thread = await bot.ask("/coder big look around", call("bash", command="date +%s.%N"), say("Looked."))
    await thread.sees("Looked.")
    await eventually(lambda: any(json.loads(idle) for (idle,) in bot.rows("select idle from heartbeats")))
    await asyncio.sleep(4)  # the heartbeat may be from before the task, with the next container still in the making
    return float(thread.script.results[0]) - started


async def fresh(engine: Engine, mirror: Mirror, base: str) -> float:
    tree = await mirror.tree_of(base)
    started = time.perf_counter()
    async with engine.container(engine.limits.image, "shop") as container:
        await ClonedWorkspace(container, {}).check_out(mirror, base, tree)
        return time.perf_counter() - started


async def main(rounds: int) -> None:
    times: dict[str, list[float]] = {"fresh": [], "warm": [], "warm, base moved": []}
    with tempfile.TemporaryDirectory() as folder:
        async with world(Path(folder)) as bot:
            bot.settings["coders"] = {"network": "none"}
            bot.declare("big")
            fill(repo := bot.repo(None, "big"))
            await bot.start()
            print(f"The first task, with an empty mirror and pool: {await task(bot):.2f} s")
            engine = Engine(Coders(network="none"), f"benchmark-{os.getpid()}")
            mirror = Mirror(Path(folder) / "data" / "mirrors" / "shop" / "big.git")
            for number in range(rounds):
                times["fresh"].append(await fresh(engine, mirror, repo.branches()["main"]))
                times["warm"].append(await task(bot))
                repo.commit({"src/part0/file0.py": f"ROUND = {number}\n"})
                times["warm, base moved"].append(await task(bot))
    for name, each in times.items():
        median = statistics.median(each)
        share = median / statistics.median(times["fresh"])
        print(f"{name:17} median {median:.2f} s, from {min(each):.2f} to {max(each):.2f}: {share:.2f} of fresh")
    print(f"{rounds} rounds, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the end")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 9))
