import re
import subprocess
import sys

import pytest
from pydantic import TypeAdapter

from runners.risk import Level, edited_files, rate
from runners.risk.catalog import catalog
from tests.risk.examples import ASKING, EXAMPLES

IF_EMPTY = ", if a variable in the command is empty."


@pytest.mark.parametrize("level", Level, ids=str)
def test_each_example_gets_its_level(level: Level) -> None:
    ratings = {command: rate(command) for command in EXAMPLES[level]}
    assert {command: rating for command, rating in ratings.items() if rating.level is not level} == {}


def test_what_only_looks_harmless_does_not_run_unasked() -> None:
    assert [command for command in ASKING if rate(command).level < Level.RISKY] == []


def test_every_pattern_of_the_tables_is_valid() -> None:
    tools = [*catalog().values()]
    for tool in tools:
        tools += tool.verbs.values()
        for pattern in [*(pattern for pattern, _ in tool.match), *tool.access.values()]:
            assert re.compile(pattern)


def test_levels_are_ordered_and_named() -> None:
    assert [str(level) for level in sorted(set(Level))] == ["read", "safe", "risky", "destructive", "blocked"]
    assert Level("safe") <= Level.SAFE < Level.RISKY
    assert TypeAdapter(Level).validate_python("risky") is Level.RISKY


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("df -h", "It only reads."),
        ("df -h && sudo rm -rf /srv/old; ls", "`rm -rf /srv/old` deletes files."),
        ("sudo cat /etc/shadow", "`cat /etc/shadow` reads /etc/shadow, which may hold secrets."),
        ("echo x >> /etc/hosts", "`echo >> /etc/hosts` writes to /etc/hosts."),
        ("rm $FILE/etc/passwd", "`rm /etc/passwd` deletes /etc/passwd, which the machine cannot do without" + IF_EMPTY),
        ("frobnicate now", "`frobnicate now` is not a known program."),
        ("echo 'a", "The command lacks a closing '."),
        ("ls\x1b[2K", "The command holds control characters."),
    ],
)
def test_the_reason_names_the_part_that_decided(command: str, reason: str) -> None:
    assert rate(command).reason == reason


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("echo " + "a" * 70_000, "65,536 characters"),
        ("x=aaaaaaaa; " + "x=$x$x; " * 40, "65,536 characters"),
        ("echo " + "$(" * 500 + ")" * 500, "24 levels"),
        ("{ " * 100 + "ls" + "; }" * 100, "24 levels"),
        ("sudo " * 100 + "ls", "24 levels"),
        ("ls;" * 5_000, "2,000 parts"),
    ],
    ids=["long", "growing", "substitutions", "groups", "wrappers", "many"],
)
def test_a_command_past_a_limit_is_blocked_with_the_limit(command: str, limit: str) -> None:
    rating = rate(command)
    assert rating.level is Level.BLOCKED
    assert limit in rating.reason


def test_long_but_ordinary_commands_are_rated() -> None:
    assert rate(" && ".join(["uptime"] * 200)).level is Level.READ
    assert rate("cat > /etc/app.conf <<EOF\n" + "name = $USER;\n" * 1_000 + "EOF").level is Level.RISKY


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("sudo sed -Ei.bak -e 's/a/b/' /etc/a.conf /etc/b.conf", ["/etc/a.conf", "/etc/b.conf"]),
        ("echo x | sudo tee -a /etc/hosts >/dev/null", []),
        ("sudo sh -c 'echo a > /etc/a; echo b >> /etc/a'", ["/etc/a"]),
        ("cp /tmp/a.conf /etc/app/", ["/etc/app/a.conf"]),
        ("mv /tmp/new /etc/a.conf", ["/etc/a.conf", "/etc/a.conf/./new"]),
        ("cp -T /tmp/new /etc/a.conf", ["/etc/a.conf"]),
        ("install -m 644 -t /etc/app a b", ["/etc/app/a", "/etc/app/b"]),
        ("perl -pi -e 's/a/b/' /srv/app.yml", ["/srv/app.yml"]),
        ("cd /etc/nginx && f=nginx.conf && sed -i s/a/b/ $f", ["/etc/nginx/nginx.conf"]),
        ("sed s/a/b/ /etc/a.conf", []),
        ("sed -i s/a/b/ relative.conf /etc/*.conf", []),
        ("sed -i s/a/b/ /etc/$(hostname).conf", []),
        ("echo 1 > /proc/sys/vm/drop_caches", []),
        ("docker exec web sed -i s/a/b/ /etc/a.conf", []),
        ("ssh web2 'echo a > /etc/a'", []),
    ],
)
def test_edited_files(command: str, files: list[str]) -> None:
    assert edited_files(command) == files


def test_rating_imports_nothing_heavy() -> None:
    program = "import sys, runners.risk as r; r.rate('ls'); print({'pydantic', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
