"""Carries out an approved plan. Where it stands is all in its steps' rows, so it resumes after a wait or a crash."""

import contextlib
import itertools
from collections.abc import Sequence

from runners.active import Interrupted
from runners.agent import holding
from runners.agent.inputs import untrusted
from runners.agent.loop import converse
from runners.errors import Problem
from runners.remote.orders import OldAgent
from runners.servers import address, edits, rollback, sudo
from runners.servers.copilot import MAX_REPAIRS, Copilot, is_settled
from runners.servers.fleet import Fleet
from runners.servers.gate import CommandGate, CommandRequest
from runners.servers.telling import told
from runners.wording import folded
from storage import commands, outbox, plans, threads
from storage.models import Command, CommandState, Plan, PlanState, Step, StepState

ACCOUNT = "Say what you found, what worked and what remains."
AGAIN = "Retry runs it again."
UNDO = (
    "Say what was already changed. A person can take edits back with the plan's Undo button. "
    "If anything else was changed, offer a plan to undo it, with that account as its summary."
)


class Execution:
    def __init__(self, fleet: Fleet, plan: Plan, copilot: Copilot | None) -> None:
        """An Undo has no copilot: nothing repairs it, and no reply holds it up."""
        self._fleet = fleet
        self._active = fleet.active
        self._copilot = copilot
        self._plan_id = plan.id
        self._is_rollout = len(plan.servers) > 1
        self._db = fleet.active.services.db
        self._thread_id = plan.thread_id

    async def run(self) -> None:
        """Returns once the plan has ended, with a note that asks the copilot for its account."""
        async with self._active.write() as session:
            await plans.redraw_approved(session, self._thread_id)
        while True:
            await rollback.settle(self._active)
            plan = await self._db.get(Plan, self._plan_id)
            if plan.state != PlanState.APPROVED:
                return
            if step := next((step for step in plan.steps if step.state != StepState.DONE), None):
                await self._advance(step)
            else:
                await self._close(PlanState.DONE, f"The {'Undo' if plan.undoes else 'plan'} has finished.")

    async def _advance(self, step: Step) -> None:
        gate = (await self._fleet.reach([step.server]))[step.server]
        if isinstance(gate, Problem):
            await self._lose(step, gate)
        elif change := address.change_of(step, gate.link):
            why = f"The plan's approval is void: {change} Nothing of it runs there."
            await self._close(PlanState.STOPPED, why, notice=f"{why} Reply here for a new plan.", may_undo=False)
        elif self._copilot and step.state == StepState.REPAIRING:
            await self._repair(self._copilot, step)
        elif self._copilot and await self._must_listen():
            await self._listen(self._copilot)
        else:
            with contextlib.suppress(Interrupted):
                await self._try(gate, step)

    async def _try(self, gate: CommandGate, step: Step) -> None:
        if step.state == StepState.PENDING:
            await self._mark(step, StepState.RUNNING)
        key = await self._key_of(step)
        request = CommandRequest(key, step.command, step.timeout, yields_to_replies=bool(self._copilot))
        try:
            command = await edits.attempt(gate, step, request)
        except (edits.CannotEdit, OldAgent) as problem:
            await self._close_unrun(step, str(problem))
        except Problem as problem:
            await self._lose(step, problem)
        else:
            if (await self._db.get(Plan, self._plan_id)).state == PlanState.APPROVED:  # or it has rolled back
                await self._judge(step, command)

    async def _judge(self, step: Step, command: Command) -> None:
        only_informs = command.level == "read" and not step.is_check
        if not command.ran:
            await self._close_unrun(step, command.remark)
        elif command.state == CommandState.UNKNOWN:
            if command.level == "read" or self._is_rollout:  # any other's next try asks a person first
                await self._lose(step, Problem(f"Step {step.number} gave no result. {command.remark}", AGAIN))
        elif command.succeeded or only_informs:
            await self._mark(step, StepState.DONE)
        elif command.sudo_refused:
            await self._close_for_sudo(step)
        elif not self._copilot or (step.is_check and self._is_rollout):
            why = f"{self._named(step)} failed, so nothing after it ran."
            await self._close(PlanState.FAILED, why, notice=f"{why} **Show commands** has its output.")
        else:
            await self._begin_repair(step, command)

    async def _begin_repair(self, step: Step, command: Command) -> None:
        where = f" on {step.server}" if len(self._fleet.names) > 1 else ""
        async with self._active.write() as session:
            await plans.set_step(session, step.id, StepState.REPAIRING)
            threads.note(
                session,
                command.thread_id,
                f"The plan was approved, and step {step.number} failed{where}: {step.command}\n"
                f"{untrusted('output', told(command))}\n"
                f"Find the cause, mend it, and call retry_step ({MAX_REPAIRS} attempts), or give_up.",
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

    async def _repair(self, copilot: Copilot, step: Step) -> None:
        heard_before = await self._replies_heard()
        copilot.repairing = step
        ending = await converse(self._active, copilot)
        copilot.repairing = None
        attempts = await copilot.attempts_at(step)
        was_asked = ending.kind == "answer" and await self._replies_heard() > heard_before
        await holding.pass_on(self._active, ending.text)
        if attempts[-1].succeeded:
            await self._mark(step, StepState.DONE)
        elif attempts[-1].sudo_refused:
            await self._close_for_sudo(step)
        elif was_asked and not is_settled(attempts):
            async with self._active.write() as session:
                threads.note(session, self._thread_id, f"Go on repairing step {step.number}, or give_up.")
        else:
            await self._close(PlanState.FAILED, f"{self._named(step)} was not repaired, so the plan ended.")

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

    async def _listen(self, copilot: Copilot) -> None:
        ending = await converse(self._active, copilot)
        await holding.pass_on(self._active, ending.text)
        if ending.kind == "gave_up":
            await self._close(PlanState.STOPPED, "You ended the plan.")
        async with self._active.write() as session:
            (await session.get_one(Plan, self._plan_id)).is_listening = False

    def _named(self, step: Step) -> str:
        return f"Step {step.number} on `{step.server}`" if self._is_rollout else f"Step {step.number}"

    async def _lose(self, step: Step, problem: Problem) -> None:
        """A plan for one server waits for Retry. A rollout stops."""
        if not self._is_rollout:
            raise problem
        why = f"The rollout stopped at `{step.server}`. {problem.cause}"
        await self._close(PlanState.FAILED, why, notice=why)

    async def _close_unrun(self, step: Step, remark: str) -> None:
        why = f"{self._named(step)} did not run, so the plan ended. {remark}".strip()
        await self._close(PlanState.STOPPED, why, notice=f"{why} Reply here to go on." if remark else "")

    async def _close_for_sudo(self, step: Step) -> None:
        why = f"{self._named(step)} failed, so the plan ended: {sudo.ADVICE}"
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
            if plan.undoes:
                threads.note(session, plan.thread_id, f"A person ran Undo on '{plan.title}'. {why}")
                return
            record = _record_of(plan, await commands.of_steps(session, plan.steps))
            ask = f"{ACCOUNT} {UNDO}" if may_undo and state != PlanState.DONE else ACCOUNT
            threads.note(session, plan.thread_id, f"{why}\n{untrusted('results', record)}\n{ask}")


def _record_of(plan: Plan, record: Sequence[Command]) -> str:
    last = {each.step_id: each for each in record if each.is_attempt}
    room = max(3000 // len(plan.servers), 200)

    def on(server: str) -> str:
        return "\n".join(
            f"Step {step.number}, {step.state}: {step.command}\n"
            + (told(last[step.id], room) if step.id in last else "")
            for step in plan.steps_on(server)
        )

    if len(plan.servers) == 1:
        return on(plan.servers[0])
    groups = folded((server, on(server)) for server in plan.servers)
    return "\n\n".join(f"== {', '.join(names)} ==\n{text}" for text, names in groups.items())
