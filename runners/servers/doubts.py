"""What makes a command ask a person, even where its level and the mode would let it run."""

import re

from sqlalchemy.ext.asyncio import AsyncSession

from runners.servers.modes import Origin
from storage import commands
from storage.models import Command, CommandState, Plan, Step, now

_HELPING = ("sudo", "-p", "--parents")
_PREPARATION = re.compile(r"(?:(?:sudo )?(?:mkdir|touch|cd) [\w ./-]+ && )*")


async def doubts_about(
    session: AsyncSession, command: Command, step: Step | None, plan: Plan | None, origin: Origin
) -> list[str]:
    """Each as a sentence for its card."""
    doubts = []
    before = await commands.last_like(session, command.thread_id, command.text)
    if before and before.asked and not before.ran and origin != Origin.APPROVED_STEP and not command.uncopied:
        doubts.append("It was asked for before, and did not get to run.")
    if step and command.is_attempt and not does_the_work_of(step.command, command.text):
        doubts.append(f"It replaces the approved command: step {step.number} would then count as done.")
    if command.level == "read":
        return doubts
    if before and (before.state == CommandState.UNKNOWN or before.ended_by == "deadline"):
        doubts.append("Its last try timed out or has no known outcome, so it may have taken effect already.")
    if plan and plan.expires_at <= now():
        doubts.append("The plan's approval has expired.")
    mismatch = await commands.last_mismatch(session, command.thread_id)
    if mismatch and not (plan and plan.created_at > mismatch.created_at):
        doubts.append(mismatch.reason)
    return doubts


def does_the_work_of(approved: str, substitute: str) -> bool:
    """Whether it is that very command, at most with `sudo`, `-p`, or its folder made first. No other text shows it."""
    wanted = approved.split(" ")
    for rest in (substitute, _PREPARATION.sub("", substitute, count=1)):
        if [word for word in rest.split(" ") if word in wanted or word not in _HELPING] == wanted:
            return True
    return False
