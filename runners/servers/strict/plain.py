"""When a script's text is left alone, and the shell options that it gets in place of checks."""

import re
from collections.abc import Iterator

from runners.risk.outline import read_script
from runners.risk.syntax import Parameter, Script, Substitution
from runners.servers.strict.statements import expansions, statements

_STATE_VARIABLES = frozenset({"_", "PIPESTATUS", "BASH_COMMAND", "BASH_SUBSHELL", "BASHPID"})
_STATE_COMMANDS = re.compile(
    r"trap .*\b(ERR|DEBUG|RETURN)$|trap .* ERR |(export|declare|typeset) -\w*f|set (.* )?(-\w*[axv]|xtrace|allexport)"
    r"|(jobs|alias|coproc)\b",
    re.DOTALL,
)
_CLOSES_OR_ASKS = re.compile(r"\|.*(\b(head|grep|read|dd)\b|\bsed\b.*q|\bawk\b.*exit)|\byes\b.*\|")
_READS_STATUS = re.compile(r"\$\?|PIPESTATUS|(?<!\$)\(\(|\blet\b|\bread\b.* -\w*d")

# No `$` and no newline, which `sudo -i` would not pass on as they are.
_PIPEFAIL = "(set -o pipefail) 2>/dev/null && set -o pipefail; "
_STOP = "set -e; "
_FAIL_AT_THE_END = (
    "if (trap : ERR) 2>/dev/null; then set -E; _aval_failed=0; "
    "trap _aval_failed=1 ERR; trap '((_aval_failed)) && exit 1' EXIT; else set -e; fi; "
)


def plain_options(text: str, must_go_on: bool) -> str:
    """What to put before the text. It misses more than checks do, such as `a && b; c`."""
    # With pipefail, `yes | head -1` would fail, and `if yes | grep -q y` would turn around.
    options = "" if _CLOSES_OR_ASKS.search(re.sub(r"\|\s*\n", "|", text.replace("||", ";"))) else _PIPEFAIL
    # `set -e` would end the script before it reads a status. Its own trap would take the place of ours.
    if (must_go_on or _READS_STATUS.search(text)) and not re.search(r"\btrap\b", text):
        return options + _FAIL_AT_THE_END
    return options + _STOP


def leans_on_shell_state(script: Script) -> bool:
    """Whether it uses something that checks would disturb."""
    for simple in script.simples:
        if _STATE_COMMANDS.match(" ".join(word.source for word in simple.words)):
            return True
        for part in expansions(simple):
            if isinstance(part, Parameter) and part.name in _STATE_VARIABLES:
                return True
            if isinstance(part, Substitution) and leans_on_shell_state(part.script):
                return True
    return False


def stands_in(original: Script, rewritten: str) -> bool:
    """Whether the rewritten text is sound, and holds all of the original, unchanged and in order."""
    script, doubts = read_script(rewritten, 0, portable=False)
    remaining = _pieces(script)
    return not doubts and all(piece in remaining for piece in _pieces(original))


def _pieces(script: Script) -> Iterator[object]:
    """Keywords, operators and simple commands. A substitution's own pieces follow the command that holds it."""
    statements(script)  # raises if they make no script
    for token in script.outline:
        if not (number := re.fullmatch(r">?c(\d+)", token)):
            yield token
            continue
        simple = script.simples[int(number[1])]
        substitutions = [part for part in expansions(simple) if isinstance(part, Substitution)]
        texts = [word.source for word in simple.words]
        texts += [f"{each.descriptor}{each.operator} {each.target.source}" for each in simple.redirects]
        for substitution in sorted(substitutions, key=lambda each: -len(each.source)):
            texts = [text.replace(substitution.source, "\0") for text in texts]
        yield texts
        for substitution in substitutions:
            yield from _pieces(substitution.script)
