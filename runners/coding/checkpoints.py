"""Keeps a coder's work outside its container, so that a thread never depends on one."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import replace

from sqlalchemy.ext.asyncio import AsyncSession

from runners.active import ActiveRun, Displaced
from runners.coding import ignored, limits
from runners.coding.limits import TooLarge
from runners.coding.repository import Captured, Repository, Start
from runners.errors import Problem
from runners.workspace.checkout import Collected, Workspace
from storage import changesets, entries, outbox, snapshots, threads
from storage.models import ChangesetState, Input, Json, Thread

log = logging.getLogger(__name__)

PAUSE_SECONDS = 2
LAST_SAVE_SECONDS = 8
STEPS = 100
"""How far back to look for the calls that wrote an ignored file. A save follows each within seconds."""
CONTAINER_LOST = "Your container was lost, and you are in a new one. Your last edits may be missing: check `git diff`."
NOT_ALL_KEPT = "This turn's work was too large. Only its smallest files are kept, and none of its deletions."


class Checkpointer:
    def __init__(self, active: ActiveRun, repository: Repository, start: Start, workspace: Workspace) -> None:
        self._active = active
        self._repository = repository
        self._start = start
        self._workspace = workspace
        self._touched = asyncio.Event()
        self._saving = asyncio.Lock()
        self._saved: Captured | None = None
        earlier = start.work.refused if start.work else []
        self._ignored_earlier = [each["path"] for each in earlier if each.get("ignored")]
        self.known_to_be_ignored = set(self._ignored_earlier)
        """The coder need not be told of these again."""
        self._written: set[str] = set()
        """Files that the coder wrote itself, which are no build's output."""

    def touch(self) -> None:
        """Says that files may have changed. They are saved while the model thinks about its next step."""
        self._touched.set()

    @contextlib.asynccontextmanager
    async def keeping(self) -> AsyncIterator[None]:
        """Saves along the way, and once more if the block fails or is stopped."""
        checkpoints = asyncio.create_task(self._checkpoints(), name="checkpoints")
        try:
            yield
        except asyncio.CancelledError:  # the task's deadline, or Aval stopping
            with contextlib.suppress(Exception):
                async with asyncio.timeout(LAST_SAVE_SECONDS):
                    await self.save_what_fits()
            raise
        except Exception:
            try:
                await self.save_what_fits()
            except Problem:
                await self._tell_of_loss()
            raise
        finally:
            async with self._saving:
                checkpoints.cancel()

    async def save(self) -> Captured:
        """Collects the workspace, applies the path policy, and stores the result as the thread's work.

        Of a change that is too large it stores the smallest files, and raises TooLarge.
        """
        async with self._saving:
            self._touched.clear()
            collected = await self._workspace.collect(limits.SMALL_BYTES)
            try:
                if not collected.left_out:
                    return await self._save(collected)
                await self._repository.require_room(self._start, collected.sizes)
                return await self._save(await self._workspace.collect())
            except TooLarge:
                # No deletion is kept, since it may be one half of a move.
                written = [change for change in collected.changes if change.mode]
                with contextlib.suppress(TooLarge):
                    await self._save(replace(collected, changes=written, left_out=0))
                raise

    async def save_what_fits(self) -> None:
        """For when the container is about to go."""
        try:
            await self.save()
        except TooLarge as problem:
            async with self._active.write() as session:
                threads.note(session, self._active.thread.id, f"{NOT_ALL_KEPT} Check `git status`. {problem.cause}")
                outbox.notice(session, self._active.thread.id, f"⚠️ {NOT_ALL_KEPT}")

    async def _save(self, collected: Collected) -> Captured:
        tree, refused = await self._repository.apply(collected.changes, self._start)
        if collected.left_out:
            more = f"{collected.left_out:,} more files"
            refused.append({"path": more, "reason": "that is more than Aval can keep"})
        refused += await self._ignored(collected, tree)
        last = self._saved
        if last and last.snapshot.tree == tree and last.snapshot.refused == refused:
            return last
        captured = await self._repository.capture(self._start, tree, refused)
        if tree != (last.snapshot.tree if last else self._start.tree):
            await self._store(captured)
        self._saved = captured
        return captured

    async def _ignored(self, collected: Collected, tree: str) -> list[Json]:
        """Those of earlier turns too: they went with their container, and the change may still need them."""
        if not collected.ignored and not self._ignored_earlier:
            return []
        async with self._active.services.db.read() as session:
            self._written.update(ignored.written_by(await entries.latest_steps(session, self._active.thread.id, STEPS)))
        before = await self._repository.mirror.items(self._start.base)
        now = await self._repository.mirror.items(tree)
        new_names = {path.rpartition("/")[2] for path in now.keys() - before.keys()}
        still_missing = [path for path in self._ignored_earlier if path.rpartition("/")[2] not in new_names]
        own = [*self._written, *still_missing, *(before.keys() - now.keys())]
        paths = dict.fromkeys([*still_missing, *collected.ignored])
        return ignored.left_out(paths, set(collected.ignored_folders), own, now)

    async def _store(self, captured: Captured) -> None:
        await captured.store_ahead(self._active.services.db)
        async with self._active.write() as session:
            latest = await changesets.latest(session, self._active.thread.id, ChangesetState.ABANDONED)
            if latest and latest.decided_at and latest.decided_at > self._active.run.created_at:
                return  # abandoned under this run: its work must not come back
            await captured.store(session)
            thread = await session.get_one(Thread, self._active.thread.id)
            replaced = await snapshots.set_work(session, thread, captured.snapshot.id)
        if replaced:
            await snapshots.drop_if_unused(self._active.services.db, replaced)

    async def _checkpoints(self) -> None:
        while await self._touched.wait():
            try:
                await self.save()
            except Displaced:
                return
            except Exception as error:  # such as a full disk or a cut database: the next one may go through
                log.info("run %s: no checkpoint: %s", self._active.run.id, str(error).partition("\n")[0])
            await asyncio.sleep(PAUSE_SECONDS)

    async def _tell_of_loss(self) -> None:
        async with self._active.write() as session:
            note_loss(session, self._active.thread.id)


def note_loss(session: AsyncSession, thread_id: str) -> None:
    """Tells the coder that its container was lost."""
    session.add(Input(thread_id=thread_id, text=CONTAINER_LOST, tells_of_loss=True))
