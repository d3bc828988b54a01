"""Tools that search or filter text, which matter when they reach for secrets."""

import re
from collections.abc import Callable, Sequence
from itertools import dropwhile, pairwise

from runners.risk import secrets, tables
from runners.risk.call import Call
from runners.risk.levels import RISKY
from runners.risk.options import Arguments
from runners.risk.values import DATA, NAME, ROWS, STAR, TO_GLOB, TRUSTED, known, may_be_several, steerable

_RECURSIVE_TOOLS = ("rg", "rgrep", "ag", "ack", "git")
_RECURSIVE = ("-r", "-R", "-d", "--recursive", "--dereference-recursive", "--directories")
_PLAIN = {"-c", "-l", "-L", "-r", "-R", "-v", "-i", "-w", "-x", "-e", "-E", "-F", "-P", "-Z", "-z", "-s", "-I"}
_WHOLE_LINES = {"-i", "-w", "-x", "-e", "-E", "-F", "-n", "-H", "-h", "-s", "-r", "-R", "-m", "--color"}
_NAMES_ONLY = ("-l", "-L", "-c", "-q", "--files-with-matches", "--files-without-match", "--count", "--quiet", "--files")
# Logs and login settings speak of passwords without holding any.
_ABOUT_PASSWORDS = re.compile(r"\blogs?\b|sshd?_config|pam\.d|login\.defs|pg_hba|/etc/security|/doc/")
_PRINTS_SETTINGS = re.compile(r"\b(inspect|describe|env|printenv|ps|config|cat|strings|show|yaml|json|nginx -T)\b")
_ENVIRONMENT = re.compile(r"(?i)\benv(ironment)?\b")
_WHOLE_RECORD = re.compile(
    r"\b(Env|Config|ContainerConfig|Spec|TaskTemplate|ContainerSpec|info|config|runtimeSpec|process|pm2_env)\b(?!\.\w)"
    r"|\.\.|(?<![\w\])])\.(?![\w\[])|\b(del|to_entries)\b"
    r"|(?<![\w\])])\.\[\d*\](?! ?[.|])|\$(?![\w.])"
)
_REORDERS = re.compile(r"(sort|uniq)( -[cfnru]+)*")
_GREP_OPTION = re.compile(r"-(?!$)[cEFinqw]*(m\d*|(?P<side>[ABC])?(?P<lines>\d{0,9}))|-e|--colou?r(=\w+)?")
# Lines of context. A field's own lines follow it, and an environment may lie just before it.
_MOST_BEFORE = 5
_MOST_AFTER = 29


def grep(call: Call, arguments: Arguments) -> None:
    patterns = arguments.values("-e", "--regexp")
    files = arguments.operands
    if not patterns and not arguments.has("-f", "--file", "--files"):
        patterns = files[:1]
        files = files[1:]
        if patterns and may_be_several(patterns[0]) and "/" in patterns[0]:
            call.show(patterns[0])  # it may be several words, of which the later ones are files
    recursive = call.argv[0].rpartition("/")[2] in _RECURSIVE_TOOLS or arguments.has(*_RECURSIVE)
    if recursive and not files:
        files = ["."]
    if arguments.has(*_NAMES_ONLY):
        call.find([*files, *(f"{path}/{STAR}" for path in files if recursive)])
        for path in files:
            note = call.show if secrets.is_secret(path) and known(path) else call.mention
            note(path)
    else:
        _shown_lines(call, arguments, patterns, files, recursive)
    if arguments.names <= _PLAIN:
        call.output = _grep_output(call, arguments, files)


def _shown_lines(call: Call, arguments: Arguments, patterns: list[str], files: list[str], recursive: bool) -> None:
    """A search of many files for a particular word is a read. One that could print a key or a hash is not."""
    inverted = arguments.has("-v", "--invert-match")
    sweeping = inverted or arguments.has("-f", "--file", "-z") or any(map(_broad, patterns))
    wanted = arguments.values("--include", "-g", "--glob")
    for name in wanted:
        call.show(name.translate(TO_GLOB))
    is_harmless = arguments.names <= _WHOLE_LINES and all(map(secrets.names_harmless, patterns))
    for path in files:
        if is_harmless and all(map(secrets.is_settings, call.resolve(path))):
            continue
        if not is_harmless and any(map(secrets.is_settings_folder, call.resolve(path.removesuffix(STAR)))):
            call.note(RISKY, "searches settings that hold secrets")
        if sweeping and recursive and not wanted:
            call.show_tree(path)
        else:
            call.show(path if sweeping else path.removesuffix(f"/{STAR}"))
    seeks_environment = not files and any(map(_ENVIRONMENT.search, patterns))
    if inverted or not (seeks_environment or any(map(secrets.seeks_secrets, patterns))):
        return
    if files:
        exposed = not all(map(_ABOUT_PASSWORDS.search, files))
    else:
        pipelines = [line for line in re.split(r"[;&\n]", call.shell.notes.text) if "|" in line]
        exposed = any(_PRINTS_SETTINGS.search(line) and not _ABOUT_PASSWORDS.search(line) for line in pipelines)
    if exposed:
        call.note(RISKY, "searches for secrets")


def _grep_output(call: Call, arguments: Arguments, files: list[str]) -> str:
    if arguments.has("-c"):
        return TRUSTED if len(files) <= 1 and not steerable("".join(files)) and not arguments.has("-r", "-R") else DATA
    if arguments.has("-l", "-L"):
        return NAME if files and all(path.startswith(("/", ".", NAME)) for path in files) else DATA
    return call.stdin if not files and call.stdin in (NAME, TRUSTED, ROWS) else DATA


def _broad(pattern: str) -> bool:
    """Whether the pattern could match the lines of a key or a password file."""
    choices = pattern.split("|")
    literals = [re.sub(r"\[[^\]]*\]?|^\.+", "", choice) for choice in choices]
    return "root" in choices or not all(re.search(r"[\w\x01 .-]{3}", literal) for literal in literals)


def names_fields(query: str) -> bool:
    """Whether a jq program or a Go template picks fields, none of which contains an environment."""
    return bool(re.search(r"[.{] ?[A-Za-z]", query)) and not _WHOLE_RECORD.search(query)


def is_narrowed(call: Call, picks_fields: Callable[[str], bool] = names_fields, by_name: bool = False) -> bool:
    """Whether the pipeline keeps only a count, the names of variables, or a named part of the command's output.

    `by_name` is for a list of variables, where any word but a harmless variable's name may find a secret.
    """
    stages = dropwhile(lambda words: _REORDERS.fullmatch(" ".join(words)), call.shell.notes.filters)
    narrows = _narrows(next(stages, ()) or [""], picks_fields, by_name)
    if narrows:
        call.shell.notes.narrowed = " ".join(call.argv)
    return narrows


def _narrows(stage: Sequence[str], picks_fields: Callable[[str], bool], by_name: bool) -> bool:
    name, *words = stage
    asked = [word for word in words if not word.startswith("-")]
    if any(secrets.seeks_secrets(word) or re.search(r"(?i)\benv|\$[\w({]|`", word) for word in asked):
        return False
    if name in ("grep", "egrep", "fgrep"):
        return _grep_narrows(words, by_name)
    if name in ("jq", "yq"):
        programs = [word for word in asked if word not in ("e", "eval")]
        return len(programs) == 1 and picks_fields(programs[0])
    return (name == "wc" and "--" not in "".join(words)) or (name == "cut" and "".join(words) == "-d=-f1")


def _grep_narrows(words: list[str], by_name: bool) -> bool:
    """Every word must be a plain option or a harmless name."""
    patterns = []
    has_context = False
    for before, word in pairwise(["", *words]):
        option = _GREP_OPTION.fullmatch(before + word if word.isdigit() else word)
        if not option or before == "-e":
            patterns.append(word)
        elif option["lines"]:
            has_context = True
            if int(option["lines"]) > (_MOST_AFTER if option["side"] == "A" else _MOST_BEFORE):
                return False
    if has_context and (by_name or tables.patterns("secrets")["near_environment"].search(" ".join(patterns))):
        return False
    kind = "harmless_setting" if by_name else "harmless_field"
    return bool(patterns) and all(secrets.names_harmless(pattern, kind) for pattern in patterns)


def line_filter(call: Call, arguments: Arguments) -> None:
    """`sort`, `head` and their like pass on whole lines, so what is known of the input holds for the output."""
    cuts_lines = arguments.has("-c", "--bytes", "--count") or any(word.startswith("--") for word in call.argv)
    if not arguments.operands and not cuts_lines and call.stdin in (NAME, TRUSTED, ROWS):
        call.output = call.stdin


def numbers(call: Call, arguments: Arguments) -> None:
    """`seq` and `expr` print numbers when they are given only numbers."""
    if all(re.fullmatch(r"-w|[\d\x01]+|[+*/%-]", word) for word in call.argv[1:]):
        call.output = TRUSTED


def tr(call: Call, arguments: Arguments) -> None:
    if re.fullmatch(r"-(dc|cd|c -d|d -c) (0-9|\[:digit:\])", " ".join(call.argv[1:])):
        call.output = TRUSTED


def cut(call: Call, arguments: Arguments) -> None:
    if re.fullmatch(r"(-d:-f1|-f1-d:)/etc/(passwd|group)", "".join(call.argv[1:])):
        call.output = TRUSTED
    if (call.stdin, "".join(call.argv[1:])) in ((ROWS, "-d -f1"), (ROWS, "-f1-d "), (TRUSTED, "-d/-f2")):
        call.output = TRUSTED


def wc(call: Call, arguments: Arguments) -> None:
    if not arguments.operands and not arguments.has("--files0-from"):
        call.output = TRUSTED


def jq(call: Call, arguments: Arguments) -> None:
    program = arguments.first_operand
    if re.search(r"(?<![.\w\"])env\b|\$ENV\b", program) or secrets.seeks_secrets(program.replace("secretName", "")):
        call.note(RISKY, "prints values that may be secrets")
