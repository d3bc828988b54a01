"""The copilot as the model loop sees it: its prompt, and what each of its tools does."""

from runners.active import ActiveRun
from runners.agent.inputs import clipped
from runners.agent.tools import Ending, Tool, ToolResult
from runners.risk import Level
from runners.servers import address, sudo
from runners.servers.gate import CommandGate, CommandRequest
from runners.servers.tools import SYSTEM, TOOLS, GiveUp, ProposePlan, Report, RetryStep, RunCommand
from storage import commands, plans
from storage.models import Command, CommandState, Plan, PlanState, Step, Thread, now

MAX_REPAIRS = 5
UNSURE = "I cannot tell whether my last command took effect. Shall I look, or run it again?"


class Copilot:
    system = SYSTEM

    def __init__(self, active: ActiveRun, gate: CommandGate, reports: bool) -> None:
        self._active = active
        self._gate = gate
        self.tools: tuple[type[Tool], ...] = (*TOOLS, Report) if reports else TOOLS
        self.repairing: Step | None = None

    async def briefing(self) -> str:
        thread = await self._active.services.db.get(Thread, self._active.thread.id)
        facts = f"The server is {thread.target}, and you are its user {self._gate.server.user}."
        ending = " A workflow waits for your verdict, so end with report." if Report in self.tools else ""
        return f"{facts} The mode is {thread.mode}.{ending}{await self._plan_so_far()}"

    async def _plan_so_far(self) -> str:
        """A recap may lack the notes that told of it."""
        async with self._active.services.db.read() as session:
            plan = await plans.latest(session, self._active.thread.id)
        if not plan:
            return ""
        told = f"\nAs this conversation begins, your latest plan's state is {plan.state} ({plan.step_states})."
        if step := self.repairing:
            return f"{told} Step {step.number} failed: {step.command}\nMend the cause and call retry_step, or give_up."
        if plan.state == PlanState.APPROVED:
            return f"{told} It goes on after your answer, unless you call give_up or propose_plan."
        return told

    async def use(self, call: Tool, key: str, words: str) -> ToolResult:
        match call:
            case RunCommand():
                return await self._run(call, key, call.why or words)
            case ProposePlan():
                return await self._propose(call, words)
            case RetryStep() if self.repairing:
                return await self._retry(self.repairing, call, key, call.why or words)
            case GiveUp(reason=reason):
                return ToolResult("Noted.", ending=Ending("gave_up", reason))
            case Report(verdict=verdict, summary=summary):
                return ToolResult("Noted.", ending=Ending("report", summary, {"verdict": verdict}))
        return ToolResult("No step is being repaired.", is_error=True)

    async def attempts_at(self, step: Step) -> list[Command]:
        """The tries at a step that reached the server: the planned one, then the repairs."""
        async with self._active.services.db.read() as session:
            record = await commands.of_steps(session, [step])
        return [each for each in record if each.is_attempt and each.ran]

    async def _run(self, call: RunCommand, key: str, why: str) -> ToolResult:
        timeout = call.timeout or self._gate.server.command_seconds
        request = CommandRequest(key, call.command, timeout, call.at_least, self.repairing, purpose=why)
        command = await self._gate.run(request)
        ending = None
        if command.state == CommandState.UNKNOWN and command.level != "read" and not self.repairing:
            ending = Ending("question", UNSURE)
        hint = " Call propose_plan with it now." if await self._needs_plan(command) else ""
        return ToolResult(told(command) + hint, not command.ran, ending, has_failed=not command.succeeded)

    async def _needs_plan(self, command: Command) -> bool:
        """Whether it was refused, and could run as a plan's step."""
        if command.state != CommandState.REFUSED or command.step_id or command.level in ("read", "blocked"):
            return False
        return (await self._active.services.db.get(Thread, command.thread_id)).mode == "plan"

    async def _retry(self, step: Step, call: RetryStep, key: str, why: str) -> ToolResult:
        earlier = [each for each in await self.attempts_at(step) if each.key != key]
        if is_settled(earlier):
            return ToolResult("This step is over.", ending=Ending("retried"))
        text = call.command or step.command
        at_least = Level(step.level) if text == step.command else Level.READ
        request = CommandRequest(key, text, call.timeout or step.timeout, at_least, step, is_attempt=True, purpose=why)
        command = await self._gate.run(request)
        if command.state == CommandState.DENIED:
            return ToolResult(told(command), ending=Ending("gave_up"))
        attempts = await self.attempts_at(step)
        if is_settled(attempts):
            return ToolResult(told(command), ending=Ending("retried"))
        left = MAX_REPAIRS + 1 - len(attempts)
        return ToolResult(f"{told(command)}\n[{left} attempts left]", is_error=True, has_own_limit=command.ran)

    async def _propose(self, call: ProposePlan, words: str) -> ToolResult:
        steps = []
        for number, wanted in enumerate(call.steps, 1):
            rating = await self._gate.rate(wanted.command, wanted.at_least)
            if rating.level == Level.BLOCKED:
                return ToolResult(f"Refused: step {number} is blocked. {rating.reason}", is_error=True)
            step = Step(
                number=number, title=wanted.title, command=wanted.command, level=str(rating.level), reason=rating.reason
            )
            step.timeout = wanted.timeout or self._gate.server.command_seconds
            steps.append(step)
        summary = await self._active.services.masker.masked("\n\n".join(filter(None, [words, call.summary])))
        run = self._active.run
        async with self._active.write() as session:
            self._active.check_stop()
            if (await session.get_one(Thread, run.thread_id)).mode == "ask":
                refusal = "Refused: there are no plans in ask mode. Show the fix in your answer."
                return ToolResult(refusal, is_error=True)
            plan = Plan(thread_id=run.thread_id, run_id=run.id, title=call.title, steps=steps, state=PlanState.PROPOSED)
            plan.summary = summary
            plan.expires_at = now() + self._gate.approval_time
            plan.changes_seen = (await commands.lock_of(session, self._gate.lock_name)).changes
            address.bind(plan, self._gate.link)
            is_new = await plans.propose(session, plan)
        return ToolResult("Handed in.", ending=Ending("plan", "" if is_new else "The plan above stands as it is."))


def is_settled(attempts: list[Command]) -> bool:
    """Whether repairs are over: the step has succeeded, failed for good, or has an outcome that nobody knows."""
    last = attempts[-1]
    return last.succeeded or last.state == CommandState.UNKNOWN or last.sudo_refused or len(attempts) > MAX_REPAIRS


def told(command: Command, limit: int = 20_000) -> str:
    """A command's fate, as the model reads it."""
    if command.state == CommandState.UNKNOWN:
        return f"The outcome is unknown: it may or may not have run. {command.remark}"
    if command.state == CommandState.DENIED:
        return "Not run: a person denied it. Do not try it another way."
    if not command.ran:
        return f"Not run. {command.remark} It is rated {command.level}: {command.reason}"
    notes = [command.remark, f"Exit status {command.exit_status}." if command.exit_status else ""]
    notes.append(sudo.ADVICE if command.sudo_refused else "")
    return "\n".join([clipped(command.output, limit), *(f"[{note}]" for note in notes if note)]).strip()
