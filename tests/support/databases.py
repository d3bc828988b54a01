import functools
import sqlite3
import tempfile
from contextlib import closing

from alembic import command
from dbos import run_dbos_database_migrations
from sqlalchemy import NullPool, create_engine

from storage.database import alembic_config


@functools.cache
def empty_database():
    """The bytes of a SQLite file with Aval's tables and the job queue's, which are slow to make for every test."""
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/aval.sqlite"
        with create_engine(url, poolclass=NullPool).begin() as connection:
            command.upgrade(alembic_config(connection), "head")
        run_dbos_database_migrations(url)
        with closing(sqlite3.connect(f"{folder}/aval.sqlite")) as connection:
            return connection.serialize()
