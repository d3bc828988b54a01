"""Turns a wish for a file into an edit, which names the exact bytes before and after, and has their diff."""

import base64
from dataclasses import asdict, dataclass, replace

from runners import editing, heavy
from runners.errors import Problem
from runners.remote.far.files import MAX_BYTES, hash_of
from runners.remote.orders import OldAgent
from runners.risk import Level
from runners.servers import ratings, transfers
from runners.servers.diffs import diff
from runners.servers.gate import CommandGate, CommandRequest
from runners.teams.masking import PLACEHOLDER, Masker
from runners.wording import in_bytes
from storage import commands
from storage.models import Command, CommandKind, Json, Step


class CannotEdit(Problem):
    """The file is untouched."""


@dataclass(frozen=True)
class Wish:
    """`old` and `new`, or `content`, or an attachment, or an earlier version."""

    path: str
    sudo: bool = False
    old: str | None = None
    new: str | None = None
    content: str | None = None
    mode: str | None = None
    attachment: str | None = None
    earlier: Json | None = None
    """Its `hash` and `owner`, both None if there was no file, and `left`: what Aval's edits alone made of it."""


Drafts = dict[str, bytes | None]
"""What the earlier steps of a plan will have made of each file."""


def text_of(edit: Json) -> str:
    """What stands for it wherever a command would."""
    verb = "remove" if edit["after"] is None else "restore" if edit["restores"] else "edit"
    return f"{'sudo ' if edit['sudo'] else ''}{verb if edit['before'] else 'create'} {edit['path']}"


async def attempt(gate: CommandGate, step: Step, request: CommandRequest) -> Command:
    """A try at a plan's step: by its own command or edit, or by the request's text if that is another."""
    request = replace(request, step=step, is_attempt=True)
    if request.text != step.command:
        return await gate.run(request)
    request = replace(request, at_least=Level(step.level), edit=step.edit)
    return await carry_out(gate, request, Wish(**step.edit["wish"])) if step.edit else await gate.run(request)


async def carry_out(gate: CommandGate, request: CommandRequest, wish: Wish) -> Command:
    """With the request's edit, if it has one. A file that has changed since gets a new diff, which asks."""
    db = gate.active.services.db
    while True:
        async with db.read() as session:
            begun = await commands.find(session, request.key)
            stale = await commands.times_stale(session, request.key)
        edit = begun.edit if begun else None if stale else request.edit
        if not edit:
            edit = await prepare(gate, replace(request, key=f"{request.key}:{stale}"), wish, {})
            edit["is_redone"] = stale > 0
        command = await gate.run(replace(request, text=text_of(edit), kind=CommandKind.EDIT, edit=edit))
        if command.key == request.key:
            return command


async def prepare(gate: CommandGate, request: CommandRequest, wish: Wish, drafts: Drafts) -> Json:
    """Raises Waiting if reading the file needs a person. `request` is what the edit is for."""
    if PLACEHOLDER in f"{wish.old}{wish.new}{wish.content}":
        raise CannotEdit(ratings.NO_REAL_VALUE, "Edit the text beside it, with `old` and `new`.")
    file = await _resolve(gate, wish)
    await _get_leave(gate, request, file)
    found = await _look(gate, file)
    before = drafts.get(file["path"], _decoded(found.get("content")))
    restores = wish.earlier and wish.earlier["hash"]
    copy = before
    if restores and restores != hash_of(before):
        copy = _decoded((await _look(gate, file | {"restores": restores})).get("copy"))
    try:
        after = (copy if restores else None) if wish.earlier else await _changed(gate, before, wish)
    except editing.Ambiguous as problem:
        raise _refusal(gate, file, problem.cause, "Include more of the lines around it.") from None
    except Problem as problem:
        raise _refusal(gate, file, problem.cause, problem.next_step) from None
    drafts[file["path"]] = after
    size = len(before or b"") + len(after or b"")
    described = await heavy.run(_describe, before, after, wish, gate.active.services.masker, size=size * 8)
    owner = wish.earlier and wish.earlier["owner"]
    if wish.mode and before is None:
        owner = [-1, -1, int(wish.mode, 8)]
    return file | described | {"restores": restores, "owner": owner, "found_owner": found.get("owner")}


async def _resolve(gate: CommandGate, wish: Wish) -> Json:
    """The file that the name leads to, and whether it takes sudo. That tells nothing of its content."""
    if not gate.link.can_change:
        raise OldAgent(gate.link.name)
    if wish.attachment and not gate.link.keeps_output:
        raise OldAgent(gate.link.name, "place attachments")
    if not wish.path.isprintable():
        raise CannotEdit("The path has a character that cannot be shown.", "Use a command for this file.")
    file: Json = {"named": wish.path, "sudo": wish.sudo}
    found = await _look(gate, file)
    if found["needs_sudo"] and not wish.sudo:  # the account may not even see all of its links
        file["sudo"] = True
        found = await _look(gate, file)
    if not found["path"].isprintable() or (wish.earlier and found["path"] != wish.path):
        raise _refusal(gate, file, "A link leads elsewhere.", "Look at it with `ls -l`.")
    return file | {"path": found["path"]}


async def _get_leave(gate: CommandGate, request: CommandRequest, file: Json) -> None:
    text = ratings.on_file("cat", file)
    look = CommandRequest(
        f"{request.key}:look:{gate.link.name}:{hash_of(text.encode())}",
        text,
        gate.server.command_seconds,
        step=request.step,
        purpose="Aval has to read this file, to show the diff of an edit. Only that diff is shown, masked.",
        kind=CommandKind.LOOK,
        yields_to_replies=request.yields_to_replies,
    )
    command = await gate.run(look)
    if not command.succeeded:
        raise _refusal(gate, file, f"Reading it for the diff was {command.state}. {command.remark}".strip())


async def _look(gate: CommandGate, file: Json) -> Json:
    found = await gate.active.unless_stopped(gate.link.look(file))
    if "refused" in found:
        why = str(found["refused"]).rstrip(".")
        advice = "An edit with sudo needs all of sudo, with no password." if "sudo" in why.lower() else ""
        raise _refusal(gate, file, f"{why[:1].upper()}{why[1:]}.", advice)
    return found


def _refusal(gate: CommandGate, file: Json, why: str, next_step: str = "") -> CannotEdit:
    return CannotEdit(f"`{file['named']}` on `{gate.link.name}` cannot be edited. {why}", next_step)


def _decoded(content: str | None) -> bytes | None:
    return None if content is None else base64.b64decode(content)


async def _changed(gate: CommandGate, before: bytes | None, wish: Wish) -> bytes:
    if wish.attachment:
        return await transfers.attachment(gate.active, wish.attachment)
    if before is None and wish.old:
        raise Problem("There is no such file.", "Check the path, or give `content` to create it.")
    before = before or b""
    if b"\0" in before:
        raise Problem("It is binary.", "Use a command for it.")
    if not editing.is_utf8(before):
        raise Problem("It is not UTF-8, and Aval does not guess encodings.", "Use a command for it.")
    if wish.old:
        after = await heavy.run(editing.replace, before, wish.old, wish.new or "", size=len(before))
    else:
        after = await heavy.run(editing.rewrite, before, wish.content or "", size=len(before))
    if len(after) > MAX_BYTES:
        raise Problem(f"It would be larger than {MAX_BYTES >> 20} MB.", "Use a command for it.")
    return after


def _describe(before: bytes | None, after: bytes | None, wish: Wish, masker: Masker) -> Json:
    """Only the bytes that differ are sent and stored. Those of an earlier version stay on the server."""
    old, new = before or b"", after or b""
    head, tail = editing.common_ends(old, new)
    middle = base64.b64encode(new[head : len(new) - tail]).decode()
    return {
        "wish": asdict(wish),
        "before": hash_of(before),
        "after": hash_of(after),
        "splice": None if wish.earlier else [head, len(old) - tail, middle],
        "empties": bool(old) and not new,
        "diff": _diff(old, new, masker, is_new_text=not wish.earlier, path=wish.path),
        "is_redone": False,
    }


def _diff(old: bytes, new: bytes, masker: Masker, is_new_text: bool, path: str) -> str:
    """A side that is binary, as an attached image is, is only measured."""
    sides = {"-": old, "+": new}
    binary = [f"{sign}(binary, {in_bytes(len(content))})" for sign, content in sides.items() if b"\0" in content]
    old_text, new_text = (b"" if b"\0" in content else content for content in sides.values())
    return "\n".join(filter(None, [*binary, diff(old_text, new_text, masker, is_new_text, path)]))
