"""What Odoo's API says of a live environment, as lines for the model."""

import json
from datetime import timedelta
from typing import Any

from runners import heavy
from runners.agent.inputs import clipped
from runners.teams.masking import Masker
from runners.toolsets.diagnostics.api import Odoo
from runners.toolsets.diagnostics.records import Records
from runners.toolsets.diagnostics.tools import ReadLiveRecords
from storage.models import Json, now

MAX_MODULES = 1000
MAX_VALUE = 2000
PRESENT = [["state", "not in", ["uninstalled", "uninstallable"]]]
PENDING = ("to install", "to upgrade", "to remove")


class Views:
    def __init__(self, odoo: Odoo, masker: Masker) -> None:
        self._odoo = odoo
        self._masker = masker

    async def modules(self, search: str) -> list[str]:
        modules = await self._modules([["name", "ilike", search]] if search else PRESENT)
        return _listed("Modules", [_module(each) for each in modules])

    async def deployments(self) -> list[str]:
        modules = await self._modules(PRESENT)
        unsettled = [_module(each) for each in modules if each["state"] in PENDING or _is_outdated(each)]
        newest = sorted(modules, key=lambda each: each["write_date"] or "", reverse=True)[:15]
        return [
            *_listed("Modules that wait for an install, upgrade or removal", unsettled),
            *_listed("Modules changed last (UTC)", [f"{each['write_date']} {_module(each)}" for each in newest]),
        ]

    async def version(self) -> list[str]:
        return [f"Odoo {await self._odoo.version()}"]

    async def health(self) -> list[str]:
        return [f"/web/health: {json.dumps(await self._odoo.health())}"]

    async def backlog(self) -> list[str]:
        stuck = await self._modules([["state", "in", PENDING]])
        overdue = [["active", "=", True], ["nextcall", "<", f"{now() - timedelta(hours=1):%Y-%m-%d %H:%M:%S}"]]
        jobs = await self._odoo.search("ir.cron", overdue, ["name", "nextcall"], limit=20)
        return [
            *_listed("Modules with an unfinished operation", [_module(each) for each in stuck]),
            *_listed("Scheduled actions over an hour late", await self._shown(jobs)),
        ]

    async def logs(self, search: str) -> list[str]:
        domain = [["message", "ilike", search]] if search else []
        fields = ["create_date", "level", "name", "message"]
        rows = await self._odoo.search("ir.logging", domain, fields, order="id desc", limit=30)
        return [
            "These are from `ir.logging`. Odoo's own log needs `live.log_file` or `live.unit` in aval.toml.",
            *_listed("Newest entries", await self._shown(rows)),
        ]

    async def records(self, query: ReadLiveRecords) -> list[str]:
        count, rows = await Records(self._odoo).read(query)
        return [f"{len(rows)} of {count:,} records", *await self._shown(rows)]

    async def _modules(self, domain: list[Any]) -> list[Json]:
        fields = ["name", "state", "latest_version", "installed_version", "write_date"]
        return await self._odoo.search("ir.module.module", domain, fields, order="name", limit=MAX_MODULES)

    async def _shown(self, rows: list[Json]) -> list[str]:
        return await heavy.run(_as_lines, rows, self._masker)


def _as_lines(rows: list[Json], masker: Masker) -> list[str]:
    return [json.dumps(_masked(row, masker), ensure_ascii=False) for row in rows]


def _masked(value: Any, masker: Masker) -> Any:
    """Masks before quoting or cutting, either of which can make a secret unrecognisable."""
    if isinstance(value, str):
        return clipped(masker.mask(value), MAX_VALUE)
    if isinstance(value, dict):
        return {name: _masked(each, masker) for name, each in value.items()}
    return [_masked(each, masker) for each in value] if isinstance(value, list) else value


def _listed(title: str, lines: list[str]) -> list[str]:
    return [f"{title}:", *lines] if lines else [f"{title}: none"]


def _is_outdated(module: Json) -> bool:
    """Odoo's names mislead: `latest_version` is the database's, and `installed_version` is that of the code on disk."""
    return bool(module["latest_version"] and module["latest_version"] != module["installed_version"])


def _module(module: Json) -> str:
    line = f"{module['name']} {module['state']} {module['latest_version'] or module['installed_version']}"
    return f"{line} (the code on disk is {module['installed_version']})" if _is_outdated(module) else line
