"""Administration tools in which a combination of options and operands decides."""

import re
from itertools import pairwise

from runners.risk.call import Call
from runners.risk.levels import BLOCKED, DESTRUCTIVE, RISKY
from runners.risk.options import Arguments
from runners.risk.secrets import seeks_secrets
from runners.risk.values import DATA, TRUSTED, known


def pgrep(call: Call, arguments: Arguments) -> None:
    """`pgrep` and `lsof -t` print process ids, unless they are asked for more."""
    if call.argv[0].endswith("lsof"):
        only_ids = any(re.fullmatch(r"-[nP]*t(i.*)?", word) for word in call.argv)
    else:
        only_ids = not arguments.has("-l", "-a", "--list-name", "--list-full") and set(arguments.values("-d")) <= {","}
    if only_ids:
        call.output = TRUSTED


def ps(call: Call, arguments: Arguments) -> None:
    """`e` among the options without a dash adds each process's environment, as does the column `environ`."""
    flags = [word for before, word in pairwise(["", *arguments.operands]) if not re.fullmatch(r"[a-z]*[oUk]", before)]
    flagged = any(re.fullmatch(r"[acfhjlmnrsuvwxHST]*e[acefhjlmnrsuvwxHST]*[opU\d]*", word) for word in flags)
    if flagged or any(re.search(r"environ\b", word) for word in call.argv):
        call.note(RISKY, "prints the environment of processes, which may hold secrets")


def usermod(call: Call, arguments: Arguments) -> None:
    if any(shell.endswith(("nologin", "false")) for shell in arguments.values("-s", "--shell")):
        call.note(DESTRUCTIVE, "takes away an account's shell")
    if any(password.startswith(("!", "*")) for password in arguments.values("-p")):
        call.note(DESTRUCTIVE, "locks an account")
    if arguments.has("-G", "--groups") and not arguments.has("-a", "--append"):
        call.note(DESTRUCTIVE, "takes an account out of all its other groups")


def erases(call: Call, arguments: Arguments) -> None:
    """The operands are disks, and some option erases them."""
    if arguments.has("-a", "--all", "-w", "-Z", "-z", "-o", "--zap", "--zap-all", "--clear"):
        for path in arguments.operands:
            call.erase_device(path)


def mdadm(call: Call, arguments: Arguments) -> None:
    if not arguments.has("-D", "-E", "-Q", "--detail", "--examine", "--query"):
        call.note(RISKY, "changes an array")


def needs_command(call: Call, arguments: Arguments) -> None:
    if not arguments.has("-R" if call.argv[0].endswith("debugfs") else "-c"):
        call.note(RISKY, "takes its commands from its input")


def nginx(call: Call, arguments: Arguments) -> None:
    if not arguments.has("-s"):
        call.note(RISKY, "starts the web server")


def caddy_reload(call: Call, arguments: Arguments) -> None:
    """It serves the file that it is given, which need not be the installed one."""
    files = [file for path in arguments.values("--config") or ["Caddyfile"] for file in call.resolve(path)]
    if not all(known(file) and file.startswith("/etc/caddy/") for file in files):
        call.note(RISKY, "replaces the web server's configuration with another file's")


def postmap(call: Call, arguments: Arguments) -> None:
    """With `-q` it prints an entry of each `type:path`. Other types than these ask a server, or run a query."""
    if not arguments.has("-q"):
        call.note(RISKY, "builds a lookup table")
    for table in arguments.operands:
        kind, _, path = table.rpartition(":")
        if kind not in ("", "hash", "btree", "lmdb", "cdb", "cidr", "pcre", "regexp", "texthash"):
            call.note(RISKY, "asks a table that may hold secrets")
        call.show(path)


def lvresize(call: Call, arguments: Arguments) -> None:
    if not all(size.startswith("+") for size in arguments.values("-L", "-l", "--size", "--extents")):
        call.note(DESTRUCTIVE, "can shrink a volume")


def iptables(call: Call, arguments: Arguments) -> None:
    targets = {*arguments.operands, *arguments.values("-j", "--jump")}
    ports = arguments.values("--dport")
    is_ssh = ports in (["22"], ["ssh"])
    is_general = not arguments.has("-s", "-d") and set(arguments.values("-m")) <= {"tcp", "comment"}
    adds = arguments.has("-A", "-I", "--append", "--insert") and is_general and (is_ssh or not ports)
    closes = {"DROP", "REJECT"} & targets and (adds or arguments.has("-P", "--policy"))
    if closes or (is_ssh and "ACCEPT" in targets and arguments.has("-D", "--delete")):
        call.note(DESTRUCTIVE, "can cut off remote access")


def firewalld(call: Call, arguments: Arguments) -> None:
    line = " ".join(call.argv)
    if re.search(r"--remove-(service[= ]ssh|port[= ]22/|interface)|--set-default-zone[= ](drop|block)", line):
        call.note(DESTRUCTIVE, "can cut off remote access")


def ip(call: Call, arguments: Arguments) -> None:
    if arguments.operands[:2] == ["netns", "exec"]:
        call.run(arguments.operands[3:])


def git_show(call: Call, arguments: Arguments) -> None:
    if any(map(seeks_secrets, arguments.values("-S", "-G"))):
        call.note(RISKY, "searches for secrets")
    for operand in arguments.operands:
        call.show(operand.rpartition(":")[2] if known(operand) else "")


def git_checkout(call: Call, arguments: Arguments) -> None:
    if "restore" in call.argv:
        discards = not arguments.has("-S", "--staged") or arguments.has("-W", "--worktree")
    else:
        paths = [word for word in arguments.operands if re.fullmatch(r"\.|.*/|.*\.[a-z]{2,4}", word)]
        discards = "--" in call.argv or bool(paths)
    if discards:
        call.note(DESTRUCTIVE, "throws away uncommitted changes")
        for path in arguments.operands:
            call.alter(path, deep="/" in path)


def rpm(call: Call, arguments: Arguments) -> None:
    essential(call, arguments)
    if not arguments.has("-q", "-V", "-K", "--query", "--verify", "--checksig", "-e", "--erase"):
        call.note(RISKY, "installs or changes packages")
    if any("%" in word for word in arguments.operands):
        call.note(RISKY, "has a macro, which can run a command")


def essential(call: Call, arguments: Arguments) -> None:
    removes = arguments.has("-r", "-P", "-e", "--remove", "--purge", "--erase")
    if removes and {"libc6", "glibc", "coreutils", "systemd", "bash"} & set(arguments.operands):
        call.note(BLOCKED, "removes what the machine cannot do without")


def at(call: Call, arguments: Arguments) -> None:
    script = call.stdin
    call.stdin = DATA
    if known(script):
        call.run_text(script)


def crontab(call: Call, arguments: Arguments) -> None:
    """A table made of literal text, and not of `crontab -l`, keeps none of the old jobs."""
    if arguments.operands in ([], ["-"]) and known(call.stdin):
        call.note(DESTRUCTIVE, "replaces all of a user's scheduled jobs")
