"""What the files in deploy/ take for granted about Aval. `make test-compose` runs the Compose file."""

import re
from pathlib import Path

from bot.app import STOP_SECONDS
from runners.config.settings import Http

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_aval_is_given_longer_to_stop_than_it_takes():
    for name, deadline in (("compose.yaml", r"stop_grace_period: (\d+)s"), ("aval.service", r"TimeoutStopSec=(\d+)")):
        assert int(re.search(deadline, (DEPLOY / name).read_text())[1]) > STOP_SECONDS


def test_the_health_check_asks_where_aval_listens():
    assert f"http://{Http().listen}/healthz" in (DEPLOY / "Dockerfile").read_text()
