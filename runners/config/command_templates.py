"""Where people's text may stand in a `command` node's command. Quoting keeps it data only as a plain argument."""

import re
import shlex
from collections.abc import Iterator
from functools import cache

from runners.risk import Level, Rule, rate
from runners.risk.limits import TooLarge
from runners.risk.outline import read_script
from runners.risk.syntax import QUOTED, Simple, Word

MARK = "aval-free-text"
"""Stands for the text while a command is examined."""
AS_SHELL_TEXT = f"$({MARK}) '$({MARK})'"
"""Runs MARK in any shell that reads it again, whichever quotes it is between there."""
LANGUAGES = re.compile(
    r"psql|mysql|mariadb|sqlite3?|sqlcmd|sqlplus|duckdb|cqlsh|clickhouse(-client)?|mongo(sh)?|(redis|valkey)-cli"
    r"|[gmn]?awk|sed|ed|ex|[jy]q|g?make|ssh|su|runuser|eval|trap|watch|xargs|parallel|at|batch|crontab"
    r"|tmux|screen|let|declare|typeset|\[\["
)
"""Programs that take code as an operand, or from their input."""
INTERPRETERS = re.compile(
    r"(ba|da|z|k|fi|a)?sh|source|(python|perl|ruby|php|lua)[\d.]*|node(js)?|deno|bun|pwsh|tclsh|expect"
)
CODE_OPTION = re.compile(r"(-[A-Za-z]?[ce]|--(command|eval|exec|execute|expression|query|sql))(=.*)?")
SETTING = re.compile(r"\w+=")


@cache  # a stored workflow is read again for each step and each card
def why_not_data(command: str) -> str:
    """`command` has MARK, in single quotes, wherever the text will be. Gives "" if all those places are safe."""
    try:
        script, doubts = read_script(command, 0, portable=False)
    except TooLarge:
        return "the command is too large to examine"
    if doubts:
        return f"the command {doubts[0]}"
    words = [word for simple in script.simples for word in simple.words]
    if sum(word.parts.count(QUOTED + MARK) for word in words) != command.count(MARK):
        return "it stands inside quotes, a substitution, a redirection or a comment"
    for simple in script.simples:
        for reason in _dangers(simple):
            return reason
    as_shell_text = command.replace(f"'{MARK}'", shlex.quote(AS_SHELL_TEXT))
    if _runs_mark(command) or _runs_mark(as_shell_text):
        return "it would be run as a command"
    return ""


def _dangers(simple: Simple) -> Iterator[str]:
    """Any word may be a program's name, as after `sudo` or `docker exec`."""
    texts = [_literal(word) for word in simple.words]
    for before, text, after in zip(["", *texts], texts, [*texts[1:], ""], strict=False):
        program = "source" if text == "." and not before else text.rpartition("/")[2]
        if LANGUAGES.fullmatch(program):
            yield f"`{program}` could read it as code"
        if INTERPRETERS.fullmatch(program) and (not after or after.startswith("-") or MARK in after):
            yield f"`{program}` is not followed by a script's path, so it could read it as code"
        if MARK not in text:
            continue
        if CODE_OPTION.fullmatch(text) or (CODE_OPTION.fullmatch(before) and not SETTING.match(text)):
            yield "it is the value of an option that takes code"
        if text.startswith("-") and "=" not in text.partition(MARK)[0]:
            yield "it would be part of an option"


def _literal(word: Word) -> str:
    """Without its quotes and expansions."""
    return "".join(part for part in word.parts if isinstance(part, str)).replace(QUOTED, "")


def _runs_mark(command: str) -> bool:
    """The ratings know which programs start others, and what reaches a shell through a variable."""
    rule = Rule(f"*{MARK}* *", Level.BLOCKED)
    return rate(command, [rule]).level == Level.BLOCKED and rate(command).level != Level.BLOCKED
