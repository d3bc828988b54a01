"""All that is learnt by reading the change. Each function is for `heavy.run_async`, so it takes only ids."""

from collections.abc import Callable, Sequence

from runners.evidence import lost_tests, weakening
from runners.evidence.outcome import Outcome
from runners.evidence.profile import Profile, Verdict
from runners.repos.files import Delta
from runners.repos.mirror import Mirror


async def verdicts_and_notes(
    mirror: Mirror, base: str, tree: str, profile: Profile, up_to: int
) -> tuple[list[Verdict], list[str]]:
    delta = await Delta.between(mirror, base, tree)
    verdicts = await profile.read(delta, up_to)
    notes = await weakening.by_reading(delta, await lost_tests.renamed_in_the_source(delta))
    return verdicts, notes


async def losses(
    mirror: Mirror, base: str, tree: str, runs: Sequence[tuple[Outcome, Outcome]], name_now: Callable[[str], str]
) -> list[lost_tests.Losses]:
    """For each pair of runs: one with the change, and one on the base."""
    comparison = await lost_tests.Comparison.of(await Delta.between(mirror, base, tree))
    return [comparison.losses(now, before, name_now) for now, before in runs]
