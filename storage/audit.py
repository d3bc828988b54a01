"""The audit trail: append-only, each entry hashed together with the one before it."""

import hashlib
import json
from typing import Any

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from storage.models import AuditEntry, Thread, now


async def record(session: AsyncSession, team: str, actor: str, action: str, **details: Any) -> None:
    """Appends an entry. Writers are serialised, so the chain cannot fork."""
    previous = await session.scalar(select(AuditEntry.hash).order_by(AuditEntry.id.desc()).limit(1))
    entry = AuditEntry(at=now(), team=team, actor=actor, action=action, details=details)
    entry.hash = chained_hash(previous or "", entry)
    session.add(entry)


async def record_in(session: AsyncSession, thread: Thread, actor: str, action: str, **details: Any) -> None:
    await record(session, thread.team, actor, action, thread=thread.id, target=thread.target, **details)


def chained_hash(previous: str, entry: AuditEntry) -> str:
    fields = [previous, entry.at.isoformat(), entry.team, entry.actor, entry.action, entry.details]
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
