from collections.abc import AsyncIterator, Iterator

import pytest

from bot.playground.samples import sample_server
from runners.remote.link import SshLink
from tests.remote.kit import Host, Proxy, proxy_to


@pytest.fixture(scope="module")
def host(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Host]:
    folder = tmp_path_factory.mktemp("server")
    with sample_server(folder) as sample:
        yield Host(sample, folder / "data")


@pytest.fixture(scope="module")
async def link(host: Host) -> AsyncIterator[SshLink]:
    async with host.connect() as link:
        yield link


@pytest.fixture
async def proxy(host: Host) -> AsyncIterator[Proxy]:
    async with proxy_to(host.sample.port) as proxy:
        yield proxy
