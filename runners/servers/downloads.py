"""Download in full: a worker fetches a command's whole output, masked, for the thread."""

from runners.config.settings import Permission
from runners.errors import Problem
from runners.servers import outputs
from runners.services import Services
from runners.teams import access
from runners.wording import quoted
from storage import audit, downloads, outbox
from storage.models import Command, Download, Person, Thread


async def fetch_output(services: Services, download_id: str) -> None:
    """The job. It needs no run, so it works beside one."""
    async with services.db.read() as session:
        download = await session.get(Download, download_id)
        if not download or download.packed:
            return
        command = await session.get_one(Command, download.command_id)
        thread = await session.get_one(Thread, command.thread_id)
        asker = await session.get_one(Person, download.asked_by)
    what = f"output of {quoted(services.masker.mask(command.text))} on `{command.server}`"
    try:
        access.require_in(services.settings, thread, asker, Permission.OPS_USE)
        server = services.settings.server(thread.team, command.server)
        async with services.connect(thread.team, command.server, server) as link:
            packed = await outputs.whole(link, command, services.masker)
    except Problem as problem:
        text = await services.masker.masked(f"The {what} cannot be downloaded in full. {problem}")
        async with services.db.write() as session:
            await downloads.forget(session, download_id)
            outbox.notice(session, thread.id, text, to=asker.id)
        return
    title = f"{'Whole' if command.kept == command.size else 'Start and end of the'} {what.replace('`', '')}, masked"
    async with services.db.write() as session:
        download = await session.get_one(Download, download_id)
        if not download.packed:
            downloads.post(session, download, thread.id, f"output-{command.server}.txt", title, packed)
            await audit.record_in(session, thread, asker.id, "output.downloaded", id=command.id, server=command.server)
