"""The cards of a thread that wait for a click."""

from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession

from storage import outbox
from storage.models import (
    Card,
    Changeset,
    ChangesetState,
    Command,
    CommandState,
    Input,
    Plan,
    PlanState,
    ToolCall,
    ToolCallState,
)
from storage.outbox import CardKind

_WAITING = (
    (CardKind.COMMAND, Command, CommandState.WAITING),
    (CardKind.TOOL_CALL, ToolCall, ToolCallState.WAITING),
    (CardKind.PLAN, Plan, PlanState.PROPOSED),
    (CardKind.CHANGESET, Changeset, ChangesetState.REVIEW),
)


async def waiting_in(session: AsyncSession, thread_id: str) -> list[Card]:
    cards: list[Card] = []
    for kind, table, state in _WAITING:
        subjects = select(table.id).where(table.thread_id == thread_id, table.state == state)
        cards += await session.scalars(select(Card).where(Card.kind == kind, Card.subject.in_(subjects)))
    return cards


async def redraw(session: AsyncSession, thread_id: str) -> None:
    for card in await waiting_in(session, thread_id):
        await outbox.redraw(session, CardKind(card.kind), card.subject)


async def replies_since(session: AsyncSession, thread_id: str, moment: datetime) -> int:
    later = Input.thread_id == thread_id, Input.author.is_not(None), Input.created_at > moment
    return await session.scalar(select(func.count()).where(*later)) or 0
