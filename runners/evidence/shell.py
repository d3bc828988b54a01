"""Runs a configured command so that every part of it counts, and not only the last."""

import re

from runners.evidence.profile import Step
from runners.sandbox.engine import PRIVATE

FAILED_PARTS = f"{PRIVATE}/failed-parts"
READ_FAILED_PARTS = f"cat {FAILED_PARTS}"
# Unlike `set -e`, this lets later parts run after a failure that the base may have too.
NOTE_FAILURES = f": > {FAILED_PARTS}; set -E -o pipefail; trap 'echo $? >> {FAILED_PARTS}' ERR"
# ERR is silent about `a` in `a && b`. DEBUG sees it, but cannot tell it from a condition.
NOTE_EVERY_STATUS = f"trap 'echo $? >> {FAILED_PARTS}' DEBUG"
CONDITION = re.compile(r"\|\||(^|[;&({])\s*(if|while|until|test|which|command|!|\[\[?)\s", re.MULTILINE)
ONE_EXCUSED_COMMAND = re.compile(r"([^;\n]*?)\s*\|\|\s*(?:true|:|exit 0)")


def script(step: Step) -> str:
    if not step.is_configured:
        return f"{step.entry}\n{step.command}".lstrip()
    command = _unexcused(step.command)
    needs_debug = "&&" in command and not CONDITION.search(command)
    return "\n".join([NOTE_FAILURES, NOTE_EVERY_STATUS if needs_debug else "", command])


def hides_a_status(step: Step) -> bool:
    """Whether a part may fail without a trace in the exit statuses."""
    command = _unexcused(step.script or step.command) if step.is_configured else step.script
    is_guarded_chain = "&&" in command and re.search(r"[;\n]", command) and CONDITION.search(command)
    return "||" in (step.script or command) or bool(is_guarded_chain)


def _unexcused(command: str) -> str:
    """Without the `|| true` of a lone command. Among several, it may excuse a mere clean-up."""
    found = ONE_EXCUSED_COMMAND.fullmatch(command.strip())
    return found[1] if found else command.strip()
