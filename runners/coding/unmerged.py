"""Work that a thread has committed and today's base lacks, because its branch was deleted or rewritten."""

from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncSession

from runners.evidence.report import some
from storage import outbox, threads
from storage.models import Changeset
from storage.outbox import CardKind

PATCH_FILE = "/tmp/unmerged.patch"


@dataclass(frozen=True)
class Unmerged:
    paths: list[str]
    patch: bytes
    """What would bring it to the base, with markers where the two conflict."""

    async def tell_once(self, session: AsyncSession, committed: Changeset) -> None:
        """It is not carried over unasked: someone may have deleted the branch to be rid of it."""
        subject = f"unmerged {committed.id}"
        if await outbox.find(session, CardKind.NOTICE, subject):
            return
        paths = [f"`{path}`" for path in self.paths]
        loss = (
            f"`{committed.branch}` was deleted or rewritten, and v{committed.version} was not merged. "
            f"So the base lacks what this thread committed in {some(paths, 20)}."
        )
        text = f"⚠️ {loss} To have it in the next version, reply `carry it over`."
        outbox.post(session, committed.thread_id, CardKind.NOTICE, subject, text=text, to=None)
        advice = f"Only if you are asked to carry it over: `git apply {PATCH_FILE}`, and resolve any conflict markers."
        threads.note(session, committed.thread_id, f"{loss} {advice}")
