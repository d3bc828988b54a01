"""The commands that people expect to answer at once load none of the libraries that are slow to import."""

import subprocess
import sys

import pytest

HEAVY = {"aiohttp", "alembic", "anthropic", "asyncssh", "dbos", "docker", "genai_prices", "git", "httpx2", "mcp", "PIL"}
HEAVY |= {"psycopg", "slack_bolt", "slack_sdk", "sqlalchemy", "runners.config.settings"}  # Typer itself loads pydantic
RUN_AND_LIST = """
import atexit, runpy, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
runpy.run_module("bot", run_name="__main__")
"""


@pytest.mark.parametrize("arguments", [["--help"], ["risk", "sudo psql -c 'select 1'"], ["init"]])
def test_it_imports_no_heavy_library(arguments, tmp_path):
    command = [sys.executable, "-c", RUN_AND_LIST, *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    modules = set(done.stderr.split())
    assert done.stdout and "bot.cli" in modules
    assert modules & HEAVY == set()
