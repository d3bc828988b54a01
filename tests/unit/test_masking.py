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
    assert "hunter2" not in Masker().mask('token = log_in(password="hunter2")', source_code=True)


ODD_VALUES = [
    *(f"{first}Xy7kQ2mz" for first in "~$*/%=([{<&!@"),
    *("Xy7&kQ2=mz", "Xy7'kQ2\"mz", "Xy7(kQ2mz", "[Xy7kQ2mz]", "/Xy7k/Q2mz+a", "${DB_PASSWORD:-Xy7k}", "x7" * 400),
]


@pytest.mark.parametrize("source_code", [False, True])
@pytest.mark.parametrize("template", ["password = {}\nport = 1", "DB_PASSWORD={}", "mysql --password={} shop"])
def test_a_value_is_masked_whole_whatever_it_starts_with_or_holds(template, source_code):
    masked = {Masker().mask(template.format(value), source_code=source_code) for value in ODD_VALUES}
    assert masked == {template.format(PLACEHOLDER)}


@pytest.mark.parametrize("source_code", [False, True])
@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ('password = "{}" # ours', 'it\'s \\"two\\" words'),
        ("password: '{}'", "it''s \"two\" words"),
        ("PASSWORD='{}' ./run", "it'\\''s mine"),
        ('password = "{}', "cut off her"),
        ("  password: {} # ours", "c0rrect horse battery"),
        ("DB_PASSWORD={}", "letmein"),
        ('"DB_PASSWORD={}","PORT=1"', "$Xy7'k&z"),
        ('{{"token":{},"id":1}}', "12345678"),
        ('"{{\\"password\\": \\"{}\\"}}"', "two words"),
        ('password: str = "{}"', "hunter2"),
        ('password := "{}"', "hunter2"),
        ("https://example.com/?token={}&page=2", "~Xy7&kQ2"),
        *(("postgres://shop:{}@db/shop", secret) for secret in ("$Xy7k", "Xy7@kQ2", "Xy7/k{Q2", "<Xy7k")),
        ("smtp://shop@example.com:{}@mail:587", "hunter2"),
    ],
)
def test_a_value_ends_where_its_surroundings_say(template, secret, source_code):
    masked = Masker().mask(template.format(secret), source_code=source_code)
    assert masked == template.format(PLACEHOLDER) == Masker().mask(masked, source_code=source_code)


@pytest.mark.parametrize("template", ["password = {}", 'password: "{}"', '["TOKEN={}", "A=1"]'])
def test_references_and_placeholders_are_spared(template):
    spared = ["$DB_PASSWORD", "${db.password}", "${A:?unset}", "$(cat key)", "{{ vault_pw }}", "${{ secrets.X }}"]
    spared += ["%(password)s", "%TOKEN%", "<your token>", "[REDACTED]", "********", "/run/secrets/db", "~/.token"]
    texts = [*map(template.format, spared), "postgres://shop:${DB_PASSWORD}@db/shop"]
    assert [Masker().mask(text) for text in texts] == texts


def test_source_code_in_other_languages_stays_readable():
    code = """
        $token = $this->tokens->find($id);
        token := &oauth2.Token{
        PrivateKey: []byte(f.PrivateKey),
        const secret = (await vault.read(path)).data;
        url = base + "?token=" + token + "&page=" + page
        password = input("Password: ") or b64decode(stored)
        TOKEN=$(curl -s "$URL" | jq -r .token)
    """
    assert Masker().mask(code, source_code=True) == code


def test_configured_values_are_masked_whatever_their_shape():
    assert Masker([UUID, "a"]).mask(f"a {UUID}.") == f"a {PLACEHOLDER}."


def test_a_private_key_is_masked_whole_or_in_part():
    lines = asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode().splitlines(keepends=True)
    for text in ("".join(lines), "".join(lines[:3]), "".join(lines[2:]), "".join(lines).replace("\n", "\\n")):
        assert not any(line.strip() in Masker().mask(text) for line in lines[1:-1])


def test_capping_output_leaves_no_half_of_a_secret():
    text = joined(b"first line\nkey " + UUID[:20].encode(), 1000, UUID[10:].encode() + b" last line").decode()
    assert text.startswith("first line\nkey\n") and text.endswith("\nlast line") and "77aa" not in text


async def test_growing_output_never_shows_a_part_of_a_secret():
    key = asyncssh.generate_private_key("ssh-ed25519").export_private_key().decode()
    output = f"starting\nthe key is ghp_{'aB3' * 12}\n{key}done\n"
    whole = Masker().mask(output)
    for end in range(len(output)):
        shown = await Masker().masked_so_far(output[:end])
        assert all(line in whole or "BEGIN" in line for line in shown.splitlines())
