"""Tools that copy, move, pack or overwrite files, where the operands decide what is lost."""

import posixpath
import re
from collections import deque
from itertools import pairwise

from runners.risk import paths
from runners.risk.call import Call
from runners.risk.levels import DESTRUCTIVE, RISKY
from runners.risk.options import Arguments
from runners.risk.values import DATA, NAME, TRUSTED, WORDS, known, may_be_option

_NOTHING = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_REMOTE = re.compile(r"[^/]+:")
_COUNTER = re.compile(r"/(proc/sys|sys/(class|fs|block|kernel))/[\w./:-]+|(/var)?/run/[\w./-]+\.pid")


def cat(call: Call, arguments: Arguments) -> None:
    if len(call.argv) == 1:
        call.output = call.stdin
    elif len(call.argv) == 2 and _COUNTER.fullmatch(call.argv[1]) and ".." not in call.argv[1]:
        call.output = TRUSTED


def stat(call: Call, arguments: Arguments) -> None:
    formats = arguments.values("-c", "--format", "--printf")
    if formats and all(re.fullmatch(r"%[sXYZWaugihbB]", text) for text in formats):
        call.output = TRUSTED


def diff(call: Call, arguments: Arguments) -> None:
    deep = arguments.has("-r", "--recursive") and not arguments.has("-q", "--brief")
    show = call.show_tree if deep else call.show
    for path in arguments.operands:
        show(path)


def tee(call: Call, arguments: Arguments) -> None:
    for path in arguments.operands:
        if path == "/dev/fd/63":  # a process substitution, which is rated by itself
            continue
        if arguments.has("-a", "--append"):
            call.append(path)
        elif not call.stdin.strip() or any(map(paths.is_vital_file, call.resolve(path))):
            call.empty(path)
        else:
            call.overwrite(path)


def _transfers(arguments: Arguments) -> list[tuple[str, str]]:
    """Each source, and the path that it ends up at."""
    operands = arguments.operands
    folders = arguments.values("-t", "--target-directory")
    if not folders and len(operands) == 2 and not operands[1].endswith(("/", "/.")) and operands[1] != ".":
        return [(operands[0], operands[1])]
    sources = operands if folders else operands[:-1]
    folder = folders[-1] if folders else "".join(operands[-1:])
    return [(source, posixpath.join(folder, posixpath.basename(source.rstrip("/")))) for source in sources]


def place(call: Call, arguments: Arguments) -> None:
    """Files or whole folders are copied, moved or linked to the last operand, which may be a folder."""
    for source, target in _transfers(arguments):
        name = posixpath.basename(source.rstrip("/"))
        if name and not _REMOTE.match(target):
            # `cp notes ~` leaves the rest of the folder alone, and `mv ssh.old /etc/ssh` replaces it.
            is_namesake = bool(re.match(rf"{re.escape(posixpath.basename(target))}\b", name))
            call.alter(target, deep=is_namesake or arguments.has("-T", "--no-target-directory"))
            if not is_namesake or target in arguments.operands:
                call.alter(f"{target}/{name}", deep=True)


def copy(call: Call, arguments: Arguments) -> None:
    if call.argv[0].endswith("install") and arguments.has("-d", "--directory"):
        for folder in arguments.operands:
            call.alter(folder, deep=True)
        return
    place(call, arguments)
    for source, target in _transfers(arguments):
        if source in _NOTHING:
            call.empty(target)
        elif re.fullmatch(r".*\.(bak|orig|old|backup|save)\b[^/]*|/var/backups/.*", target):
            call.edit(target)
        else:
            call.overwrite(target)
        is_bare = [source, target] == list(arguments.operands) and not arguments.has("-T", "--no-target-directory")
        if is_bare or posixpath.basename(source.rstrip("/")) == ".":
            call.may_edit_within(target, source)


def move(call: Call, arguments: Arguments) -> None:
    for source, target in _transfers(arguments):
        call.endanger(source, "moves away")
        call.alter(source, deep=True)
        if any(map(paths.is_database_file, call.resolve(source))):
            call.note(DESTRUCTIVE, "takes away files that a database needs")
        if target.startswith("/dev/null"):
            call.note(DESTRUCTIVE, "throws files away")
    copy(call, arguments)


def rsync(call: Call, arguments: Arguments) -> None:
    # A source that ends in a slash stands for what it holds.
    sources = [re.sub("/$", "/.", source) for source in arguments.operands[:-1]]
    place(call, Arguments(arguments.tool, operands=[*sources, *arguments.operands[-1:]]))
    if arguments.operands and any(name.startswith("--del") for name in arguments.names):
        call.endanger(arguments.operands[-1], "deletes from")


def restore(call: Call, arguments: Arguments) -> None:
    folders = [folder for target in arguments.values("-t", "--target") for folder in call.resolve(target)]
    if not all(re.match(r"/(var/)?tmp/|.*restore", folder) for folder in folders):
        call.note(DESTRUCTIVE, "overwrites files with those of a backup")


def permissions(call: Call, arguments: Arguments) -> None:
    recursive = arguments.has("-R", "--recursive")
    locks = re.fullmatch(r"0+|[augo]*(-[rwx]+|=)", arguments.first_operand)
    for path in arguments.operands:
        call.alter(path, deep=True)
        resolved = call.resolve(path)
        if {"~", "/opt", "/srv"} & set(resolved) or any(map(paths.is_vital_file, resolved)):
            continue
        if recursive or locks or any(re.fullmatch("/(\\w+/)*\x05", each) for each in resolved):
            call.endanger(path, "changes who may use all of")
    if re.fullmatch(r"0+|(a|ugo)(-rwx|=)", arguments.first_operand):
        call.note(DESTRUCTIVE, "takes away all access")


def dd(call: Call, arguments: Arguments) -> None:
    settings = dict(operand.partition("=")[::2] for operand in arguments.operands)
    if not all(map(known, settings)) or any(map(may_be_option, arguments.operands)):
        call.note(RISKY, "has an operand of unknown value")
    target = settings.get("of", "")
    if target != "/dev/null":
        call.show(settings.get("if", ""))
    if re.fullmatch(r"/(var/)?tmp/[\w.-]+|/swap[\w.]*", target):
        call.overwrite(target)
    else:
        call.empty(target)


def compress(call: Call, arguments: Arguments) -> None:
    if arguments.has("-c", "--stdout", "--to-stdout") or not arguments.operands:
        for path in arguments.operands:
            call.show(path)
    else:
        call.note(RISKY, "replaces files with their packed or unpacked form")
        for path in arguments.operands:
            call.alter(path)


def unzip(call: Call, arguments: Arguments) -> None:
    if not arguments.has("-p", "-c"):
        call.note(RISKY, "unpacks files over what is there")
        for option, folder in pairwise(call.argv):
            if option == "-d":
                _unpack(call, folder, [])
    for member in arguments.operands[1:]:
        call.show(member)


_TAR_CLUSTER = re.compile(r"-([tdxcOvzjJZaphPlk]*)(?:([fC])(.*))?")
_TAR_OPTIONS = re.compile(
    r"--(list|diff|compare|create|extract|to-stdout|verbose|gzip|gunzip|bzip2|xz|zstd|lzma|auto-compress|wildcards"
    r"|no-anchored|numeric-owner|full-time|totals|utc|(exclude|strip-components|directory)=.*)"
)
_GENERAL_FOLDER = re.compile(r"/\w*|~[^/]*|/(home|usr)/[^/]+")
_TAR_MODES = {"--list": "t", "--diff": "d", "--compare": "d", "--create": "c", "--extract": "x", "--to-stdout": "O"}


def _with_dashes(words: deque[str]) -> deque[str]:
    """tar takes its first word as options even without a dash, and their values from the words after it."""
    options: deque[str] = deque()
    if words and not words[0].startswith("-"):
        for letter in words.popleft():
            options.append(f"-{letter}")
            if letter in "fC" and words:
                options.append(words.popleft())
    return options + words


def tar(call: Call) -> None:
    words = _with_dashes(deque(call.argv[1:]))
    modes = ""
    archive = "-"
    folder = "."
    members = []
    while words:
        word = words.popleft()
        if word in ("--remove-files", "--delete", "--recursive-unlink"):
            call.note(DESTRUCTIVE, "deletes files")
        elif word.startswith("--file="):
            archive = word.removeprefix("--file=")
        elif _TAR_OPTIONS.fullmatch(word) and not may_be_option(word.lstrip("-")):
            modes += _TAR_MODES.get(word, "")
            if word.startswith("--directory="):
                folder = word.removeprefix("--directory=")
        elif short := _TAR_CLUSTER.fullmatch(word):
            flags, option, value = short.groups(default="")
            modes += flags
            if option and not value and words:
                value = words.popleft()
            if option == "f":
                archive = value
            elif option == "C":
                folder = value
            if re.search("[\x04]|^[\x05-\x07]", value):
                call.note(RISKY, "has a word of unknown value, which could be an option")
        elif word.startswith("-") or may_be_option(word):
            call.note(RISKY, "has an option that is not known to be harmless")
        else:
            members.append(word)
    _rate_tar(call, modes, archive, members)
    if "x" in modes and "O" not in modes:
        _unpack(call, folder, members)


def _unpack(call: Call, folder: str, members: list[str]) -> None:
    """What an archive holds is unknown, so a folder as general as /etc or a home does not count as a whole."""
    for member in members:
        call.alter(posixpath.join(folder, member), deep=True)
    if not members and not any(_GENERAL_FOLDER.fullmatch(each) for each in call.resolve(folder)):
        call.alter(folder, deep=True)


def _rate_tar(call: Call, modes: str, archive: str, members: list[str]) -> None:
    if ":" in archive.partition("/")[0] or archive.startswith(DATA):
        call.note(RISKY, "may reach another host for its archive")
    if "c" in modes and archive != "-":
        call.edit(archive)
    elif "x" in modes and "O" not in modes:
        call.note(RISKY, "unpacks files over what is there")
    if "c" in modes or "x" in modes:
        for member in members:
            call.show_tree(member)


def path_of(call: Call, arguments: Arguments) -> None:
    """`dirname`, `realpath` and `readlink -f` keep a path's start, or make it absolute."""
    operand = arguments.operands[0] if len(arguments.operands) == 1 else DATA
    flags = arguments.names
    if flags - {"-f", "-e", "-m"} or (call.argv[0].endswith("readlink") and not flags):
        return
    if any(WORDS in word for word in arguments.operands) and not flags:
        return
    if re.fullmatch(r"\x01[\w./-]*", operand):
        call.output = TRUSTED
    elif arguments.operands and all(word.startswith(("/", ".", "~", NAME)) for word in arguments.operands):
        call.output = NAME
