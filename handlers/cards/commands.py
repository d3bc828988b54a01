"""The card of one command or edit on a server, or of one read on several."""

import re
from collections.abc import Sequence
from datetime import datetime

from handlers.cards import blocks as b
from handlers.cards import changes, deployments
from handlers.cards.blocks import Drawn, File
from handlers.cards.changes import LEVEL_LIGHTS
from handlers.cards.context import CardContext
from handlers.cards.markdown import markdown
from runners.servers import printed
from runners.teams.access import stakes_of
from runners.wording import counted, first_few, folded, in_bytes
from storage import commands, undos
from storage.models import REFUSAL, ROLLED_BACK, UNCONFIRMED, Command, CommandKind, CommandState, Json, Run, Step, now

COMMAND_ROOM, OUTPUT_ROOM = 2500, 1500
MOST_GROUPS = 6
LIVE_LINES = 8
CONTROL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")
ENDED_BY = {REFUSAL: "refused by the server", UNCONFIRMED: "not confirmed by a new login", ROLLED_BACK: "rolled back"}


def outcome_of(command: Command) -> str:
    status = "done" if command.kind != CommandKind.SHELL and command.succeeded else f"exit status {command.exit_status}"
    outcomes = {
        CommandState.WAITING: "waiting for approval",
        CommandState.CLEARED: "about to run",
        CommandState.SENT: f"running for {_elapsed(command.sent_at)}" if command.sent_at else "running",
        CommandState.DONE: ENDED_BY.get(command.ended_by or "", status),
        CommandState.UNKNOWN: "outcome unknown",
    }
    return " · ".join(
        filter(None, [command.level, outcomes.get(command.state, f"{command.state}, not run"), command.remark])
    )


def transcript_of(command: Command, room: int, most_lines: int = 12) -> str:
    """The command, and the start and end of its output. While it runs, its latest lines."""
    lines = CONTROL_CODES.sub("", command.output).rstrip().split("\n")
    shown = _latest(lines, room) if command.state == CommandState.SENT else _ends(lines, room, most_lines, command.size)
    if printed.is_garbled(shown):
        shown = "(binary output)"
    return f"$ {b.cut(changes.shown(command.text, command.edit), room)}\n{shown}".rstrip()


def _latest(lines: list[str], room: int) -> str:
    output = "\n".join(lines[-LIVE_LINES:])
    return output if len(output) <= room else f"…{output[-room:]}"


def _ends(lines: list[str], room: int, most_lines: int, size: int) -> str:
    if len(lines) > most_lines + 1:
        gap = f"{in_bytes(size)} in all" if size else f"{len(lines) - most_lines:,} more lines"
        lines[most_lines // 2 : -most_lines // 2] = [f"… {gap} …"]
    output = "\n".join(lines)
    return output if len(output) <= room else f"{output[: room // 2]} … {output[-room // 2 :]}"


def _elapsed(since: datetime) -> str:
    minutes, seconds = divmod(max(int((now() - since).total_seconds()), 0), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def alike(record: Sequence[Command]) -> list[tuple[Command, list[str]]]:
    """Of one read on several servers, each different result once. With each command, the servers that it stands for."""
    outcomes = ["" if each.state == CommandState.SENT else outcome_of(each) for each in record]  # the clock runs on
    keys = [(each.batch or each.id, each.output, outcome) for each, outcome in zip(record, outcomes, strict=True)]
    samples = dict(zip(keys, record, strict=True))
    groups = folded((each.server, key) for each, key in zip(record, keys, strict=True))
    return [(samples[key], servers) for key, servers in groups.items()]


async def card(context: CardContext) -> Drawn:
    command = await context.session.get_one(Command, context.card.subject)
    if command.state == CommandState.WAITING:
        return await _question(context, command)
    if command.batch and not command.asked:
        return _on_several(command, await commands.of_batch(context.session, command.batch))
    if command.state in (CommandState.WITHDRAWN, CommandState.EXPIRED):
        return _folded(command)
    decided = "decided" if command.state == CommandState.DENIED else "approved"
    by = [f"· {decided} by {b.mention(command.decided_by)}"] if command.decided_by else []
    where = f"{command.server} · " if len(context.thread.servers) > 1 else ""
    about = b.context(b.plain(f"{light_of(command)} {where}{outcome_of(command)}", 1000), *by)
    undo = [b.button("Undo", "undo_edit", command.id)] if await undos.is_offered(context.session, command) else []
    blocks = [
        b.rich(b.code(transcript_of(command, OUTPUT_ROOM))),
        about,
        *b.actions(*undo, *_controls(command, [command])),
    ]
    return Drawn(f"{'An edit' if command.edit else 'A command'} on `{command.server}`", blocks)


def buttons(command: Command) -> list[Json]:
    style = "danger" if command.level == "destructive" else "primary"
    return [b.button("Run", "run_command", command.id, style), b.button("Deny", "deny_command", command.id)]


def _controls(subject: Command, record: Sequence[Command]) -> list[Json]:
    if any(command.state == CommandState.SENT for command in record):
        return [b.button("Stop", "stop", subject.thread_id)]
    is_kept = any(command.kept for command in record)
    return [b.button("Download in full", "download_output", subject.id)] if is_kept else []


def warnings_on(command: Command) -> list[str]:
    warnings = changes.warnings_on(command.edit, command.guard)
    if file := command.transfer:
        link = f" {file['named']} leads to it." if file["named"] != file["path"] else ""
        form = "unpacked and " if file["is_packed"] else ""
        masked = "with what Aval recognises as a secret masked"
        size = f" It has {in_bytes(file['size'])} now." if file["size"] else ""  # those in /proc have none
        warnings.append(b.visible(f"📤 It is {form}sent as text, {masked}.{size}{link}"))
    if command.guard:
        warnings.append(changes.rollback_of([command.guard]))
    if command.uncopied:
        warnings.append(f"It cannot be undone: {b.cut(b.visible(command.uncopied), 1500)}")
    return warnings


async def _question(context: CardContext, command: Command) -> Drawn:
    run = await context.session.get_one(Run, command.run_id)
    step = await context.session.get(Step, command.step_id) if command.step_id else None
    stakes = stakes_of(command)
    what = "Make this edit" if command.edit else "Run this"
    asked = f"{what} on `{command.server}`"
    if command.transfer:
        asked = f"Send this file from `{command.server}` to {changes.place_of(context.thread)}"
    heading = f"✋ {await context.approvers(run.requested_by, stakes)} *{asked}?*"
    heading += f" {origin}." if (origin := changes.origin_of([command.edit], context.thread)) else ""
    heading += f" It is for step {step.number} of the plan." if step else ""
    text = changes.shown(command.text, command.edit)
    warnings = "\n".join(warnings_on(command))
    is_whole = len(text) <= COMMAND_ROOM and len(warnings) <= COMMAND_ROOM
    why = b.paragraph(
        b.span(f"{LEVEL_LIGHTS[command.level]} "),
        b.span(command.level, bold=True),
        *b.with_code(f": {b.cut(command.reason, 1200)}"),
        b.span(warnings and f"\n{b.cut(warnings, COMMAND_ROOM)}"),
    )
    where = f"As `{b.escape(command.address)}` · " if command.address else ""
    limits = f"{where}Time limit {changes.duration(command.timeout)} · {expiry(command.expires_at)}"
    name = "diff" if command.edit else "command"
    blocks = [
        b.section(heading),
        *([markdown(command.purpose, 2000)] if command.purpose else []),
        *([] if step else await deployments.about(context)),
        b.rich(b.code(b.cut(text, COMMAND_ROOM)), why),
        b.context(limits if is_whole else f"*The whole {name} is attached above.* {limits}"),
        *await context.replies_since(command.created_at),
        *await context.way_to_approvers(stakes),
        *b.actions(*buttons(command)),
    ]
    content = "\n\n".join(filter(None, [text, warnings])).encode()
    return Drawn(heading, blocks, None if is_whole else File(f"{name}.txt", f"The whole {name}", content, "text"))


def _folded(command: Command) -> Drawn:
    shown = b.cut(" ".join(b.visible(command.text).split()), 80)
    line = f"▫️ Not run on {command.server}: {shown} · {command.remark}"
    return Drawn(f"A command on `{command.server}`", b.footer(line))


def _on_several(subject: Command, batch: Sequence[Command]) -> Drawn:
    groups = sorted(alike(batch), key=lambda group: group[0].succeeded)
    room = 2 * OUTPUT_ROOM // min(len(groups) + 1, MOST_GROUPS)
    blocks = []
    for command, servers in groups[:MOST_GROUPS]:
        about = f"{light_of(command)} {first_few(servers)} · {outcome_of(command)}"
        blocks += [b.rich(b.code(transcript_of(command, room))), b.context(b.plain(about, 500))]
    if more := len(groups[MOST_GROUPS:]):
        blocks += b.footer(f"{counted(more, 'other output')}: see the commands under the answer")
    return Drawn(f"A command on {counted(len(batch), 'server')}", [*blocks, *b.actions(*_controls(subject, batch))])


def light_of(command: Command) -> str:
    if command.state in (CommandState.CLEARED, CommandState.SENT):
        return "⏳"
    if command.succeeded:
        return "✅"
    if command.ended_by == ROLLED_BACK:
        return "↩️"
    return "⚠️" if command.ended_by == UNCONFIRMED or (command.level == "read" and command.ran) else "❌"


def expiry(when: datetime | None) -> str:
    assert when
    return f"expires at <!date^{when.timestamp():.0f}^{{time}}|{when:%H:%M} UTC>"
