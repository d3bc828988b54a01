import pytest

from bot.playground.samples import sample_server
from tests.support.bot import world


@pytest.fixture
async def new_bot(tmp_path):
    """A bot of the test's own, to configure and start."""
    async with world(tmp_path) as bot:
        yield bot
        bot.assert_well_behaved()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with sample_server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def bot(running_bot):
    """The module's shared bot."""
    with running_bot.for_one_test():
        yield running_bot


@pytest.fixture
def sh(server):
    def run_there(script):
        return server.container.exec_run(["sh", "-c", script]).output.decode().strip()

    run_there("rm -rf /tmp/t; install -d -o deploy /tmp/t")
    return run_there
