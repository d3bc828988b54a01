"""Runs commands for Aval, each in a session of its own, with a deadline and a cap on its output.

Both directions carry frames: two 32-bit sizes, a JSON header, and a payload. Aval sends `run` (whose
payload is the command's input) and `kill`. The executor answers `output`, any number of times, and `exit`.

After `listen`, it answers `listening` with a loopback port, and says `open` for each connection to it. Both sides then
send `data`, each piece only after the `ack` of the one before, and `close`. A `kill` closes the port.

In a container this is process 1. No command can kill it then, and the container ends with its input.
On a server the agent uses these frames and this way of running a command, but never `serve`, so it opens no port.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import queue
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

GREETING = b"\0aval-executor 1\n"
SIZES = struct.Struct(">II")
CHUNK = 65536
MARK = "AVAL_COMMAND"
MAX_LINKS = 16

sending = threading.Lock()
starting = threading.Lock()
started = threading.Event()
running: dict[int, Command] = {}


def frame(header: dict[str, Any], payload: bytes = b"") -> bytes:
    encoded = json.dumps(header).encode()
    return SIZES.pack(len(encoded), len(payload)) + encoded + payload


def send(header: dict[str, Any], payload: bytes = b"") -> None:
    with sending:
        sys.stdout.buffer.write(frame(header, payload))
        sys.stdout.buffer.flush()


def marked(mark: str) -> list[int]:
    """The processes that inherited this mark from a command, as far as their environment can be read."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if f"{MARK}={mark}".encode() in environment.read_bytes().split(b"\0"):
                found.append(int(environment.parent.name))
    return found


class Command:
    def __init__(self, request: dict[str, Any], has_input: bool) -> None:
        self.id = request["id"]
        self.deadline = time.monotonic() + request["timeout"]
        self.head_left, self.tail_size = request["head"], request["tail"]
        self.tail, self.dropped = b"", 0
        self.status: int | None = None
        self.ended_by: str | None = None
        self.mark = request.get("mark") or f"{os.getpid()}-{self.id}"
        with starting:  # or the reaper could see it end before it is listed
            self.process = subprocess.Popen(
                request["argv"],
                cwd=request["cwd"],
                env={**os.environ, **request["env"], MARK: self.mark},
                stdin=subprocess.PIPE if has_input else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                bufsize=0,
            )
            self.exited, self.exited_signal = os.pipe()
            running[self.process.pid] = self
        started.set()

    def feed(self, size: int) -> None:
        """Passes the payload on as it arrives; what the command does not want is thrown away."""
        assert self.process.stdin
        with self.process.stdin as pipe:
            while size:
                chunk = sys.stdin.buffer.read(min(size, CHUNK))
                size = size - len(chunk) if chunk else 0
                with contextlib.suppress(OSError):
                    pipe.write(chunk)

    def watch(self) -> None:
        assert self.process.stdout
        send({"id": self.id, **self.wait()}, self.tail)
        with self.process.stdout as pipe:
            while pipe.read(CHUNK):  # so that a process left in the background does not die of a closed pipe
                pass

    def wait(self) -> dict[str, Any]:
        """Relays the output until the command ends, and returns the header of its `exit`."""
        assert self.process.stdout
        output = self.process.stdout.fileno()
        watched = [output, self.exited]
        while self.status is None:
            self.enforce()
            if output in select.select(watched, [], [], 0.2)[0] and not self.relay(output):
                watched.remove(output)
        # A process left in the background may hold the pipe open for ever: take only what is there now.
        os.set_blocking(output, False)
        with contextlib.suppress(BlockingIOError):
            self.relay(output, 16 * CHUNK)
        os.close(self.exited)
        os.set_blocking(output, True)
        return {"type": "exit", "status": self.status, "ended_by": self.ended_by, "dropped": self.dropped}

    def enforce(self) -> None:
        if time.monotonic() > self.deadline:
            self.kill("deadline")

    def emit(self, output: bytes) -> None:
        send({"id": self.id, "type": "output"}, output)

    def relay(self, output: int, size: int = CHUNK) -> bool:
        chunk = os.read(output, size)
        self.take(chunk)
        return bool(chunk)

    def take(self, chunk: bytes) -> None:
        head, rest = chunk[: self.head_left], self.tail + chunk[self.head_left :]
        if head:
            self.head_left -= len(head)
            self.emit(head)
        excess = max(0, len(rest) - self.tail_size)
        self.tail, self.dropped = rest[excess:], self.dropped + excess

    def kill(self, why: str) -> None:
        """Ends the process group, and whatever left it but still carries the command's mark."""
        self.ended_by = self.ended_by or why
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        for pid in marked(self.mark):
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)


class Link:
    """One connection to a forwarded port."""

    def __init__(self, address: dict[str, int], peer: socket.socket) -> None:
        self.address, self.peer = address, peer
        self.inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.acks = threading.Semaphore(0)

    def outward(self) -> None:
        with contextlib.suppress(OSError):
            while chunk := self.peer.recv(CHUNK):
                send({**self.address, "type": "data"}, chunk)
                self.acks.acquire()
        send({**self.address, "type": "close"})

    def inward(self) -> None:
        """Lasts until Aval closes its end, which it also does when it hears that this one is closed."""
        while chunk := self.inbox.get():
            with contextlib.suppress(OSError):
                self.peer.sendall(chunk)
            send({**self.address, "type": "ack"})
        with contextlib.suppress(OSError), self.peer:
            self.peer.shutdown(socket.SHUT_RDWR)
        self.acks.release()


class Port:
    """A loopback port whose connections lead to Aval. Past MAX_LINKS, they wait."""

    def __init__(self, number: int) -> None:
        self.id = number
        self.links: dict[int, Link] = {}
        self.room = threading.Semaphore(MAX_LINKS)
        self.listener = socket.create_server(("127.0.0.1", 0))
        send({"id": self.id, "type": "listening", "port": self.listener.getsockname()[1]})
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with contextlib.suppress(OSError), self.listener:
            for number in itertools.count():
                self.room.acquire()
                link = self.links[number] = Link({"id": self.id, "link": number}, self.listener.accept()[0])
                send({**link.address, "type": "open"})
                for pump in (link.outward, link.inward):
                    threading.Thread(target=pump, daemon=True).start()

    def receive(self, request: dict[str, Any], payload: bytes) -> None:
        if request["type"] == "kill":
            self.listener.shutdown(socket.SHUT_RDWR)
            for number in list(self.links):
                self.drop(number)
        elif request["type"] == "close":
            self.drop(request["link"])
        elif request["type"] == "ack":
            self.links[request["link"]].acks.release()
        else:
            self.links[request["link"]].inbox.put(payload)

    def drop(self, number: int) -> None:
        self.links.pop(number).inbox.put(b"")
        self.room.release()


def reap() -> None:
    """Collects every child, orphans too, as process 1 must."""
    while True:
        started.clear()
        try:
            pid, status = os.wait()
        except ChildProcessError:
            started.wait()
            continue
        with starting:
            command = running.pop(pid, None)
        if command:
            code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            command.status = command.process.returncode = code
            os.close(command.exited_signal)


def run(request: dict[str, Any], size: int) -> None:
    try:
        command = Command(request, size > 0)
    except (OSError, ValueError) as error:
        sys.stdin.buffer.read(size)
        send({"id": request["id"], "type": "exit", "status": 127, "ended_by": None, "dropped": 0}, str(error).encode())
        return
    threading.Thread(target=command.watch, daemon=True).start()
    if size:
        command.feed(size)


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 only gets signals that it has a handler for
    threading.Thread(target=reap, daemon=True).start()
    sys.stdout.buffer.write(GREETING)
    sys.stdout.buffer.flush()
    ports: dict[int, Port] = {}
    while len(sizes := sys.stdin.buffer.read(SIZES.size)) == SIZES.size:
        header_size, payload_size = SIZES.unpack(sizes)
        request = json.loads(sys.stdin.buffer.read(header_size))
        if request["type"] == "run":
            run(request, payload_size)
        elif request["type"] == "listen":
            ports[request["id"]] = Port(request["id"])
        elif request["id"] in ports:
            with contextlib.suppress(OSError, KeyError):  # it is closed already
                ports[request["id"]].receive(request, sys.stdin.buffer.read(payload_size))
        for command in list(running.values()):
            if request["type"] == "kill" and command.id == request["id"]:
                command.kill("stop")
    for command in list(running.values()):
        command.kill("stop")
    os._exit(0)


if __name__ == "__main__":
    serve()
