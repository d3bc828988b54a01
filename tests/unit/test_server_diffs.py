"""The diff of a file on a server: it is true, and it hides secrets."""

import random
import subprocess

import pytest

from runners.servers.diffs import diff
from runners.teams.masking import Masker

KEY_LINES = [letter * 64 for letter in "ABCDEFGHIJ"]
KEY = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----", ""])


def shown(before, after):
    return diff(before.encode(), after.encode(), Masker())


def test_git_makes_the_new_file_from_the_old_one_and_the_diff(tmp_path):
    chance = random.Random(1)
    for _ in range(40):
        lines = [chance.choice(["a", "b", "", "-c", "+d", "@@ e"]) for _ in range(chance.randint(0, 30))]
        changed = [chance.choice([line] * 12 + ["x", f"{line}\ny"]) for line in lines if chance.random() > 0.05]
        before, after = ("\n".join(each) + chance.choice(["", "\n"]) for each in (lines, changed))
        (tmp_path / "f").write_text(before)
        if before != after:
            patch = f"--- a/f\n+++ b/f\n{shown(before, after)}\n"
            subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True, capture_output=True)
        assert (tmp_path / "f").read_text() == after


def test_the_middle_of_a_private_key_is_hidden_though_its_ends_are_out_of_sight():
    text = shown(KEY, KEY.replace(KEY_LINES[5], "Z" * 64))
    assert text.count("[masked by Aval]") == 8 and not any(line in text for line in [*KEY_LINES, "Z" * 64])


def test_a_changed_secret_shows_as_a_change():
    text = shown("user = admin\npassword = first-s3cret\n", "user = admin\npassword = other-s3cret\n")
    assert text == "@@ -1,2 +1,2 @@\n user = admin\n-password = [masked by Aval]\n+password = [masked by Aval]"


def test_no_mask_hides_a_command_that_the_edit_brings_in():
    text = shown("PASSWORD=old-s3cret\n", 'PASSWORD=old-s3cret;reboot\nTOKEN="x1abcdef`touch /tmp/unseen`"\n')
    assert ";reboot" in text and "`touch /tmp/unseen`" in text and "old-s3cret" not in text


def test_lines_that_look_like_settings_hide_no_command_below_them():
    for above in ("password: |", "token = <<EOT", "requirepass", "id | password", "- name: DB_PASSWORD"):
        for command in ("  reboot", "true | reboot", "  value: reboot"):
            assert f"\n+{command}" in shown("", f"{above}\n{command}\n")


@pytest.mark.parametrize(
    "added",
    [
        "token= reboot",
        "sudo -p password: reboot",
        "echo login & command -p reboot",
        "echo reboot | sh # --password-stdin",
        '"sudo" "reboot"',
        "password: |\n  ExecStart=reboot\n  /usr/sbin/killall5",
        KEY.replace(KEY_LINES[5], "reboot\n/opt/Shop/wipe"),
    ],
)
def test_a_word_that_could_be_run_is_shown_though_it_stands_like_a_secret(added):
    assert all(f"\n+{line}" in shown("", added) for line in added.splitlines() if line not in KEY)


def test_an_old_secret_does_not_hide_the_same_word_as_a_command():
    assert "+reboot # token=" in shown("# password = reboot\n", "reboot # token=ab;cd\n")


@pytest.mark.parametrize("line", ["requirepass {}", ' "token": "{}",', "A=1 DB_PASS={} run", "url: amqp://a:{}@mq"])
def test_a_new_value_that_cannot_be_run_is_masked(line):
    assert line.format("[masked by Aval]") in shown("", line.format("marmalade"))


def test_a_secret_that_only_its_neighbours_or_its_file_give_away_stays_hidden():
    before = "- name: DB_PASSWORD\n  value: marmalade\nport: 1\n"
    assert "\n   value: [masked by Aval]\n" in shown(before, before.replace("1", "2"))
    assert "marmalade" not in diff(b"marmalade", b"", Masker(), path="/run/secrets/db")


def test_a_large_file_shows_only_its_change_and_a_rewritten_one_all_of_it():
    lines = [f"line {number}\n" for number in range(20_000)]
    assert shown("".join(lines), "".join(lines).replace("line 9000\n", "")).count("\n") == 7
    assert shown("".join(lines), "".join(reversed(lines))).count("\n") == 40_000
