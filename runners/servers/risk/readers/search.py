"""Tools that search or filter text, which matter when they reach for secrets."""

import re

from runners.servers.risk import secrets
from runners.servers.risk.call import Call
from runners.servers.risk.levels import RISKY
from runners.servers.risk.options import Arguments
from runners.servers.risk.values import NAME, TO_GLOB, TRUSTED

_RECURSIVE_TOOLS = ("rg", "rgrep", "ag", "ack")
_NAMES_ONLY = ("-l", "-L", "-c", "-q", "--files-with-matches", "--files-without-match", "--count", "--quiet", "--files")
# Logs and login settings speak of passwords without holding any.
_ABOUT_PASSWORDS = re.compile(r"\blogs?\b|journalctl|dmesg|ssh|pam\.d|login\.defs|pg_hba|chage|kubectl get|--help|man ")


def grep(call: Call, arguments: Arguments) -> None:
    patterns, files = arguments.values("-e", "--regexp"), arguments.operands
    if not patterns and not arguments.has("-f", "--file", "--files"):
        patterns, files = files[:1], files[1:]
        if patterns and re.search("[\x04-\x07]", patterns[0]) and "/" in patterns[0]:
            call.show(patterns[0])  # it may be several words, of which the later ones are files
    recursive = call.argv[0] in _RECURSIVE_TOOLS or arguments.has("-r", "-R", "--recursive", "-d", "--directories")
    recursive |= arguments.has("--dereference-recursive")
    shows_lines = not arguments.has(*_NAMES_ONLY)
    wanted = arguments.values("--include", "-g", "--glob")
    sweeping = (
        shows_lines and not wanted and (arguments.has("-v", "--invert-match", "-f") or any(map(_broad, patterns)))
    )
    for path in files or ["."] * recursive:
        if recursive and sweeping:
            call.show_tree(path)
        elif shows_lines or secrets.is_secret(path):
            call.show(path)
        if recursive and shows_lines and path.rstrip("/") == "/etc/ssh" and any("KEY" in text for text in patterns):
            call.show_tree(path)
    for name in wanted if shows_lines else ():
        call.show(name.translate(TO_GLOB))
    if shows_lines and not arguments.has("-v") and any(map(secrets.seeks_secrets, patterns)):
        if not _ABOUT_PASSWORDS.search(call.shell.notes.text):
            call.note(RISKY, "searches for secrets")
    if not files and not recursive:
        if arguments.has("-c", "--count"):
            call.output = TRUSTED
        elif call.stdin in (NAME, TRUSTED) and {name for name, _, _ in arguments.options} <= {"-v", "-i", "-E", "-e"}:
            call.output = call.stdin
    elif arguments.has("-c") and len(files) == 1 and not recursive and not re.search("[\x02-\x07]", files[0]):
        call.output = TRUSTED if len(arguments.options) <= 2 and not arguments.has("-H") else call.output
    elif arguments.has("-l", "-L") and files and all(path.startswith(("/", ".", NAME)) for path in files):
        call.output = NAME
    for path in files if not shows_lines else ():
        call.mention(path)


def _broad(pattern: str) -> bool:
    """Whether the pattern could match the lines of a key or a password file."""
    choices = pattern.split("|")
    return "root" in choices or not all(re.search(r"[\w\x01 .-]{3}", re.sub(r"\[.*?\]|^\.+", "", c)) for c in choices)


def line_filter(call: Call, arguments: Arguments) -> None:
    """`sort`, `head` and their like pass on whole lines, so what is known of the input holds for the output."""
    cuts_lines = arguments.has("-c", "--bytes", "--count") or any(word.startswith("--") for word in call.argv)
    if not arguments.operands and not cuts_lines and call.stdin in (NAME, TRUSTED):
        call.output = call.stdin


def seq(call: Call, arguments: Arguments) -> None:
    if all(re.fullmatch(r"-w|[\d\x01]+", word) for word in call.argv[1:]):
        call.output = TRUSTED


def wc(call: Call, arguments: Arguments) -> None:
    if not arguments.operands and not arguments.has("--files0-from"):
        call.output = TRUSTED


def jq(call: Call, arguments: Arguments) -> None:
    program = "".join(arguments.operands[:1])
    if re.search(r"(?<![.\w\"])env\b|\$ENV\b", program) or secrets.seeks_secrets(program.replace("secretName", "")):
        call.note(RISKY, "prints values that may be secrets")
