"""The manual's examples load, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest

from runners.config.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SERVER = {"host": "h", "user": "u", "key_file": "k", "host_key": "k"}
EXAMPLES = [
    pytest.param(example, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, example in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL), 1)
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_loads_once_it_has_what_the_page_takes_for_granted(example):
    written = tomllib.loads(example)
    teams = written.setdefault("teams", {})
    for name in ("shop", "billing"):
        teams.setdefault(name, {})
    for name, team in teams.items():
        team.setdefault("channels", [f"#{name}"])
        for project in (team.setdefault("projects", {}) | {"shop": team["projects"].setdefault("shop", {})}).values():
            project.setdefault("repo", "x")
        servers = team.setdefault("servers", {})
        servers["web1"] = (
            servers.get("web1", {}) if "host" in servers.get("web1", {}) else SERVER | servers.get("web1", {})
        )
    Settings.model_validate(written)


def test_the_reference_names_every_key():
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs/configuration.md").read_text()))))
    schema = Settings.model_json_schema()
    keys = {key for section in (schema, *schema["$defs"].values()) for key in section.get("properties", ())}
    assert keys - named == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], heading
