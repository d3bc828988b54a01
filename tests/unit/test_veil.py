import pytest

from runners.coding.veil import Veil
from runners.teams.masking import PLACEHOLDER, Masker

BODY = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZW"
KEY = ["-----BEGIN OPENSSH PRIVATE KEY-----", BODY, BODY[::-1], "-----END OPENSSH PRIVATE KEY-----"]


def diff_of(*lines):
    return "".join(
        f"{line}\n" for line in ("diff --git a/f.py b/f.py", "--- a/f.py", "+++ b/f.py", "@@ -1 +1 @@", *lines)
    ).encode()


def shown(*lines):
    diff = diff_of(*lines)
    return Veil(diff, [], Masker()).over_diff(diff)


@pytest.mark.parametrize("mark", "- ")
def test_a_key_of_the_base_is_masked_whatever_marks_its_lines(mark):
    assert shown(*(mark + line for line in KEY)) == diff_of(mark + PLACEHOLDER)


def test_what_the_change_brings_in_is_shown_exactly():
    lines = ['+password = "dummy-1234"\r', "+", *(f"+{line}" for line in KEY), "\\ No newline at end of file"]
    assert shown(*lines) == diff_of(*lines)


def test_a_secret_of_the_base_stays_masked_in_a_line_that_is_rewritten():
    line = 'connect(password="{}", port={})'
    assert shown(f"-{line.format('Xy7-old', 1)}", f"+{line.format('Xy7-old', 2)}") == diff_of(
        f"-{line.format(PLACEHOLDER, 1)}", f"+{line.format(PLACEHOLDER, 2)}"
    )


def test_a_removed_value_is_masked_though_its_name_is_on_a_line_that_stays():
    diff = diff_of(" - name: DB_PASSWORD", "-  value: Xy7kQ2mz", "+  value: dummy").replace(b"f.py", b"f.yml")
    assert Veil(diff, [], Masker()).over_diff(diff) == diff.replace(b"Xy7kQ2mz", PLACEHOLDER.encode())


def test_a_line_of_the_base_that_a_later_version_puts_back_stays_masked():
    veil = Veil(diff_of("-port = 1", "+port = 2"), [], Masker())
    assert veil.over_diff(diff_of("+password = Xy7-old")) == diff_of(f"+password = {PLACEHOLDER}")


def test_a_file_keeps_all_its_other_bytes():
    veil = Veil(diff_of("+token = dummy-1234"), [], Masker())
    content = "\xef\xbb\xbfcaf\xe9\r\npassword = {}\r\ntoken = dummy-1234"
    assert veil.over_file("a.py", content.format("Xy7-old").encode("latin-1")) == content.format(PLACEHOLDER).encode(
        "latin-1"
    )


def test_a_secret_of_the_base_is_masked_wherever_it_goes_and_new_code_beside_it_is_not():
    old, new = '-PASSWORD = "{}"', '+x = get("PW", "{}"); token = "print(12345)"; exec(token)'
    assert shown(old.format("Zq9-old-3"), new.format("Zq9-old-3")) == diff_of(
        old.format(PLACEHOLDER), new.format(PLACEHOLDER)
    )


def test_a_password_that_is_also_a_word_is_masked_only_where_it_is_the_password():
    lines = '-password = "{0}"', "+import odoo", '+db_password = "{0}"'
    assert shown(*(line.format("odoo") for line in lines)) == diff_of(*(line.format(PLACEHOLDER) for line in lines))


@pytest.mark.parametrize(
    ("path", "is_masked"), [("odoo.conf", True), (".env.local", True), ("a.yml", True), ("a.conf.js", False)]
)
def test_a_bare_word_is_a_password_in_settings_and_a_name_in_code(path, is_masked):
    content = Veil(b"", [], Masker()).over_file(path, b"db_password = CorrectHorseBattery\n")
    assert (b"Horse" not in content) == is_masked
