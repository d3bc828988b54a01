"""The cards of a thread that wait for a click."""

from datetime import datetime

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.ext.asyncio import AsyncSession

from storage import outbox
from storage.models import (
    Card,
    Changeset,
    ChangesetState,
    Command,
    CommandState,
    Input,
    Loss,
    LossState,
    Plan,
    PlanState,
    ToolCall,
    ToolCallState,
)
from storage.outbox import CardKind

WAITING = {
    CardKind.COMMAND: (Command, CommandState.WAITING),
    CardKind.TOOL_CALL: (ToolCall, ToolCallState.WAITING),
    CardKind.PLAN: (Plan, PlanState.PROPOSED),
    CardKind.CHANGESET: (Changeset, ChangesetState.REVIEW),
    CardKind.LOSS: (Loss, LossState.WAITING),
}
PROPOSALS = (CardKind.COMMAND, CardKind.TOOL_CALL, CardKind.PLAN, CardKind.CHANGESET)
"""Those that people can talk about with a model, the most pressing first."""


async def is_waiting(session: AsyncSession, card: Card) -> bool:
    table, state = WAITING[CardKind(card.kind)]
    return await session.scalar(select(table).filter_by(id=card.subject, state=state)) is not None


async def waiting_in(session: AsyncSession, thread_id: str) -> list[Card]:
    """Its proposals."""
    is_any = or_(*map(_waits_as, PROPOSALS))
    cards = await session.scalars(select(Card).where(Card.thread_id == thread_id, is_any))
    return sorted(cards, key=lambda card: PROPOSALS.index(CardKind(card.kind)))


async def redraw(session: AsyncSession, thread_id: str) -> None:
    for card in await waiting_in(session, thread_id):
        await outbox.redraw(session, CardKind(card.kind), card.subject)


async def replies_since(session: AsyncSession, thread_id: str, moment: datetime) -> int:
    later = Input.thread_id == thread_id, Input.author.is_not(None), Input.created_at > moment
    return await session.scalar(select(func.count()).where(*later)) or 0


def _waits_as(kind: CardKind) -> ColumnElement[bool]:
    table, state = WAITING[kind]
    return (Card.kind == kind) & select(table).filter_by(id=Card.subject, state=state).exists()
