"""A change fails when any part of it fails, and otherwise does what a plain shell does. Real bash and dash decide."""

import re
import shlex

import pytest

from runners.risk.outline import read_script
from runners.servers.strict import strict
from runners.servers.strict.plain import stands_in
from tests.remote.kit import Host

pytestmark = pytest.mark.docker
RUN = (
    "cd $(mktemp -d); timeout 60 {shell} -c {script} >$PWD.log 2>&1; s=$?; cat $PWD.log; "
    'find . -type f | sort | xargs -r tail -v -n 999 | cat -v; printf "@status $s@"'
)
LOUD = "seq -s, 99999 | sed 's/.*/[&]/' | python3 -m json.tool"
"""Only reads, and exits with an error of its own when its pipe is closed."""
SLOW_JOB = 'python3 -c \'print("y\\n" * 999999); open("finished", "w")\''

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
    "{ mkdir missing/folder; touch after; } 2>&1 | tee log",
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
    "cat missing | head -1 >file",
    "cat missing | sed 's/quux/b/' >file",
    "false | while read -r n; do touch $n; done",
    f"{SLOW_JOB} 2>&1 | head -20",
    "false; status=$?; echo $status >file",
    "false; status=$?; touch tidied; exit $status",
    "deploy() { false | gzip >file; touch after; }; deploy || { echo rollback; exit 1; }",
    "{ false | gzip >file; touch after; } || exit 1",
    "for n in 1 2; do touch missing/$n; touch after; done || exit 1",
    "sh -c 'false | gzip >file; touch after' || exit 1",
    "save() { touch missing/file; touch $1; }; save after; save other || true",
    "main() { save; true; }; save() { false | gzip >file; true; }; main",
    'bash -c "$(cat missing)"',
    'sudo sh -c "echo $(false) >file; true"',
    "sudo bash <<EOF\necho $(false) >file\nEOF",
    "sudo -iu root bash -c 'false | gzip >/dev/null'",
    "sh <<'EOF'\ngrep -q root /etc/passwd\nfalse | gzip >file\nEOF",
    "bash -c -- 'false | gzip >file'",
    "(cat missing; echo job) | tee file",
    "(cat missing | grep -v a; echo job) | tee file",
    "(touch missing/file; touch after) | tee log",
    "(touch missing/file; [ -f missing ] && echo no)",
    "{ touch missing/file; test -d .; } && echo on; true",
    "nginx -t -c /missing && touch reloaded",
    'echo "$(cat missing - <<EOF\na\nEOF\n)" >file',
    "for n in 1 2; do cat missing && break; done; true",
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
FAILING_IN_BASH = [
    "cat <(false) >file",
    "a=($(false))",
    "[[ -f missing ]]; true",
    "a=b; : ${!a}; false | cat >file",
    "bash <<<'false | gzip >file'",
    "x=$(cat missing - <<EOF | tr a b\na\nEOF\n)",
    "set -x; false | gzip >file",
]
HANDLED = [
    "set -e; trap 'touch rollback' ERR; touch missing/file; touch after",
    "trap 'touch rollback' ERR; false | gzip >file; touch after",
    "false | gzip >file; status=${PIPESTATUS[0]}; touch rollback",
    "false | gzip >file; if [ ${PIPESTATUS[0]} != 0 ]; then touch rollback; fi",
    "deploy() { false | gzip >file; touch after; }; deploy || { touch rollback; exit 1; }",
    "{ for n in 1 2; do touch missing/$n; touch after; done; touch after; } || { touch rollback; exit 1; }",
    "touch missing/file; status=$?; touch rollback; exit $status",
]
WORKING = [
    "yes | head -1 >file",
    "yes | cat | head -1 >file && echo more",
    f"{LOUD} 2>/dev/null | head -1 >file",
    f"{LOUD} 2>/dev/null | grep 1 | grep -q 1; echo more",
    "(seq 200000; touch migrated) | head -3",
    "sh -c 'seq 200000; touch migrated' | head -3",
    "job() { seq 200000; touch migrated; }; job | head -3",
    "echo Started >log; tail -f log | grep -m1 Started; touch next",
    "echo 'echo started; sleep 100 &' >start.sh; sh start.sh 2>&1 | grep -q started; touch next",
    "echo A=1 >.env; (grep -v '^A=' .env; echo A=3) | tee file",
    "(crontab -l 2>/dev/null; echo job) | tee file",
    "(crontab -l 2>/dev/null | grep -v job; echo job) | tee file",
    "for n in 1 2; do cat file 2>&- && exit 0; touch file; done; exit 1",
    "for n in 1 2; do cat file 2>&- && { echo up; break; }; touch file; done",
    'for n in 1 2; do c=$(cat file 2>&-); [ "$c" = ok ] && break; echo ok >file; done',
    "sudo -u nobody test -f missing && echo no; /usr/bin/test -f missing && echo no; echo on",
    "dpkg -s nothing >/dev/null 2>&1 && echo no; mountpoint -q /mnt && echo no; echo on",
    "echo a >file; diff -q file /dev/null && echo no; echo on",
    'pid=$(pgrep -x nothing); if [ -n "$pid" ]; then echo no; fi',
    "( [ -f missing ] && echo no ); x=$([ -f missing ] && echo no); echo on",
    "x=$(cat <<EOF | tr a b\na\nEOF\n); echo $x",
    "has() { test -f $1; }; has missing && echo no; ([ -f missing ] && echo no) && echo no; echo on",
    'set -- a b; sh -c "echo $@; echo c"',
    "maybe() { [ -f missing ] && touch file; }; maybe; echo on",
    "{ rm missing; touch file; } 2>&- || true",
    "for n in 1 2; do { touch $n; continue; } || exit 1; touch skipped; done",
    "e=; bash <<EOF\n$e\ntouch file\nEOF",
    "e='# note'; bash <<EOF\necho a $e\ntouch file\nEOF",
    "bash <<'EOF'\ntouch first\npython3\nprint(1)\nEOF",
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
    'mkdir "d$(echo 1)" && cd "$_" && touch file',
    'echo a | cat; echo "${PIPESTATUS[1]}"',
    "yes | head -1; echo ${PIPESTATUS[1]}",
    "g() { echo a | cat; echo b; }; g; export -f g; bash -c g",
    "sleep 100 & kill $(jobs -p); touch file",
    "read -r -d '' text <<EOF\na\nEOF\necho $text",
]


def outcomes(host: Host, shell: str, scripts: list[str]) -> list[tuple[int, str]]:
    """Each script's exit status, and its output with the files that it left."""
    host.root("ln -sf /bin/false /usr/local/bin/crontab")  # as for an account that has no jobs yet
    found = []
    for start in range(0, len(scripts), 20):
        runs = [RUN.format(shell=shell, script=shlex.quote(script)) for script in scripts[start : start + 20]]
        found += re.findall(r"(?s)(.*?)@status (\d+)@", host.root("\n".join(runs)))
    assert len(found) == len(scripts)
    return [(int(status), output) for output, status in found]


@pytest.mark.parametrize(("shell", "commands"), [("bash", FAILING + FAILING_IN_BASH), ("dash", FAILING)])
def test_a_failure_anywhere_fails_the_command_and_stops_what_follows(host: Host, shell, commands) -> None:
    commands = commands + [f"{command}\ntouch after" for command in commands]
    results = outcomes(host, shell, [strict(command) for command in commands])
    wrong = [
        (command, output)
        for command, (status, output) in zip(commands, results, strict=True)
        if not status or re.search("after|_aval|yntax", output)
    ]
    assert not wrong


@pytest.mark.parametrize(("shell", "commands"), [("bash", WORKING + WORKING_IN_BASH), ("dash", WORKING)])
def test_what_works_does_just_what_a_plain_shell_does(host: Host, shell, commands) -> None:
    plain = outcomes(host, shell, commands)
    checked = outcomes(host, shell, [strict(command) for command in commands])
    wrong = [
        (command, outcome)
        for command, (_, expected), outcome in zip(commands, plain, checked, strict=True)
        if outcome != (0, expected)
    ]
    assert not wrong


def test_a_script_that_handles_a_failure_gets_to_do_so(host: Host) -> None:
    results = outcomes(host, "bash", [strict(command) for command in HANDLED])
    for command, (status, output) in zip(HANDLED, results, strict=True):
        assert status and "./rollback" in output and "after" not in output, (command, output)


def test_a_rewrite_that_loses_or_changes_a_command_is_told_from_a_sound_one() -> None:
    original, _ = read_script("cd build\ncat >file <<EOF\n$(date)\nEOF\n", 0, portable=False)
    assert stands_in(original, "{ cd build; ok; }\n{ cat >file <<EOF; ok; }\n$({ date; ok; })\nEOF\n")
    assert not stands_in(original, "# cd build\ncat >file <<EOF\n$(date)\nEOF\n")
    assert not stands_in(original, "cd build ok\ncat >file <<EOF\n$(date)\nEOF\n")
    assert not stands_in(original, "cd build\ncat >file <<EOF\nok; $(date)\nEOF\n")
    assert not stands_in(original, "cat >file <<EOF\n$(date)\nEOF\ncd build\n")


def test_the_failed_part_is_named_and_a_reader_still_gets_the_rest(host: Host) -> None:
    [outcome] = outcomes(host, "bash", [strict("(sudo -u nobody ls /missing 2>/dev/null; echo job) | cat >file")])
    assert outcome == (1, "[aval: ls failed with exit status 2]\n==> ./file <==\njob\n")


def test_one_simple_command_is_sent_as_it_is() -> None:
    assert strict("sudo systemctl restart nginx >/dev/null") == "sudo systemctl restart nginx >/dev/null"
