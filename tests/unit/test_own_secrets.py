"""Every secret that Aval holds is withheld from containers and masked, whichever key names it."""

from types import SimpleNamespace

import pytest

from bot import config
from runners.config.settings import Settings
from runners.teams.masking import Masker
from runners.workspace.environment import ProjectEnvironment
from tests.support.services import services_for

OWN = ["REPO_TOKEN", "EXTRA_TOKEN", "ODOO_KEY", "MCP_TOKEN", "MCP_SECRET", "ANTHROPIC_AUTH_TOKEN", "SLACK_BOT_TOKEN"]
ENV = {name: f"value-{number}-of-the-test" for number, name in enumerate([*OWN, "FOR_TESTS"])}
ENV["HTTPS_PROXY"] = "http://aval:p%40ss-phrase@proxy.example.com:3128"
HOLDER = {
    "channels": ["#holder"],
    "projects": {
        "erp": {
            "repo": "x",
            "token_env": "REPO_TOKEN",
            "extra_repos": {"addons": {"repo": "y", "token_env": "EXTRA_TOKEN"}},
            "live": {"url": "https://erp.example.com", "database": "a", "login": "a", "api_key_env": "ODOO_KEY"},
        }
    },
    "mcp_servers": {
        "tickets": {"url": "https://tickets.example.com", "token_env": "MCP_TOKEN"},
        "handbook": {"command": ["handbook"], "secrets": ["MCP_SECRET"]},
    },
}
ASKER = {"channels": ["#asker"], "projects": {"web": {"repo": "z", "secrets": list(ENV)}}}
SETTINGS = Settings.model_validate({"teams": {"holder": HOLDER, "asker": ASKER}})


def test_a_project_that_names_them_again_gets_none_and_is_warned_of_each():
    context = services_for(SETTINGS, None, ENV).check_context
    under_test = SimpleNamespace(project=SETTINGS.project("asker", "web"), own_cache=False)
    environment = ProjectEnvironment(context, under_test, None, None, "image", "its id")
    assert list(environment.variables) == ["FOR_TESTS"]
    warned = "\n".join(config.warnings(SETTINGS))
    assert [name for name in ENV if name not in warned] == ["FOR_TESTS"]


@pytest.mark.parametrize(
    "secret", [*(ENV[name] for name in OWN), "p%40ss-phrase", "p@ss-phrase", "YXZhbDpwQHNzLXBocmFzZQ=="]
)
def test_each_is_masked(secret):
    settings = Settings.model_validate({"teams": {"holder": HOLDER}})
    assert secret not in Masker(config.secret_values(settings, ENV)).mask(f"it printed {secret} here")
