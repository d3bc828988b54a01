"""Commands that start a shell or another command, and those that print an environment."""

import re

from runners.servers.risk.call import Call
from runners.servers.risk.levels import RISKY
from runners.servers.risk.options import Arguments
from runners.servers.risk.secrets import is_secret_variable, seeks_secrets
from runners.servers.risk.values import DATA, TRUSTED, known, steerable

_SHELLS = re.compile(r"(/usr)?(/bin/)?(ba|da)?sh")
_FILTERED = re.compile(r"env *\| *(e?grep|wc)\b")
_UNFILTERED = re.compile(r"env\b(?! *\| *(e?grep +(-i +)?['\"^]*\w\w|wc\b))")
_NAMES_ONLY = re.compile(r"name|jsonpath={\.items(\[[\d*]\]|\.)\.metadata\.name}")


def shell(call: Call, arguments: Arguments) -> None:
    operands = arguments.operands
    if arguments.has("-c") and operands:
        call.run_text(operands[0], operands[1:], portable=not call.argv[0].endswith("bash"))
    elif arguments.has("-n") and operands and not operands[0].startswith("+"):
        call.show(operands[0])
    else:
        _run_input(call)
        call.note(RISKY, "runs a script, whose content is not rated" if operands else "runs its input as a script")


def _run_input(call: Call) -> None:
    script, call.stdin = call.stdin, DATA
    if script != DATA:
        call.run_text(script)


def sudo(call: Call, arguments: Arguments) -> None:
    if not arguments.has("-i", "-s", "--login", "--shell"):
        return
    if not arguments.operands:
        _run_input(call)
        call.note(RISKY, "opens a shell")
    elif any("$" in word or steerable(word) for word in arguments.operands):
        call.note(RISKY, "passes its words through another shell")


def su(call: Call, arguments: Arguments) -> None:
    operands = [word for word in arguments.operands if word != "-"]
    if not all(map(_SHELLS.fullmatch, arguments.values("-s", "--shell"))):
        call.note(RISKY, "runs another program as the shell")
    if arguments.has("-u", "--user"):
        call.output = call.run(operands)
    elif len(operands) > 1 or not arguments.has("-c", "--command"):
        _run_input(call)
        call.note(RISKY, "opens a shell")


def env(call: Call, arguments: Arguments) -> None:
    if all("=" in word for word in arguments.operands):
        _whole_environment(call)


def printenv(call: Call, arguments: Arguments) -> None:
    if not arguments.operands:
        _whole_environment(call)
    elif any(is_secret_variable(name) or steerable(name) for name in arguments.operands):
        call.note(RISKY, "prints a variable that may hold a secret")


def _whole_environment(call: Call) -> None:
    if call.scope.elsewhere or not _FILTERED.search(text := call.shell.notes.text) or _UNFILTERED.search(text):
        call.note(RISKY, "prints the whole environment, which may hold secrets")


def inspect(call: Call, arguments: Arguments) -> None:
    asked = " ".join(arguments.values("-f", "--format"))
    if re.search(r"\bEnv\b", call.shell.notes.text) or re.search(r"\.Config\s*}}", asked) or seeks_secrets(asked):
        call.note(RISKY, "prints a container's environment, which may hold secrets")
    elif re.fullmatch(r"{{ ?\.(State\.Pid|RestartCount|Id|LogPath) ?}}", asked):
        call.output = TRUSTED


def compose_config(call: Call, arguments: Arguments) -> None:
    if not arguments.has("-q", "--quiet", "--services", "--volumes", "--images", "--profiles", "--networks"):
        call.note(RISKY, "prints the configuration with its secrets filled in")


def kubectl_get(call: Call, arguments: Arguments) -> None:
    kinds = [*arguments.operands[:1], *(word for word in arguments.operands if "/" in word), *arguments.values("--raw")]
    secret = any(re.search(r"(?i)(^|[,/])secrets?\b", kind) or not known(kind.split("/")[0]) for kind in kinds)
    formats = set(arguments.values("-o", "--output", "--template", "--raw")) - {"wide", "name"}
    if formats and (secret or arguments.has("-f", "--filename")):
        call.note(RISKY, "prints secrets")
    if len(arguments.values("-o", "--output")) == 1 and _NAMES_ONLY.fullmatch(arguments.values("-o", "--output")[0]):
        call.output = TRUSTED
    if any(not known(path) or re.search(r"/(proxy|exec|attach)\b", path) for path in arguments.values("--raw")):
        call.note(RISKY, "sends a request to a workload")


def names(call: Call, arguments: Arguments) -> None:
    """Lists of containers, whose ids and names hold neither spaces nor a leading dash."""
    formats = arguments.values("--format")
    if formats in (["{{.Names}}"], ["{{.ID}}"]) or (arguments.has("-q", "--quiet") and not formats):
        call.output = TRUSTED
