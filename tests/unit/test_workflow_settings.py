"""A workflow that cannot work stops the start, and the message names the place."""

import tomllib
from pathlib import Path
from typing import get_args

import pytest

from bot import config
from bot.playground.samples import WORKFLOW
from runners.config.workflows import Badge
from runners.errors import Problem
from runners.evidence.report import BADGES
from tests.support.bot import toml

SERVER = {"host": "127.0.0.1", "user": "deploy", "key_file": "key", "host_key": "ssh-ed25519 AAAA"}
TELL = {"type": "notify", "message": "Hello"}


@pytest.fixture
def load(tmp_path):
    def changed(start="fix", **nodes):
        """The playground's workflow with these keys added to its nodes. None takes a key away."""
        ship = tomllib.loads(WORKFLOW.read_text())["workflows"]["ship"] | {"start": start}
        for name, keys in nodes.items():
            ship["nodes"][name] = {k: v for k, v in (ship["nodes"].get(name, {}) | keys).items() if v is not None}
        team = {"projects": {"shop": {"repo": "shop.git"}}, "servers": {"web1": SERVER}, "workflows": {"ship": ship}}
        (tmp_path / "aval.toml").write_text(f"teams = {toml({'t': team})}")
        return config.load(tmp_path / "aval.toml").teams["t"].workflows["ship"]

    return changed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"start": "begin"}, "teams.t.workflows.ship has no node begin, which start names"),
        ({"deploy": {"failure": "fixx"}}, "workflows.ship has no node fixx, which nodes.deploy.failure names"),
        ({"deploy": {"failure": ""}}, "which nodes.deploy.failure names"),
        ({"fix": {"project": "shoe"}}, "teams.t has no project shoe, which workflows.ship.nodes.fix.project names"),
        ({"deploy": {"server": "shop"}}, "has no server shop, which workflows.ship.nodes.deploy.server names"),
        ({"spare": TELL}, "workflows.ship never reaches nodes.spare"),
        ({"fix": {"max_visits": None}}, "ship has an unbounded loop, fix -> review -> deploy -> fix"),
        ({"deploy": {"refusal": "deploy"}}, "unbounded loop, deploy -> deploy"),
        ({"start": "review"}, "can reach nodes.review with nothing to review"),
        ({"start": "deploy", "deploy": {"success": "review"}}, "can reach nodes.review with nothing to review"),
        ({"review": {"failure": "again"}, "again": {"type": "review"}}, "can reach nodes.again with nothing"),
        ({"start": "tell", "tell": {"success": "fix"}}, "starts at nodes.tell"),
        ({"start": "deploy"}, "can reach nodes.deploy with no commit"),
        ({"fix": {"failure": "wait"}, "wait": {"type": "merged"}}, "can reach nodes.wait with no commit"),
        ({"review": {"min_badge": "tested"}}, "Did you mean `Tested`?"),
        ({"deploy": {"command": None}}, "ship.nodes.deploy needs command"),
        ({"deploy": {"command": "psql -c {request}"}}, "ship.nodes.deploy.command cannot keep {request} as data"),
        ({"fix": {"project": None}}, "ship.nodes.fix needs project"),
        ({"tell": {"failure": "fix"}}, "ship.nodes.tell has failure, which no notify node takes"),
        ({"review": {"mode": "fix"}}, "ship.nodes.review has mode"),
        ({"fix": {"mode": "auto"}}, "ship.nodes.fix needs a mode that is one of: modify"),
        ({"fix": {"sucess": "tell"}}, "ship.nodes.fix.sucess is not a known key. Did you mean `success`?"),
        ({"fix": {"type": "code"}}, "Did you mean `coder`?"),
        ({"fix": {"prompt": "{reqest}"}}, "ship.nodes.fix.prompt has {reqest}, which is none of {request}"),
        ({"fix": {"prompt": " "}}, "ship.nodes.fix.prompt"),
        ({"fix": {"max_visits": 0}}, "ship.nodes.fix.max_visits"),
        ({"<!here>": TELL}, "ship.nodes.<!here> must be one word"),
        ({f"n{number}": TELL for number in range(13)}, "ship.nodes: Dictionary should have at most 16"),
    ],
)
def test_a_mistake_is_named(load, changes, message):
    with pytest.raises(Problem) as raised:
        load(**changes)
    assert message in str(raised.value)


def test_any_node_of_a_loop_can_bound_it(load):
    assert load(fix={"max_visits": None}, deploy={"max_visits": 2}).nodes["deploy"].arms["failure"] == "fix"


def test_min_badge_takes_each_badge():
    assert get_args(Badge) == BADGES


def test_the_manual_shows_the_playgrounds_workflow():
    manual = (Path(__file__).parents[2] / "docs" / "automation.md").read_text()
    assert WORKFLOW.read_text().replace("[workflows.", "[teams.shop.workflows.") in manual
