"""Times a small module's way to `Tested`, against installing and testing it in a fresh database.

Usage: python -m benchmarks.odoo [ROUNDS]

Aval's time is the whole ladder with its template cached: reading, a new container, lint, install and tests. The
other time is one run of Odoo alone, with container and PostgreSQL already up. The two alternate.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from runners.evidence.ladder import climb
from runners.workspace.context import CheckContext, TreeUnderTest
from tests.evidence.conftest import Lab
from tests.support.odoo import LIBRARY
from tests.support.workspaces import prepared

START_POSTGRES = """
cd /usr/lib/postgresql/*/bin && ./initdb -D /tmp/db -U odoo -A trust -E UTF8 --no-sync &&
./pg_ctl -D /tmp/db -o '-k /tmp -F' -l /tmp/log -w start
"""
IN_A_FRESH_DATABASE = """
odoo --addons-path=. -d fresh --db_host=/tmp -r odoo -i library --test-tags /library --stop-after-init
"""


async def with_aval(context: CheckContext, under_test: TreeUnderTest) -> float:
    started = time.perf_counter()
    report = await climb(context, under_test)
    assert report.badge == "Tested", report.full()
    return time.perf_counter() - started


async def by_hand(context: CheckContext, under_test: TreeUnderTest) -> float:
    async with prepared(context, under_test) as workspace:
        await workspace.bash(START_POSTGRES)
        started = time.perf_counter()
        ran = await workspace.bash(IN_A_FRESH_DATABASE, timeout=600)
        assert "0 failed, 0 error(s) of 1 tests" in ran.text, ran.text
        return time.perf_counter() - started


async def main(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))  # it keeps no results, so each climb does all the work
        under_test = await lab.under_test({"README.md": "Modules.\n"}, LIBRARY, profile="odoo")
        print(f"Aval, making the template: {await with_aval(lab.context, under_test):.1f} s")
        pairs = [
            (await with_aval(lab.context, under_test), await by_hand(lab.context, under_test)) for _ in range(rounds)
        ]
    aval, fresh = zip(*pairs, strict=True)
    for name, times in (("Aval, template cached", aval), ("A fresh database", fresh)):
        print(f"{name}: median {statistics.median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")
    ratio = statistics.median(aval) / statistics.median(fresh)
    print(f"Ratio {ratio:.2f}; the target is at most 0.50. Load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 3))
