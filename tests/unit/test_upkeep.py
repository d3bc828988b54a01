"""What goes on beside a task: saving its work, and clearing away what it left."""

import asyncio
import io
from datetime import timedelta
from types import SimpleNamespace

import pytest

from runners.coding import checkpoints
from runners.coding.pooling import Caretaker
from runners.config.settings import Settings
from runners.repos.git import GitFailed
from runners.sandbox.archives import Archives
from storage import evidence
from storage.models import Evidence, now
from tests.support.services import services_for


async def test_results_are_dropped_after_a_month(db):
    settings = Settings.model_validate({"teams": {"shop": {}}})
    async with db.write() as session:
        for days in (29, 31):
            session.add(Evidence(key=str(days), result={"status": 0}, created_at=now() - timedelta(days)))
    services = services_for(settings, db)
    await Caretaker(services, "upkeep").tend()
    async with db.read() as session:
        assert [await evidence.find(session, key) for key in ("29", "31")] == [{"status": 0}, None]


async def test_checkpoints_go_on_after_one_has_failed(monkeypatch):
    monkeypatch.setattr(checkpoints, "PAUSE_SECONDS", 0)
    tries = asyncio.Queue()

    async def collect(max_bytes):
        tries.put_nowait(None)
        raise GitFailed("No space left on device")

    active = SimpleNamespace(run=SimpleNamespace(id="r"))
    keeping = checkpoints.Checkpointer(active, None, SimpleNamespace(work=None), SimpleNamespace(collect=collect))
    async with keeping.keeping():
        for _ in range(2):
            keeping.touch()
            await asyncio.wait_for(tries.get(), 30)


def test_an_archive_that_cannot_be_written_leaves_no_part_behind(tmp_path):
    class Failing(io.BytesIO):
        def read(self, size):
            raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        Archives(tmp_path, max_bytes=25)._store("a", Failing())
    assert not list(tmp_path.iterdir())
