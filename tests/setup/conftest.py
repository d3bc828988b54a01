import os

import pytest

from bot.images.engine import require_engine
from runners.errors import Problem


@pytest.fixture(scope="session")
def needs_docker() -> None:
    try:
        require_engine()
    except Problem as problem:
        (pytest.fail if os.environ.get("AVAL_NO_SKIPS") else pytest.skip)(problem.cause)
