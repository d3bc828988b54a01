"""Test results by name, from report files or else from a runner's own output."""

import contextlib
import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import product
from typing import Literal, NamedTuple
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError, Skipped

from runners.sandbox.engine import WORKSPACE

State = Literal["passed", "failed", "skipped"]
M = re.MULTILINE
SPARED = "Aval has seen it pass"
ERROR_LINE = re.compile(r"^E .*|^.*(?:Error\b|Exception\b|panic).*", M)
DOTNET_TOTAL = re.compile(r"^Total tests: |^(Passed|Failed|Skipped)! +- ", M)


class Case(NamedTuple):
    name: str
    """Empty when the runner only counted it."""
    state: State
    text: str = ""
    """Why it failed."""

    @property
    def error(self) -> str:
        """The gist of `text`, without what differs from run to run."""
        gist = "\n".join(ERROR_LINE.findall(self.text)[-2:]) or self.text
        return re.sub(r"/tmp/\S+|0x[\da-f]+|\b[\da-f-]{12,}\b", "", gist)


def read_cases(reports: Sequence[bytes], output: str, paths: Container[str], folder: str = "") -> list[Case]:
    """`folder` is where the runner was started."""
    cases: list[Case] = []
    for report in reports:
        with contextlib.suppress(ParseError, JUnitXmlError, ValueError, LookupError, TypeError):
            cases += list(_jest_report(report) if report.startswith(b"{") else _junit(report, paths, folder))
    printed = [found for reader in READERS if (found := list(reader(output)))]
    cases = cases or next(iter(printed), [])
    return cases + _other_failures(cases, [case for found in printed for case in found if case.state == "failed"])


def _other_failures(cases: Sequence[Case], printed: list[Case]) -> list[Case]:
    """What the output shows beyond `cases`, as it does when a command starts several runners."""
    known = [case.name for case in cases if case.state == "failed"]
    if not known:
        return printed
    # A report and the output may name the same test differently, so only a higher count tells of more.
    return [case for case in printed if case.name and case.name not in known] if len(printed) > len(known) else []


def _junit(report: bytes, paths: Container[str], folder: str) -> Iterator[Case]:
    for suite in JUnitXml.fromstring(report):
        for case in suite:
            faults = [result for result in case.result if not isinstance(result, Skipped)]
            is_skipped = any(result.message != SPARED for result in case.result)
            state: State = "failed" if faults else "skipped" if is_skipped else "passed"
            text = "\n".join(fault.text or fault.message or "" for fault in faults)
            yield Case(_node_id(case.classname or "", case.name or "", paths, folder), state, text)


def _node_id(group: str, name: str, paths: Container[str], folder: str) -> str:
    """As pytest would write it, if the group is a Python module of the tree."""
    parts = (group or name).split(".")
    for root, end in product((folder, ""), range(len(parts), 0, -1)):
        if (path := f"{posixpath.join(root, *parts[:end])}.py") in paths:
            return "::".join([path, *parts[end:], *([name] if group else [])])
    return f"{group} > {name}" if group else name


def _jest_report(report: bytes) -> Iterator[Case]:
    for file in json.loads(report)["testResults"]:
        path, tests = file["name"].removeprefix(f"{WORKSPACE}/"), file["assertionResults"]
        if file["status"] == "failed" and not any(test["status"] == "failed" for test in tests):
            yield Case(path, "failed", file["message"])
        for test in tests:
            name = " > ".join([path, *test["ancestorTitles"], test["title"]])
            yield Case(name, _state(test["status"]), "\n".join(test["failureMessages"] or ()))


def _state(word: str) -> State:
    if re.match(r"(?i)pass|ok|✔|✓", word):
        return "passed"
    return "failed" if re.match(r"(?i)fail|error|unexpected|cancel|✖", word) else "skipped"


def _completed(named: list[Case], counts: Counter[State]) -> Iterator[Case]:
    """The named cases, and nameless ones for the rest of what the runner counted."""
    if counts:
        yield from (case for case in named if counts[case.state])
        yield from (Case("", state) for state in (counts - Counter(case.state for case in named)).elements())


def _counts(summary: str) -> Counter[State]:
    counts: Counter[State] = Counter()
    for number, word in re.findall(r"(\d{1,6}) (pass|fail|error|skip|pending|todo|xfail)", summary):
        counts[_state(word)] += int(number)
    return counts


def _pytest(output: str) -> Iterator[Case]:
    summaries = re.findall(r"^=* ?(\d+ (?:passed|failed|skipped|error|xfailed).*) in [\d.]+s", output, M)
    failures = re.findall(r"^(?:FAILED|ERROR) (\S+\.py.*?)(?: - (.*))?$", output, M)
    return _completed([Case(name, "failed", text) for name, text in failures], _counts(" ".join(summaries)))


def _unittest(output: str) -> Iterator[Case]:
    counts: Counter[State] = Counter()
    for ran, tally in re.findall(r"^Ran (\d{1,6}) tests? in \S+\n\n((?:OK|FAILED).*)", output, M):
        others = re.findall(r"(?:\(|, )([a-z ]+)=(\d{1,6})", tally)
        counts["passed"] += max(0, int(ran) - sum(int(number) for _, number in others))
        for word, number in others:
            counts[_state(word)] += int(number)
    lines = re.findall(r"^\w+ \(([\w.]+)\)(?:\n.*)?? \.\.\. (ok|skipped|expected failure)", output, M)
    failures = re.findall(r"^(?:FAIL|ERROR): (\w+) \(([\w.]+)\)(.*)\n((?s:.*?))(?=^={70}|^-{70}\nRan )", output, M)
    named = [Case(name, _state(word)) for name, word in lines]
    named += [
        Case(f"{group.removesuffix(f'.{test}')}.{test}{sub}", "failed", text) for test, group, sub, text in failures
    ]
    return _completed(named, counts)


def _tap(output: str) -> Iterator[Case]:
    """Counts the innermost tests, and a group only if it failed by itself. Tape's assertions come under comments."""
    if not re.search(r"^(1\.\.|TAP version )\d", output, M):
        return
    pattern = r"^( *)(ok|not ok) \d+(?: -)? ?(.*)\n?((?:\1  ---\n(?:.*\n)*?\1  \.\.\.$)?)|^( *)# (Subtest: )?(.*)"
    groups: dict[int, str] = {}
    inner: dict[int, list[Case]] = {}
    heading, said = "", []
    for indent, word, title, details, margin, is_subtest, comment in re.findall(pattern, output, M):
        if is_subtest:
            groups[len(margin)] = comment
        elif not word:
            heading = comment
            said.append(comment)
        else:
            depth = len(indent)
            name, _, directive = f" {title}".partition(" # ")
            is_skipped = re.match("(?i)skip|todo", directive) or (not groups and heading.startswith(("SKIP", "TODO")))
            state = "skipped" if is_skipped else "passed" if word == "ok" else "failed"
            above = [groups[level] for level in sorted(groups) if level < depth] if groups else [heading]
            whole = " > ".join(filter(None, [*above, name.strip()])).replace(f"{WORKSPACE}/", "")
            case = Case(whole, _state(state), "\n".join([*said[-40:], details]) if state == "failed" else "")
            children = [child for level in sorted(inner) if level > depth for child in inner.pop(level)]
            # Node reports a file without tests as one test that passed.
            is_group = children or "type: 'suite'" in details or (not depth and re.fullmatch(r" \S+\.[cm]?[jt]s", name))
            counts = not is_group or (state == "failed" and all(child.state != "failed" for child in children))
            inner.setdefault(depth, []).extend([*children, case] if counts else children)
            groups.pop(depth + 4, None)
            said = []
    yield from (case for cases in inner.values() for case in cases)


def _node_spec(output: str) -> Iterator[Case]:
    totals = re.findall(r"^ℹ (pass|fail|cancelled|skipped|todo) (\d{1,6})$", output, M)
    counts = sum((Counter({_state(word): int(number)}) for word, number in totals), Counter[State]())
    listing, _, details = output.partition("✖ failing tests:")
    groups = set(re.findall(r"^ *▶ (.*)", listing, M))
    passed = [name for name in re.findall(r"^ *✔ (.*) \([\d.]+ms\)$", listing, M) if name not in groups]
    files = [name for name in passed if re.fullmatch(r"\S+\.[cm]?[jt]s", name)]
    counts["passed"] -= len(files)
    failures = re.findall(r"^✖ (.*) \([\d.]+ms\)\n((?:(?: .*)?\n)*)", details, M)
    named = [Case(name, "passed") for name in passed if name not in files]
    return _completed(named + [Case(name, "failed", text) for name, text in failures], +counts)


def _mocha(output: str) -> Iterator[Case]:
    summary = re.search(r"^  \d+ passing \(.*\)\n(?:  \d+ (?:pending|failing)\n)*", output, M)
    named: list[Case] = []
    above: dict[int, str] = {}
    for margin, mark, title in re.findall(
        r"^( +)([✔✓-] |\d+\) )?(.*)", output[: summary.start()] if summary else "", M
    ):
        above = {depth: name for depth, name in above.items() if depth < len(margin)}
        above[len(margin)] = re.sub(r" \(\d+ms\)$", "", title)
        if mark and not mark[0].isdigit():
            named.append(Case(" > ".join(above.values()), _state(mark)))
    for block in re.split(r"^  \d+\) ", output[summary.end() :] if summary else "", flags=M)[1:]:
        titles, _, text = block.partition(":\n")
        named.append(Case(" > ".join(map(str.strip, titles.splitlines())), "failed", text))
    return _completed(
        named, _counts(" ".join(re.findall(r"^  \d+ (?:passing|pending|failing)", output, M) if summary else ()))
    )


def _jest(output: str) -> Iterator[Case]:
    listing = output.partition("\nSummary of all failing tests")[0]
    named = []
    for path, body in re.findall(r"^FAIL (\S+).*\n((?:(?: .*)?\n)*)", listing, M):
        for title, text in re.findall(r"^  ● (?!Console$)(.*)\n((?:(?:    .*)?\n)*)", body, M):
            name = path if title == "Test suite failed to run" else f"{path} > {title.replace(' › ', ' > ')}"
            named.append(Case(name, "failed", text))
    totals = re.findall(r"^Tests: +(.*)", output, M)
    return _with_failures(named, _counts(" ".join(totals))) if totals else iter(())


def _vitest(output: str) -> Iterator[Case]:
    failures = re.findall(r"^ FAIL +(.*?)(?: \[ .* \])?\n((?:(?!⎯| FAIL ).*\n)*)", output, M)
    totals = re.findall(r"^ +Tests +(\d.*|no tests)", output, M)
    named = [Case(name, "failed", text) for name, text in failures]
    return _with_failures(named, _counts(" ".join(totals))) if totals else iter(())


def _with_failures(failures: list[Case], counts: Counter[State]) -> Iterator[Case]:
    """For runners whose totals leave out a file that could not be loaded."""
    counts["failed"] = max(counts["failed"], len(failures))
    return _completed(failures, counts)


def _go(output: str) -> Iterator[Case]:
    start = 0
    for end in re.finditer(r"^(ok  |FAIL)\t(\S+).*", output, M):
        log, package, start = output[start : end.start()], end[2], end.end()
        tests = re.findall(r"^ *--- (PASS|FAIL|SKIP): (\S+)", log, M)
        parents = {(word, name.rpartition("/")[0]) for word, name in tests}
        for word, name in tests:
            if (word, name) not in parents and not (word == "PASS" and ("SKIP", name) in parents):
                text = log.partition(f"=== RUN   {name}\n")[2].partition("=== RUN")[0] if word == "FAIL" else ""
                yield Case(f"{package} > {name}", _state(word), text)
        if end[1] == "FAIL" and ("\npanic: " in log or all(word != "FAIL" for word, _ in tests)):
            yield Case("", "failed", log)  # it did not build, or died before its other tests


def _cargo(output: str) -> Iterator[Case]:
    for name, word in re.findall(r"^test (.+) \.\.\. (ok|FAILED|ignored)", output, M):
        text = output.partition(f"---- {name} stdout ----")[2].partition("\n---- ")[0] if word == "FAILED" else ""
        yield Case(re.sub(r" \(line \d+\)| - should panic", "", name), _state(word), text)


def _dotnet(output: str) -> Iterator[Case]:
    lines = re.findall(r"^  (Passed|Failed|Skipped) (.+?)(?: \[[^\]]*s\])?$((?:\n  (?:Error|Stack| ).*)*)", output, M)
    named = [Case(name, _state(word), text) for word, name, text in lines]
    totals = re.findall(r"\b(Passed|Failed|Skipped): +(\d{1,6})", output) if DOTNET_TOTAL.search(output) else []
    return _completed(named, sum((Counter({_state(word): int(number)}) for word, number in totals), Counter[State]()))


READERS: list[Callable[[str], Iterator[Case]]] = [
    _pytest, _unittest, _mocha, _jest, _vitest, _node_spec, _tap, _go, _cargo, _dotnet,
]  # fmt: skip
