"""Carries out an approved plan. Where it stands is all in its steps' rows, so it resumes after a wait or a crash."""

import contextlib

from runners.active import ActiveRun, Outcome
from runners.agent.inputs import untrusted
from runners.agent.loop import converse
from runners.servers.copilot import MAX_REPAIRS, SUDO_ADVICE, Copilot, is_settled, needs_password, ran, told
from runners.servers.risk import Level
from runners.servers.shell import Interrupted, Shell, Wish
from runners.servers.turn import finish, shell_for
from storage import commands, outbox, plans, threads
from storage.models import CommandState, Plan, PlanState, Step, StepState

ACCOUNT = "Say what you found, what worked and what remains."
UNDO = "Say what was already changed, and offer a plan to undo it."


async def carry_out(active: ActiveRun) -> None:
    async with shell_for(active) as shell:
        await _Execution(active, shell).run()


class _Execution:
    def __init__(self, active: ActiveRun, shell: Shell) -> None:
        self._active, self._shell, self._copilot = active, shell, Copilot(active, shell)
        self._db, self._plan_id = active.services.db, active.run.arguments["plan"]

    async def run(self) -> None:
        while (plan := await self._db.get(Plan, self._plan_id)).state == PlanState.APPROVED:
            step = next((step for step in plan.steps if step.state != StepState.DONE), None)
            if not step:
                await self._close(PlanState.DONE, "The plan has finished.")
            elif step.state == StepState.REPAIRING:
                await self._repair(step)
            elif await self._should_listen(step):
                await self._listen()
            else:
                with contextlib.suppress(Interrupted):
                    await self._try(step)
        async with self._active.write() as session:
            if await plans.current(session, plan.thread_id, PlanState.PROPOSED):  # the copilot put another in its place
                await self._active.finish(session, Outcome.PLAN)
                return
        await finish(self._active, await converse(self._active, self._copilot), Outcome.ACCOUNT)

    async def _try(self, step: Step) -> None:
        if step.state == StepState.PENDING:
            async with self._active.write() as session:
                await plans.set_step(session, step.id, StepState.RUNNING)
        wish = Wish(step.id, step.command, step.timeout, Level(step.level), step, is_attempt=True)
        command = await self._shell.run(wish, is_tool_call=False)
        if not ran(command):
            await self._close(PlanState.STOPPED, f"Step {step.number} did not run, so the plan ended.")
            return
        if command.level != "read" and needs_password(command):
            await self._close(PlanState.FAILED, f"Step {step.number} failed: {SUDO_ADVICE}")
            return
        async with self._active.write() as session:
            if command.succeeded or command.level == "read":  # what a read exits with is information
                await plans.set_step(session, step.id, StepState.DONE)
                return
            await plans.set_step(session, step.id, StepState.REPAIRING)
            threads.note(
                session,
                command.thread_id,
                f"The plan was approved, and step {step.number} failed: {step.command}\n"
                f"{untrusted('output', told(command))}\n"
                f"Find the cause, mend it with run_command, and call retry_step ({MAX_REPAIRS} attempts), or give_up.",
            )

    async def _repair(self, step: Step) -> None:
        self._copilot.repairing = step
        await converse(self._active, self._copilot)
        self._copilot.repairing = None
        attempts = await self._copilot.attempts_at(step)
        if attempts[-1].succeeded:
            async with self._active.write() as session:
                await plans.set_step(session, step.id, StepState.DONE)
        else:
            how = "cannot be repaired" if is_settled(attempts) else "was not repaired"
            await self._close(PlanState.FAILED, f"Step {step.number} {how}, so the plan ended.")

    async def _should_listen(self, step: Step) -> bool:
        """Replies reach the model between steps, but not before the result of a command that is under way."""
        async with self._db.read() as session:
            command = await commands.find(session, step.id)
            is_between = not command or command.state in (CommandState.WAITING, CommandState.CLEARED)
            return is_between and await threads.someone_spoke(session, self._active.thread.id)

    async def _listen(self) -> None:
        async with self._active.write() as session:
            states = "; ".join(f"step {s.number} {s.state}" for s in (await session.get_one(Plan, self._plan_id)).steps)
            paused = f"The approved plan is paused for this reply ({states}). It goes on after your answer"
            threads.note(session, self._active.thread.id, f"{paused}, unless you call give_up or propose_plan.")
        ending = await converse(self._active, self._copilot)
        if ending.kind == "gave_up":
            await self._close(PlanState.STOPPED, "You ended the plan.")
        elif ending.text:
            async with self._active.write() as session:
                outbox.notice(session, self._active.thread.id, self._active.services.masker.mask(ending.text))

    async def _close(self, state: PlanState, why: str) -> None:
        async with self._active.write() as session:
            plan = await session.get_one(Plan, self._plan_id)
            if plan.state != PlanState.APPROVED:
                return
            await plans.close(session, plan, state)
            last = {each.step_id: each for each in await commands.of_steps(session, plan.steps) if each.is_attempt}
            record = "\n".join(
                f"Step {step.number}, {step.state}: {step.command}\n"
                + (told(last[step.id], 3000) if step.id in last else "")
                for step in plan.steps
            )
            ask = ACCOUNT if state == PlanState.DONE else f"{ACCOUNT} {UNDO}"
            threads.note(session, plan.thread_id, f"{why}\n{untrusted('results', record)}\n{ask}")
