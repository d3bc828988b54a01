"""What came of commands, as the model reads it."""

from collections.abc import Sequence

from runners.agent.inputs import clipped
from runners.servers import sudo
from runners.wording import folded
from storage.models import ROLLED_BACK, UNCONFIRMED, Command, CommandState

ROOM = 20_000
LEAST_ROOM = 400
TAKEN_BACK = {ROLLED_BACK: "The server has rolled it back.", UNCONFIRMED: "No new login has confirmed it."}


def told(command: Command, limit: int = ROOM) -> str:
    if command.state == CommandState.UNKNOWN:
        return f"The outcome is unknown: it may or may not have run. {command.remark}"
    if command.state == CommandState.DENIED:
        return "Not run: a person denied it. Do not try it another way."
    if not command.ran:
        return f"Not run. {command.remark} It is rated {command.level}: {command.reason}"
    notes = [
        command.remark,
        f"Exit status {command.exit_status}." if command.exit_status else "",
        "search_output reaches what is left out." if command.kept else "",
        sudo.ADVICE if command.sudo_refused else "",
        TAKEN_BACK.get(command.ended_by or "", ""),
    ]
    output = f"Written:\n{command.edit['diff']}" if command.edit and command.succeeded else command.output
    return "\n".join([clipped(output, limit), *(f"[{note}]" for note in notes if note)]).strip()


def told_of_all(batch: Sequence[Command]) -> str:
    """Each different outcome once, under the names of its servers."""
    groups = folded((command.server, told(command)) for command in batch)
    room = max(2 * ROOM // len(groups), LEAST_ROOM)
    return "\n\n".join(f"== {', '.join(names)} ==\n{clipped(text, room)}" for text, names in groups.items())
