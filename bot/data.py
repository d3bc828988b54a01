"""The data folder and the database, as a process takes hold of them."""

import fcntl
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from sqlalchemy import URL, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from runners.config.settings import Settings
from runners.errors import Problem
from storage.database import Database
from storage.models import new_id

SQLITE = "aval.sqlite"
OWN_IT = "Make Aval's user the owner of the database and of all that is in it."
INSUFFICIENT_PRIVILEGE = "42501"


def make(folder: Path) -> None:
    """Raises Problem unless the folder can then be written."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise _unwritable(folder, error) from None


@contextmanager
def locked(folder: Path, half: str) -> Iterator[str]:
    """Locks the folder for one half of Aval, and gives that half's id. What it still holds, a dead process left."""
    make(folder)
    try:
        file = (folder / half).open("a+")
    except OSError as error:
        raise _unwritable(folder, error) from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Problem(f"Another Aval is already running on {folder}.", "Stop it first.") from None
        if not file.tell():
            file.write(new_id())
        file.seek(0)
        yield file.read()


@asynccontextmanager
async def opened(settings: Settings, env: Mapping[str, str]) -> AsyncIterator[Database]:
    db = Database(_address(settings.database_url, env) if settings.database_url else settings.data_dir / SQLITE)
    try:
        try:
            async with db.read() as session:
                await session.execute(select(1))
        except DBAPIError as error:
            fix = "Check `database_url`, and PGPASSWORD." if settings.database_url else "Check `data_dir`."
            raise Problem(f"The database cannot be opened: {reason_of(error)}", fix) from None
        yield db
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) != INSUFFICIENT_PRIVILEGE:
            raise
        raise Problem(f"The database refused: {reason_of(error)}.", OWN_IT) from None
    finally:
        await db.close()


def reason_of(error: DBAPIError) -> str:
    return str(error.orig).strip().splitlines()[0]


async def is_migrated(db: Database) -> bool:
    """False until the first `aval run`."""
    async with db.read() as session:
        return await session.run_sync(lambda sync: inspect(sync.connection()).has_table("alembic_version"))


def _unwritable(folder: Path, error: OSError) -> Problem:
    return Problem(f"{folder} cannot be written: {error.strerror}.", "Give it to Aval's user, or change `data_dir`.")


def _address(written: str, env: Mapping[str, str]) -> URL:
    try:
        url = make_url(written)
    except (ArgumentError, ValueError):
        raise Problem("database_url cannot be read.", "Write it as postgresql://USER@HOST:PORT/NAME.") from None
    return url if url.password else url.set(password=env.get("PGPASSWORD"))
