"""Random orders of everything that can happen to a changeset, on a real database and real git."""

import asyncio
import random
from dataclasses import replace
from functools import partial

import pytest
from sqlalchemy import select

from bot.wiring import TASKS
from runners.coding import checking, committing, versions
from runners.coding.repository import Repository
from runners.config.settings import Settings
from runners.evidence.ladder import climb
from runners.evidence.report import PARSES
from runners.worker import Worker
from runners.workspace.checkout import Change
from storage import blobs, changesets, runs
from storage.models import Changeset, Kind, Person, Run, RunOutcome, RunState, Task
from storage.models import ChangesetState as State
from tests.support.memory_sandbox import MemorySandbox
from tests.support.repos import Repo
from tests.support.services import coding_thread, services_for

FILES = ("a.txt", "b.txt", "c.txt")
STEPS = 40


class Story:
    """Does what handlers and jobs would, in any order, with buttons of any age."""

    def __init__(self, seed, folder, db):
        self.random = random.Random(seed)
        self.origin = Repo(folder / "origin.git", dict.fromkeys(FILES, "start\n"))
        team = {"roles": {"developer": ["U1"]}, "projects": {"web": {"repo": str(self.origin.path)}}}
        settings = Settings.model_validate({"data_dir": folder, "teams": {"shop": team}})
        self.db = db
        self.services = replace(services_for(settings, self.db), sandbox=MemorySandbox())
        self.worker = Worker(self.services, {**TASKS, (Kind.CODER, Task.TURN): self.coder})
        self.buttons = []
        """Every Approve and Commit anyway that was ever shown."""
        self.shown = {}
        self.clicked = {}
        self.main = self.origin.branches()["main"]

    async def begin(self):
        async with self.db.write() as session:
            session.add(Person(id="U1", name="Developer", email="", groups=[], outsider=False))
            self.thread = await coding_thread(session, self.services.settings)
        await self.advance()

    async def coder(self, active):
        """The end of a turn in which one file was rewritten."""
        repository = Repository(self.services, self.thread)
        start = await repository.start()
        tree, refused = await repository.apply([Change(self.random.choice(FILES), "100644", self.content())], start)
        captured = await repository.capture(start, tree, refused)
        report = await checking.check(active, repository, captured.snapshot)
        offer = Changeset(snapshot_id=captured.snapshot.id, summary="s", commit_message="m", report=report.model_dump())
        if not await versions.publish(active, repository, captured, offer):
            async with active.write() as session:
                await active.finish(session, RunOutcome.NOTHING)

    def content(self):
        return b"%d\n" % self.random.getrandbits(32)

    async def all_versions(self):
        async with self.db.read() as session:
            return (await session.scalars(select(Changeset).order_by(Changeset.version))).all()

    async def some_version(self):
        found = await self.all_versions()
        return found[-1] if self.random.random() < 0.8 else self.random.choice(found)

    async def advance(self):
        async with self.db.read() as session:
            run = await runs.live(session, self.thread.id)
        if run:
            await asyncio.gather(self.worker.advance(run.id), self.commit())
            assert (await self.db.get(Run, run.id)).state != RunState.FAILED
            await self.advance()

    async def start(self, task, **arguments):
        version = await self.some_version()
        async with self.db.write() as session:
            await runs.start(session, self.thread, task, "U1", changeset=version.id, **arguments)
        await self.advance()

    async def refine(self):
        await self.start(Task.TURN)

    async def recheck(self):
        await self.start(Task.RECHECK)

    async def rebase(self):
        await self.start(Task.REBASE)

    async def edit(self):
        version = await self.some_version()
        async with self.db.write() as session:
            files = {version.snapshot.files[0]["path"]: await blobs.put(session, self.content())}
            await runs.start(session, self.thread, Task.EDIT, "U1", changeset=version.id, files=files)
        await self.advance()

    async def move_base(self):
        self.main = self.origin.commit(
            {self.random.choice([*FILES, "d.txt", "e.txt"]): self.content()}, rewrite=self.random.random() < 0.2
        )

    async def approve(self):
        version_id, refusal = self.buttons[-1] if self.random.random() < 0.7 else self.random.choice(self.buttons)
        async with self.db.write() as session:
            version = await session.get_one(Changeset, version_id)
            if await changesets.approve(session, version, "U1", refusal and refusal["fingerprint"]):
                self.clicked[version_id] = refusal or {}

    async def abandon(self):
        version = await self.some_version()
        async with self.db.write() as session:
            await changesets.ask_to_abandon(session, await session.get_one(Changeset, version.id), "U1", "")

    async def commit(self):
        for version in await self.all_versions():
            tip = self.origin.branches().get(version.snapshot.branch)
            await committing.commit(self.services, version.id)
            if (
                version.state == State.COMMITTING
                and (await self.db.get(Changeset, version.id)).state == State.COMMITTED
            ):
                overridden = self.clicked[version.id]
                assert version.report or "unchecked" in overridden
                assert tip == version.snapshot.base or overridden["moved"]["tip"] == tip

    async def check(self):
        found = await self.all_versions()
        assert [v for v in found if v.state in (State.REVIEW, State.COMMITTING)] in ([], found[-1:])
        for version in found:
            content = (version.snapshot.base, version.snapshot.tree)
            assert self.shown.setdefault(version.id, content) == content
            assert not version.report or (version.report["base"], version.report["tree"]) == content
            if version.state == State.REVIEW:
                self.buttons.append((version.id, version.refusal))

        committed = {version.commit: version for version in found if version.state == State.COMMITTED}
        by_aval = self.origin.text("log", "--all", "--author=Aval", "--format=%H %P %T").splitlines()
        assert {commit: (parent, tree) for commit, parent, tree in map(str.split, by_aval)} == {
            commit: self.shown[version.id] for commit, version in committed.items() if version.id in self.clicked
        }
        assert len(by_aval) == len(committed) and self.origin.branches()["main"] == self.main


@pytest.mark.parametrize("seed", range(8))
async def test_only_what_was_shown_and_approved_is_committed_and_badges_stay_with_their_content(
    seed, tmp_path, db, monkeypatch
):
    monkeypatch.setattr(checking, "climb", partial(climb, up_to=PARSES))  # the level does not matter here
    story = Story(seed, tmp_path, db)
    await story.begin()
    weights = {story.refine: 2, story.edit: 3, story.move_base: 2, story.approve: 6, story.commit: 5}
    weights |= {story.rebase: 2, story.recheck: 1, story.abandon: 1}
    for step in story.random.choices(list(weights), list(weights.values()), k=STEPS):
        await story.check()
        await step()
    await story.check()
    assert story.clicked and len(story.shown) > 1
    story.services.sandbox.assert_all_provided()
