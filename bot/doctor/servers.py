"""The doctor's look at each server: the login, a signed read, and sudo."""

import asyncio
from collections import defaultdict
from datetime import timedelta

from bot.doctor.findings import Findings
from runners.errors import Problem
from runners.remote.link import Link, Order, connect
from runners.remote.result import Result
from runners.services import Services
from storage.models import new_id, now

SECONDS = 20
LOGINS_TO_ONE_HOST = 5
"""At once. By default, sshd starts to drop them at ten."""


class Servers:
    def __init__(self, findings: Findings, services: Services) -> None:
        self._findings = findings
        self._settings = services.settings
        self._logins: dict[tuple[str, int], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(LOGINS_TO_ONE_HOST)
        )

    async def examine(self, team: str, name: str) -> None:
        server, subject = self._settings.server(team, name), f"Server {team}/{name}"
        with self._findings.checking(subject):
            async with (
                self._logins[server.host, server.port],
                connect(team, name, server, self._settings.data_dir) as link,
            ):
                read = await _run(link, "id -un")
                if not read.ok:
                    cause = f"Aval can log in, but `id -un` ended with status {read.status}: {read.text.strip()[-300:]}"
                    raise Problem(cause, "Check the account's shell, its `PATH` and the server's load.")
                self._findings.passed(subject, f"a signed command ran as {server.user}")
                sudo = await _run(link, "sudo -n true")
            if sudo.ok:
                self._findings.passed(subject, "sudo needs no password")
            else:
                self._findings.noted(
                    subject, f"`sudo -n true` fails. For work as root, give {server.user} a NOPASSWD rule."
                )


async def _run(link: Link, command: str) -> Result:
    expiry = now() + timedelta(seconds=SECONDS)
    return await link.run(Order(new_id(), command, "aval doctor", SECONDS, link.journal, expiry))
