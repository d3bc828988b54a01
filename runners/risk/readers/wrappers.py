"""Commands that start a shell or another command, and those that print an environment."""

import re
from itertools import dropwhile

from runners.risk.call import Call
from runners.risk.levels import RISKY
from runners.risk.options import Arguments
from runners.risk.readers.search import is_narrowed, names_fields
from runners.risk.secrets import is_secret_variable, seeks_secrets
from runners.risk.values import DATA, ROWS, TRUSTED, known, steerable

_BLOCK = re.compile(r"({{-? ?(?:range|with) [^}]{0,200}}})(.{0,500}?{{-? ?end)")
_NO_CONTAINERS = {"ls", "cat", "head", "tail", "grep", "ps", "df", "du", "free", "ss", "stat", "sh", "printenv"}
_WITH_SETTINGS = re.compile(
    r"(alpha |beta )?(compute (instances|instance-templates|project-info|vpn-tunnels)|container clusters|run|functions"
    r"|builds|app|scheduler|composer)\b"
)
_PLAIN_FIELDS = re.compile(r"(?i)(?!.*(metadata|env|secret|spec|auth|properties|config\b))\w+(\[.*\])?\(\w.*")
_SHELLS = re.compile(r"(/usr)?(/bin/)?(ba|da)?sh")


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
    script = call.stdin
    call.stdin = DATA
    if script != DATA:
        call.run_text(script)


def sudo(call: Call, arguments: Arguments) -> None:
    if arguments.has("-e", "--edit"):
        for path in arguments.operands:
            call.alter(path)
    if not arguments.has("-i", "-s", "--login", "--shell"):
        _note_sudo_call(call, arguments)
        return
    if not arguments.operands:
        _run_input(call)
        call.note(RISKY, "opens a shell")
    elif any("$" in word or steerable(word) for word in arguments.operands):
        call.note(RISKY, "passes its words through another shell")


def _note_sudo_call(call: Call, arguments: Arguments) -> None:
    options = [word for user in arguments.values("-u", "--user") for word in ("-u", user)]
    options += [word for group in arguments.values("-g", "--group") for word in ("-g", group)]
    words = list(dropwhile(lambda word: "=" in word, arguments.operands))
    if words and all(map(known, call.argv)) and not call.scope.elsewhere and not arguments.doubt:
        call.shell.notes.sudo_calls.append((options, words))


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
        environment(call, arguments)


def printenv(call: Call, arguments: Arguments) -> None:
    if not arguments.operands:
        environment(call, arguments)
    elif any(is_secret_variable(name) or steerable(name) for name in arguments.operands):
        call.note(RISKY, "prints a variable that may hold a secret")


def environment(call: Call, arguments: Arguments) -> None:
    if not is_narrowed(call, by_name=True):
        call.note(RISKY, "prints a whole environment, which may hold secrets")


def settings(call: Call, arguments: Arguments) -> None:
    if not is_narrowed(call):
        call.note(RISKY, "prints settings that may hold secrets")


def unit_properties(call: Call, arguments: Arguments) -> None:
    if re.search(r"\bEnvironment\b|SetCredential", " ".join(arguments.values("-p", "-P", "--property"))):
        environment(call, arguments)


def inspect(call: Call, arguments: Arguments) -> None:
    asked = " ".join(arguments.values("-f", "--format"))
    # Within `range` or `with`, a dot by itself is the field that was picked.
    fields = _BLOCK.sub(lambda block: block[1] + re.sub(r"\. ?}}", "}}", block[2]), asked)
    is_other_object = set(arguments.values("--type")) & {"network", "volume", "node"}
    if seeks_secrets(asked) or not (names_fields(fields) or is_other_object or is_narrowed(call)):
        call.note(RISKY, "prints an environment, which may hold secrets; pick other fields with --format")
    elif re.fullmatch(r"{{ ?\.(State\.Pid|RestartCount|Id|LogPath) ?}}", asked):
        call.output = TRUSTED


def container(call: Call, arguments: Arguments) -> None:
    """If `docker exec $(...) ls /app` finds no container, it fails for lack of one named `ls`."""
    if call.shell.notes.proviso and arguments.first_operand in _NO_CONTAINERS:
        arguments.operands.clear()


def compose_config(call: Call, arguments: Arguments) -> None:
    if not arguments.has("-q", "--quiet", "--services", "--volumes", "--images", "--profiles", "--networks"):
        call.note(RISKY, "prints the configuration with its secrets filled in")


def fleet(call: Call, arguments: Arguments) -> None:
    call.shell.notes.fans_out = " ".join(call.argv)


def gcloud(call: Call, arguments: Arguments) -> None:
    """Some resources carry an environment or a start-up script, which their usual table leaves out."""
    formats = arguments.values("--format")
    if _WITH_SETTINGS.match(" ".join(arguments.operands)) and (formats or "describe" in arguments.operands):
        are_fields = formats and all(map(_PLAIN_FIELDS.fullmatch, formats))
        if not are_fields:
            settings(call, arguments)


def priority(call: Call, arguments: Arguments) -> None:
    """`taskset`, `chrt` and `ionice` report on a process when they get its id and no new setting."""
    if arguments.has("-p", "--pid") and not re.fullmatch(r"(-[ac] )*(-[ac]*p|--pid) \d+", " ".join(call.argv[1:])):
        call.note(RISKY, "can change a running process")


def names(call: Call, arguments: Arguments) -> None:
    """Lists of containers, whose ids and names hold neither spaces nor a leading dash."""
    formats = arguments.values("--format")
    if formats in (["{{.Names}}"], ["{{.ID}}"]) or (arguments.has("-q", "--quiet") and not formats):
        call.output = TRUSTED
    elif not formats:
        call.output = ROWS
