"""The cards of server work: one command, and a plan."""

import re
from collections.abc import Sequence
from datetime import datetime

from handlers.cards import blocks as b
from handlers.cards.blocks import Drawn, File
from handlers.cards.context import CardContext
from handlers.cards.markdown import fitted, markdown
from runners.wording import counted
from storage import commands, runs
from storage.models import Command, CommandState, Json, Plan, PlanState, Run, Step, StepState

COMMAND_ROOM, OUTPUT_ROOM = 2500, 1500
LEVEL_LIGHTS = {"read": "⚪", "safe": "🟢", "risky": "🟠", "destructive": "🔴", "blocked": "⛔"}
STEP_LIGHTS = {"pending": "▫️", "running": "⏳", "repairing": "🔧", "done": "✅", "failed": "❌"}
STEP_LIGHTS |= {"stopped": "⏹️", "unknown": "❔", "skipped": "⏭️"}
CONTROL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f]")
PLAN_ENDINGS = {
    PlanState.DONE: "*Done*",
    PlanState.FAILED: "*Failed*",
    PlanState.STOPPED: "*Stopped*",
    PlanState.REPLACED: "*Replaced* by a newer plan",
    PlanState.EXPIRED: "*Expired*. Reply here for a fresh one",
}


def outcome_of(command: Command) -> str:
    outcomes = {
        CommandState.WAITING: "waiting for approval",
        CommandState.CLEARED: "about to run",
        CommandState.SENT: "running",
        CommandState.DONE: f"exit status {command.exit_status}",
        CommandState.UNKNOWN: "outcome unknown",
    }
    return " · ".join(
        filter(None, [command.level, outcomes.get(command.state, f"{command.state}, not run"), command.remark])
    )


def transcript_of(command: Command, room: int, most_lines: int = 12) -> str:
    """The command, and the start and end of its output."""
    lines = CONTROL_CODES.sub("", command.output).rstrip().split("\n")
    if len(lines) > most_lines + 1:
        lines[most_lines // 2 : -most_lines // 2] = [f"… {len(lines) - most_lines:,} more lines …"]
    output = "\n".join(lines)
    shown = output if len(output) <= room else f"{output[: room // 2]} … {output[-room // 2 :]}"
    return f"$ {b.cut(b.visible(command.text), room)}\n{shown}".rstrip()


async def command_card(context: CardContext) -> Drawn:
    command = await context.session.get_one(Command, context.card.subject)
    server = f"`{context.thread.target}`"
    if command.state != CommandState.WAITING:
        decided = "decided" if command.state == CommandState.DENIED else "approved"
        by = [f"· {decided} by {b.mention(command.decided_by)}"] if command.decided_by else []
        about = b.context(b.plain(f"{_light(command)} {outcome_of(command)}", 1000), *by)
        return Drawn(f"A command on {server}", [b.rich(b.code(transcript_of(command, OUTPUT_ROOM))), about])

    run = await context.session.get_one(Run, command.run_id)
    step = await context.session.get(Step, command.step_id) if command.step_id else None
    is_destructive = command.level == "destructive"
    heading = f"✋ {await context.approvers(run.requested_by, is_destructive)} *Run this on {server}?*"
    heading += f" It is for step {step.number} of the plan." if step else ""
    text = b.visible(command.text)
    is_whole = len(text) <= COMMAND_ROOM
    why = b.paragraph(
        b.span(f"{LEVEL_LIGHTS[command.level]} "),
        b.span(command.level, bold=True),
        *b.with_code(f": {b.cut(command.reason, 1200)}"),
    )
    limits = f"{_where(command)}Time limit {_duration(command.timeout)} · {expiry(command.expires_at)}"
    blocks = [
        b.section(heading),
        *([markdown(command.purpose, 2000)] if command.purpose else []),
        b.rich(b.code(b.cut(text, COMMAND_ROOM)), why, *_uncopied(command)),
        b.context(limits if is_whole else f"*The whole command is attached above.* {limits}"),
        *await context.way_to_approvers(is_destructive),
        *b.actions(*command_buttons(command)),
    ]
    return Drawn(heading, blocks, None if is_whole else File("command.txt", "The whole command", text.encode(), "text"))


def command_buttons(command: Command) -> list[Json]:
    style = "danger" if command.level == "destructive" else "primary"
    return [b.button("Run", "run_command", command.id, style), b.button("Deny", "deny_command", command.id)]


async def plan_card(context: CardContext) -> Drawn:
    plan = await context.session.get_one(Plan, context.card.subject)
    if plan.state == PlanState.PROPOSED:
        return await _proposal(context, plan)
    record = await commands.of_steps(context.session, plan.steps)
    by = b.mention(str(plan.decided_by))
    if plan.state == PlanState.APPROVED:
        is_paused = not await runs.live(context.session, plan.thread_id)
        standing = f"approved by {by}, {'paused by an error: Retry or a reply resumes it' if is_paused else 'running'}"
        parts = [part for step in plan.steps for part in _live_step(step, record)]
    else:
        standing = PLAN_ENDINGS.get(plan.state) or f"*Rejected* by {by}. Reply here to say what to change"
        done = sum(step.state == StepState.DONE for step in plan.steps)
        standing += f" · {done} of {counted(len(plan.steps), 'step')} done" if record else ""
        parts = [b.lines([_step_line(step, record)] for step in plan.steps)] if record else []
    blocks = [
        b.section(f"📋 *Plan* for `{context.thread.target}` · {standing}"),
        b.rich(b.paragraph(b.span(plan.title, bold=True)), *parts),
        *b.actions(b.button("Show commands", "plan_record", plan.id)),
    ]
    return Drawn(f"Plan: {b.escape(plan.title)}", blocks)


async def _proposal(context: CardContext, plan: Plan) -> Drawn:
    run = await context.session.get_one(Run, plan.run_id)
    heading = f"📋 *Plan* for `{context.thread.target}` · {await context.approvers(run.requested_by)} to review"
    usage = b.spending(await runs.usage(context.session, plan.thread_id, only=run.id))
    summary, is_whole = fitted(plan.summary, 3000)
    head = [b.rich(b.paragraph(b.span(plan.title, bold=True))), *([summary] if plan.summary else [])]
    body = [*head, b.rich(*(part for step in plan.steps for part in _proposed_step(step)))]
    file = None
    if not is_whole or b.size(body) > b.MESSAGE_SIZE - 2000:
        file = File("plan.txt", "The whole plan", whole_plan(plan).encode(), "text")
        outline = b.lines([b.span(f"{step.number}. {b.cut(step.title, 120)} · {step.level}")] for step in plan.steps)
        body = [*head, b.rich(outline), b.section("*Its commands are attached above.*")]
    buttons = [*await context.way_to_approvers(), *b.actions(*plan_buttons(plan))]
    hint = b.context(f"{_where(plan)}Reply here to revise it · {expiry(plan.expires_at)}")
    return Drawn(heading, [b.section(heading), *body, hint, *b.footer(usage), *buttons], file)


def whole_plan(plan: Plan) -> str:
    steps = (f"{step.number}. {step.title}\n{_rating(step)}\n{b.visible(step.command)}" for step in plan.steps)
    return "\n\n".join([f"{plan.title}\n{plan.summary}", *steps]) + "\n"


def plan_buttons(plan: Plan) -> list[Json]:
    return [b.button("Approve plan", "approve_plan", plan.id, "primary"), b.button("Reject", "reject_plan", plan.id)]


def _where(row: Plan | Command) -> str:
    return f"As `{b.escape(row.address)}` · " if row.address else ""


def _uncopied(command: Command) -> list[Json]:
    if not command.uncopied:
        return []
    causes = b.cut(b.visible(command.uncopied), 1500)
    return [b.paragraph(b.span("It cannot be undone: ", bold=True), b.span(causes))]


def _proposed_step(step: Step) -> list[Json]:
    title = b.span(f"{step.number}. {step.title}", bold=True)
    return [b.paragraph(title, *b.with_code(f"\n{_rating(step)}")), b.code(b.visible(step.command))]


def _light(command: Command) -> str:
    if command.state in (CommandState.CLEARED, CommandState.SENT):
        return "⏳"
    return "✅" if command.succeeded else "▫️" if command.level == "read" and command.ran else "❌"


def _rating(step: Step) -> str:
    why = f": {step.reason}" if step.level in ("risky", "destructive") else ""
    again = " Asks again before it runs." if step.level == "destructive" else ""
    limit = f" · up to {_duration(step.timeout)}" if step.timeout > 120 else ""
    return f"{LEVEL_LIGHTS[step.level]} {step.level}{limit}{why}{again}"


def _step_line(step: Step, record: Sequence[Command]) -> Json:
    attempts = [each for each in record if each.step_id == step.id and each.is_attempt and each.ran]
    remarks = [str(step.state)]
    if len(attempts) > 1:
        remarks.append(counted(len(attempts) - 1, "repair"))
    if attempts and step.state == StepState.DONE and attempts[-1].text != step.command:
        remarks.append("by another command")
    if attempts and attempts[-1].ended_by == "deadline":
        remarks.append("timed out")
    elif attempts and step.state != StepState.UNKNOWN and attempts[-1].state == CommandState.UNKNOWN:
        remarks.append("outcome unknown")
    elif attempts and step.state == StepState.DONE and attempts[-1].exit_status:
        remarks.append(f"exit status {attempts[-1].exit_status}")
    return b.span(f"{STEP_LIGHTS[step.state]} {step.number}. {b.cut(step.title, 100)} · {', '.join(remarks)}")


def _live_step(step: Step, record: Sequence[Command]) -> list[Json]:
    line = b.paragraph(_step_line(step, record))
    latest = [each for each in record if each.step_id == step.id][-3:]
    if step.state not in (StepState.RUNNING, StepState.REPAIRING) or not latest:
        return [line]
    return [line, b.code("\n".join(f"{transcript_of(each, 300)}\n[{b.cut(outcome_of(each), 150)}]" for each in latest))]


def _duration(seconds: int) -> str:
    return counted(seconds // 60, "minute") if seconds % 60 == 0 else counted(seconds, "second")


def expiry(when: datetime | None) -> str:
    assert when
    return f"expires at <!date^{when.timestamp():.0f}^{{time}}|{when:%H:%M} UTC>"
