"""The profile for any repository."""

from collections.abc import Collection, Sequence

from runners.config.settings import Project
from runners.evidence.generic import consistency, detection, parsing, reach
from runners.evidence.profile import Gap, Plan, Step, Verdict
from runners.repos.files import Delta


class Generic:
    async def read(self, delta: Delta, up_to: int) -> list[Verdict]:
        return [await check(delta) for check in (parsing.check, consistency.check)[:up_to]]

    async def plan(self, project: Project, delta: Delta) -> Plan:
        return await detection.plan(project, delta)

    async def gaps(self, steps: Sequence[Step], delta: Delta, tests_run: Collection[str]) -> list[Gap]:
        return await reach.gaps(steps, delta)
