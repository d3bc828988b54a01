"""The whole output that a server keeps. It is masked before anything reads it, so no search can ask about a secret."""

import asyncio
import io
import re
import zlib
from collections import deque

from runners import heavy
from runners.errors import Problem
from runners.remote.orders import Link
from runners.remote.result import GAP_END
from runners.servers import address, printed
from runners.servers.gate import CommandGate
from runners.servers.tools import SearchOutput
from runners.teams.masking import Masker
from runners.wording import counted, in_bytes
from storage import audit, commands
from storage.models import Command

SEARCH_SECONDS = 20
ROOM = 15_000
LINE_ROOM = 500
AGAIN = "Run it again, with less output."


class Unavailable(Problem):
    pass


async def whole(link: Link, command: Command, masker: Masker) -> bytes:
    """Masked and packed. If the server kept only its start, that and its end."""
    if not (command.kept and command.order_id):
        raise Unavailable(f"The server did not keep it. {command.remark}".strip())
    if change := address.change_of(command, link):
        raise Unavailable(change, AGAIN)
    try:
        async with printed.AT_ONCE:
            content = await _fetched(link, command, command.order_id)
            end = _end_of(command, len(content))
            _, packed = await heavy.run(printed.packed, content, masker, command.text, end, size=len(content))
    except printed.Binary as binary:
        raise Unavailable(binary.cause, "Have the command print text.") from None
    return packed


def _end_of(command: Command, fetched: int) -> str:
    if command.kept == command.size:
        return ""
    gap = f"[... the other {in_bytes(command.size - fetched)} were not kept, but for this end ...]"
    return f"{gap}\n{command.output.rpartition(GAP_END)[2]}"


async def _fetched(link: Link, command: Command, order_id: str) -> bytes:
    content = bytearray()
    while len(content) < command.kept:
        if not (piece := await link.output(order_id, command.signer, len(content))):
            raise Unavailable(f"`{link.name}` no longer has it: an output is kept for a day.", AGAIN)
        if not content:
            printed.require_text(piece)
        content += piece
    if command.kept < command.size:  # its last line may end in half a secret
        del content[content.rfind(b"\n") + 1 :]
    return bytes(content)


class Searcher:
    """For one run. It remembers the last output, since a search is mostly followed by another."""

    def __init__(self) -> None:
        self._last: dict[str, bytes] = {}

    async def search(self, gate: CommandGate, call: SearchOutput) -> str:
        active = gate.active
        async with active.services.db.read() as session:
            command = await commands.last_printing(session, active.thread.id, gate.link.name, call.command)
        if not command:
            raise Unavailable(f"No such command has run on `{gate.link.name}` in this thread.", "Give its text.")
        packed = await self._whole(gate, command) if command.size else zlib.compress(command.output.encode())
        found = await active.unless_stopped(matches(packed, call))
        return f"$ {command.text.strip()[:200]}\n{found}"

    async def _whole(self, gate: CommandGate, command: Command) -> bytes:
        active = gate.active
        if command.id not in self._last:
            active.report(f"Fetching the output of `{command.text.strip()}`")
            self._last = {command.id: await active.unless_stopped(whole(gate.link, command, active.services.masker))}
            details = {"id": command.id, "server": command.server}
            async with active.write() as session:
                await audit.record_in(session, active.thread, active.run.requested_by, "output.searched", **details)
        return self._last[command.id]


async def matches(packed: bytes, call: SearchOutput) -> str:
    size = max(len(packed), heavy.SMALL + 1)  # a short text too can take a bad pattern for ever
    try:
        async with printed.AT_ONCE, asyncio.timeout(SEARCH_SECONDS):
            return await heavy.run(_listed, packed, call, size=size)
    except TimeoutError:
        raise Unavailable(f"The search took more than {SEARCH_SECONDS} seconds.", "Simplify its pattern.") from None


def _listed(packed: bytes, call: SearchOutput) -> str:
    """As `grep -inE -C` would list them, up to the room that there is."""
    pattern = re.compile(call.pattern, re.IGNORECASE)
    before: deque[tuple[int, str]] = deque(maxlen=call.context + 1)
    shown = []
    room = ROOM
    number = hits = shown_until = first_left_out = 0
    for number, raw in enumerate(io.BytesIO(zlib.decompress(packed)), 1):  # a list of lines would take gigabytes
        line = raw.decode().rstrip("\r\n")
        before.append((number, line))
        if number >= call.from_line and pattern.search(line):
            hits += 1
            if room > 0:
                shown_until = number + call.context
            elif not first_left_out:
                first_left_out = number
        while before and number <= shown_until:
            at, text = before.popleft()
            shown.append(f"{at}: {_around(pattern, text)}")
            room -= len(shown[-1])
    if first_left_out:
        shown.append(f"[There are more: go on with from_line {first_left_out}.]")
    return "\n".join([f"{hits:,} of {counted(number, 'line')} match.", *shown])


def _around(pattern: re.Pattern[str], line: str) -> str:
    if len(line) <= LINE_ROOM:
        return line
    found = pattern.search(line)
    start = max(found.start() - LINE_ROOM // 2, 0) if found else 0
    return f"{'…' if start else ''}{line[start : start + LINE_ROOM]}…"
