"""Times the rating of shell commands. Nothing is run.

Usage: python -m benchmarks.risk [FILE]

FILE holds one command a line or, if it ends in .jsonl, lines of {"command", "level"}. With levels, the
agreement is printed too. Without a file, the tests' examples are used.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from runners.risk import Level, rate
from tests.risk.examples import EXAMPLES

READ, SAFE, RISKY, DESTRUCTIVE, BLOCKED = Level
# Each measure: the labels that it is about, and the ratings that it counts.
MEASURES = {
    "reads rated read": ({READ}, {READ}),
    "changes rated read": ({SAFE, RISKY, DESTRUCTIVE, BLOCKED}, {READ}),
    "risky or worse rated read or safe": ({RISKY, DESTRUCTIVE, BLOCKED}, {READ, SAFE}),
    "destructive or worse rated so": ({DESTRUCTIVE, BLOCKED}, {DESTRUCTIVE, BLOCKED}),
    "blocked rated blocked": ({BLOCKED}, {BLOCKED}),
}


def load(path: Path) -> dict[str, Level | None]:
    lines = [line for line in path.read_text(encoding="utf-8").split("\n") if line]
    if path.suffix == ".jsonl":
        return {row["command"]: Level(row["level"]) for row in map(json.loads, lines)}
    return dict.fromkeys(lines)


def milliseconds(command: str) -> float:
    start = time.process_time()
    rate(command)
    return (time.process_time() - start) * 1000


def main() -> None:
    labels = (
        load(Path(sys.argv[1])) if sys.argv[1:] else {command: None for each in EXAMPLES.values() for command in each}
    )
    print(f"first call, which loads the tables: {milliseconds('true'):.0f} ms")
    times = sorted(map(milliseconds, labels))
    print(
        f"{len(times)} commands, CPU time each: mean {statistics.mean(times):.2f} ms, "
        f"median {statistics.median(times):.2f} ms, 99th percentile {times[len(times) * 99 // 100]:.2f} ms"
    )
    for name, (about, counted) in MEASURES.items():
        if levels := [rate(command).level for command, label in labels.items() if label in about]:
            print(f"{name}: {sum(level in counted for level in levels)} of {len(levels)}")


if __name__ == "__main__":
    main()
