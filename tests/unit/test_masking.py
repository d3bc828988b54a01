import asyncssh
import pytest

from runners.remote.result import joined
from runners.teams.masking import PLACEHOLDER, Masker

UUID = "3f2b8c1e-77aa-4c1d-9e55-0123456789ab"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("key is {} here", "ghp_" + "aB3" * 12),
        ("{}", "xoxb-1234567890-" + "abc" * 8),
        ("id={}", "AKIA" + "Z7" * 8),
        ("API_TOKEN={}\n", UUID),
        ("admin_passwd = {}\ndb_name = shop", "letmein"),
        ('{{"clientSecret": "{}", "id": 1}}', "two words"),
        ("SECRET_KEY_BASE: '{}'", "abc123"),
        ('"POSTGRES_PASSWORD={}",', "p@ss.word"),
        ("mysql --password={} shop", "hunter2"),
        ("postgres://shop:{}@db/shop", "hunter2"),
        ("Authorization: Bearer {}", UUID),
        ("root:{}:19000:0", "$6$salt$" + "x" * 40),
    ],
)
def test_secrets_are_masked_and_their_surroundings_kept(template, secret):
    assert Masker().mask(template.format(secret)) == template.format(PLACEHOLDER)


@pytest.mark.parametrize(
    "text",
    [
        "PasswordAuthentication no\npassword: required",
        "DB_PASSWORD=${DB_PASSWORD}\nTOKEN=\nnext line",
        "password_file = /run/secrets/db\nmax_tokens = 4096",
        "passwd:         files systemd",
        "/etc/passwd: ASCII text",
        f"request {UUID} at https://example.com:8080/a@b",
    ],
)
def test_what_is_no_secret_is_left_alone(text):
    assert Masker().mask(text) == text


def test_source_code_keeps_its_expressions_and_loses_its_literals():
    code = "token = next_token\npassword = request.form['password']\n"
    code += "def f(secret: str, api_key=None): ...\nif token == other1: ..."
    assert Masker().mask(code, source_code=True) == code
    assert "hunter2" not in Masker().mask('password = "hunter2"\nPASSWORD=hunter2', source_code=True)


def test_configured_values_are_masked_whatever_their_shape():
    assert Masker([UUID, "a"]).mask(f"a {UUID}.") == f"a {PLACEHOLDER}."


def test_a_private_key_is_masked_whole_or_in_part():
    lines = asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode().splitlines(keepends=True)
    for text in ("".join(lines), "".join(lines[:3]), "".join(lines[2:]), "".join(lines).replace("\n", "\\n")):
        assert not any(line.strip() in Masker().mask(text) for line in lines[1:-1])


def test_capping_output_leaves_no_half_of_a_secret():
    text = joined(b"first line\nkey " + UUID[:20].encode(), 1000, UUID[10:].encode() + b" last line").decode()
    assert text.startswith("first line\nkey\n") and text.endswith("\nlast line") and "77aa" not in text
