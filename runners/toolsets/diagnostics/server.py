"""Runs reading commands on the live environment's server: rated, audited, signed and journalled.

They are not stored as a thread's commands are, since everyone who can read a thread can read those.
"""

from runners.active import ActiveRun
from runners.config.settings import Permission
from runners.errors import Problem
from runners.remote.orders import Link, Order
from runners.risk import Level, Rule, rate
from runners.servers.gate import SIGNATURE_LIFE
from runners.teams import access
from storage import audit
from storage.models import Person, new_id, now

SECONDS = 30
CHECK_SETTINGS = "Ask an admin to check the project's `live` keys in aval.toml, and what the server's account may read."


async def read(active: ActiveRun, person: Person, name: str, commands: list[str]) -> str:
    settings, thread = active.services.settings, active.thread
    team, server = settings.team(thread.team), settings.server(thread.team, name)
    access.require(team, person, Permission.AI_DIAGNOSTICS, server)
    rules = [Rule(rule.command, rule.level, rule.reason) for rule in (*server.rules, *team.rules)]
    for command in commands:
        if (rating := rate(command, rules)).level != Level.READ:
            raise Problem(
                f"Refused: on `{name}`, `{command}` is rated {rating.level}. {rating.reason}",
                "Search for something else, or ask an admin to check the `rules` and `live` keys in aval.toml.",
            )
    async with active.services.connect(thread.team, name, server) as link:
        return "\n".join([await _run(active, link, person, command) for command in commands])


async def _run(active: ActiveRun, link: Link, person: Person, command: str) -> str:
    order = Order(new_id(), command, person.id, SECONDS, link.journal, now() + SIGNATURE_LIFE)
    details = {"id": order.id, "server": link.name, "command": active.services.masker.mask(command)}
    async with active.write() as session:
        await audit.record_in(session, active.thread, person.id, "diagnostics.command", **details)
    result = await link.run(order)
    lines = [f"$ {command}", result.text.rstrip() or "(no output)"]
    if result.ended_by:
        lines.append(f"[killed after {SECONDS} seconds]")
    elif not result.ok and result.output:  # a search that finds nothing fails in silence
        lines.append(f"[exit status {result.status}] {CHECK_SETTINGS}")
    return "\n".join(lines)
