"""Takes a workflow from node to node. Ending one visit and beginning the next is a single transaction."""

import hashlib

from sqlalchemy.ext.asyncio import AsyncSession

from runners import starting
from runners.agent.inputs import clipped
from runners.config.settings import Settings
from runners.config.workflows import MODES, Node, Workflow
from runners.errors import Problem
from runners.services import Services
from runners.teams import access
from runners.workflows import outcomes, prompts
from storage import changesets, outbox, plans, runs, threads, workflows
from storage.models import (
    ChangesetState,
    Input,
    Kind,
    Person,
    PlanState,
    Thread,
    Visit,
    WorkflowRun,
    WorkflowVerdict,
    new_id,
    now,
)
from storage.outbox import CardKind

ACCOUNT_CHARACTERS = 8000


async def advance(services: Services, workflow_id: str) -> None:
    """The job. Run twice, it finds the second time that there is nothing to do."""
    async with services.db.write() as session:
        await Steps(services, session, await session.get_one(WorkflowRun, workflow_id)).go_on()


def require_allowed(settings: Settings, team: str, person: Person, node: Node) -> None:
    """A node may do what the person could have asked for directly."""
    if node.type in MODES:
        target = settings.project(team, node.target) if node.type == "coder" else settings.server(team, node.target)
        access.require(settings.team(team), person, access.USE[Kind(node.type)], target)


class Steps:
    """One workflow, within one transaction."""

    def __init__(self, services: Services, session: AsyncSession, workflow: WorkflowRun) -> None:
        self._settings, self._masker = services.settings, services.masker
        self._session, self._workflow = session, workflow
        self._definition = Workflow.model_validate(workflow.definition)

    async def begin(self) -> None:
        self._session.add(self._workflow)
        await self._session.flush()
        await workflows.record(self._session, self._workflow, self._workflow.started_by, "workflow.started")
        await self._enter(self._definition.start)
        await self.go_on()

    async def go_on(self) -> None:
        """Goes as far as it can without waiting."""
        while not self._workflow.verdict:
            visit = self._workflow.visits[-1]
            standing = await outcomes.standing_of(self._session, visit, self._definition.nodes[visit.node])
            if standing.verdict == WorkflowVerdict.STOPPED:
                return await self.stop(str(await workflows.stopper(self._session, visit)))
            if standing.verdict and not await self._slack_thread():
                break  # the next node has to post there, and the card's delivery wakes this again
            if (standing.verdict, standing.summary) != (visit.verdict, visit.summary):
                await workflows.redraw(self._session, self._workflow)
            visit.verdict, visit.summary = standing.verdict, standing.summary
            visit.account = clipped(self._masker.mask(standing.account), ACCOUNT_CHARACTERS)
            if not visit.verdict:
                break
            await self._follow_arm(visit)
        return None

    async def stop(self, by: str) -> None:
        """A plan that waits is rejected, so that nobody deploys a stopped workflow. A changeset stays in review."""
        visit = self._workflow.visits[-1]
        visit.verdict, visit.summary = outcomes.STOPPED.verdict, outcomes.STOPPED.summary
        if plan := await plans.current(self._session, visit.thread_id, PlanState.PROPOSED):
            await plans.reject(self._session, plan, by)
        await self._end(WorkflowVerdict.STOPPED, f"was stopped at `{visit.node}`. No further node will start.", by)

    async def _follow_arm(self, visit: Visit) -> None:
        if not (name := self._definition.nodes[visit.node].arms.get(str(visit.verdict))):
            work = prompts.last_work(self._workflow, self._definition)
            assert work and work.verdict
            how = f"ended in {work.verdict} at `{work.node}`. {work.summary}"
            return await self._end(work.verdict, how, is_told=work is not visit)
        node = self._definition.nodes[name]
        if sum(each.node == name for each in self._workflow.visits) == node.max_visits:
            how = f"gave up: `{visit.node}` ended in {visit.verdict}, and `{name}` has used up its `max_visits`"
            return await self._end(WorkflowVerdict.FAILURE, f"{how} of {node.max_visits}.")
        starter = await self._session.get_one(Person, self._workflow.started_by)
        try:
            require_allowed(self._settings, self._workflow.team, starter, node)
        except Problem as problem:
            if isinstance(problem, access.Denied):
                details = {"attempt": name, "reason": problem.cause}
                await workflows.record(self._session, self._workflow, starter.id, "access.refused", **details)
            return await self._end(WorkflowVerdict.FAILURE, f"could not go on to `{name}`. {problem}")
        return await self._enter(name)

    async def _enter(self, name: str) -> None:
        workflow, node = self._workflow, self._definition.nodes[name]
        visit = Visit(id=new_id(), number=len(workflow.visits) + 1, node=name, created_at=now())
        visit.prompt = await prompts.prompt_for(self._session, workflow, self._definition, name)
        if node.type == "notify":
            visit.thread_id = workflow.visits[-1].thread_id
            outbox.post(self._session, visit.thread_id, CardKind.NOTIFICATION, visit.id)
        elif node.type == "review":
            visit.thread_id, visit.changeset_id = await self._up_for_review()
        else:
            visit.thread_id = (await self._ask(name, visit.prompt)).id
        if workflow.visits and (left := await runs.latest(self._session, workflow.visits[-1].thread_id)):
            await outbox.redraw(self._session, CardKind.RESULT, left.id)  # its Retry may now be out of date
        workflow.visits.append(visit)
        await self._session.flush()

    async def _up_for_review(self) -> tuple[str, str | None]:
        """The last coder's thread, and what it proposed or left undecided."""
        coded = self._visits_to_coders()[-1]
        left = await changesets.latest(self._session, coded.thread_id, ChangesetState.REVIEW)
        return coded.thread_id, coded.changeset_id or (left.id if left else None)

    async def _ask(self, name: str, prompt: str) -> Thread:
        """Coders of one project share a thread, and so a branch. Each visit to a server has its own."""
        session, workflow = self._session, self._workflow
        node = self._definition.nodes[name]
        said, mode = Input(author=workflow.started_by, text=prompt), node.mode or MODES[node.type][0]
        for earlier in self._visits_to_coders():
            if self._definition.nodes[earlier.node].project == node.project:
                thread = await session.get_one(Thread, earlier.thread_id)
                thread.mode = mode
                await threads.say(session, thread, said)
                return thread
        is_first = not workflow.visits
        new = starting.NewThread(
            id=self._thread_id(name),
            team=workflow.team,
            kind=Kind(node.type),
            target=node.target,
            mode=mode,
            channel=workflow.channel,
            ts=None if is_first else await self._slack_thread(),
            workflow_id=workflow.id if is_first else None,
        )
        return await starting.start(session, self._settings, new, said)

    def _thread_id(self, name: str) -> str:
        """The same again after a restore from a backup, so that a server's journal or a branch shows what was done."""
        earlier = sum(visit.node == name for visit in self._workflow.visits)
        return hashlib.sha256(f"{self._workflow.id} {name} {earlier}".encode()).hexdigest()[:16]

    async def _slack_thread(self) -> str | None:
        return (await self._session.get_one(Thread, self._workflow.visits[0].thread_id)).ts

    def _visits_to_coders(self) -> list[Visit]:
        return [visit for visit in self._workflow.visits if self._definition.nodes[visit.node].type == "coder"]

    async def _end(self, verdict: WorkflowVerdict, how: str, by: str = "", is_told: bool = False) -> None:
        workflow = self._workflow
        await workflows.end(self._session, workflow, verdict, f"The workflow {how}", by)
        if not is_told:
            outbox.notice(self._session, workflow.visits[-1].thread_id, workflow.ending, to=workflow.started_by)
