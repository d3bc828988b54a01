"""Runs git in one of Aval's own bare repositories, off the event loop."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from git import Git

from runners.errors import Problem

# Whatever the host's git configuration and the repository's attributes say, bytes go in and out as they are.
SETTINGS = (
    "core.quotepath=false",
    "core.autocrlf=false",
    "core.attributesFile=/dev/null",
    "core.hooksPath=/dev/null",
    "color.grep=false",
    "gc.autoDetach=false",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
)
LOCAL_ENVIRONMENT = {
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_AUTHOR_NAME": "Aval",
    "GIT_AUTHOR_EMAIL": "aval@localhost",
    "GIT_COMMITTER_NAME": "Aval",
    "GIT_COMMITTER_EMAIL": "aval@localhost",
}
# An origin on this machine hands git's environment on to its hooks, which must run as they do for anyone.
OUTWARD_ENVIRONMENT = {"GIT_TERMINAL_PROMPT": "0"}
END_SECONDS = 5
MAX_QUOTED = 700
# Left out of what is shown. Nothing is decided by these words.
BOILERPLATE = ("hint:", "error: failed to push", "Please make sure", "and the repository exists", "Could not read from")


@dataclass(frozen=True)
class Ran:
    status: int
    stdout: bytes
    stderr: str
    timed_out: bool = False


class GitFailed(Problem):
    def __init__(self, said: str) -> None:
        super().__init__(
            f"Git failed in Aval's copy of the repository: {quoted(said)}.",
            "If `git fsck` finds the origin sound, delete that copy from `mirrors` in `data_dir`, and try again.",
        )
        self._said = said

    def __reduce__(self) -> tuple[type["GitFailed"], tuple[str]]:
        """For the way back from another process."""
        return GitFailed, (self._said,)


async def attempt(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    into: IO[bytes] | None = None,
    inherited: Collection[str] | None = None,
    max_file_bytes: int | None = None,
) -> Ran:
    """A git that has a timeout depends on another program. It is ended at that deadline, and when this is cancelled.

    `inherited` names all that it gets of Aval's own environment.
    """
    command = ["git", f"--git-dir={folder}", *(part for setting in SETTINGS for part in ("-c", setting)), *arguments]
    usual = LOCAL_ENVIRONMENT if timeout is None else OUTWARD_ENVIRONMENT
    # Inside a git hook, where `aval check` may run, the environment names another repository's index.
    variables = usual | {"GIT_INDEX_FILE": str(folder / "index")} | dict(env or {})
    if inherited is not None:
        dropped = os.environ.keys() - {*inherited, *variables}
        command = ["env", *(part for name in dropped for part in ("-u", name)), *command]
    if max_file_bytes:
        command = ["sh", "-c", f'ulimit -c 0 && ulimit -f {max_file_bytes // 512} && exec "$@"', "sh", *command]

    def start() -> Any:
        with tempfile.TemporaryFile() as given:
            given.write(stdin)
            given.seek(0)
            options: dict[str, Any] = {"istream": given, "env": variables, "start_new_session": timeout is not None}
            return Git(folder).execute(command, as_process=True, **options)

    if timeout is None:
        return await asyncio.to_thread(lambda: _finish(start(), into))
    return await _finish_within(timeout, start(), into)


async def run(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    into: IO[bytes] | None = None,
) -> bytes:
    ran = await attempt(folder, *arguments, stdin=stdin, env=env, into=into)
    if ran.status:
        raise GitFailed(f"git {arguments[0]}: {ran.stderr}")
    return ran.stdout


def fields(output: bytes) -> list[str]:
    """The parts of `-z` output. Paths that are not UTF-8 survive the round trip."""
    return [os.fsdecode(part) for part in output.split(b"\0")[:-1]]


async def settings(folder: Path, source: str) -> dict[str, str]:
    """What a `--file=` or `--blob=` in the form of git's configuration says. Nothing, if it cannot be read."""
    ran = await attempt(folder, "config", "-z", "--no-includes", source, "--list")
    return dict(entry.partition("\n")[::2] for entry in fields(ran.stdout))


def quoted(said: str) -> str:
    """What git or a host said, as one Markdown code span. Of a long text, the start and the end."""
    printable = re.sub(r"\x1b\[[\d;]*[A-Za-z]|[\0-\x08\x0e-\x1f\ud800-\udfff]", "", said).replace("`", "'")
    lines = (line.strip().removeprefix("remote:").removeprefix("fatal:").strip() for line in printable.splitlines())
    text = " ".join(line for line in lines if line and not line.startswith(BOILERPLATE))
    if len(text) > MAX_QUOTED:  # between words, since half a secret would not be masked
        text = f"{text[: MAX_QUOTED // 2].rpartition(' ')[0]} … {text[-MAX_QUOTED // 2 :].partition(' ')[2]}"
    return f"`{text}`" if text else "no reason was given"


def _finish(process: Any, into: IO[bytes] | None) -> Ran:
    if into:
        shutil.copyfileobj(process.stdout, into)
    stdout, stderr = process.communicate()
    return Ran(process.returncode, stdout, stderr.decode(errors="replace").removesuffix("\n"))


async def _finish_within(seconds: float, process: Any, into: IO[bytes] | None) -> Ran:
    """Not GitPython's `kill_after_timeout`, whose SIGKILL leaves git's lock files, and which needs `pgrep` or `ps`."""
    finishing = asyncio.create_task(asyncio.to_thread(_finish, process, into))
    try:
        done, _ = await asyncio.wait([finishing], timeout=seconds)
        if done:
            return finishing.result()
        return Ran(-signal.SIGTERM, b"", "No answer came in time", timed_out=True)
    finally:
        if not finishing.done():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)  # ssh and git's own helpers too
            await asyncio.wait([finishing], timeout=END_SECONDS)
