import re
import subprocess
import sys
from pathlib import Path

import pytest

from bot import config
from runners.errors import Problem

ROOT = Path(__file__).parents[2]
SERVER = '[teams.a.servers.s]\nhost = "h"\nuser = "u"\nkey_file = "k"\n'


def load(tmp_path, text):
    (tmp_path / "aval.toml").write_bytes(text.encode())
    return config.load(tmp_path / "aval.toml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[teams.a]\n[coders]\nmax_container = 2",
            "coders.max_container is not a known key. Did you mean `max_containers`?",
        ),
        (
            '[teams.a.projects.web]\nrepo = "x"\nbrnach = "m"',
            "teams.a.projects.web.brnach is not a known key. Did you mean `branch`?",
        ),
        (
            '[teams.a]\nrules = [{ command = "x", levle = "safe" }]',
            "teams.a.rules[0].levle is not a known key. Did you mean `level`?",
        ),
        ('[teams.a]\nroles = { developers = ["U1"] }', "Did you mean `developer`?"),
        ('[teams.a]\n[coders]\nnetwork = "non"', "coders.network must be 'internet' or 'none'. Did you mean `none`?"),
        ('[teams.a]\ngrants = { "ai.comit" = ["U1"] }', "Did you mean `ai.commit`?"),
        ('[teams.a]\nroles = { owner = ["someone"] }', "teams.a.roles.owner[0] must be a Slack user id"),
        ("[teams.a]\n[coders]\nmax_containers = 0", "coders.max_containers: Input should be greater than 0"),
        ("[teams.a.projects.web]", "teams.a.projects.web.repo is missing"),
        ('[teams.a.projects.web]\nrepo = "https://me:pw@example.com/x.git"', "token_env"),
        ('[teams.a.projects.web]\nrepo = "ext::sh -c id"', "https or ssh"),
        ('[teams."../x"]', "one word"),
        (SERVER, "teams.a.servers.s needs either host_key or known_hosts"),
        ('[teams.a]\nchannels = ["C1"]\n[teams.b]\nchannels = ["C1"]', "C1 is in both teams.a and teams.b"),
        ('[teams.a]\nchannels = ["C1"]\n[teams.b]', "teams.b.channels is needed"),
        ("", "teams is missing"),
        ("[teams.a]\nx = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(Problem, match=re.escape(message)):
        load(tmp_path, text)


def test_paths_are_relative_to_the_file_even_as_windows_saves_it(tmp_path):
    projects = '[teams.a.projects]\nlocal.repo = "web.git"\nremote.repo = "git@example.com:a/b.git"\n'
    settings = load(tmp_path, f'\ufeff{SERVER}known_hosts = "~/hosts"\n{projects}'.replace("\n", "\r\n"))
    assert settings.data_dir == tmp_path / "data"
    assert (settings.server("a", "s").key_file, settings.server("a", "s").known_hosts) == (
        tmp_path / "k",
        Path.home() / "hosts",
    )
    assert [each.repo for each in settings.teams["a"].projects.values()] == [
        f"{tmp_path}/web.git",
        "git@example.com:a/b.git",
    ]


def test_the_environment_wins_over_dot_env(tmp_path, monkeypatch):
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfFIRST="a$b"\r\nSECOND=file\r\nEMPTY=\r\n')
    monkeypatch.setenv("SECOND", "shell")
    env = config.environment(tmp_path / "aval.toml")
    assert (env["FIRST"], env["SECOND"], "EMPTY" in env) == ("a$b", "shell", False)


def test_the_manuals_whole_examples_load(tmp_path):
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    examples = [text for page in pages for text in re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)]
    whole = [text for text in examples if "[teams.shop]" in text]
    assert whole and all(load(tmp_path, text).teams["shop"] for text in whole)


def aval(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "bot", *arguments], capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "cannot be read"), ("[team.a]", "Did you mean `teams`?"), ("[teams.a]", "SLACK_BOT_TOKEN")],
)
def test_a_start_that_cannot_work_ends_with_a_message(tmp_path, text, message):
    if text:
        (tmp_path / "aval.toml").write_text(text)
    ran = aval("run", "--config", tmp_path / "aval.toml")
    assert ran.returncode == 1 and message in ran.stderr and "Traceback" not in ran.stderr


def test_risk_rates_one_command_or_json_lines():
    assert aval("risk", "df -h").stdout.startswith("read: ")
    ran = aval("risk", "--jsonl", input='{"command": "rm -rf /"}\n\nnonsense\n')
    assert ran.stdout.startswith('{"command": "rm -rf /", "level": "blocked", "reason": ')
    assert ran.returncode == 1 and "Line 3" in ran.stderr
