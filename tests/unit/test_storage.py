import asyncio

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, select

from storage import audit, inbox
from storage.database import Database
from storage.models import AuditEntry, Base


@pytest.fixture
async def db(tmp_path):
    db = Database(tmp_path / "aval.sqlite")
    await db.migrate()
    yield db
    await db.close()


async def test_the_migrations_make_the_schema_that_the_models_declare(db):
    await db.migrate()
    with create_engine(db.url).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        assert connection.exec_driver_sql("pragma journal_mode").scalar() == "wal"


async def test_of_many_claims_through_two_connections_one_wins_and_the_audit_chain_does_not_fork(db, tmp_path):
    async def claim(database):
        async with database.write() as session:
            await audit.record(session, "shop", "U1", "tried", text="é")
            return await inbox.claim(session, "key")

    other = Database(tmp_path / "aval.sqlite")
    assert sum(await asyncio.gather(*(claim(each) for each in [db, other] * 10))) == 1
    await other.close()
    async with db.read() as session:
        entries = (await session.scalars(select(AuditEntry).order_by(AuditEntry.id))).all()
    hashes = [entry.hash for entry in entries]
    assert len(hashes) == 20 and hashes == list(map(audit.chained_hash, ["", *hashes], entries))
