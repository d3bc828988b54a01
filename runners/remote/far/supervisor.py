"""One detached process per command: it runs it, journals the result, and tells whoever asks meanwhile.

It is reached through an abstract socket, which needs no disk. An agent sends one frame there (`run`,
`stop` or `release`) and gets the output from its start, then the `exit`. Past the first HEAD bytes, one who watches
gets the last TAIL bytes once a second, and any other gets them only with the `exit`.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from typing import Any

from runners.remote.far.changes import editor, hold, sweep
from runners.remote.far.copies import keep
from runners.remote.far.executor import SIZES, Command, frame, marked, reap
from runners.remote.far.files import Refused
from runners.remote.far.journal import Journal
from runners.remote.far.outputs import KeptOutput
from runners.remote.far.processes import adopt_orphans, end_all, has_children, own_children, with_descendants
from runners.remote.far.timer import user_of

HEAD = TAIL = 8000
MAX_FRAME = 2 * 1024 * 1024
LATEST_SECONDS = 1
HOLD_SECONDS = 86400
HOLD_AFTER_RELEASE_SECONDS = 60
RETRY_SECONDS = 5
KILLED = 137
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
UNWANTED = ("BASH_ENV", "ENV", "DISPLAY", "SSH_ASKPASS", "SUDO_ASKPASS", "SSH_ORIGINAL_COMMAND")
UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "SYSTEMD_PAGER", "PSQL_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL"), "false"),
    "TERM": "dumb",
    "DEBIAN_FRONTEND": "noninteractive",
    "GIT_TERMINAL_PROMPT": "0",
}
QUIET_SUDO = {"BASH_FUNC_sudo%%": '() { command sudo -n "$@"; }'}


def prepare_environment() -> None:
    for name in UNWANTED:
        os.environ.pop(name, None)
    folders = dict.fromkeys(filter(None, (*os.environ.get("PATH", "").split(":"), *SYSTEM_PATH)))
    os.environ.update(UNATTENDED, PATH=":".join(folders))
    if shutil.which("sudo"):  # without a terminal it cannot prompt anyway, but PAM may count that as a failed login
        os.environ.update(QUIET_SUDO)


def address(entry: str) -> str:
    return f"\0aval-{os.getuid()}-{entry}"


def is_own_account(peer: socket.socket) -> bool:
    return user_of(peer) == os.getuid()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def read_frame(source: int) -> tuple[dict[str, Any], bytes]:
    """Reads no further than the frame, so that `select` still tells the truth."""
    header_size, payload_size = SIZES.unpack(_read(source, SIZES.size))
    if header_size + payload_size > MAX_FRAME:
        raise ValueError("oversized frame")
    return dict(json.loads(_read(source, header_size))), _read(source, payload_size)


def _read(source: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        chunk = os.read(source, size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return data


class Supervised(Command):
    def __init__(self, supervisor: Supervisor, argv: list[Any], given: bytes) -> None:
        self.supervisor, self.survivors = supervisor, False
        self.adopting = adopt_orphans()
        order = supervisor.order
        limits = {"timeout": order["timeout"], "head": HEAD - len(supervisor.head), "tail": TAIL}
        request = {"id": 0, "argv": argv, "cwd": None, "env": {}, "mark": supervisor.entry, **limits}
        super().__init__(request, bool(given))
        if self.process.stdin:
            with contextlib.suppress(OSError), self.process.stdin as pipe:
                pipe.write(given)

    def emit(self, output: bytes) -> None:
        with self.supervisor.changed:
            self.supervisor.head += output
            self.supervisor.changed.notify_all()

    def take(self, chunk: bytes) -> None:
        super().take(chunk)
        self.supervisor.latest = (HEAD + self.dropped, self.tail)
        self.supervisor.kept.add(chunk)

    def enforce(self) -> None:
        if self.supervisor.stop_wanted:
            self.kill("stop")
        else:
            super().enforce()

    def kill(self, why: str) -> None:
        if self.ended_by:
            return
        self.ended_by = why
        gone = end_all(self._tree, has_children)
        self.survivors = not (gone and self.adopting)
        if not gone and self.status is None:
            self.status = KILLED

    def _tree(self) -> list[int]:
        return with_descendants([os.getpid(), *own_children(), *(() if self.adopting else marked(self.mark))])


class Supervisor:
    def __init__(self, order: dict[str, Any], entry: str, journal: Journal) -> None:
        self.order, self.entry, self.journal = order, entry, journal
        self.digest = digest(order["command"])
        self.changed = threading.Condition()
        self.head, self.tail = b"", b""
        self.latest = (HEAD, b"")
        """The tail so far, and where it starts."""
        self.kept = KeptOutput(journal.output_folders() if order.get("is_watched") else [], entry, HEAD + TAIL)
        self.exit: dict[str, Any] | None = None
        self.stop_wanted = False
        self.hold_until = float("inf")
        self.followers: list[threading.Thread] = []

    def detach(self, listener: socket.socket, inherited: list[socket.socket]) -> None:
        if os.fork():
            return
        try:
            os.setsid()
            for other in inherited:
                other.close()
            nothing = os.open(os.devnull, os.O_RDWR)
            for standard in range(3):
                os.dup2(nothing, standard)
            threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
            self._finish(self._run())
            for follower in list(self.followers):
                follower.join(1)
        finally:
            os._exit(0)

    def _run(self) -> dict[str, Any]:
        copies, remarks = keep(self.order["keep"], self.journal, self.entry)
        self.head = remarks.encode(errors="replace")[: HEAD // 2]
        unstarted = {"type": "exit", "ended_by": None, "dropped": 0, "survivors": False, "copies": copies}
        if self.stop_wanted:
            return {**unstarted, "status": KILLED, "ended_by": "stop"}
        with contextlib.ExitStack() as held:
            try:
                argv, given = self._program()
                if self.order.get("guard"):  # before orphans are adopted, or a Stop would end the timer too
                    held.enter_context(hold(self.order["guard"], self.order["timeout"], self.journal))
                command = Supervised(self, argv, given)
            except Refused as refusal:
                self.tail = f"{refusal}.".encode(errors="replace")
                return {**unstarted, "status": 126, "ended_by": "refusal"}
            except (OSError, ValueError) as error:
                self.tail = f"It did not start: {error}\n".encode(errors="replace")
                return {**unstarted, "status": 126}
            threading.Thread(target=reap, daemon=True).start()
            ending = command.wait()
        self.tail = command.tail
        self.kept.close()
        if has_children() or not command.adopting:
            # What it left running may go on writing. A cat reads that for as long as needed, and costs less.
            with contextlib.suppress(OSError):
                subprocess.Popen(["cat"], stdin=command.process.stdout, cwd="/", start_new_session=True)
        if self.kept.size:
            sweep(self.journal)
        return {**ending, "survivors": command.survivors, "copies": copies, "kept": self.kept.size}

    def _program(self) -> tuple[list[Any], bytes]:
        """The command line, and its input."""
        if self.order.get("is_edit"):
            return editor(json.loads(self.order["command"]), self.journal)
        # Under sshd, bash would read ~/.bashrc even for -c.
        return ["bash", "--norc", "-c", self.order["command"].encode()], b""

    def _finish(self, ending: dict[str, Any]) -> None:
        """A result that no disk takes is held here, until one does or Aval has it."""
        record = {"digest": self.digest, "exit": ending, "head": len(self.head)}
        result = json.dumps(record).encode() + b"\n" + self.head + self.tail
        stored = self.journal.store(self.entry, result, self.order["expires"])
        with self.changed:
            self.hold_until = time.monotonic() + HOLD_SECONDS
            self.exit = {**ending, "held": not stored}
            self.changed.notify_all()
        while not stored and time.monotonic() < self.hold_until:
            time.sleep(RETRY_SECONDS)
            stored = self.journal.store(self.entry, result, self.order["expires"])

    def _accept(self, listener: socket.socket) -> None:
        while True:
            peer, _ = listener.accept()
            if not is_own_account(peer):
                peer.close()
                continue
            follower = threading.Thread(target=self._answer, args=(peer,), daemon=True)
            follower.start()
            self.followers.append(follower)

    def _answer(self, peer: socket.socket) -> None:
        with peer, contextlib.suppress(OSError, EOFError):
            request, _ = read_frame(peer.fileno())
            if request["type"] == "run" and request["digest"] != self.digest:
                peer.sendall(frame({"type": "refused", "why": "reused"}))
                return
            if request["type"] == "stop":
                self.stop_wanted = True
            if request["type"] == "release":
                self.hold_until = min(self.hold_until, time.monotonic() + HOLD_AFTER_RELEASE_SECONDS)
            self._follow(peer, bool(request.get("is_watched")))

    def _follow(self, peer: socket.socket, is_watched: bool) -> None:
        sent, ending = 0, None
        shown = (HEAD, b"")
        while ending is None:
            with self.changed:
                if len(self.head) == sent and self.exit is None:
                    self.changed.wait(LATEST_SECONDS if is_watched else None)
                latest = self.latest
                news, ending = self.head[sent:], self.exit
            if news:
                peer.sendall(frame({"type": "output", "at": sent}, news))
                sent += len(news)
            if is_watched and latest != shown and ending is None:
                at, tail = shown = latest
                peer.sendall(frame({"type": "output", "at": at}, tail))
        peer.sendall(frame(ending, self.tail))
