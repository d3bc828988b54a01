"""Usage: python -m benchmarks.speed [ROW...]"""

import argparse
import asyncio
import os
import platform
import time

from benchmarks.speed import crowd, fleet, holds, large_changes, masking, memory, oversize, places, steps

ALONE = {
    "step": steps.coder,
    "server": steps.server,
    "fleet": fleet.measure,
    "growth": steps.growth,
    "places": places.measure,
    "holds": holds.measure,
    "changes": large_changes.measure,
    "oversize": oversize.measure,
    "masking": masking.measure,
}
ROWS = [*ALONE, *crowd.ROWS]


async def main(rows: list[str]) -> None:
    began = time.monotonic()
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")
    for name, measure in ALONE.items():
        if name in rows:
            await measure()
    if set(rows) & set(crowd.ROWS):
        await crowd.measure(rows)
    if "memory" in rows:
        await memory.over_many_runs()
    print(f"\nTook {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all if none is named")
    wanted = parser.parse_args().rows or ROWS
    if unknown := [row for row in wanted if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    # The bot inherits this environment, and must reach no real model or workspace through it.
    for variable in [name for name in os.environ if name.startswith(("ANTHROPIC_", "CLAUDE", "SLACK_"))]:
        del os.environ[variable]
    asyncio.run(main(wanted))
