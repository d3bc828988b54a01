"""A run whose database fails under it, against one whose process dies."""

import pytest
from sqlalchemy.exc import OperationalError

from runners.config.settings import Settings
from runners.worker import MAX_OUTAGES, MAX_RECOVERIES, Worker
from storage import runs
from storage.models import Kind, Person, Run, RunOutcome, RunState, Task, Thread
from tests.support.services import services_for

SHOP = {"roles": {"owner": ["U1"]}, "projects": {"web": {"repo": "web.git"}}}


@pytest.fixture
def services(db):
    return services_for(Settings.model_validate({"teams": {"shop": SHOP}}), db)


@pytest.fixture
async def run_id(services, no_jobs):
    thread = Thread(team="shop", kind=Kind.CODER, target="web", mode="fix", channel="C1", started_by="U1", request="x")
    async with services.db.write() as session:
        session.add(Person(id="U1", name="Owner", email="", outsider=False, groups=[]))
        await session.flush()
        session.add(thread)
        await session.flush()
        return (await runs.start(session, thread, Task.TURN, "U1")).id


def worker_on(services, task):
    return Worker(services, {(Kind.CODER, Task.TURN): task})


async def through_outages(services, run_id, outages):
    async def task(active):
        if active.run.epoch <= outages:
            raise OperationalError("select 1", {}, OSError("server closed the connection"))
        async with active.write() as session:
            await active.finish(session, RunOutcome.ANSWER, "Done.")

    worker = worker_on(services, task)
    for _ in range(outages):
        with pytest.raises(OperationalError):
            await worker.advance(run_id)
    await worker.advance(run_id)
    return await services.db.get(Run, run_id)


async def test_outages_are_not_crashes(services, run_id):
    run = await through_outages(services, run_id, MAX_RECOVERIES + 2)
    assert (run.state, run.text, run.recoveries) == (RunState.DONE, "Done.", 0)


async def test_a_run_that_meets_an_outage_every_time_ends_and_names_the_database(services, run_id):
    run = await through_outages(services, run_id, MAX_OUTAGES)
    assert run.state == RunState.FAILED
    assert run.text == f"Aval's database failed {MAX_OUTAGES} times during this run."


async def test_crashes_still_end_a_run(services, run_id):
    async def dies(_):
        pass  # leaves the run marked as running, as a killed process does

    for _ in range(MAX_RECOVERIES + 2):
        await worker_on(services, dies).advance(run_id)
    run = await services.db.get(Run, run_id)
    assert run.state == RunState.FAILED
    assert "went down 4 times" in run.text
