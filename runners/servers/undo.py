"""Undo: Aval writes a plan that takes another plan or an edit back. No model has a part in it."""

from itertools import pairwise

from runners.active import ActiveRun
from runners.errors import Problem
from runners.remote.orders import OldAgent
from runners.servers import address, edits, guards, proposals, rollback
from runners.servers.fleet import Fleet, fleet_of
from runners.servers.gate import CommandGate, CommandRequest
from runners.wording import first_few, quoted
from storage import outbox, plans, undos
from storage.models import Command, Json, Plan, RunOutcome, Step


async def propose(active: ActiveRun) -> None:
    key = active.run.arguments["subject"]
    async with fleet_of(active) as fleet:
        async with active.write() as session:
            await plans.stop(session, active.thread.id)  # it may be paused by an error
        await rollback.settle(active)
        async with active.services.db.read() as session:
            plan = await session.get(Plan, key)
            subject: Plan | Command = plan if plan else await session.get_one(Command, key)
            changes = await undos.changes_of(session, subject)
            has_run_on = await undos.undo_has_run_on(session, plan) if plan else set()
        undo = plan.undo["command"] if plan and plan.undo else None
        # Any other may not run twice, and is no way back from the Undo itself.
        reload = undo if plan and undo and _is_a_reload(undo, plan) else None
        left: list[str] = []
        by_server = {}
        for name in dict.fromkeys(change.server for change in changes):
            steps = await _restores(fleet, [each for each in changes if each.server == name], left)
            if steps is not None and undo and (name not in has_run_on or (steps and reload)):
                timeout = active.services.settings.server(active.thread.team, name).command_seconds
                steps.append(Step(title="Run the undo command", command=undo, level="read", timeout=timeout))
            if steps:
                by_server[name] = steps
        summary = _what_stays(changes, undo, left)
        title = subject.title if isinstance(subject, Plan) else subject.text
        plan = await proposals.make(fleet, title, summary, by_server, reload) if by_server else None
        async with active.write() as session:
            if plan:
                plan.undoes = key
                await proposals.hand_in(session, active, plan)
            else:
                text = active.services.masker.mask(f"Undo has no file to restore.\n\n{summary}".strip())
                outbox.notice(session, active.thread.id, text, to=active.run.requested_by)
            await active.finish(session, RunOutcome.PLAN)


def _is_a_reload(undo: str, plan: Plan) -> bool:
    """Then the plan ran it too, after its edits."""
    own = {step.command.strip() for step in plan.steps}
    is_repeat = guards.is_reload(undo) or undo in own or own.issuperset(undo.split(" && "))
    return is_repeat and any(step.edit for step in plan.steps)


async def _restores(fleet: Fleet, changes: list[Command], left: list[str]) -> list[Step] | None:
    """None if nothing can be done on the server. What cannot be done is added to `left`."""
    try:
        gate = await fleet.gate(changes[0].server)
        if change := address.change_of(changes[0], gate.link):
            raise Problem(change)
        if not gate.link.can_change:
            raise OldAgent(gate.link.name)
    except Problem as problem:
        left.append(str(problem))
        return None
    by_path: dict[str, list[Json]] = {}
    for edit in filter(None, (change.edit for change in changes)):
        by_path.setdefault(edit["path"], []).append(edit)
    steps = []
    for history in reversed(by_path.values()):
        try:
            if step := await _restoring(gate, history):
                steps.append(step)
        except edits.CannotEdit as problem:
            left.append(problem.cause)
    return steps


async def _restoring(gate: CommandGate, history: list[Json]) -> Step | None:
    """None if the file is as it was before the first of these edits."""
    first = history[0]
    is_all_ours = all(one["after"] == following["before"] for one, following in pairwise(history))
    earlier = {"hash": first["before"], "owner": first["found_owner"], "left": is_all_ours and history[-1]["after"]}
    request = CommandRequest(gate.active.run.id, "", 0, yields_to_replies=False)
    edit = await edits.prepare(gate, request, edits.Wish(first["path"], first["sudo"], earlier=earlier), {})
    if (edit["before"], edit["found_owner"]) == (edit["after"], edit["owner"]):
        return None
    title = "Restore the file" if edit["after"] else "Remove the new file"
    return Step(title=title, command=edits.text_of(edit), edit=edit, level="read", timeout=gate.server.command_seconds)


def _what_stays(changes: list[Command], undo: str | None, left: list[str]) -> str:
    lines = [f"⚠️ {each}" for each in left]
    if texts := dict.fromkeys(quoted(each.text) for each in changes if not each.edit and each.text != undo):
        but = ", beyond what the undo command does" if undo else ""
        lines.append(f"**It cannot undo these commands{but}:** {first_few(texts, 20)}")
    return "\n\n".join(lines)
