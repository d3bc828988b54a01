"""What the copilot has read in a Slack thread, for a coder or a workflow that is started there."""

from runners.agent.inputs import clipped, text_file
from runners.services import Services
from storage import commands
from storage.models import Json

NAME = "what-the-copilot-read.txt"
ROOM = 24_000
COMMAND_ROOM = 1000
OUTPUT_ROOM = 6000
MOST_COMMANDS = 60


async def attachments(services: Services, team: str, channel: str, ts: str | None) -> list[Json]:
    """One file, which a model is given as untrusted, or none. The latest commands get the room."""
    if not ts:
        return []
    async with services.db.read() as session:
        record = await commands.latest_at(session, team, channel, ts, MOST_COMMANDS)
    parts: list[str] = []
    room = ROOM
    for command in record:
        text = clipped(await services.masker.masked(command.text), COMMAND_ROOM)
        output = clipped(command.output, OUTPUT_ROOM).rstrip()  # it is stored masked
        part = f"{command.server}$ {text}\n{output}\n[Exit status {command.exit_status}.]"
        if part in parts:
            continue
        if (room := room - len(part)) < 0:
            break
        parts.append(part)
    if room < 0 or len(record) == MOST_COMMANDS:
        parts.append("[Earlier commands are left out.]")
    if not parts:
        return []
    whole = "\n\n".join(reversed(parts))
    async with services.db.write() as session:
        return [await text_file(session, NAME, whole, whole)]
