import random
import shlex
from collections.abc import Iterator

import pytest

from runners.risk import Level, rate
from runners.risk.catalog import Tool, catalog
from runners.risk.judge import ROLES
from runners.risk.readers import RAW_READERS, READERS
from tests.risk.examples import EXAMPLES
from tests.support.work import calls_in

ALL = [command for commands in EXAMPLES.values() for command in commands]
# Here-documents, comments and broken syntax would swallow the text that is put after them.
CLOSED = [command for command in ALL if not any(mark in command for mark in ("\n", "<<", "unclosed"))]
JOINS = ["{}\n{}", "{{ {}\n}} && {{ {}\n}}", "( {}\n) || ( {}\n)", "( {}\n) | ( {}\n)", "if {}\nthen {}\nfi"]
GROUPS = [
    "( {}\n)",
    "echo $( {}\n)",
    'x="$( {}\n)"',
    "cat <( {}\n)",
    "while true; do {}\ndone",
    "cat <<E\n $( {}\n)\nE",
]
SHELLS = ["bash -c", "sudo sh -c", "eval", "su deploy -c", "timeout 5 env A=1 nice bash -c", "ssh web2", "xargs sh -c"]
PIECES = [*"'\"`\\$(){}[]<>|&;#*?!=~-\n\t \0\x01\x04\ud800é", "$(", "${", "$((", "<<E\n", "[[ ", "{a,b}", " -- "]
PIECES += [f" {word} " for word in ("if", "then", "fi", "for", "in", "do", "done", "case", "esac", "function", ";;")]


@pytest.fixture(autouse=True)
def no_fault_is_swallowed(caplog: pytest.LogCaptureFixture) -> Iterator[None]:
    yield
    assert [record.exc_info for record in caplog.get_records("call")] == []


def test_joining_never_lowers_the_worst_level() -> None:
    chance = random.Random(1)
    # A part that sets a variable or changes folder rightly changes what the next one means.
    parts = [command for command in CLOSED if "cd " not in command and "=" not in command]
    for _ in range(600):
        first, second = chance.sample(parts, 2)
        joined = chance.choice(JOINS).format(first, second)
        assert rate(joined).level >= max(rate(first).level, rate(second).level), joined


def test_wrapping_never_lowers_the_level() -> None:
    chance = random.Random(2)
    for command in CLOSED:
        grouped = chance.choice(GROUPS).format(command)
        for wrapped in (grouped, f"{chance.choice(SHELLS)} {shlex.quote(command)}"):
            assert rate(wrapped).level >= rate(command).level, wrapped


def test_any_text_gets_a_level_and_a_short_reason() -> None:
    chance = random.Random(3)
    for _ in range(2_500):
        text = chance.choice(ALL)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(PIECES) + text[at + chance.randint(0, 6) :]
        reason = rate(text).reason
        assert reason.isprintable() and reason.endswith(".") and len(reason) < 200, text


REPEATED = {"*a", "[", "{a,b}", "{", "/", "\\", "a ", "(", "$x", "1"}


@pytest.mark.parametrize(
    ("template", "reads", "blocked"),
    [
        ("%s", set(), {"a "}),  # more words than the limit
        ("cat %s", REPEATED - {"a ", "("}, {"a "}),
        ("sed '%s'", {"{a,b}", "{", "a ", "$x", "1"}, set()),
        ("awk '%s'", REPEATED, set()),
        ("psql -c '%s'", {"("}, set()),
        ("perl -e '%s'", {"{", "(", "$x", "1"}, set()),
        ("grep '%s'", REPEATED, set()),
        ("echo $((%s", set(), set()),
    ],
)
def test_repetitive_text_gets_its_level_in_work_that_grows_no_faster_than_the_text(
    template: str, reads: set[str], blocked: set[str]
) -> None:
    levels = {piece: rate(template % (piece * 3_000)).level for piece in REPEATED}
    usual = dict.fromkeys(REPEATED, Level.RISKY)
    assert levels == usual | dict.fromkeys(reads, Level.READ) | dict.fromkeys(blocked, Level.BLOCKED)
    for piece in REPEATED:
        assert calls_in(rate, template % (piece * 1_000)) <= 6 * calls_in(rate, template % (piece * 200)), piece


def _tools(tools: dict[str, Tool], prefix: str = "") -> Iterator[tuple[str, Tool]]:
    for name, tool in tools.items():
        yield prefix + name, tool
        yield from _tools(tool.verbs, f"{prefix}{name} ")


def test_the_tables_name_only_roles_and_readers_that_exist() -> None:
    tools = [tool for _, tool in _tools(catalog())]
    assert {tool.reader for tool in tools} - {""} == {*READERS, *RAW_READERS}
    used = {role for tool in tools for role in (*tool.operands, *(option.role for option in tool.options.values()))}
    assert used - {"", "COMMAND", "LINE"} == set(ROLES)


def test_every_tool_copes_with_missing_and_unknown_words() -> None:
    for name, tool in _tools(catalog()):
        if tool.reader or tool.operands:
            for words in ("", "''", "-", "$(cat f)", "a b c"):
                rate(f"{name} {words}")
