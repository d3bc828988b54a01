"""Runs Squid in the proxy's container, and passes it the connections to a port in the coder's.

Usage: run_proxy PORT SOCKET, with Squid's settings on its input. It returns once Squid answers, and leaves a process
behind. That waits at SOCKET for the listening port that `open_port` hands over.
"""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

SETTINGS = Path("/tmp/squid.conf")
CHUNK = 256 * 1024


def start_squid() -> subprocess.Popen[bytes]:
    return subprocess.Popen(["/usr/sbin/squid", "-N", "-d1", "-f", SETTINGS])


def answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def keep_alive(squid: subprocess.Popen[bytes]) -> None:
    while True:
        squid.wait()
        time.sleep(0.2)
        squid = start_squid()


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while chunk := await reader.read(CHUNK):
            writer.write(chunk)
            await writer.drain()


async def relay(listener: socket.socket, port: int) -> None:
    carrying = set()  # or a task whose reader is paused could be collected as garbage

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            from_squid, to_squid = await asyncio.open_connection("127.0.0.1", port, limit=CHUNK)
            both_ways = asyncio.gather(copy(reader, to_squid), copy(from_squid, writer))
            carrying.add(both_ways)
            both_ways.add_done_callback(carrying.discard)
            await both_ways

    server = await asyncio.start_server(carry, sock=listener, backlog=1024)
    await server.serve_forever()


def serve(port: int, path: str, ready: int) -> None:
    squid = start_squid()
    while not answers(port):
        if squid.poll() is not None:
            return
        time.sleep(0.01)
    threading.Thread(target=keep_alive, args=[squid], daemon=True).start()
    with socket.create_server(path, family=socket.AF_UNIX) as meeting:
        os.write(ready, b"!")
        with meeting.accept()[0] as connection:
            [listener] = socket.recv_fds(connection, 1, 1)[1]
    asyncio.run(relay(socket.socket(fileno=listener), port))


def main(port: str, path: str) -> None:
    SETTINGS.write_bytes(sys.stdin.buffer.read())
    is_ready, ready = os.pipe()
    if os.fork():
        os.close(ready)
        sys.exit(not os.read(is_ready, 1))
    serve(int(port), path, ready)


if __name__ == "__main__":
    main(*sys.argv[1:])
