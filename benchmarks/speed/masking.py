"""How the time to mask a text grows with its length, for a log and for input that is meant to be slow."""

import time

from benchmarks.speed import report
from runners.teams.masking import Masker

TARGET = 11
ROUNDS = 3
REQUEST = 'Dec 31 03:00:01 web-1 nginx[812]: 192.0.2.7 "GET /shop/cart?page=2 HTTP/1.1" 200 5120 0.042\n'
LOG = REQUEST * 98 + "Dec 31 03:00:02 web-1 sshd[90]: Failed password for root\nDB_PASSWORD=marmalade\n"
HOSTILE = {
    "one endless line": "a",
    "quotes": "\"'",
    "options without end": "--a.",
    "secrets on one line": 'password="x1y2z3" ',
    "a secret on each line": "requirepass marmalade\n",
}


async def measure():
    report.heading("masking: CPU time for a text, and for one ten times as long")
    ratio = growth("a log, 5 and 50 MB", LOG, 5_000_000)
    for name, unit in HOSTILE.items():
        growth(f"{name}, 0.2 and 2 MB", unit, 200_000)
    report.verdict(f"{ratio:.1f}x", f"at most {TARGET}x", ratio <= TARGET)


def growth(name, unit, size):
    """The two alternate, and the best of each counts, since a shared core changes its speed."""
    texts = ["secret " + unit * (length // len(unit)) for length in (size, 10 * size)]
    rounds = [[seconds(text) for text in texts] for _ in range(ROUNDS)]
    short, long = map(min, zip(*rounds, strict=True))
    report.line(name, f"{short:.2f} and {long:.2f} s: {long / short:.1f}x")
    return long / short


def seconds(text):
    began = time.process_time()
    Masker().mask(text)
    return time.process_time() - began
