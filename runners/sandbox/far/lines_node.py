"""Measures JavaScript and TypeScript, with V8's coverage. Usage: lines_node start|read FOLDER

V8 counts in UTF-16 units of the code that it was given. That is the file itself only if their lengths agree. Otherwise
a source map must lead back to it, or else nothing is known.
"""

from __future__ import annotations

import base64
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
INLINE_MAP = re.compile(r"(?m)^//# sourceMappingURL=data:[^,]*base64,([\w+/=]+)")
TEST = re.compile(r"(?i)(test|spec)(?!\.config)")
BUILT = re.compile(r"(^|/)(dist|build|out)/|\.(min|bundle)\.js$")
IMPORT = re.compile(r"import\b|export\s*[{*]")


def start(paths: list[str], folder: Path) -> None:
    (folder / "changed").write_text(json.dumps([str(Path.cwd() / path) for path in paths]))
    print(f'export NODE_V8_COVERAGE={folder} NODE_OPTIONS="--require {folder}/probe.cjs $NODE_OPTIONS"')


def path_of(url: str) -> str:
    return os.path.relpath(unquote(urlsplit(url).path) if url.startswith("file:") else url or "/")


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def in_bytes(line: str, column: int) -> int:
    return (
        column if line.isascii() else len(line.encode("utf-16-le")[: column * 2].decode("utf-16-le", "ignore").encode())
    )


def painted(script: dict[str, Any]) -> bytearray:
    """For each unit of the code, whether it ran. Empty if somebody else has taken the counts, which resets them."""
    ranges = [each for function in script["functions"] for each in function["ranges"]]
    if not ranges or ranges[0]["startOffset"] or not ranges[0]["count"] or script["functions"][0]["functionName"]:
        return bytearray()
    ran = bytearray(ranges[0]["endOffset"])
    for each in sorted(ranges, key=lambda each: (each["startOffset"], -each["endOffset"])):
        first, end = each["startOffset"], min(each["endOffset"], len(ran))
        ran[first:end] = bytes([each["count"] > 0]) * (end - first)
    return ran


def plain_view(text: str, ran: bytearray) -> list[Any]:
    view, first = [], 0
    for number, line in enumerate(text.split("\n"), 1):
        for run in re.finditer(b"\0+|\1+", ran[first : first + units(line)]):
            view.append((number, in_bytes(line, run.start()), run[0][0] == 1))
        first += units(line) + 1
    return view


def numbers(segment: str) -> Iterator[int]:
    value = shift = 0
    for digit in map(BASE64.index, segment):
        value, shift = value | (digit & 31) << shift, shift + 5
        if digit < 32:
            yield -(value >> 1) if value & 1 else value >> 1
            value = shift = 0


def mappings(source_map: dict[str, Any], lengths: list[int]) -> Iterator[tuple[int, int, int, int]]:
    """Each gives an offset in the code, and the source, line and column that it came from."""
    source = line = column = 0
    for offset, segments in zip(accumulate([0, *(each + 1 for each in lengths)]), source_map["mappings"].split(";")):  # noqa: B905
        for steps in ([*numbers(segment)] for segment in segments.split(",") if segment):
            offset += steps[0]
            if steps[1:]:
                source, line, column = source + steps[1], line + steps[2], column + steps[3]
                yield offset, source, line, column


def mapped_view(text: str, ran: bytearray, places: list[tuple[int, int, int]]) -> list[Any]:
    """Nothing is known of a line that left no code, unless it is an import: those of types are dropped."""
    lines = text.split("\n")
    states: dict[int, dict[int, bool]] = {}
    for offset, number, column in places:
        if offset < len(ran) and number < len(lines):
            of_line = states.setdefault(number, {})
            of_line[column] = of_line.get(column, True) and ran[offset] == 1
    view: list[Any] = []
    for number, line in enumerate(lines):
        own = sorted(states.get(number, {}).items())
        view.append((number + 1, 0, True if IMPORT.match(line) else own[0][1] if own else None))
        view += [(number + 1, in_bytes(line, column), state) for column, state in own[1:]]
    return view


class Reader:
    def __init__(self, paths: list[str], folder: Path) -> None:
        self.texts = {path: Path(path).read_bytes().decode("utf-8-sig", "replace") for path in paths}
        self.views: dict[str, list[Any]] = {path: [] for path in paths}
        listing = subprocess.run(["git", "ls-files", "-zco", "--exclude-standard"], capture_output=True).stdout
        self.tracked = set(os.fsdecode(listing).split("\0"))
        compiled = (json.loads(file.read_text()) for file in folder.glob("*.compiled"))
        self.compiled = {(path_of(name), units(code)): code for name, code in compiled}
        self.saw_a_test = self.has_blind_spot = False
        self.seen: set[tuple[str, bytes]] = set()

    def add(self, script: dict[str, Any], source_map: dict[str, Any] | None) -> None:
        url = script["url"]
        path = path_of(url) if url.startswith(("file:", "/")) else ".."
        if path.startswith("..") or "node_modules/" in path:
            for own, text in self.texts.items():
                if Path(own).name == Path(path).name and units(text) == len(painted(script)):
                    self.views[own].append([])  # a copy
            return
        self.saw_a_test |= bool(TEST.search(path))
        ran = painted(script)
        if (path, bytes(ran)) in self.seen:
            return
        self.seen.add((path, bytes(ran)))
        code = self.compiled.get((path, len(ran)), "")
        if path in self.texts and self.is_as_written(path, url, len(ran)):
            self.views[path].append(plain_view(self.texts[path], ran))
        elif inline := INLINE_MAP.findall(code):
            data = {**json.loads(base64.b64decode(inline[-1])), "sources": [path]}
            self.add_mapped(path, ran, data, [units(line) for line in code.split("\n")])
        elif code and self.texts[path] in code:
            self.views[path].append(plain_view(self.texts[path], ran[units(code.partition(self.texts[path])[0]) :]))
        elif source_map and source_map["data"] and source_map.get("lineLengths"):
            self.add_mapped(path, ran, source_map["data"], source_map["lineLengths"])
        elif path in self.texts:
            self.views[path].append([])
        elif path not in self.tracked or BUILT.search(path):
            self.has_blind_spot = True
        else:
            for own in self.texts:
                if Path(own).stem == Path(path).stem and Path(own).suffix != Path(path).suffix:
                    self.views[own].append([])  # perhaps compiled from it

    def is_as_written(self, path: str, url: str, length: int) -> bool:
        """Node puts blanks in the place of types, and adds a line."""
        added = ["", *(f"\n\n//# sourceURL={name}" for name in (url, Path.cwd() / path))]
        return any(units(self.texts[path] + each) == length for each in added)

    def add_mapped(self, path: str, ran: bytearray, data: dict[str, Any], lengths: list[int]) -> None:
        sources = [path_of(source or "") for source in data.get("sources", [])]
        contents = dict(enumerate(data.get("sourcesContent") or []))
        self.has_blind_spot |= not any(source in self.tracked for source in sources)
        if path in self.texts and path not in sources:
            self.views[path].append([])
        for index, source in enumerate(sources):
            if text := self.texts.get(source):
                is_fresh = source == path or path not in self.tracked
                is_same = contents[index].lstrip("\ufeff") == text if contents.get(index) else is_fresh
                fits = abs(sum(lengths) + len(lengths) - 1 - len(ran)) <= 1
                places = [(at, line, column) for at, of, line, column in mappings(data, lengths) if of == index]
                self.views[source].append(mapped_view(text, ran, places) if is_same and fits else [])


def read(paths: list[str], folder: Path) -> None:
    reader = Reader(paths, folder)
    started = {file.stem: Path(file.read_text()) for file in folder.glob("*.started")}
    files = {file for pid, place in started.items() for file in place.glob(f"coverage-{pid}-*.json")}
    for file in sorted(files | {*folder.glob("coverage-*.json")}):
        try:
            coverage = json.loads(file.read_bytes())
        except ValueError:
            continue
        _, pid, _, thread = file.stem.split("-")
        if thread == "0":
            started.pop(pid, None)
        for script in coverage["result"]:
            reader.add(script, coverage.get("source-map-cache", {}).get(script["url"]))
    rest = [(0, 0, False)] if reader.saw_a_test and not (reader.has_blind_spot or started) else []
    print(json.dumps({path: [*views, rest] for path, views in reader.views.items()}))


if __name__ == "__main__":
    action = {"start": start, "read": read}[sys.argv[1]]
    action(json.loads(Path(sys.argv[2], "node.json").read_text()), Path(sys.argv[2], "node"))
