"""The one gate through which commands reach a server: rated, approved, recorded, and only then sent."""

import asyncio
import time
from dataclasses import dataclass, replace
from datetime import timedelta

from sqlalchemy.ext.asyncio import AsyncSession

from runners.active import ActiveRun, Waiting
from runners.errors import Problem
from runners.remote.orders import Link, Order
from runners.remote.result import Result
from runners.risk import Level, Rating
from runners.servers import address, journal, ratings
from runners.servers.decision import Action, Decision, Facts, decide
from runners.servers.dispatch import dispatch
from runners.servers.strict import strict
from runners.teams import access
from runners.teams.masking import PLACEHOLDER
from storage import audit, commands, outbox, plans, runs, threads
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
        self._settings = active.services.settings
        self._team = self._settings.team(active.thread.team)
        self.server = self._settings.server(active.thread.team, active.thread.target)
        self.lock_name = f"{self.server.host}:{self.server.port}"
        self._has_compared = False
        self.approval_time = timedelta(minutes=self._team.approval_minutes)

    async def rate(self, text: str, at_least: Level) -> Rating:
        if PLACEHOLDER in text:
            return Rating(Level.BLOCKED, f"{PLACEHOLDER} stands for a secret that was hidden, and is no real value.")
        return await ratings.of(text, self._team, self.server, at_least)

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
                    facts = await self._gather(session, command, request.step, rating)
                    await self._apply(session, facts, decide(facts), script)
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
        command = Command(
            key=request.key,
            thread_id=self._active.thread.id,
            run_id=self._active.run.id,
            step_id=request.step.id if request.step else None,
            is_attempt=request.is_attempt,
            text=request.text,
            timeout=request.timeout,
            purpose=request.purpose,
            level=str(rating.level),
            reason=rating.reason,
            state=State.CLEARED,
        )
        address.bind(command, self.link)
        session.add(command)
        await session.flush()
        return command

    async def _gather(self, session: AsyncSession, command: Command, step: Step | None, rating: Rating) -> Facts:
        """Today's mode, permissions and time, read in the transaction that marks the command sent."""
        thread = await session.get_one(Thread, command.thread_id)
        facts = Facts(
            command,
            rating,
            thread.mode,
            now(),
            step,
            plan=await plans.current(session, thread.id, PlanState.APPROVED) if step else None,
            last_like=await commands.last_like(session, thread.id, command.text),
            mismatch=await commands.last_mismatch(session, thread.id) if rating.level != Level.READ else None,
            server_change=address.change_of(command, self.link),
        )
        if not facts.approver:
            return facts
        approver = await session.get_one(Person, facts.approver)
        approved = command if command.asked or not facts.plan else facts.plan
        try:
            await access.require_approver(session, self._settings, thread, approver, approved.created_at)
            if command.asked and rating.level == Level.DESTRUCTIVE:
                access.require_destructive(self._team, self.server, approver)
        except access.Denied as denied:
            return replace(facts, objection=denied.cause)
        return facts

    async def _apply(self, session: AsyncSession, facts: Facts, decision: Decision, script: str) -> None:
        """A command that may run stays `cleared` while another thread has the server."""
        command = facts.command
        command.instructed_by = command.instructed_by or await commands.instructors(session, command.thread_id)
        if decision.action == Action.REFUSE_AS_MISDIRECTED:  # today's rating is for another server, so it is not kept
            await commands.move(session, command, State.REFUSED, decision.reason)
            text = f"A command did not run. {decision.reason}"
            outbox.notice(session, command.thread_id, text, to=command.decided_by)
            return
        command.decided_by = facts.approver
        command.level = str(facts.rating.level)
        command.reason = " ".join([facts.rating.reason, *decision.doubts])
        match decision.action:
            case Action.REFUSE:
                await commands.move(session, command, State.REFUSED, decision.reason)
            case Action.REFUSE_AS_EXPIRED:
                await commands.move(session, command, State.EXPIRED, decision.reason)
            case Action.ASK:
                command.asked = True
                command.decided_by = None
                command.expires_at = now() + self.approval_time
                await commands.move(session, command, State.WAITING)
                await outbox.show(session, command.thread_id, CardKind.COMMAND, command.id)
            case Action.RUN:
                if facts.rating.level == Level.READ or await self._take_lock(session):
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

    async def _yield_to_replies(self, session: AsyncSession, command: Command, is_tool_call: bool) -> None:
        if not await threads.someone_spoke(session, command.thread_id):
            return
        if not is_tool_call:
            raise Interrupted
        # The model can only hear the reply once this call has a result.
        await commands.move(session, command, State.WITHDRAWN, "Someone replied first.")

    async def _take_lock(self, session: AsyncSession) -> bool:
        thread = self._active.thread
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


async def read_unstored(active: ActiveRun, name: str, texts: list[str], seconds: int) -> list[Result]:
    """Runs the coder's diagnostics on a live environment's server: all of them as in Ask mode, or none.

    They are audited, but not stored as a thread's commands are, since everyone who can read a thread can read those.
    """
    services = active.services
    thread = active.thread
    asker = active.run.requested_by
    server = services.settings.server(thread.team, name)
    for text in texts:
        rating = await ratings.of(text, services.settings.team(thread.team), server)
        if decide(Facts(Command(text=text), rating, "ask", now())).action != Action.RUN:
            raise Problem(
                f"Refused: on `{name}`, `{text}` is rated {rating.level}. {rating.reason}",
                "Search for something else, or ask an admin to check the `rules` and `live` keys in aval.toml.",
            )
    results = []
    async with services.connect(thread.team, name, server) as link:
        for text in texts:
            order = Order(new_id(), text, asker, seconds, link.journal, now() + SIGNATURE_LIFE)
            details = {"id": order.id, "server": name, "command": services.masker.mask(text)}
            async with active.write() as session:
                await audit.record_in(session, thread, asker, "diagnostics.command", **details)
            results.append(await link.run(order))
    return results
