"""Child processes that end with their parent, in order."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bot.playground.samples import LOOPBACK
from runners.errors import Problem

START_SECONDS = 180
STOP_SECONDS = 30
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if self.process.poll() is not None:
                raise self.problem("could not start")
            if time.monotonic() > deadline:
                raise self.problem(f"was not ready after {START_SECONDS} seconds")
            time.sleep(0.1)

    def problem(self, what_happened: str) -> Problem:
        """Carries the end of the log, because the file is about to be removed."""
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-20:]) or "(it is empty)"
        return Problem(f"{self.name} {what_happened}. Its log ends:\n\n{tail}\n\n", "Mend that, and start again.")


@contextmanager
def running(name: str, command: list[str], log: Path, environment: Mapping[str, str]) -> Iterator[Child]:
    """Run a command in its log's folder. Ctrl-C does not reach it, so that things stop in order."""
    # On Linux the kernel stops the child even when this process is killed outright.
    tether = ["setpriv", "--pdeathsig", "TERM"] if shutil.which("setpriv") else []
    with log.open("ab") as output:
        process = subprocess.Popen(
            [*tether, *command],
            cwd=log.parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield Child(name, process, log)
    finally:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Turn Ctrl-C, SIGTERM and a closed terminal into SystemExit, once: a second cannot cut the clean-up short."""

    def leave(*_: object) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        with suppress(OSError):
            os.write(2, b"\nCleaning up...\n")
        raise SystemExit(0)

    before = {number: signal.signal(number, leave) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            if signal.getsignal(number) is leave:
                signal.signal(number, handler)
