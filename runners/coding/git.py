"""Runs git in one of Aval's own bare repositories, off the event loop."""

import asyncio
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from git import Git

# Whatever the host's git configuration and the repository's attributes say, bytes go in and out as they are.
SETTINGS = ("core.quotepath=false", "core.autocrlf=false", "core.hooksPath=/dev/null", "gc.autoDetach=false")
ENVIRONMENT = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_AUTHOR_NAME": "Aval",
    "GIT_AUTHOR_EMAIL": "aval@localhost",
    "GIT_COMMITTER_NAME": "Aval",
    "GIT_COMMITTER_EMAIL": "aval@localhost",
}


@dataclass(frozen=True)
class Ran:
    status: int
    stdout: bytes
    stderr: str


class GitFailed(Exception):
    pass


async def attempt(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    into: IO[bytes] | None = None,
) -> Ran:
    def execute() -> Ran:
        with tempfile.TemporaryFile() as given:
            given.write(stdin)
            given.seek(0)
            status, stdout, stderr = Git(folder).execute(
                ["git", f"--git-dir={folder}", *(part for setting in SETTINGS for part in ("-c", setting)), *arguments],
                istream=given,
                output_stream=into,
                env=ENVIRONMENT | dict(env or {}),
                kill_after_timeout=timeout,
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
            )
        return Ran(status, b"" if into else stdout, stderr)

    return await asyncio.to_thread(execute)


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
