"""Reads a sed script for the commands that write files or run programs."""

import re

from runners.risk.call import Call
from runners.risk.levels import DESTRUCTIVE, RISKY
from runners.risk.options import Arguments
from runners.risk.values import TRUSTED, steerable

_RECORDS = re.compile(r"/etc/(passwd|g?shadow|group|sudoers(\.d/.*)?)|(.*/)?authorized_keys2?|/var/log/.*")
_BRACKETS = r"\[\^?\]?(?:\[:\w+:\]|[^\]\n])*+\]"


def _delimited(group: str, brackets: bool) -> str:
    """Text up to the delimiter that the named group holds."""
    inside = rf"{_BRACKETS}|[^\\\n\[]" if brackets else r"[^\\]"
    return rf"(?:(?!(?P={group}))(?:\\.|{inside}))*+(?P={group})"


_ADDRESS = re.compile(
    rf"[ \t]*(?:[+~]?[\d\x01]+(?:~[\d\x01]+)?|\$|(?:(?=/)|\\)(?P<d>[^\n\\]){_delimited('d', True)}[IM]*)?[ \t]*",
    re.DOTALL,
)
_COMMAND = re.compile(
    rf"""[!\s]*(?:
        s(?P<s>[^\n\\]){_delimited("s", True)}{_delimited("s", False)}[gpiImM\d\x01\ ]*
      | y(?P<y>[^\n\\]){_delimited("y", False)}{_delimited("y", False)}
      | [aic](?:\\.?|[^\\\n])*+
      | [:btT][ \t]*[^\s;}}]*
      | [lqQ][ \t]*\d*
      | [{{}}=dDFgGhHnNpPxz;]
      | \#[^\n]*
      | (?P<io>[rRwWe])[ \t]*(?P<argument>[^\n]*)
      | \Z
    )""",
    re.VERBOSE | re.DOTALL,
)


def sed(call: Call, arguments: Arguments) -> None:
    scripts = arguments.values("-e", "--expression")
    files = arguments.operands
    if not scripts and not arguments.has("-f", "--file"):
        scripts = files[:1]
        files = files[1:]
    for path in files:
        if arguments.has("-i", "--in-place"):
            call.edit(path, what="edits")
            if scripts in (["d"], ["1,$d"]):
                call.empty(path)
            elif any(re.search(r"[/\d$]\s*d\s*(;|$)", script) for script in scripts) and _holds_records(call, path):
                call.edit(path, DESTRUCTIVE, "deletes keys, accounts or records from")
        else:
            call.show(path)
    if arguments.has("-i", "--in-place"):
        call.note(RISKY, "edits files in place")
    script = "\n".join(scripts)
    if steerable(script) or script == TRUSTED:
        call.note(RISKY, "has a script of unknown value, which could write files or run programs")
    else:
        _read_script(call, script)


def _holds_records(call: Call, path: str) -> bool:
    return any(map(_RECORDS.fullmatch, call.resolve(path)))


def _read_script(call: Call, script: str) -> None:
    # The w and e flags of `s` are read as the commands of the same name, which do the same.
    at = 0
    while at < len(script):
        at = _after_address(script, at)
        if script.startswith(",", at):
            at = _after_address(script, at + 1)
        command = _COMMAND.match(script, at)
        if command is None:
            call.note(RISKY, "has a script that is not understood")
            return
        at = command.end()
        if command["io"] == "e":
            call.run_text(command["argument"])
            call.note(RISKY, "runs commands from its script")
        elif command["io"] in ("w", "W"):
            call.overwrite(command["argument"])
        elif command["io"]:
            call.show(command["argument"])


def _after_address(script: str, at: int) -> int:
    while at < len(script) and script[at] in " \t\n;":
        at += 1
    match = _ADDRESS.match(script, at)
    return match.end() if match else at
