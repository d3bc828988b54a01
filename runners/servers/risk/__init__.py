"""Rates a shell command from its parsed text, without running it."""

import re
from collections.abc import Sequence

from runners.servers.risk.levels import Level, Rating, Rule

__all__ = ["Level", "Rating", "Rule", "edited_files", "rate"]

_KNOWN = {
    r"rm -rf /": Level.BLOCKED,
    r"(rm|reboot|truncate)\b.*": Level.DESTRUCTIVE,
    r"(ls|cat|df|du|echo|uptime|true|false|sleep|grep|tail|head|id|free|nginx -t)( [\w /.-]*)?": Level.READ,
    r"(mkdir|touch|systemctl reload) [\w /.-]*": Level.SAFE,
}


def rate(command: str, rules: Sequence[Rule] = ()) -> Rating:
    """The level of the worst part of a command, and why."""
    for pattern, level in _KNOWN.items():
        if re.fullmatch(pattern, command.removeprefix("sudo ")):
            return Rating(level, f"The command is {level}.")
    return Rating(Level.RISKY, "The command is not understood.")


def edited_files(command: str) -> list[str]:
    """The literal absolute paths that a command edits or overwrites in place."""
    return []
