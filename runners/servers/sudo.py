"""Asks a server's sudo whether it was what made a command fail. Its words differ by language and by implementation.

`sudo -l COMMAND` tells by its status whether sudoers allows a command, but not whether that takes a password. So sudo
is also made to refuse something harmless, and what it says then is looked for in the failed command's output. That
finds a `sudo` inside a script too.
"""

import shlex
from contextlib import suppress

from runners.errors import Problem
from runners.remote.orders import Link, run_now
from runners.remote.result import Result
from runners.risk import sudo_calls
from runners.servers import ratings

SECONDS = 20
FORBIDDEN = 3
ADVICE = "sudo refused, and Aval never enters a password. An admin has to allow this account the command with NOPASSWD."

# `-v` wants a password if any rule does. The listing is of no use where it alone wants one.
_QUESTIONS = f"""
type -P sudo >/dev/null || exit 0
refusal() {{ said=$(sudo -n "$@" 2>&1) || tail -n 1 <<<"$said"; }}
allowed() {{ ! type -P "$1" || sudo -n -l "${{@:2}}" || exit {FORBIDDEN}; }} >/dev/null 2>&1
refusal true
refusal -v
if {{ ! sudo -n -l && sudo -n true; }} >/dev/null 2>&1; then exit 0; fi
"""


async def refused(link: Link, approver: str, text: str, result: Result) -> bool:
    """Whether a command failed and needs what sudo does not give. False if nobody knows."""
    if result.ok or result.ended_by or "sudo" not in text + result.text:  # each question may be in the server's log
        return False
    calls = await ratings.parsed(sudo_calls, text)
    checks = [shlex.join(["allowed", words[0], *options, "--", *words]) for options, words in calls]
    script = "\n".join([_QUESTIONS, *checks])
    with suppress(Problem):
        answer = await run_now(link, script, approver, SECONDS)
        refusals = list(filter(None, answer.text.splitlines()))
        if answer.status == FORBIDDEN or any(refusal in result.text for refusal in refusals):
            return True
        return not calls and _had_the_last_word(refusals, result.text)
    return False


def _had_the_last_word(refusals: list[str], output: str) -> bool:
    """A script's sudo has no `-n`, and sudo-rs then refuses in other words. Asking so may count as a failed login.

    Each of those speaks of authentication. The rest of what sudo says, such as `command not found`, is no refusal.
    """
    speakers = tuple(f"{refusal.partition(':')[0]}:" for refusal in refusals)
    last_line = output.strip().rpartition("\n")[2]
    return last_line.startswith(speakers) and "authenticat" in last_line.lower()
