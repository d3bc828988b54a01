"""A change fails when any part of it fails, and otherwise does what a plain shell does. Real bash and dash decide."""

import re
import shlex

import pytest

from runners.servers.strict import strict
from tests.remote.kit import Host

pytestmark = pytest.mark.docker
RUN = (
    'cd $(mktemp -d); {shell} -c {script} 2>&1; s=$?; find . -type f | xargs -r tail -v | cat -v; printf "@status $s@"'
)
LOUD = "python3 -c 'print(\"y\\n\" * 999999)'"

FAILING = [
    "false | gzip >backup.gz",
    "true | false | cat >file",
    "false; true",
    "false\ntrue # a comment",
    "false && true; true",
    "cd /tmp && false && true\ntrue",
    "false || false; true",
    "test -s backup.gz; true",
    "(false; true)",
    "(false | cat >file; touch after)",
    "{ false; touch after; } 2>&1 | tee log",
    "(false; echo job) | cat >file",
    "for n in 1 2; do [ $n = 2 ]; done",
    "printf '1\\n2\\n' | while read -r n; do [ $n = 2 ]; done",
    "while read -r n; do true; done <missing; true",
    "(for n in 1 2; do false && break; done)",
    "if true; then false; true; fi",
    "case a in a | b) false | cat >file ;; *) true ;; esac",
    'echo "$(false)" >file',
    "echo `false` >file",
    'echo "$(true) $(false) $(echo "$(true)")" >file',
    'echo "${UNSET:-$(false | cat)}" >file',
    "export X=$(false)",
    "for n in $(false); do true; done",
    "for n in $(echo 1; false); do echo | cat >file || true; done",
    "cat >file <<EOF\n$(false)\nEOF",
    "cat missing - <<EOF | tee file\ntext\nEOF",
    "save() { false | gzip >file; true; }; all() { save; true; }; all",
    "false | gzip >file || exit 1",
    "false | head -1 >file",
    "false; status=$?; echo $status >file",
    'false; echo "exit $?"',
    "set -e; false | cat >file",
    "time false | cat >file",
    "sudo bash -c 'false | gzip >file'",
    "sudo sh -c 'false; true'",
    'name=file; sudo -u root sh -c "false | gzip >$name"',
    "sudo su root -c 'false | cat >file'",
    "sudo bash <<'EOF'\nfalse | cat >file\ntrue\nEOF",
    "name=file; sh <<EOF\nfalse | cat >$name\necho \\$?\nEOF",
]
FAILING_IN_BASH = ["cat <(false) >file", "a=($(false))", "[[ -f missing ]]; true", "a=b; : ${!a}; false | cat >file"]
WORKING = [
    "yes | head -1 >file",
    "yes | cat | head -1 >file && echo more",
    f"{LOUD} 2>/dev/null | head -1 >file",
    f"{LOUD} 2>/dev/null | grep y | grep -q y; echo more",
    "yes | dd bs=2 count=1 of=file status=none",
    "while true; do echo y; done | head -1 >file",
    'echo "$(yes | head -1)" >file',
    "if yes | head -1 >file; then echo yes; else echo no; fi",
    "if (echo inactive; exit 3) | grep -q inactive; then echo yes; fi",
    "if false | true; then echo yes; fi",
    "yes | head -1 >file || echo no",
    "false || echo handled",
    "false && echo no || echo handled",
    "{ false; echo on; } || echo no",
    "x=$(false) || echo handled",
    "! false; ! true; echo on",
    "! echo a | grep b; echo on",
    "[ -f missing ] && echo no; echo on",
    "cd /tmp && grep -q nobody-at-all /etc/passwd && echo no; echo on",
    "for n in 1 2; do [ $n = 1 ] && echo $n; done; echo on",
    "echo a | while read -r n; do if true; then echo $n; fi done",
    "for n in 1 2; do ls file 2>&- && break; touch file; done",
    "systemctl is-active nothing 2>&- && echo no; echo on",
    "until [ -e file ]; do touch file; done",
    "false; if [ $? -ne 0 ]; then echo handled; fi",
    "false || echo $? | cat",
    "is_up() { false; }; if is_up; then echo no; fi; is_up || echo down",
    "(false || true; echo job) | cat >file",
    "false & echo on",
    "set -eu; x=$(echo a | tr a b); false || echo $x | cat",
    "cat <<'EOF' | tee file\n$(false); a | b\nEOF\necho on",
    "echo sh -c 'false; true' >file; true",
    "echo a | xargs -I _ sh -c 'echo _; echo _'",
    'n="a  b"; sudo sh -c "echo \'$n\' | tr a c; echo \\"\\$0\\" $(echo \'x\')"',
    "sudo -i bash -c 'echo a; echo b'",
    "n=1; sh <<EOF\nm=2; echo $n \\$m 'a\\b' | cat\nEOF",
    "IFS=:; echo a | cat; exec 3>file; echo b >&3",
    "mkdir -p build || true\ncd build\ntouch here",
    "cat >file <<EOF\na\nEOF\ntouch b\ntouch c",
]
WORKING_IN_BASH = [
    "n=0; ((n++)); echo $n",
    "mkdir folder && cd $_ && touch file",
    'echo a >file; echo "$(<file)"',
    "head -1 <(yes)",
    "false | true; if [ ${PIPESTATUS[0]} = 1 ]; then echo handled; fi",
    "read -r -d '' text <<EOF\na\nEOF\necho $text",
]


def outcomes(host: Host, shell: str, scripts: list[str]) -> list[tuple[int, str]]:
    """Each script's exit status, and its output with the files that it left."""
    found = []
    for start in range(0, len(scripts), 20):
        runs = [RUN.format(shell=shell, script=shlex.quote(script)) for script in scripts[start : start + 20]]
        found += re.findall(r"(?s)(.*?)@status (\d+)@", host.root("\n".join(runs)))
    assert len(found) == len(scripts)
    return [(int(status), output) for output, status in found]


@pytest.mark.parametrize(("shell", "commands"), [("bash", FAILING + FAILING_IN_BASH), ("dash", FAILING)])
def test_a_failure_anywhere_fails_the_command_and_stops_what_follows(host: Host, shell, commands) -> None:
    commands = commands + [f"{command}\ntouch after" for command in commands if "status=$?" not in command]
    results = outcomes(host, shell, [strict(command) for command in commands])
    for command, (status, output) in zip(commands, results, strict=True):
        assert status and not re.search("after|_aval|yntax", output), (command, output)


@pytest.mark.parametrize(("shell", "commands"), [("bash", WORKING + WORKING_IN_BASH), ("dash", WORKING)])
def test_what_works_does_just_what_a_plain_shell_does(host: Host, shell, commands) -> None:
    plain = outcomes(host, shell, commands)
    checked = outcomes(host, shell, [strict(command) for command in commands])
    for command, (_, expected), outcome in zip(commands, plain, checked, strict=True):
        assert outcome == (0, expected), command


def test_the_failed_part_is_named_and_a_reader_still_gets_the_rest(host: Host) -> None:
    [outcome] = outcomes(host, "bash", [strict("(ls missing 2>&-; echo job) | cat >file")])
    assert outcome == (1, "[aval: ls failed with exit status 2]\n==> ./file <==\njob\n")


def test_one_simple_command_is_sent_as_it_is() -> None:
    assert strict("sudo systemctl restart nginx >/dev/null") == "sudo systemctl restart nginx >/dev/null"
