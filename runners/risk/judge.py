"""Rates one simple command by what the tables say about its program."""

import re
from collections.abc import Callable
from functools import lru_cache

from runners.risk import access, paths
from runners.risk.call import Call
from runners.risk.catalog import Effect, Tool, catalog, find
from runners.risk.guess import DELETING_VERB, guess
from runners.risk.levels import DESTRUCTIVE, READ, RISKY
from runners.risk.options import Arguments, parse
from runners.risk.readers import RAW_READERS, READERS, code, sql
from runners.risk.scope import Scope
from runners.risk.values import DATA, NAME, TRUSTED, WORDS, known, may_be_several, shown, steerable

_TRUE = ("", "true", "client", "server")
_ASSIGNMENT = re.compile(r"[^=/]+=")


def program_name(word: str) -> str:
    """The word without its folder, if that is one of the system's."""
    folder, _, name = word.rpartition("/")
    return name if paths.is_program_folder(folder) else word


def judge(call: Call) -> None:
    program, *words = call.argv
    folder, _, name = program.rpartition("/")
    if folder == "/etc/init.d":
        call.run(["service", name, *words])
        return
    tool = _lookup(name) if known(name) else None
    if tool is None:
        call.note(RISKY, "is not a known program" if known(name) else "runs a program whose name is unknown")
        guess(call, words)
        return
    if len(words) != 1 or words[0] not in ("--help", "--version", *tool.alone):
        if tool.reader in RAW_READERS:
            RAW_READERS[tool.reader](call)
        else:
            _apply(call, parse(tool, words))
    if program_name(program) != name:
        call.note(RISKY, "runs a program from outside the system's folders")


@lru_cache(maxsize=2048)
def _lookup(name: str) -> Tool | None:
    return find(catalog(), name)


def _apply(call: Call, arguments: Arguments) -> None:
    tool = arguments.tool
    if tool.helps and call.argv[-1] == "--help" and not arguments.operands and len(arguments.options) == 1:
        return
    if tool.elsewhere:
        call.scope = Scope(elsewhere=True)
    modes = set() if arguments.doubt else _modes(arguments)
    for _, option, value in arguments.options:
        if option.effect and "dry" not in modes:
            call.note(*option.effect)
        if option.role:
            ROLES[option.role](call, value)
    if not modes:
        if tool.reader:
            READERS[tool.reader](call, arguments)
        call.note(*_effect(arguments))
        _operands(call, arguments)
    if tool.prints:
        call.output = {"trusted": TRUSTED, "name": NAME, "nothing": ""}[tool.prints]
    if any(name.startswith(("--h", "--v", "--u")) for name in arguments.names):
        call.output = DATA  # perhaps the text of --help, --version or --usage
    if arguments.doubt:
        call.note(RISKY, arguments.doubt)
    for word in arguments.operands[:2]:
        if tool.verbs and DELETING_VERB.fullmatch(word):
            call.note(DESTRUCTIVE, f"uses {shown(word, 30)}, which suggests that it deletes data")
    if call.level is not READ and not _modes(arguments) and not arguments.has(*tool.spared_by.split()):
        _note_access(call, arguments)


def _note_access(call: Call, arguments: Arguments) -> None:
    """What a tool that changes something does to the ways into the server, and whether it stops the server."""
    tool = arguments.tool
    text = " ".join(arguments.operands)[:1000]
    if tool.reboots and re.fullmatch(tool.reboots, text) and not call.scope.elsewhere:
        call.shell.notes.reboots = True
    for way in (way for way, pattern in tool.access.items() if re.fullmatch(pattern, text, re.DOTALL)):
        if way in NAMED:
            for word in [*arguments.operands, *(value for _, _, value in arguments.options if value)]:
                NAMED[way](call, word)
        else:
            call.change_access([way])


def _modes(arguments: Arguments) -> set[str]:
    """The ways in which the options hold the tool back. `--dry-run=none` takes an earlier `--dry-run` back."""
    given = [(option, value) for _, option, value in arguments.options if option.mode]
    if any(option.takes != "=" and value not in _TRUE for option, value in given):
        return set()
    return {option.mode for option, _ in given}


def _effect(arguments: Arguments) -> Effect:
    """The first pattern that fits the operands decides, in place of the tool's usual level."""
    tool = arguments.tool
    text = " ".join(arguments.operands)
    fitting = (effect for pattern, effect in tool.match if re.fullmatch(pattern, text[:1000], re.DOTALL))
    effect = next(fitting, tool.effect)
    return max(effect, tool.effect) if WORDS in text or len(text) > 1000 else effect


def _operands(call: Call, arguments: Arguments) -> None:
    """Gives each operand its role. The last role goes to all further operands."""
    roles = arguments.tool.operands
    if not roles:
        return
    for at, operand in enumerate(arguments.operands):
        role = roles[min(at, len(roles) - 1)]
        if role in ("COMMAND", "LINE"):
            _run_rest(call, arguments.operands[at:], role)
            return
        ROLES[role](call, operand)
        if at < len(roles) - 1 and may_be_several(operand):
            _spill(call, operand, roles[-1])


def _spill(call: Call, operand: str, last_role: str) -> None:
    """A glob or a split value may be several operands, of which the later ones get other roles."""
    if last_role in ("COMMAND", "LINE"):
        call.note(RISKY, "has a word of unknown value before the command that it runs")
    else:
        ROLES[last_role](call, operand)


def _run_rest(call: Call, words: list[str], role: str) -> None:
    words = words[1:] if words[0] == "--" else words
    if role == "LINE":
        call.run_text(" ".join(words))
        return
    while words and _ASSIGNMENT.match(words[0]):
        _export(call, words[0])
        words = words[1:]
    call.output = call.run(words)


def _export(call: Call, assignment: str) -> None:
    name, _, value = assignment.partition("=")
    call.assign(name, (value,), exported=True, surely=False)
    if WORDS in value:
        call.note(RISKY, "has a word of unknown value before the command that it runs")


def _enter(call: Call, folder: str) -> None:
    call.scope = call.scope.subshell()
    call.scope.set("PWD", tuple(call.resolve(folder)) or (NAME,))


def _create(call: Call, path: str) -> None:
    call.alter(path)
    if any(map(paths.is_switch, call.resolve(path))):
        call.note(RISKY, f"creates {shown(path, 40)}, whose presence can change how the system behaves")
    elif steerable(path):
        call.note(RISKY, "changes files whose names are unknown")


def _create_folder(call: Call, path: str) -> None:
    if any(map(paths.is_switch_folder, call.resolve(path))):
        _create(call, path)


def _write(call: Call, path: str) -> None:
    if path != "-":
        call.overwrite(path)


def _settings(call: Call, path: str) -> None:
    if not all(re.fullmatch(r"(/etc|/usr|(~|/root)/\.\w+)/[\w./@-]+", resolved) for resolved in call.resolve(path)):
        call.note(RISKY, f"takes settings from {shown(path, 40)}, which can make it write files or run programs")


NAMED: dict[str, Callable[[Call, str], None]] = {
    "PATH": lambda call, path: call.alter(path, deep=True),
    "SERVICE": lambda call, name: call.change_access(access.of_service(name)),
    "INSTALLED": lambda call, package: call.change_access(access.of_installing(package)),
    "REMOVED": lambda call, package: call.change_access(access.of_removing(package)),
}

ROLES: dict[str, Callable[[Call, str], object]] = {
    "ANY": lambda call, word: None,
    "NONE": lambda call, word: call.note(RISKY, "changes a setting or writes a file when it is given this operand"),
    "NAME": Call.mention,
    "SHOW": Call.show,
    "CREATE": _create,
    "CREATE_FOLDER": _create_folder,
    "WRITE": _write,
    "EDIT": Call.edit,
    "EMPTY": Call.empty,
    "DELETE": lambda call, path: call.endanger(path, "deletes"),
    "DEVICE": Call.erase_device,
    "SETTINGS": _settings,
    "FOLDER": _enter,
    "EXPORT": _export,
    "SHELL": Call.run_text,
    "ARGUMENTS": code.rate_task,
    "CODE": code.rate_code,
    "PSQL": sql.rate_postgres,
    "MYSQL": sql.rate_mysql,
    "SQLITE": sql.rate_sqlite,
}
