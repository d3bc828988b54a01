"""What model calls have cost, in whole nanodollars: by run, and summed by day, person and team."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import date
from typing import Any

from sqlalchemy import BigInteger, bindparam, cast, func, select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import InstrumentedAttribute

from storage.database import insert_new
from storage.models import Extension, ModelCall, Run, RunState, Spending, Thread, now

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
STAND_IN_RATES = dict(zip(TOKENS, (2000, 10_000, 100, 2500), strict=True))
"""Nanodollars that a budget counts for a token with no known price: what the default model takes."""
_DAY = select(Spending).filter_by(team=bindparam("team"), day=bindparam("day"), person=bindparam("person"))
_STAND_IN = sum(cast(getattr(ModelCall, kind), BigInteger) * rate for kind, rate in STAND_IN_RATES.items())
_OF_RUN = select(func.sum(func.coalesce(ModelCall.nanodollars, _STAND_IN))).where(ModelCall.run_id == bindparam("run"))


@dataclass(frozen=True)
class Total:
    calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    nanodollars: int = 0
    stand_in_nanodollars: int = 0

    @property
    def tokens(self) -> int:
        return sum(getattr(self, kind) for kind in TOKENS)


def this_month() -> date:
    return now().date().replace(day=1)


async def add(session: AsyncSession, team: str, run: Run, calls: Iterable[ModelCall]) -> None:
    """Stores a run's calls, and counts them against the person who asked for it."""
    key = {"team": team, "day": now().date(), "person": run.requested_by}
    if not (day := await session.scalar(_DAY, key)):
        await insert_new(session, Spending, **key)
        day = await session.get_one(Spending, key)
    for call in calls:
        call.run_id = run.id
        session.add(call)
        day.calls += 1
        if call.nanodollars is None:
            day.unpriced_calls += 1
            day.stand_in_nanodollars += budgeted(call)
        for name in (*TOKENS, "nanodollars"):
            setattr(day, name, getattr(day, name) + (getattr(call, name) or 0))


def budgeted(call: ModelCall) -> int:
    """What a budget counts for the call."""
    if call.nanodollars is not None:
        return call.nanodollars
    return sum(rate * (getattr(call, kind) or 0) for kind, rate in STAND_IN_RATES.items())


async def of_run(session: AsyncSession, run_id: str) -> int:
    """What a budget counts for the run."""
    return int(await session.scalar(_OF_RUN, {"run": run_id}) or 0)


async def has_unpriced(session: AsyncSession, thread_id: str) -> bool:
    query = select(ModelCall.id).join(Run).where(Run.thread_id == thread_id, ModelCall.nanodollars.is_(None))
    return await session.scalar(query.limit(1)) is not None


async def total(session: AsyncSession, team: str, since: date) -> Total:
    return (await _totals(session, Spending.team, team, since, None)).get(team, Total())


async def by_person(session: AsyncSession, team: str, since: date) -> dict[str, Total]:
    return await _totals(session, Spending.person, team, since, None)


async def by_day(session: AsyncSession, team: str, since: date, person: str | None = None) -> dict[date, Total]:
    return await _totals(session, Spending.day, team, since, person)


async def reserved(session: AsyncSession, team: str) -> int:
    """The most that the team's calls under way can cost."""
    query = select(Thread.team, Run.reserved).join(Thread).where(Run.state == RunState.RUNNING, Run.reserved > 0)
    return sum(amount for owner, amount in await session.execute(query) if owner == team)


async def extension(session: AsyncSession, team: str) -> int:
    found = await session.get(Extension, (team, this_month()))
    return found.nanodollars if found else 0


async def extend(session: AsyncSession, team: str, nanodollars: int) -> None:
    """Raises the team's budget until the month ends."""
    month = this_month()
    await insert_new(session, Extension, team=team, month=month)
    (await session.get_one(Extension, (team, month))).nanodollars += nanodollars


async def _totals(
    session: AsyncSession, by: InstrumentedAttribute[Any], team: str, since: date, person: str | None
) -> dict[Any, Total]:
    sums = (func.sum(getattr(Spending, field.name)) for field in fields(Total))
    query = select(by, *sums).where(Spending.team == team, Spending.day >= since).group_by(by)
    rows = await session.execute(query.where(Spending.person == person) if person else query)
    return {key: Total(*map(int, amounts)) for key, *amounts in rows}
