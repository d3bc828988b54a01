"""A throwaway server as the tests see it, and a proxy that cuts connections to it."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from bot.playground.samples import SampleServer
from runners.config.settings import Server
from runners.remote.link import SshLink, connect
from runners.remote.orders import Order
from runners.remote.result import Result

JOURNALS = "/home/deploy/.aval/journal /dev/shm/aval-1000 /var/tmp/aval-1000 /tmp/aval-1000"


@dataclass
class Host:
    sample: SampleServer
    data_dir: Path

    def settings(self, **changes: Any) -> Server:
        given = {name: getattr(self.sample, name) for name in ("host", "port", "user", "key_file", "host_key")}
        return Server(**given | changes)

    def connect(self, **changes: Any) -> AbstractAsyncContextManager[SshLink]:
        return connect("shop", "web1", self.settings(**changes), self.data_dir)

    def root(self, script: str) -> str:
        """Runs a script behind the agent's back."""
        status, output = self.sample.container.exec_run(["bash", "-c", script])
        assert status == 0, output
        return output.decode().strip()

    def runs(self, pattern: str) -> bool:
        return bool(self.root(f"pgrep -xf '{pattern}' || true"))

    async def until(self, condition: str) -> None:
        await asyncio.to_thread(self.root, f"timeout 60 bash -c 'until {condition}; do sleep 0.05; done'")


def order(link: SshLink, command: str, **changes: Any) -> Order:
    expires_at = datetime.now(UTC) + timedelta(hours=1)
    return replace(Order(uuid.uuid4().hex, command, "U01", 60, link.journal, expires_at), **changes)


async def run(link: SshLink, command: str, **changes: Any) -> Result:
    return await link.run(order(link, command, **changes))


def scratch() -> str:
    return f"/tmp/{uuid.uuid4().hex}"


def gate(path: str) -> str:
    """A command that waits for the test to make this file."""
    return f"until test -e {path}; do sleep 0.05; done"


async def begin(
    link: SshLink, sent: Order, on_output: Callable[[bytes], None] = lambda _: None
) -> asyncio.Task[Result]:
    """Runs the order until its first output."""
    spoke = asyncio.Event()

    def hear(chunk: bytes) -> None:
        on_output(chunk)
        spoke.set()

    task = asyncio.create_task(link.run(sent, hear))
    task.add_done_callback(lambda _: spoke.set())
    await spoke.wait()
    return task


class Proxy:
    def __init__(self, target: int) -> None:
        self.target, self.port = target, 0
        self.down = False
        self.swallow: str | None = None
        """`requests` or `answers`: the next bytes in that direction are lost, and the connection with them."""
        self._writers: list[asyncio.StreamWriter] = []

    def cut(self) -> None:
        while self._writers:
            self._writers.pop().transport.abort()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self.down:
            writer.transport.abort()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
        self._writers += [writer, far_writer]
        await asyncio.gather(self._pump(reader, far_writer, "requests"), self._pump(far_reader, writer, "answers"))

    async def _pump(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, direction: str) -> None:
        with suppress(OSError):
            while chunk := await source.read(65536):
                if self.swallow == direction:
                    self.swallow = None
                    self.cut()
                    return
                sink.write(chunk)
        sink.close()


@asynccontextmanager
async def proxy_to(port: int) -> AsyncIterator[Proxy]:
    proxy = Proxy(port)
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as server:
        proxy.port = server.sockets[0].getsockname()[1]
        try:
            yield proxy
        finally:
            proxy.cut()
