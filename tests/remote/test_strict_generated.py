"""Generated scripts do the same with checks as without, and fail once a failing change is planted in them."""

import random
import shlex

import pytest

from runners.servers.strict import strict
from runners.servers.strict.prelude import PRELUDE
from tests.remote.kit import Host
from tests.remote.test_strict import outcomes

pytestmark = pytest.mark.docker
SEEDS = range(30)
SLOT = "touch slot"
"""Stands only where it is run, and where nothing tests its status."""
FAILURES = ["touch missing/file", "mkdir missing/folder | cat", "echo $(mkdir missing/folder) >>file"]
SIMPLE = [
    "echo N >>file",
    "echo 'a; b | c' \"$v\" # a comment; with | signs",
    "# only a comment\nv=N",
    "mkdir -p dN && cd dN",
    "mkdir -p dN || true",
    "echo N \\\n  more | tee -a file |\n  tr 0-9 a-j",
    "cat >>file <<EOF\nN $v $(echo a | tr a b)\n  \\$v\nEOF",
    "cat <<'EOF' | tee -a file\nN $(false); }\nEOF",
    "cat <<-EOF && echo on\n\tN\n\tEOF",
    "v=$(cat <<EOF | tr a b\naN\nEOF\n)",
    'v=`echo N | cat`; echo "${unset:-$(echo "$v")}" $((N + $(echo 1)))',
    "seq 99999 | head -1",
    "[ -f missing ] && echo no; echo $?",
    "false || { echo $? >>file; } || echo no",
    "! grep -q nothing /etc/passwd; echo on",
    "set -- a 'b c'; shift; echo \"$# $1\"",
    "sleep 0 & wait",
]
COMPOUND = [
    "{\nBODY\n}",
    "{\nBODY\n} >>log",
    "(\nBODY\n)",
    "(\nBODY\n) | tee -a piped",
    "{\nBODY\n} || exit 1",
    "{\nBODY\n} && echo on",
    "if [ -d . ]; then\nBODY\nelse\necho no\nfi",
    "if grep -q nothing /etc/passwd\nthen echo no\nelif true; then # a comment\nBODY\nfi",
    "for n in 1 $(echo 2); do\nBODY\ndone",
    "for n in 1 2; do\nBODY\n[ -d . ] && break\ndone || exit 1",
    "echo a | while read -r line; do\nBODY\ndone",
    "case a in\nb) echo no ;;\na | c)\nBODY\n;;\nesac",
    "fN() {\nBODY\n}\nfN",
    "fN() {\nBODY\n}\nfN || exit 1",
    "fN() {\nBODY\n}\nfN | cat",
    'v=$(\nBODY\n)\necho "$v"',
    'echo "$(\nBODY\n)" >>file',
    "sh -c QUOTED",
    "bash -c QUOTED | cat",
    "bash <<'ENDN'\nBODY\nENDN",
    "sh -c \"w='${v:+set}'; \"QUOTED",
]


def block(dice: random.Random, depth: int) -> str:
    parts = [statement(dice, depth) for _ in range(dice.randint(1, 3))]
    parts.insert(dice.randint(0, len(parts)), SLOT)
    indent = dice.choice(["", "", "  ", "\t"])
    return dice.choice(["\n", "\n\n"]).join(indent + part for part in parts)


def statement(dice: random.Random, depth: int) -> str:
    number = str(dice.randrange(1, 10**6))
    if not depth or dice.random() < 0.5:
        return dice.choice(SIMPLE).replace("N", number)
    body = block(dice, depth - 1)
    compound = dice.choice(COMPOUND)
    if "$(\n" in compound and "<<" in body:  # which gets only the shell's options
        body = body.replace(SLOT, "touch unchecked")
    return compound.replace("N", number).replace("QUOTED", shlex.quote(body)).replace("BODY", body)


def with_a_failure(dice: random.Random, script: str) -> str:
    pieces = script.split(SLOT)
    at = dice.randrange(1, len(pieces))
    return SLOT.join(pieces[:at]) + dice.choice(FAILURES) + SLOT.join(pieces[at:])


def test_generated_scripts_do_the_same_with_checks(host: Host) -> None:
    scripts = [block(random.Random(seed), depth=3) for seed in SEEDS]
    checked = [strict(script) for script in scripts]
    assert all(script.startswith(PRELUDE) for script in checked)
    expected = outcomes(host, "bash", scripts)
    assert {status for status, _ in expected} == {0}
    for script, plain, outcome in zip(scripts, expected, outcomes(host, "bash", checked), strict=True):
        assert outcome == plain, script


def test_generated_scripts_fail_with_one_failing_change(host: Host) -> None:
    scripts = [with_a_failure(dice, block(dice, depth=3)) for dice in map(random.Random, SEEDS)]
    results = outcomes(host, "bash", [strict(script) for script in scripts])
    for script, (status, output) in zip(scripts, results, strict=True):
        assert status and "_aval" not in output, script
