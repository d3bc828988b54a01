"""The capabilities of one turn: leased when the coder asks, and given back however the turn ends."""

from contextlib import AsyncExitStack
from dataclasses import dataclass

from runners.active import ActiveRun
from runners.agent.inputs import clipped, untrusted
from runners.agent.tools import Consent, Tool, ToolResult
from runners.errors import Problem
from runners.remote.channel import ChannelLost
from runners.remote.client import OUTPUT_CAP
from runners.remote.result import Result
from runners.toolsets.capabilities import screenshots
from runners.toolsets.capabilities.capability import Action, Capability, Gone, Picture
from runners.toolsets.capabilities.pools import consent_for_devices, pools_of, wait_for_one
from runners.toolsets.capabilities.tools import RequestCapability, UseCapability
from runners.wording import sendable
from runners.workspace.checkout import Workspace
from storage import audit, leases

RELEASE = {"release": Action("give it back early")}
WITHOUT = "Go on without it, and say what you could not check."


@dataclass(frozen=True)
class _Held:
    member: str
    capability: Capability
    lease: AsyncExitStack


class Capabilities:
    tools: tuple[type[Tool], ...] = (RequestCapability, UseCapability)

    def __init__(self, active: ActiveRun, workspace: Workspace) -> None:
        self._active = active
        self._pools = pools_of(active, workspace)
        self._held: dict[str, _Held] = {}
        self._leases = AsyncExitStack()

    async def aclose(self) -> None:
        await self._leases.aclose()

    def consent_for(self, call: Tool) -> Consent | None:
        """Nothing can be done on a device without its lease, so that is what is approved."""
        if not isinstance(call, RequestCapability):
            return None
        return consent_for_devices(self._active, call.name.strip().lower())

    async def use(self, call: Tool) -> ToolResult:
        assert isinstance(call, RequestCapability | UseCapability)
        name = call.name.strip().lower()
        self._require_pool(name)
        if isinstance(call, UseCapability):
            return await self._act(name, call)
        if name not in self._held:
            await self._lease(name)
        held = self._held[name]
        return ToolResult(f"You have {name} ({held.member}) until your turn ends. {_manual(name, held.capability)}")

    def _require_pool(self, name: str) -> None:
        on_offer = f"This team has: {', '.join(each for each, pool in self._pools.items() if pool) or 'none'}."
        if name not in self._pools:
            raise Problem(f"There is no capability {name!r}.", on_offer)
        if not self._pools[name]:
            raise Problem(f"No {name} is configured for this team; an admin can add one in aval.toml.", on_offer)

    async def _lease(self, name: str) -> None:
        """Passes over members that do not answer."""
        untried = self._pools[name]
        failures = []
        while untried:
            async with AsyncExitStack() as lease:
                lease.push_async_callback(self._give_back, list(untried))  # first, since Stop can come at any point
                resource = await wait_for_one(self._active, name, list(untried))
                if not resource:
                    failures.append(f"Other tasks kept {name} busy for as long as you may wait.")
                    break
                member = untried[resource]
                self._active.report(f"Attaching `{name}`")
                try:
                    capability = await lease.enter_async_context(member.attach())
                except Problem as problem:
                    await self._record("capability.failed", name, member.name, reason=problem.cause)
                    failures.append(str(problem))
                    untried = {key: other for key, other in untried.items() if other is not member}
                    continue
                await self._record("capability.leased", name, member.name)
                lease.push_async_callback(self._record, "capability.returned", name, member.name)
                self._held[name] = _Held(member.name, capability, lease.pop_all())
                self._leases.push_async_exit(self._held[name].lease)
                return
        raise Problem("\n".join(failures), WITHOUT)

    async def _give_back(self, resources: list[str]) -> None:
        async with self._active.services.db.write() as session:  # the run may have ended already
            await leases.give_back(session, self._active.run, resources)

    async def _act(self, name: str, call: UseCapability) -> ToolResult:
        if not (held := self._held.get(name)):
            raise Problem(f"You do not have {name} now: a lease ends with its turn.", "Call request_capability first.")
        _require_sound(name, held.capability, call)
        if call.action in RELEASE:
            await self._held.pop(name).lease.aclose()
            return ToolResult("Given back.")
        if call.action == "screenshot":
            await screenshots.require_room(self._active)
        self._active.report(f"Using `{name}`: {call.action}")
        await self._record("capability.used", name, held.member, use=call.action, on=call.target, text=call.text)
        try:
            outcome = await held.capability.act(call.action, call.target, call.text)
        except Gone:
            await self._held.pop(name).lease.aclose()
            raise
        except ChannelLost:
            raise
        except Problem as problem:  # which may quote a page
            return ToolResult(await self._shown(str(problem)), is_error=True)
        if isinstance(outcome, Picture):
            return await screenshots.show(self._active, name, outcome.content)
        result = outcome if isinstance(outcome, Result) else Result(0, outcome.encode(errors="replace"))
        return await self._told(name, result)

    async def _told(self, name: str, result: Result) -> ToolResult:
        text = untrusted(name, await self._shown(result.text))
        if result.ended_by:
            seconds = self._active.services.settings.capabilities.command_seconds
            return ToolResult(f"{text}\n[ended after {seconds:g} seconds]", is_error=True)
        return ToolResult(text if result.ok else f"{text}\n[exit status {result.status}]")

    async def _shown(self, text: str) -> str:
        text = sendable(text.replace("\r\n", "\n"))
        masked = await self._active.services.masker.masked(text)
        return clipped(masked, OUTPUT_CAP + 100)  # with room for the note of an earlier cut

    async def _record(self, action: str, name: str, member: str, **details: str) -> None:
        active = self._active
        masked = {key: await self._shown(value) for key, value in details.items() if value}
        async with active.services.db.write() as session:
            by = active.run.requested_by
            await audit.record_in(session, active.thread, by, action, capability=name, member=member, **masked)


def _require_sound(name: str, capability: Capability, call: UseCapability) -> None:
    if not (action := (capability.actions | RELEASE).get(call.action)):
        raise Problem(f"{name} has no action {call.action!r}.", _manual(name, capability))
    lacks_target = action.target and not call.target
    lacks_text = action.text and not call.text and not action.target  # with a target, an empty text clears a field
    if not action.optional and (lacks_target or lacks_text):
        raise Problem("An argument is missing.", _usage(call.action, action))
    if "\0" in call.target + call.text:
        raise Problem("Refused: an argument holds a NUL character.")


def _manual(name: str, capability: Capability) -> str:
    usages = (f"- {_usage(each, action)}" for each, action in (capability.actions | RELEASE).items())
    return "\n".join([capability.advice, f'Call use_capability with name "{name}" and one action:', *usages])


def _usage(name: str, action: Action) -> str:
    arguments = {"target": action.target, "text": action.text}
    given = "".join(f"; {argument}: {meaning}" for argument, meaning in arguments.items() if meaning)
    return f"{name}: {action.does}{given}{' (optional)' if action.optional else ''}"
