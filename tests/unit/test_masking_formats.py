import base64
import re
from pathlib import Path

import asyncssh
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


@pytest.mark.parametrize(("template", "command"), list(_formats()))
async def test_no_secret_shows_while_output_grows(template, command):
    text, values = planted(template, SECRETS[1])
    ends = [found.start() + 6 for value in values for found in re.finditer(re.escape(value), text)]
    ends += [found.end() for found in re.finditer("\n", text)]
    shown = [await Masker().masked_so_far(text[:end], command=command) for end in ends]
    assert not [each for each in shown if any(value[:5] in each for value in values)]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
async def test_a_private_key_never_shows(view):
    lines = asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode().splitlines(keepends=True)
    for part in (lines, lines[:3], lines[2:], lines[1:-1], [f"    {line}" for line in lines]):
        text = view("".join(part))
        shown = [Masker().mask(text)]
        shown += [await Masker().masked_so_far(text[: found.end()]) for found in re.finditer("\n", text)]
        assert not any(line.strip()[1:] in each for line in lines[1:-1] for each in shown)


@pytest.mark.parametrize(
    "template",
    [
        "[password] => {}",
        "+ mysql '-p{}' shop",
        "DB_PASSWORD={}\nLANG=C",
        '  "DB_PASSWORD={}",',
        'Environment="DB_PASS={}"',
        "bindpw {}",
        "a=b;Pwd={};c=d",
    ],
)
def test_a_passphrase_is_masked_with_all_its_words(template):
    assert Masker().mask(template.format("correct horse battery")) == template.format(PLACEHOLDER)


def test_output_whose_middle_is_left_out_shows_no_value_without_its_name():
    table = "id | password\n---+---------\n 1 | {0}\n[... 9,000 bytes left out ...]\n 9 | {0}\n"
    for template in (table, "env:\n[... 9,000 bytes left out ...]\n  value: {0}\n- name: PORT\n  value: 8080\n"):
        assert Masker().mask(template.format("marmalade")) == template.format(PLACEHOLDER)


@pytest.mark.parametrize(("row", "end"), [(" 9 | {0} | t", "(9 rows)"), ("| 9 | {0} |", "+---+"), ("9\t{0}", "\\.")])
def test_the_last_rows_of_a_table_are_masked_only_if_its_header_was_left_out(row, end):
    rest = f"\n[... 9,000 bytes left out ...]\n{row}\n{row}\n{end}\ndone"
    assert Masker().mask("start" + rest.format("marmalade")) == "start" + rest.format(PLACEHOLDER)
    begun_before = (row + rest).format("marmalade")
    assert Masker().mask(begun_before) == begun_before


def test_a_long_text_is_masked_to_its_end():
    lines = ("a" * 999 + "\n") * 300 + "requirepass {0}\n"
    assert Masker().mask((lines * 3).format("marmalade")) == (lines * 3).format(PLACEHOLDER)


def test_a_path_that_grep_or_head_prints_is_a_hint():
    for template in ("/run/secrets/db:{}\n/etc/hostname:web-1", "==> /run/secrets/db <==\n{}\n==> a.txt <==\nweb-1"):
        assert Masker().mask(template.format("marmalade")) == template.format(PLACEHOLDER)


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("ls /run/secrets/", "db_password\napi_key"),
        ("cat /run/secrets/db", "cat: /run/secrets/db: Permission denied"),
        ("cat /run/secrets/db | sha256sum", "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08  -"),
        ("cat /etc/passwd", "root:x:0:0:root:/root:/bin/bash"),
        ("grep password /var/log/auth.log", "Failed password for root from 192.0.2.7 port 50412 ssh2"),
        ('mysql -p"$(cat /run/secrets/db)" -e "show databases"', "Database\nshop"),
        ("kubectl get secrets", "NAME          TYPE     DATA   AGE\ndb-password   Opaque   1      5d"),
        ("kubectl get secrets -o jsonpath='{.items[*].metadata.name}'", "db-password"),
        ("cat /opt/secrets/rotate", "#!/bin/sh\nreboot"),
        ("kubectl get secret tls -o jsonpath='{.data.crt}' | base64 -d | openssl x509 -noout -dates", "notAfter=Jan"),
        ("", "WARN [LeaseRenewer:hadoop@name-node:9000] Address change detected"),
        ("printenv PWD HOME", "shop"),
        ("", "Error: secret \"db-password\" not found\nUnexpected token 'catch'\nToken expired"),
        ("", "data:\n  LOG_LEVEL: info\n  MODE: production\nkind: ConfigMap"),
        ("", "password\t[success=1 default=ignore]\tpam_unix.so obscure\npassword requisite pam_deny.so"),
        ("", "  Column  | Type | Nullable\n----------+------+---------\n password | text | not null\n login | text |"),
        ("", "docker run -p 3306:3306 mysql -p3307:3306\nmysql -u root -p shop\nfind /var/lib/mysql -print"),
        ("", "status installed libsecret-1-0:amd64 0.20.5-3\nimage: nginx:1.27@sha256:0123456789abcdef"),
        ("", '"SandboxKey": "/var/run/docker/netns/3f2b8c1e77aa",\nssl_certificate_key certs/shop.key;'),
        ("", "journalctl -u nginx -p warning\nsudo -u shop mkdir -p cache\npsql -U shop -p 5432"),
        ("", "failed to get secret: connection refused\nunable to read password: permission denied"),
        ("", "inet6 2001:1890:ff:ab08:12:242:117:16/64\nssl_ciphers HIGH:!PSK:!RC4:!MD5;"),
        ("", "ann : TTY=pts/0 ; PWD=/root ; USER=root\nssl_key_password = </etc/dovecot/key.pass"),
        ("kubectl describe secret db", "Data\n====\npassword:  16 bytes"),
        ("", "id-token: write\n- key: CriticalAddonsOnly\nLoadCredential=db:/etc/db.cred"),
        ("", '{{- $tlsSecret := index . "tls" -}}\nhub_token = os.environ["HUB_TOKEN"]'),
        ("", "https://git.example.com/shop/hooks/notify-the-release-channel\nvault-token:x:998:998::/:/bin/false"),
        ("", "Use --password to set it, or change the password for ann.\nThe password is wrong."),
    ],
)
def test_what_only_speaks_of_secrets_stays_readable(command, text):
    assert Masker().mask(text, command=command) == text


def test_source_code_is_not_read_as_settings():
    code = 'type Login struct {\n\tPassword Hashed\n}\ncheck("password", "too short")\ncredentials = load_them\n'
    assert Masker().mask(code, source_code=True) == code


def test_the_answer_in_a_row_of_debconf_is_masked():
    assert "marmalade" not in Masker().mask("mysql-server\tmysql-server/root_password\tpassword\tmarmalade")
