"""Carries out an approved plan. Where it stands is all in its steps' rows, so it resumes after a wait or a crash."""

import contextlib
import itertools

from runners.active import ActiveRun
from runners.agent.inputs import untrusted
from runners.agent.loop import converse
from runners.errors import Problem
from runners.risk import Level
from runners.servers import address, sudo
from runners.servers.copilot import MAX_REPAIRS, Copilot, is_settled, told
from runners.servers.gate import CommandGate, CommandRequest, Interrupted
from storage import commands, outbox, plans, threads
from storage.models import CommandState, Plan, PlanState, Step, StepState

ACCOUNT = "Say what you found, what worked and what remains."
UNDO = "Say what was already changed. If anything was, offer a plan to undo it, with that account as its summary."


class Execution:
    def __init__(self, active: ActiveRun, gate: CommandGate, copilot: Copilot, plan_id: str) -> None:
        self._active = active
        self._gate = gate
        self._copilot = copilot
        self._plan_id = plan_id
        self._db = active.services.db
        self._thread_id = active.thread.id

    async def run(self) -> None:
        """Returns once the plan has ended, with a note that asks the copilot for its account."""
        async with self._active.write() as session:
            await plans.redraw_approved(session, self._thread_id)
        while (plan := await self._db.get(Plan, self._plan_id)).state == PlanState.APPROVED:
            step = next((step for step in plan.steps if step.state != StepState.DONE), None)
            if not step:
                await self._close(PlanState.DONE, "The plan has finished.")
            elif change := address.change_of(plan, self._gate.link):
                why = f"The plan's approval is void: {change} Nothing of it runs there."
                await self._close(PlanState.STOPPED, why, notice=f"{why} Reply here for a new plan.", may_undo=False)
            elif step.state == StepState.REPAIRING:
                await self._repair(step)
            elif await self._must_listen():
                await self._listen()
            else:
                with contextlib.suppress(Interrupted):
                    await self._try(step)

    async def _try(self, step: Step) -> None:
        if step.state == StepState.PENDING:
            await self._mark(step, StepState.RUNNING)
        key = await self._key_of(step)
        request = CommandRequest(key, step.command, step.timeout, Level(step.level), step, is_attempt=True)
        command = await self._gate.run(request, is_tool_call=False)
        if not command.ran:
            why = f"Step {step.number} did not run, so the plan ended."
            notice = f"{why} {command.remark} Reply here to go on." if command.remark else ""
            await self._close(PlanState.STOPPED, why, notice)
            return
        if command.level == "read" and command.state == CommandState.UNKNOWN:
            raise Problem(f"Step {step.number} gave no result. {command.remark}", "Retry runs it again.")
        if command.state == CommandState.UNKNOWN:
            return  # the next try asks a person first
        if command.level != "read" and command.sudo_refused:
            await self._close_for_sudo(step)
            return
        if command.succeeded or command.level == "read":  # what a read exits with is information
            await self._mark(step, StepState.DONE)
            return
        async with self._active.write() as session:
            await plans.set_step(session, step.id, StepState.REPAIRING)
            threads.note(
                session,
                command.thread_id,
                f"The plan was approved, and step {step.number} failed: {step.command}\n"
                f"{untrusted('output', told(command))}\n"
                f"Find the cause, mend it with run_command, and call retry_step ({MAX_REPAIRS} attempts), or give_up.",
            )

    async def _mark(self, step: Step, state: StepState) -> None:
        async with self._active.write() as session:
            await plans.set_step(session, step.id, state)

    async def _key_of(self, step: Step) -> str:
        """The step's try in progress. One that an error withdrew, or whose outcome is unknown, is asked anew."""
        async with self._db.read() as session:
            for number in itertools.count():
                command = await commands.find(session, f"{step.id}:{number}")
                if not command or command.state not in (CommandState.WITHDRAWN, CommandState.UNKNOWN):
                    break
        return f"{step.id}:{number}"

    async def _repair(self, step: Step) -> None:
        heard_before = await self._replies_heard()
        self._copilot.repairing = step
        ending = await converse(self._active, self._copilot)
        self._copilot.repairing = None
        attempts = await self._copilot.attempts_at(step)
        was_asked = ending.kind == "answer" and await self._replies_heard() > heard_before
        await self._pass_on(ending.text)
        if attempts[-1].succeeded:
            await self._mark(step, StepState.DONE)
        elif attempts[-1].sudo_refused:
            await self._close_for_sudo(step)
        elif was_asked and not is_settled(attempts):
            async with self._active.write() as session:
                threads.note(session, self._thread_id, f"Go on repairing step {step.number}, or give_up.")
        else:
            await self._close(PlanState.FAILED, f"Step {step.number} was not repaired, so the plan ended.")

    async def _replies_heard(self) -> int:
        async with self._db.read() as session:
            return sum(said.read for said in await threads.said_by_people(session, self._thread_id))

    async def _must_listen(self) -> bool:
        """Holds the plan until a reply is answered. That is stored, so no error, wait or crash lets it slip past."""
        async with self._active.write() as session:
            plan = await session.get_one(Plan, self._plan_id)
            if not plan.is_listening and await threads.someone_spoke(session, self._thread_id):
                plan.is_listening = True
                paused = (
                    f"The approved plan is paused for this reply ({plan.step_states}). It goes on after your answer"
                )
                threads.note(session, self._thread_id, f"{paused}, unless you call give_up or propose_plan.")
            return plan.is_listening

    async def _listen(self) -> None:
        ending = await converse(self._active, self._copilot)
        await self._pass_on(ending.text)
        if ending.kind == "gave_up":
            await self._close(PlanState.STOPPED, "You ended the plan.")
        async with self._active.write() as session:
            (await session.get_one(Plan, self._plan_id)).is_listening = False

    async def _pass_on(self, text: str) -> None:
        if text:
            text = await self._active.services.masker.masked(text)
            async with self._active.write() as session:
                outbox.notice(session, self._thread_id, text)

    async def _close_for_sudo(self, step: Step) -> None:
        why = f"Step {step.number} failed, so the plan ended: {sudo.ADVICE}"
        await self._close(PlanState.FAILED, why, notice=why)

    async def _close(self, state: PlanState, why: str, notice: str = "", may_undo: bool = True) -> None:
        """`why` is for the copilot, and `notice` for the approver."""
        async with self._active.write() as session:
            plan = await session.get_one(Plan, self._plan_id)
            if plan.state != PlanState.APPROVED:
                return
            await plans.close(session, plan, state)
            if notice:
                outbox.notice(session, plan.thread_id, notice, to=plan.decided_by)
            last = {each.step_id: each for each in await commands.of_steps(session, plan.steps) if each.is_attempt}
            record = "\n".join(
                f"Step {step.number}, {step.state}: {step.command}\n"
                + (told(last[step.id], 3000) if step.id in last else "")
                for step in plan.steps
            )
            ask = f"{ACCOUNT} {UNDO}" if may_undo and state != PlanState.DONE else ACCOUNT
            threads.note(session, plan.thread_id, f"{why}\n{untrusted('results', record)}\n{ask}")
