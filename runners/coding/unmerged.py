"""Work that a thread has committed and today's base lacks, because its branch was deleted or rewritten."""

from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncSession

from runners.wording import some
from storage import outbox, threads
from storage.models import Changeset
from storage.outbox import CardKind


@dataclass(frozen=True)
class Unmerged:
    committed: Changeset
    paths: list[str]
    patch: bytes
    """What would bring it to the base, with markers where the two conflict."""

    @property
    def patch_file(self) -> str:
        return f"/tmp/unmerged-v{self.committed.version}.patch"

    async def tell_once(self, session: AsyncSession, is_elsewhere: bool) -> None:
        """It is not carried over unasked: someone may have deleted the branch to be rid of it."""
        committed = self.committed
        subject = f"unmerged {committed.id}"
        if await outbox.find(session, CardKind.NOTICE, subject):
            return
        fate = "is in the project's former repository" if is_elsewhere else "was deleted or rewritten"
        paths = some((f"`{path}`" for path in self.paths), 20)
        loss = (
            f"`{committed.branch}` {fate}, and the base lacks v{committed.version} as it was committed, in {paths}. "
            "It was not merged, or was merged with changes."
        )
        text = f"⚠️ {loss} To have it in the next version, reply `carry it over`."
        outbox.post(session, committed.thread_id, CardKind.NOTICE, subject, text=text, to=None)
        advice = f"Only if you are asked to carry it over: `git apply {self.patch_file}`, and resolve any conflicts."
        threads.note(session, committed.thread_id, f"{loss} {advice}")
