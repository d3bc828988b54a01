"""Holds the database against a server's journal, which is ahead of it after a restore from a backup.

A thread's changes are numbered, and their ids in the journal follow from the numbers. So the id of the next change
must be unknown there.
"""

from runners.active import ActiveRun
from runners.servers.link import Link, OutcomeUnknown
from storage import commands, heartbeats, outbox, threads
from storage.models import Command
from storage.models import CommandState as State

MAX_GAP = 1
"""A change that was lost together with the journal's place leaves a number out."""


def order_id(thread_id: str, number: int) -> str:
    return f"{thread_id}-{number}"


async def signer_of(active: ActiveRun, link: Link, sent_id: str) -> str:
    """The key that a command is filed under, for one that was sent before Aval recorded that."""
    for signer in await _signers(active, link):
        if await link.knows(sent_id, signer):
            return signer
    raise OutcomeUnknown("It was sent before Aval's upgrade, and the journal has it under no key that Aval knows.")


async def compare(active: ActiveRun, link: Link) -> None:
    """If the server has made changes for this thread that the database lacks, records that and says so."""
    thread = active.thread
    signers = await _signers(active, link)
    async with active.services.db.read() as session:
        recorded = await commands.last_number(session, thread.id)
    last = number = recorded
    while number <= last + MAX_GAP:
        number += 1
        if any([await link.knows(order_id(thread.id, number), signer) for signer in signers]):
            last = number
    if last > recorded:
        await _record(active, link, last, last - recorded)


async def _signers(active: ActiveRun, link: Link) -> list[str]:
    async with active.services.db.read() as session:
        return list(dict.fromkeys([link.signer.public, *await heartbeats.signers(session)]))


async def _record(active: ActiveRun, link: Link, last: int, count: int) -> None:
    thread, run = active.thread, active.run
    changes = "1 change" if count == 1 else f"{count} changes"
    found = (
        f"The journal on `{thread.target}` is ahead of Aval's database, as after a restore from a backup: "
        f"it has {changes} of this thread that Aval has no record of."
    )
    unrecorded = Command(
        key=commands.UNRECORDED + order_id(thread.id, last),
        thread_id=thread.id,
        run_id=run.id,
        text=f"# {changes} that Aval has no record of",
        level="risky",
        reason="",
        purpose="",
        timeout=0,
        state=State.UNKNOWN,
        address=link.address,
        number=last,
    )
    async with active.write() as session:
        for command in await commands.of_run(session, run.id):
            if command.asked and command.state in (State.WAITING, State.CLEARED):
                await commands.ask_again(session, command, "It may have run already, so Aval asks again.")
        session.add(unrecorded)
        await session.flush()
        await commands.move(session, unrecorded, State.UNKNOWN, found)
        advice = "Each further change asks first. Reply to have the copilot look at what is done, and plan the rest."
        outbox.notice(session, thread.id, f"{found} {advice}", to=run.requested_by)
        threads.note(session, thread.id, f"{found} Look at what is done before you repeat anything.")
