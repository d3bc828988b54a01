"""Files both ways: a server's to the thread, and an attachment to a server. Each passes the gate, and asks."""

from dataclasses import replace

from runners.active import ActiveRun
from runners.agent.inputs import LEFT_OUT
from runners.errors import Problem
from runners.remote.far.files import MAX_BYTES
from runners.remote.orders import OldAgent, OutOfReach
from runners.risk import Level
from runners.servers import ratings, sending
from runners.servers.gate import CommandGate, CommandRequest
from runners.teams.masking import PLACEHOLDER
from runners.wording import in_bytes, some
from storage import blobs, commands, threads
from storage.models import Command, CommandKind, Json


async def send(gate: CommandGate, request: CommandRequest, path: str) -> Command:
    async with gate.active.services.db.read() as session:
        begun = await commands.find(session, request.key)
    file = begun.transfer if begun and begun.transfer else await gate.active.unless_stopped(_found(gate, path))
    text = f"{'sudo ' if file['sudo'] else ''}send {file['path']}"
    return await gate.run(replace(request, text=text, kind=CommandKind.SEND, transfer=file))


async def _found(gate: CommandGate, path: str) -> Json:
    link = gate.link
    if not link.keeps_output:
        raise OldAgent(link.name, "send files")
    file: Json = {"named": path, "sudo": False, "sends": True}
    try:
        found = sending.unless_refused(await link.look(file))
        if found["needs_sudo"]:
            file["sudo"] = True
            found = sending.unless_refused(await link.look(file))
        if not f"{path}{found['path']}".isprintable():
            raise Problem("Its path has a character that cannot be shown.", "Print it with a command.")
        file["path"] = found["path"]
        rating = await ratings.of(ratings.on_file("cat", file), gate.team, gate.server)
        return await sending.described(link, file, may_read=rating.level == Level.READ)
    except OutOfReach:
        raise
    except Problem as problem:
        cause = f"`{path}` on `{link.name}` cannot be sent. {problem.cause}"
        raise sending.CannotSend(cause, problem.next_step) from None


async def attachment(active: ActiveRun, name: str) -> bytes:
    """The thread's newest of that name, exactly as it was attached."""
    async with active.services.db.read() as session:
        said = await threads.said_by_people(session, active.thread.id)
        attached = [file for each in reversed(said) for file in each.attachments]
        newest = next((file for file in attached if _is_called(file, name)), None)
        if not newest:
            names = some(dict.fromkeys(f"`{file['name']}`" for file in attached if "name" in file), 20)
            raise Problem(f"No attachment is called `{name}`.", f"This thread has {names or 'none'}.")
        if newest["type"] == LEFT_OUT:
            raise Problem(f"Aval did not take in the newest `{name}`.", "Copy it with `scp`.")
        content = await blobs.get(session, newest["blob"])
    if PLACEHOLDER.encode() in content:
        cause = f"`{name}` holds what looks like a secret, and Aval keeps only a masked copy of it."
        raise Problem(cause, "Attach it without the secret, or copy it with `scp`.")
    if len(content) > MAX_BYTES:
        raise Problem(f"`{name}` is larger than {in_bytes(MAX_BYTES)}.", "Copy it with `scp`.")
    return content


def _is_called(file: Json, name: str) -> bool:
    """One that was left out counts too, or an older one of its name would be placed in its stead."""
    if file["type"] == LEFT_OUT:
        return f"`{name}`" in file["text"]
    return bool(file["name"] == name)
