"""The server agent: it serves one SSH session, and does nothing that Aval has not signed.

A request is a frame whose header holds the signature of its payload. The payload names the server, this
session and a number that is good once, so a recorded request is worth nothing. Its type is `hello`, `run`,
`stop` or `release`. The answer is `output`, any number of times, and one of `ready`, `exit`, `refused`
(it did not start), `unknown` (it may have) and `rejected` (the request was not looked at).

An agent that lists CHANGES in its greeting knows three more. `change` is a `run` that is an edit, or runs under a
rollback timer: as a `run`, an older agent would do it unguarded. `look` reads a file, and `tell` speaks to a timer.
Those two get one `answer`, and leave nothing in the journal.

One that lists OUTPUTS keeps the whole output of an order that `is_watched`, and tells its latest lines meanwhile. It
answers `output` with a piece of what it kept, and `facts`. Its `change` and `look` also send files.

There is one thread here, because each command's supervisor is forked from it.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import socket
import subprocess
import sys
import time
from subprocess import PIPE
from typing import Any

from runners.remote.far.changes import look, sweep, tell
from runners.remote.far.copies import prune
from runners.remote.far.executor import frame, marked, send
from runners.remote.far.facts import facts
from runners.remote.far.journal import BARRED, CLAIM, RESULT, Journal
from runners.remote.far.outputs import piece
from runners.remote.far.processes import end_all, with_descendants
from runners.remote.far.supervisor import Supervisor, address, digest, is_own_account, prepare_environment, read_frame

PROTOCOL = 1
FILED_UNDER = "filed_under"
"""A request's field, for the key that first signed the command. Agents that know it say so in their greeting."""
CHANGES = "changes"
OUTPUTS = "outputs"
BANNER = "@aval@"
NAMESPACE = "aval-command"
MAX_SIGNATURE = 2048
BUSY_SECONDS = 20


class Rejected(Exception):
    pass


class Verifier:
    """An ssh-keygen that waits for one signature. The two files that it wants are pipes, so that no disk is needed."""

    def __init__(self, signer: str) -> None:
        (signers, signers_end), (signature, signature_end) = os.pipe(), os.pipe()
        self.signature = os.fdopen(signature_end, "wb", buffering=0)
        os.write(signers_end, f"aval {signer}\n".encode())
        os.close(signers_end)
        files = ["-f", f"/dev/fd/{signers}", "-s", f"/dev/fd/{signature}"]
        argv = ["ssh-keygen", "-Y", "verify", "-I", "aval", "-n", NAMESPACE, *files]
        try:
            self.process = subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, pass_fds=(signers, signature))
        finally:
            os.close(signers)
            os.close(signature)

    def check(self, signature: str, message: bytes) -> tuple[int, bytes, bytes]:
        with self.signature, contextlib.suppress(BrokenPipeError):
            self.signature.write(signature.encode(errors="replace")[:MAX_SIGNATURE])
        output, errors = self.process.communicate(message)
        return self.process.returncode, output, errors


def verify(signer: str, signature: str, message: bytes, standby: Verifier | None = None) -> None:
    """One that stood by may have been killed and reaped, which reads as status 0. So it must also say yes."""
    if standby:
        status, output, _ = standby.check(signature, message)
        if status == 0 and output.startswith(b"Good "):
            return
    try:
        status, _, _ = Verifier(signer).check(signature, message)
    except FileNotFoundError:
        raise Rejected("no-verifier") from None
    if status:  # 1 for an unknown option, and 255 for a bad signature
        raise Rejected("no-verifier" if status == 1 else "signature")


def clock() -> float:
    """Expiry is measured on this clock, which nobody sets."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Agent:
    def __init__(self, server: str, signer: str) -> None:
        self.server, self.signer = server, signer
        self.session = os.urandom(16).hex()
        self.seen: set[int] = set()
        self.journal = Journal()
        self.following: dict[socket.socket, dict[str, Any]] = {}
        self.standby: Verifier | None = None

    def serve(self) -> None:
        abilities = [FILED_UNDER, CHANGES, OUTPUTS]
        greeting = {"protocol": PROTOCOL, "session": self.session, "clock": clock(), "abilities": abilities}
        print(f"{BANNER} agent {json.dumps(greeting)}", flush=True)
        while True:
            self.stand_by()
            sources: list[Any] = [sys.stdin, *self.following]
            for source in select.select(sources, [], [])[0]:
                if source is sys.stdin:
                    self.receive(*read_frame(sys.stdin.fileno()))
                else:
                    self.relay(source)
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass

    def stand_by(self) -> None:
        """Starting ssh-keygen takes as long as a short command, so the next is started while that one runs."""
        if not self.standby:
            with contextlib.suppress(OSError):
                self.standby = Verifier(self.signer)

    def receive(self, header: dict[str, Any], payload: bytes) -> None:
        try:
            request = self.admit(header, payload)
        except Rejected as why:
            send({"id": header.get("id"), "type": "rejected", "why": str(why)})
            return
        if request["type"] == "hello":
            self.answer(request, {"type": "ready", "python": sys.executable, "bash": bool(shutil.which("bash"))})
            self.journal.prune(request["now"])
            prune(self.journal)
            sweep(self.journal)
        elif request["type"] == "facts":
            self.answer(request, {"type": "answer"}, json.dumps(facts()).encode())
        elif request["type"] == "output":
            kept = piece(self.journal.output_folders(), self.entry_of(request), request["at"])
            self.answer(request, {"type": "answer"}, kept)
        elif request["type"] == "look":
            self.answer(request, {"type": "answer"}, look(request["file"], self.journal))
        elif request["type"] == "tell":
            standing = tell(request["id"], request["word"], self.journal)
            self.answer(request, {"type": "answer"}, json.dumps(standing).encode())
        else:
            self.dispatch({**request, "type": "run"} if request["type"] == "change" else request)

    def admit(self, header: dict[str, Any], payload: bytes) -> dict[str, Any]:
        standby, self.standby = self.standby, None
        verify(self.signer, str(header.get("signature")), payload, standby)
        request: dict[str, Any] = json.loads(payload)
        if request["server"] != self.server:
            raise Rejected("misaddressed")
        if request["session"] != self.session or request["number"] in self.seen:
            raise Rejected("replayed")
        self.seen.add(request["number"])
        return request

    def answer(self, request: dict[str, Any], header: dict[str, Any], payload: bytes = b"") -> None:
        """A last frame names the journal for the next order: the command may have filled or freed a disk."""
        journal = {} if header["type"] == "output" else {"journal": self.journal.generation()}
        copies = json.dumps(header.pop("copies", [])).encode() + b"\n" if header["type"] == "exit" else b""
        send({**header, **journal, "id": request["number"]}, copies + payload)

    def entry_of(self, request: dict[str, Any]) -> str:
        return digest(json.dumps([request.get(FILED_UNDER) or self.signer, self.server, request["id"]]))

    def dispatch(self, request: dict[str, Any]) -> None:
        """Whoever holds a command's address is its supervisor, or the only one who may decide about it."""
        entry = self.entry_of(request)
        give_up = clock() + BUSY_SECONDS
        while not self.follow(request, entry):
            with socket.socket(socket.AF_UNIX) as listener:
                try:
                    listener.bind(address(entry))
                except OSError:
                    time.sleep(0.01)
                else:
                    if not self.decide(request, entry, listener):
                        return
            if clock() > give_up:
                self.answer(request, {"type": "unknown", "why": "interrupted"})
                return

    def follow(self, request: dict[str, Any], entry: str) -> bool:
        peer = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError):
            peer.connect(address(entry))
            if is_own_account(peer):
                asked = {"type": request["type"], "is_watched": request.get("is_watched")}
                peer.sendall(frame({**asked, "digest": digest(request.get("command", ""))}))
                self.following[peer] = request
                return True
        peer.close()
        return False

    def relay(self, peer: socket.socket) -> None:
        try:
            header, payload = read_frame(peer.fileno())
        except (OSError, EOFError):  # the supervisor is gone, so the journal has the last word
            peer.close()
            self.dispatch(self.following.pop(peer))
            return
        self.answer(self.following[peer], header, payload)
        if header["type"] != "output":
            peer.close()
            del self.following[peer]

    def decide(self, request: dict[str, Any], entry: str, listener: socket.socket) -> bool:
        """Deals with a command that has no supervisor: answers, or starts it and returns True."""
        if self.recall(request, entry):
            return False
        verdict = self.claim(request, entry) if request["type"] == "run" else self.forestall(request, entry)
        if verdict:
            self.answer(request, verdict)
            return False
        listener.listen()
        if self.standby:  # the supervisor would hold its pipes open
            self.standby.check("", b"")
            self.standby = None
        Supervisor(request, entry, self.journal).detach(listener, list(self.following))
        return True

    def recall(self, request: dict[str, Any], entry: str) -> bool:
        line, _, output = (self.journal.read(entry + RESULT) or b"").partition(b"\n")
        try:
            record = json.loads(line)
        except ValueError:  # there is none, or a power cut spoiled it
            return False
        if request["type"] == "run" and record["digest"] != digest(request["command"]):
            self.answer(request, {"type": "refused", "why": "reused"})
        else:
            self.answer(request, {"type": "output", "at": 0}, output[: record["head"]])
            self.answer(request, record["exit"], output[record["head"] :])
        return True

    def claim(self, order: dict[str, Any], entry: str) -> dict[str, str] | None:
        """Takes the order's id for good, or says why not."""
        if self.journal.has(entry + CLAIM):
            return {"type": "unknown", "why": "interrupted"}
        if not self.journal.covers(order["journal"], order["expires"], order["now"]):
            return {"type": "unknown", "why": "lost"}
        if self.journal.has(entry + BARRED):
            return {"type": "refused", "why": "stopped"}
        if clock() >= order["start_by"]:
            return {"type": "refused", "why": "expired"}
        if not self.journal.claim(entry, order["journal"], order["expires"]):
            return {"type": "refused", "why": "unwritable"}
        return None

    def forestall(self, request: dict[str, Any], entry: str) -> dict[str, Any]:
        """Stops a command that has neither supervisor nor result: it never came, or its supervisor was killed."""
        orphaned = self.journal.has(entry + CLAIM)
        if request["type"] == "stop":
            self.journal.bar(entry, request["now"])
            if orphaned:
                end_all(lambda: with_descendants(marked(entry)), lambda: bool(marked(entry)))
        survivors = orphaned or bool(marked(entry))
        return {"type": "exit", "status": 137, "ended_by": "stop", "dropped": 0, "survivors": survivors}


def main(server: str, signer: str) -> None:
    if not sys.platform.startswith("linux"):
        print(f"{BANNER} not-linux", flush=True)
        return
    prepare_environment()
    with contextlib.suppress(EOFError, BrokenPipeError):
        Agent(server, signer).serve()
