"""Connections and transactions. No transaction may span I/O to anything but the database."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from sqlalchemy import URL, Connection, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from storage.models import Base

Row = TypeVar("Row", bound=Base)
PRAGMAS = ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON")


class Database:
    def __init__(self, file: Path) -> None:
        self.url = URL.create("sqlite", database=str(file))
        self._engine = create_async_engine(self.url.set(drivername="sqlite+aiosqlite"), pool_size=10)
        event.listen(self._engine.sync_engine, "connect", _configure)
        event.listen(self._engine.sync_engine, "begin", _begin)
        self._writer = self._engine.execution_options(begin="BEGIN IMMEDIATE")
        self._sessions = async_sessionmaker(expire_on_commit=False, info={"url": self.url})
        # SQLite's busy handler sleeps and is unfair, so this process's writers queue here instead.
        self._write_lock = asyncio.Lock()
        self.cards_changed = asyncio.Event()

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncSession]:
        async with self._sessions(bind=self._engine) as session:
            yield session

    @asynccontextmanager
    async def write(self) -> AsyncIterator[AsyncSession]:
        """One transaction, alone among writers, committed unless the block raises."""
        async with self._write_lock, self._sessions(bind=self._writer) as session, session.begin():
            yield session
        if session.info.get("cards_changed"):
            self.cards_changed.set()

    async def get(self, table: type[Row], key: str | int) -> Row:
        async with self.read() as session:
            return await session.get_one(table, key)

    async def migrate(self) -> None:
        async with self._writer.begin() as connection:
            await connection.run_sync(lambda sync: command.upgrade(alembic_config(sync), "head"))

    async def close(self) -> None:
        await self._engine.dispose()


async def insert_new(session: AsyncSession, table: type[Base], **values: Any) -> bool:
    """Inserts a row unless its key is taken, and says whether it did."""
    statement = sqlite.insert(table).values(values).on_conflict_do_nothing()
    return await session.scalar(statement.returning(*table.__table__.primary_key)) is not None


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "storage:migrations")
    return config


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = None  # the driver would begin too late; see _begin
    cursor = connection.cursor()
    for pragma in PRAGMAS:
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql(connection.get_execution_options().get("begin", "BEGIN"))
