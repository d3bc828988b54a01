"""The pools that a team may draw on, and the wait for a free member."""

import asyncio
import hashlib
import time
from collections.abc import Mapping
from functools import partial

from runners.active import ActiveRun
from runners.agent.tools import Consent
from runners.config.settings import Device
from runners.toolsets.capabilities import android, browser, windows
from runners.toolsets.capabilities.capability import Member
from runners.workspace.checkout import Workspace
from storage import leases

LOOK_SECONDS = 0.5

Pool = dict[str, Member]
"""By what is leased. That is a device's address, so that one device under two names is still held only once."""


def pools_of(active: ActiveRun, workspace: Workspace) -> dict[str, Pool]:
    settings = active.services.settings.capabilities
    team = active.thread.team
    seconds = settings.command_seconds
    chromium = Member("Chromium", partial(browser.attached, workspace, seconds))
    return {
        "browser": {f"browser:{number}": chromium for number in range(settings.browsers)},
        "android": {
            f"android:{device.serial}": Member(name, partial(android.attached, name, device, workspace, seconds))
            for name, device in settings.android.items()
            if team in device.teams
        },
        "windows": {
            f"windows:{host.host}:{host.port}": Member(name, partial(windows.attached, name, host, workspace, seconds))
            for name, host in settings.windows.items()
            if team in host.teams
        },
    }


def consent_for_devices(active: ActiveRun, kind: str) -> Consent | None:
    """For all of the team's devices of a kind, since the coder gets whichever is free. None if it has none."""
    settings = active.services.settings.capabilities
    team = active.thread.team
    kinds: dict[str, Mapping[str, Device]] = {"android": settings.android, "windows": settings.windows}
    devices = {name: device for name, device in kinds.get(kind, {}).items() if team in device.teams}
    if not devices:
        return None
    reason = (
        f"The coder can run any command on a device under `capabilities.{kind}` in aval.toml. "
        "Allow holds for the rest of this thread."
    )
    if others := sorted({other for device in devices.values() for other in device.teams} - {team}):
        reason += f" Other teams use it too ({', '.join(others)}), and can read what the coder leaves there."
    configured = "".join(sorted(device.model_dump_json() for device in devices.values()))
    return Consent(
        question=f"Let the coder use {' or '.join(f'`{name}`' for name in devices)} ({kind})?",
        reason=reason,
        place=hashlib.sha256(configured.encode()).hexdigest(),
        lasts_for_thread=True,
    )


async def wait_for_one(active: ActiveRun, capability: str, resources: list[str]) -> str | None:
    """Leases one of these, or gives up after `capabilities.wait_minutes`."""
    minutes = active.services.settings.capabilities.wait_minutes
    deadline = time.monotonic() + minutes * 60
    while True:
        async with active.services.db.read() as session:
            any_free = await leases.free(session, resources)
        if any_free:
            async with active.write() as session:
                if resource := await leases.take(session, active.run, resources):
                    return resource
        if time.monotonic() >= deadline:
            return None
        active.report(f"Waiting for `{capability}`, which other tasks are using (up to {minutes:g} minutes)")
        await asyncio.sleep(LOOK_SECONDS)
