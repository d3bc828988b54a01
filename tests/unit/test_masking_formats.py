import base64
import re
from pathlib import Path

import pytest

from runners.teams.masking import PLACEHOLDER, Masker

PLACE = re.compile("«(64|key|)»")
SECRETS = ["marmalade", "Xy7kQ2mz9Lp", "t7!Rw#9z^Kq"]
KEY = "q8Zr4Lm2Xv7Tn1Bc9Wd3Hs6Kp0Jf5Yg8"


def _formats():
    for sample in Path(__file__).with_name("masking_formats.txt").read_text().split("\n### ")[1:]:
        name, command, text = re.fullmatch(r"(.*?)\n(?:\$ (.*?)\n)?(.*)", sample, re.DOTALL).groups("")
        yield pytest.param(text.rstrip("\n") + "\n", command, id=name)


def planted(template, secret):
    values = {"": secret, "64": base64.b64encode(secret.encode()).decode(), "key": KEY}
    return PLACE.sub(lambda place: values[place[1]], template), list(values.values())


def each_line(change):
    return lambda text: "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines(), 8))


VIEWS = {
    "as it is": lambda text: text,
    "CRLF and a BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "grep -n": each_line(lambda number, line: f"{number}:{line}"),
    "grep -r": each_line(lambda number, line: f"/etc/shop/site-a.conf:{line}"),
    "grep -rn": each_line(lambda number, line: f"conf.d/10-shop:{number}:{line}"),
    "grep -rn -A": each_line(lambda number, line: f"./shop/app.yml-{number}-{line}"),
    "cat -n": each_line(lambda number, line: f"{number:6}\t{line}"),
    "diff -u, added": each_line(lambda number, line: f"+{line}"),
    "diff -u, removed": each_line(lambda number, line: f"-{line}"),
    "diff": each_line(lambda number, line: f"< {line}"),
    "journal": each_line(lambda number, line: f"Dec 31 03:00:{number:02} web-1 start.sh[812]: {line}"),
    "compose logs": each_line(lambda number, line: f"shop-1  | 2026-12-31T03:00:00.123456789Z {line}"),
    "colours": each_line(lambda number, line: re.sub("(?i)(ass|key)", "\x1b[01;31m\x1b[K\\1\x1b[m\x1b[K", line)),
}


@pytest.mark.parametrize(("template", "command"), list(_formats()))
def test_no_secret_shows_however_the_format_is_printed(template, command):
    for secret in SECRETS:
        text, values = planted(template, secret)
        for name, view in VIEWS.items():
            masked = Masker().mask(view(text), command=command)
            leaks = [line for line in masked.splitlines() if any(v[:5] in line or v[-5:] in line for v in values)]
            assert not leaks, name


@pytest.mark.parametrize(("template", "command"), list(_formats()))
def test_what_stands_around_the_secrets_is_kept(template, command):
    masked = Masker().mask(planted(template, SECRETS[0])[0], command=command)
    # A mask may take in a hash's scheme, base64's padding, and the user that is piped with a password.
    whole_secret = re.compile(rf"(?:\$apr1\$|\{{SHA\}}|(?<=echo ')ann:)?{PLACE.pattern}=*")
    assert masked == whole_secret.sub(PLACEHOLDER, template)
    assert Masker().mask(masked, command=command) == masked
