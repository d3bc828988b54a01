"""Secrets on command lines, as process lists, histories, crontabs, units and containers show them."""

import re
from collections.abc import Iterator
from functools import lru_cache

from runners.teams.masking import names
from runners.teams.masking.lines import Line, Span
from runners.teams.masking.values import QUOTED, WINDOW, is_key_like, secrets_of

# Between two arguments: a space, the NUL of /proc/PID/cmdline, or the comma of a list.
_GAP = r"""(?:["'],\s*+|[\s\0\ufffd]++)"""
_ARGUMENT = rf"""(?:{QUOTED}|(?:(?!["'`][\s,;)\]]|["'`]$|;\s)[^\s\0\ufffd])++)"""
_VALUE = rf"(?![\"']?-[\w-]{{1,30}}+(?![^\s=\"']))(?!\d{{1,5}}:\d)({_ARGUMENT})"


def _after_user(sign: str) -> str:
    user = rf"[^\s{sign}]{{0,{WINDOW}}}+{sign}"
    return rf"""(?:"{user}([^"]++)"|'{user}([^']++)'|{user}({_ARGUMENT}))"""


def _options(letters: str) -> str:
    return rf"-[{letters}]{_GAP}?{_VALUE}"


def _words(before: str, skipped: int = 0) -> str:
    return rf"(?:{before}){_GAP}(?:[^\s-]\S*+{_GAP}){{{skipped}}}{_VALUE}"


_PROGRAMS = {
    r"mysql[a-z_]{0,12}|mariadb[a-z-]{0,10}|7z[arz]?|unrar|rar|xtrabackup": (
        rf"(?<=')-p([^']++)'|-p(?![\"'],|\d{{1,5}}:\d)({_ARGUMENT})"
    ),
    r"mysqladmin|nmcli": _words("password"),
    r"sshpass": rf"(?:(?<=sshpass.)|(?<=sshpass\", \")|(?<=sshpass\",\")|(?<=-v )){_options('p')}",
    r"redis-[cb][a-z]{2,8}|valkey-cli|keydb-cli": rf"{_options('a')}|{_words('AUTH|auth')}",
    r"mongo[a-z]{0,8}|cqlsh|cypher-shell|rabbitmqadmin|influx|useradd|usermod|mydumper": _options("p"),
    r"login": _options("p"),
    r"ldap[a-z]{3,6}": _options("ws"),
    r"slappasswd": _options("s"),
    r"ipmitool|sqlcmd|bcp|mosquitto_[ps]ub|zip|unzip": _options("P"),
    r"snmp[a-z]{3,8}": _options("cAX"),
    r"ssh-keygen": _options("NP"),
    r"openssl": rf"pass:({_ARGUMENT})|-[kK]{_GAP}{_VALUE}|{_words('passwd -[156]|passwd -apr1')}",
    r"curl|http|etcdctl": rf"(?:-[A-Za-z]{{0,5}}[uUa]{_GAP}?|--(?:proxy-)?(?:user|auth)(?:=|{_GAP})){_after_user(':')}",
    r"smb[a-z]{3,7}|rpcclient": rf"(?:-U{_GAP}?|--user(?:=|{_GAP})){_after_user('%')}",
    r"lftp": rf"-u{_GAP}{_after_user(',')}",
    r"sqlplus|expdp|impdp": r"\w++/([^\s@]++)",
    r"htpasswd": _words(r"-(?=\w{0,4}n)(?=\w{0,4}b)\w++", 1) + "|" + _words(r"-(?=\w{0,4}b)\w++", 2),
    r"rabbitmqctl": _words("add_user|change_password|authenticate_user", 1),
    r"vault": _words("login|unseal"),
    r"grafana|grafana-cli": _words("reset-admin-password"),
    r"xfreerdp": rf"/p:({_ARGUMENT})",
    r"mc alias": _words("set", 3),
    r"wpa_passphrase": _words(r"(?<=wpa_passphrase )\S++"),
}
_NAMES = [family.rpartition(" ")[2] for family in _PROGRAMS]
CUES = (
    *(rf"{name}[\s?\0\"']" for family in _NAMES for name in family.split("|")),
    "-stdin",
    "sudo -s",
    "cryptsetup",
    "kinit",
    r"-u(?:ser(?:name)?)?[\s?\"]",
)
_FAMILIES = [
    (
        re.compile(rf"(?:(?<![\w./-])|(?<=^-)|(?<=bin/)|(?<=\./))(?:{family})(?=[\s\0\ufffd\"'])"),
        re.compile(rf"(?<![\w/.:=-])(?:{options})"),
    )
    for family, options in _PROGRAMS.items()
]
_WORD = re.compile(r"[a-z7][a-z_-]{1,30}")
_NEXT_COMMAND = re.compile(r"\s(?:\|\|?|&&)\s|;\s|$")
_LONG_OPTION = re.compile(rf"(?<![\w.-])--?(?P<name>[A-Za-z][\w.-]{{2,}}+)(?<!\.)(?={_GAP}{_VALUE})")
_READS_A_SECRET = r"(?:chpasswd|passwd|smbpasswd|cryptsetup|kinit|sudo -S|[^|]{0,200}?(?:-stdin|secret create))\b"
_PIPED = re.compile(
    rf"(?:echo|printf|yes)\s++(?:-[ne]++\s++|['\"]%s(?:\\n)?['\"]\s++)?({_ARGUMENT})\s*+\|\s*+(?:sudo\s++)?{_READS_A_SECRET}"
    rf"|(?:chpasswd|-stdin)\s*+<<<\s*+({_ARGUMENT})"
)
_OPTION_ALONE = re.compile(r"--[\w-]++$")
# Whatever the program, a user's name is followed by a password, unless that is a port, a priority or a database.
_AFTER_A_USER = re.compile(
    rf"(?<![\w-])(?:-[uU]|--user|--username){_GAP}[^\s-]\S*+{_GAP}(?:-[A-Za-z]\s\S++\s)?"
    rf"-[pP]{_GAP}(?![\d.:,]++(?!\S)|\w++=\w){_VALUE}"
    rf"|(?<![\w-])--?(?:basic-)?auth(?:=|{_GAP}){_after_user(':')}"
)
_MEANS_OTHER = re.compile(r"journalctl|mysql|mariadb|sudo -u \S++ -p")
_ITEM = re.compile(rf"(?:{QUOTED}),?$")


class Arguments:
    """A command goes on after a backslash, and through the items of a list in YAML or JSON."""

    def __init__(self) -> None:
        self._so_far = ""

    @property
    def is_open(self) -> bool:
        return bool(self._so_far)

    def read(self, line: Line) -> Iterator[Span]:
        is_item = line.starts_item or bool(line.match(_ITEM)) or bool(self._so_far and " " not in line.body)
        goes_on = self._so_far.endswith("\\") or (self._so_far and is_item)
        before = self._so_far.removesuffix("\\") + " " if goes_on else ""
        start = line.body_at if is_item else line.content_at
        command = before + line.text[start : line.body_end]
        shift = start - len(before)
        yield from ((begin + shift, end + shift) for begin, end in _secrets(command) if begin >= len(before))
        is_unfinished = command.endswith("\\") or (is_item and not line.body.endswith(":") and ": " not in line.body)
        is_unfinished = is_unfinished or bool(line.match(_OPTION_ALONE))
        self._so_far = command[-2 * WINDOW :] if is_unfinished else ""


def _secrets(command: str) -> Iterator[Span]:
    for found in _LONG_OPTION.finditer(command):
        name, value = found["name"], found[2]
        is_help = value == name.upper().replace("-", "_")
        is_mysql = found[0].startswith("-p") and not name.startswith("pass")  # as in -pMySecret
        is_secret = names.is_secret(name) or (names.may_be_secret(name) and is_key_like(value))
        if is_secret and not (is_help or is_mysql):
            yield from secrets_of(found)
    for found in _PIPED.finditer(command) if "|" in command or "<<<" in command else ():
        yield from secrets_of(found)
    if not _MEANS_OTHER.search(command):
        for found in _AFTER_A_USER.finditer(command):
            yield from secrets_of(found)
    words = set(_WORD.findall(command))
    for family in set().union(*map(_families_of, words)):
        program, options = _FAMILIES[family]
        yield from _of_program(command, program, options)


@lru_cache(4096)
def _families_of(word: str) -> list[int]:
    return [number for number, family in enumerate(_NAMES) if re.search(family, word)]


def _of_program(command: str, program: re.Pattern[str], options: re.Pattern[str]) -> Iterator[Span]:
    at = 0
    while called := program.search(command, at):
        following = _NEXT_COMMAND.search(command, called.end())
        assert following  # it also matches the end
        at = following.end()
        for found in options.finditer(command, called.end(), following.start()):
            yield from secrets_of(found)
