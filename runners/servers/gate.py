"""The one gate through which commands reach a server: rated, approved, recorded, and only then sent."""

import asyncio
import time
from dataclasses import dataclass, replace
from datetime import timedelta

from sqlalchemy.ext.asyncio import AsyncSession

from runners.active import ActiveRun, Waiting
from runners.errors import Problem
from runners.remote.orders import Link
from runners.risk import Level, Rating, Rule
from runners.servers import address, journal, modes, ratings
from runners.servers.dispatch import dispatch
from runners.servers.doubts import doubts_about
from runners.servers.modes import Decision, Origin
from runners.servers.strict import strict
from runners.teams import access
from storage import commands, outbox, plans, runs, threads
from storage.models import Command, Person, PlanState, Run, Step, Thread, new_id, now
from storage.models import CommandState as State
from storage.outbox import CardKind

LOCK_POLL_SECONDS = 0.5
SIGNATURE_LIFE = timedelta(minutes=5)
MAX_SENDS = 3


@dataclass(frozen=True)
class CommandRequest:
    """A command that the copilot or a plan wants run. The same key always means the same request."""

    key: str
    text: str
    timeout: int
    at_least: Level = Level.READ
    step: Step | None = None
    is_attempt: bool = False
    purpose: str = ""


class Interrupted(Exception):
    """Someone replied while a plan's step was waiting, for approval or for its turn. The step still waits."""


class CommandGate:
    def __init__(self, active: ActiveRun, link: Link) -> None:
        self._active = active
        self.link = link
        self._settings, thread = active.services.settings, active.thread
        team = self._settings.team(thread.team)
        self.server = self._settings.server(thread.team, thread.target)
        self.lock_name = f"{self.server.host}:{self.server.port}"
        self._has_compared = False
        self.approval_time = timedelta(minutes=team.approval_minutes)
        self._rules = [Rule(rule.command, rule.level, rule.reason) for rule in (*self.server.rules, *team.rules)]

    async def rate(self, text: str, at_least: Level) -> Rating:
        return await ratings.of(text, self._rules, at_least)

    async def run(self, request: CommandRequest, *, is_tool_call: bool = True) -> Command:
        """Takes the request as far as it may go, and gives its record. Raises Waiting if it needs a person."""
        rating = await self.rate(request.text, request.at_least)
        is_change = rating.level != Level.READ
        script = await ratings.parsed(strict, request.text) if is_change else request.text
        request = replace(request, purpose=await self._active.services.masker.masked(request.purpose))
        if is_change and not self._has_compared:
            await journal.compare(self._active, self.link)
            self._has_compared = True
        queued_at = None
        sends = 0
        while True:
            async with self._active.write() as session:
                command = await commands.find(session, request.key) or await self._record(session, request, rating)
                if command.state in (State.WAITING, State.CLEARED):
                    self._active.check_stop()
                if command.state == State.CLEARED and queued_at:
                    await self._yield_to_replies(session, command, is_tool_call)
                if command.state == State.CLEARED:
                    await self._clear_for_sending(session, command, request, rating, script)
                if command.state == State.WAITING:
                    await self._yield_to_replies(session, command, is_tool_call)
                if command.state == State.WAITING:
                    await runs.wait(session, await session.get_one(Run, self._active.run.id))
            match command.state:
                case State.WAITING:
                    raise Waiting
                case State.SENT:
                    sends += 1
                    command = await dispatch(self._active, self.link, command, may_resend=sends < MAX_SENDS)
                    if command.state != State.CLEARED:
                        return command
                case State.CLEARED:
                    queued_at = queued_at or time.monotonic()
                    await self._wait_for_turn(queued_at)
                case _:
                    return command

    async def catch_up(self) -> None:
        """Sees through whatever was under way when Aval stopped or lost the server."""
        async with self._active.services.db.read() as session:
            under_way = await commands.under_way(session, self._active.thread.id)
        for command in under_way:
            await dispatch(self._active, self.link, command)

    async def _wait_for_turn(self, queued_at: float) -> None:
        """Returns once the server is free, someone has replied, or the run is stopped. It only reads."""
        active = self._active
        thread = active.thread
        minutes = self.server.wait_minutes
        active.report(f"Waiting for another thread that is changing {thread.target} (up to {minutes:g} minutes)")
        while time.monotonic() < queued_at + minutes * 60:
            await asyncio.sleep(LOCK_POLL_SECONDS)
            async with active.services.db.read() as session:
                is_held = await commands.is_held_by_another(session, self.lock_name, thread.id)
                if not is_held or active.stop.is_set() or await threads.someone_spoke(session, thread.id):
                    return
        raise Problem(
            f"Another thread is still changing `{thread.target}` after {minutes:g} minutes, so the next command did "
            "not run.",
            "Retry waits again, and goes on from here. `/aval status` lists what your team has running.",
        )

    async def _record(self, session: AsyncSession, request: CommandRequest, rating: Rating) -> Command:
        run = self._active.run
        command = Command(
            key=request.key, thread_id=run.thread_id, run_id=run.id, text=request.text, timeout=request.timeout
        )
        command.step_id, command.is_attempt = request.step.id if request.step else None, request.is_attempt
        command.level, command.reason, command.state = str(rating.level), rating.reason, State.CLEARED
        command.purpose = request.purpose
        address.bind(command, self.link)
        session.add(command)
        await session.flush()
        return command

    async def _clear_for_sending(
        self, session: AsyncSession, command: Command, request: CommandRequest, rating: Rating, script: str
    ) -> None:
        """Judges the command by today's rating, mode, permissions and time, in the transaction that marks it sent."""
        thread = await session.get_one(Thread, command.thread_id)
        command.instructed_by = command.instructed_by or await commands.instructors(session, thread.id)
        if change := address.change_of(command, self.link):
            cause = f"{change} What was asked or approved for the one does not hold for the other."
            await commands.move(session, command, State.REFUSED, cause)
            outbox.notice(session, thread.id, f"A command did not run. {cause}", to=command.decided_by)
            return
        approved = command.asked and rating.level <= Level(command.level)
        command.level, command.reason = str(rating.level), rating.reason
        verdict = await self._verdict(session, thread, command, request)
        if verdict == Decision.REFUSE:
            await commands.move(session, command, State.REFUSED, modes.why_refused(thread.mode, rating.level))
            return
        if verdict == Decision.ASK and not approved:
            command.asked, command.decided_by, command.expires_at = True, None, now() + self.approval_time
            await commands.move(session, command, State.WAITING)
            await outbox.show(session, thread.id, CardKind.COMMAND, command.id)
            return
        if command.expires_at and command.expires_at <= now():
            await commands.move(session, command, State.EXPIRED, "Its approval expired before it could run.")
            return
        if command.decided_by:
            try:
                approver = await session.get_one(Person, command.decided_by)
                plan = None if command.asked else await plans.current(session, thread.id, PlanState.APPROVED)
                await access.require_approver(session, self._settings, thread, approver, (plan or command).created_at)
                if command.asked and rating.level == Level.DESTRUCTIVE:
                    access.require_destructive(self._settings.team(thread.team), self.server, approver)
            except access.Denied as denied:
                await commands.move(session, command, State.REFUSED, f"Its approval no longer holds. {denied.cause}")
                return
        if rating.level == Level.READ or await self._take_lock(session, thread):
            await self._mark_sent(session, command, script)

    async def _mark_sent(self, session: AsyncSession, command: Command, script: str) -> None:
        """Stores the whole order, so that any worker can send the very same one again."""
        if command.level == "read":
            command.order_id = new_id()
        else:
            command.number = await commands.next_number(session, command.thread_id)
            command.order_id = journal.order_id(command.thread_id, command.number)
        command.script = script
        command.journal = self.link.journal
        command.signer = self.link.signer
        command.start_by = min(filter(None, (command.expires_at, now() + SIGNATURE_LIFE)))
        command.copies = None
        await commands.move(session, command, State.SENT)

    async def _verdict(
        self, session: AsyncSession, thread: Thread, command: Command, request: CommandRequest
    ) -> Decision:
        level, origin = Level(command.level), Origin.REPAIR if request.step else Origin.COPILOT
        plan = await plans.current(session, thread.id, PlanState.APPROVED) if request.step else None
        as_approved = request.step and request.is_attempt and _is_within(command, request.step)
        if plan and as_approved and plan.expires_at > now():
            origin = Origin.APPROVED_STEP
            if not command.asked:
                command.decided_by = plan.decided_by
        verdict = modes.verdict(thread.mode, level, origin)
        if verdict == Decision.REFUSE:
            return verdict
        doubts = await doubts_about(session, command, request.step, plan, origin)
        command.reason = " ".join([command.reason, *doubts])
        return Decision.ASK if doubts or command.uncopied else verdict

    async def _yield_to_replies(self, session: AsyncSession, command: Command, is_tool_call: bool) -> None:
        if not await threads.someone_spoke(session, command.thread_id):
            return
        if not is_tool_call:
            raise Interrupted
        # The model can only hear the reply once this call has a result.
        await commands.move(session, command, State.WITHDRAWN, "Someone replied first.")

    async def _take_lock(self, session: AsyncSession, thread: Thread) -> bool:
        if await commands.is_held_by_another(session, self.lock_name, thread.id):
            return False
        lock = await commands.lock_of(session, self.lock_name)
        lock.run_id = self._active.run.id
        plan = await plans.current(session, thread.id, PlanState.APPROVED)
        if plan and plan.changes_seen != lock.changes:
            text = f"`{thread.target}` was changed by other commands since this plan last looked at it."
            outbox.notice(session, thread.id, f"{text} The plan goes on; **Stop** ends it.", to=plan.decided_by)
            threads.note(session, thread.id, text)
        lock.changes += 1
        if plan:
            plan.changes_seen = lock.changes
        return True


def _is_within(command: Command, step: Step) -> bool:
    """Whether the command is what the approver saw as this step."""
    return (
        command.text == step.command and command.timeout <= step.timeout and Level(command.level) <= Level(step.level)
    )
