"""The agent's side of edits, rollbacks and sweeping. Each is done by a process of its own, which sudo can start."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from runners.remote.far.copies import NoCopy, folder_for
from runners.remote.far.files import Refused, cause_of
from runners.remote.far.journal import Journal
from runners.remote.far.outputs import prune, sweeper_address
from runners.remote.far.processes import attempt
from runners.remote.far.timer import TALK_SECONDS, address, hear, say, user_of

HELPER_SECONDS = 30
RECORD = ".rollback"
# Sudo logs its command line, so the sources and the request go to its input.
LOADER = """\
import json, sys, types
sources, request = json.load(sys.stdin)
for name, source in sources:
    module = sys.modules[name] = types.ModuleType(name)
    exec(source, module.__dict__)
module.main(request)"""


def helper(modules: list[str], request: dict[str, Any], sudo: bool, label: str) -> tuple[list[str], bytes]:
    """The command line and the input that call the last module's `main`. The label is for sudo's log."""
    names = [f"runners.remote.far.{module}" for module in modules]
    sources = [(name, sys.modules[name].SOURCE) for name in names]
    argv = [sys.executable, "-I", "-S", "-c", LOADER, label]
    return ["sudo", "-n", *argv] if sudo and os.getuid() != 0 else argv, json.dumps([sources, request]).encode()


def _call(argv: list[str], given: bytes) -> bytes:
    try:
        done = subprocess.run(argv, input=given, capture_output=True, timeout=HELPER_SECONDS)
    except subprocess.TimeoutExpired:
        raise Refused(f"the server took more than {HELPER_SECONDS} seconds") from None
    if done.returncode:
        raise Refused(done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300])
    return done.stdout


def _with_places(request: dict[str, Any], journal: Journal) -> dict[str, Any]:
    """Adds what depends on the account: its home, and the folders of copies, which are named by their content."""
    name = (request.get("restores") or "")[:32]
    copies = [str(place.root / "copies" / name) for place in journal.places if place.is_ours()]
    return {**request, "named": _absolute(request["named"]), "copies": copies}


def _absolute(name: str) -> str:
    return str(Path.cwd() / os.path.expanduser(name))  # noqa: PTH111


def look(request: dict[str, Any], journal: Journal) -> bytes:
    try:
        return _call(*helper(["files"], _with_places(request, journal), request["sudo"], f"read {request['named']}"))
    except (Refused, OSError, ValueError) as error:
        return json.dumps({"refused": cause_of(error)}).encode()


def editor(edit: dict[str, Any], journal: Journal) -> tuple[list[str], bytes]:
    request = _with_places(edit, journal)
    if edit.get("before"):
        try:
            request["keep_in"] = str(folder_for(journal, edit["before"][:32]))
        except NoCopy as error:
            raise Refused(f"{edit['path']} is untouched, since no copy of it can be kept: {error}") from None
    return helper(["files"], request, edit["sudo"], f"{'send' if edit.get('sends') else 'edit'} {edit['path']}")


def sweep(journal: Journal) -> None:
    """Removes the outputs that are due, and sees that the others go in their time even if nobody logs in again."""
    folders = journal.output_folders()
    with contextlib.suppress(Refused, OSError):
        if prune(folders):
            with socket.socket(socket.AF_UNIX) as probe:
                probe.bind(sweeper_address())  # fails if there is one already
            _call(*helper(["outputs"], {"folders": list(map(str, folders))}, False, "sweep"))


def hold(terms: dict[str, Any], timeout: int, journal: Journal) -> socket.socket:
    """Arms the timer if it never was. It does not count down until the socket is closed."""
    try:
        if journal.read(terms["id"] + RECORD) is None:
            _arm(terms, journal)
        peer = _connect(terms["id"])
        say(peer, word="hold", files=[_absolute(name) for name in terms["files"]], timeout=timeout)
        answer = hear(peer)
        if answer.get("state") != "armed":
            peer.close()
            raise Refused(answer.get("refused", "it has ended"))
    except ConnectionError:
        raise Refused("Its rollback is no longer armed") from None
    except (Refused, OSError) as error:
        raise Refused(f"No rollback could be armed: {cause_of(error)}") from None
    return peer


def _arm(terms: dict[str, Any], journal: Journal) -> None:
    # Its first line takes a block of the disk, in which the last word then has room.
    record = journal.write(terms["id"] + RECORD, b"armed\n")
    if not record:
        raise Refused("every disk is full or read-only")
    terms = {**terms, "record": str(record), "uid": os.getuid(), "env": dict(os.environ)}
    try:
        _call(*helper(["files", "timer"], terms, os.getuid() != 0 and _has_sudo(), f"rollback {terms['id']}"))
    except (Refused, OSError):
        record.unlink()
        raise


def tell(rollback_id: str, word: str, journal: Journal) -> dict[str, Any]:
    """Passes a word on to a timer, and says how it stands then."""
    has_sudo = _has_sudo()
    try:
        with _connect(rollback_id) as peer:
            say(peer, word=word, has_sudo=has_sudo)
            return hear(peer) or {"state": "busy"}
    except (socket.timeout, ConnectionResetError, BrokenPipeError):
        return {"state": "busy"}
    except OSError:
        record = journal.read(rollback_id + RECORD)
    with contextlib.suppress(ValueError):
        return {"state": "never armed"} if record is None else dict(json.loads(record.partition(b"\n")[2]))
    return {"state": "lost"}


def _connect(rollback_id: str) -> socket.socket:
    peer = socket.socket(socket.AF_UNIX)
    peer.settimeout(TALK_SECONDS)
    peer.connect(address(rollback_id))
    if user_of(peer) not in (0, os.getuid()):  # another account has taken the address of one that has ended
        raise ConnectionRefusedError
    return peer


def _has_sudo() -> bool:
    return attempt("sudo", "-n", "true").returncode == 0
