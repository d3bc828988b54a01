"""A run on a server, with what a workflow adds to it: a `command` node's plan, and the question before a loss."""

from runners.active import ActiveRun
from runners.config.workflows import Workflow
from runners.risk import Level
from runners.servers import commits, proposals, ratings, turn
from runners.servers.execution import Execution
from runners.servers.fleet import Fleet, fleet_of
from runners.workflows import losses
from storage import commands, deployments, plans, threads, workflows
from storage.models import Plan, PlanState, RunOutcome, Step, Visit, WorkflowRun


async def take_turn(active: ActiveRun) -> None:
    async with active.services.db.read() as session:
        visit = await workflows.open_visit(session, active.thread.id)
        deployment = await deployments.visit_in(session, active.thread.id)
        has_begun = bool(await workflows.commands_of(session, active.thread.id))
    if not deployment:
        return await _work(active, visit)
    try:
        await losses.heed_answer(active)
    except losses.Declined:
        return await _give_up(active)
    if visit and not has_begun and not await _only_reads(active, visit):
        await losses.ask_first(active, deployment.id)
    while True:
        try:
            return await _work(active, visit)
        except commits.Overtaken:  # as while its plan waited for approval
            await losses.ask_first(active, deployment.id)


async def _work(active: ActiveRun, visit: Visit | None) -> None:
    if not (visit and visit.is_command):
        return await turn.take_turn(active)
    async with fleet_of(active) as fleet:
        async with active.services.db.read() as session:
            latest = await plans.latest(session, active.thread.id)
        proposal = None if latest else await _plan_for(fleet, visit)
        if latest and latest.state == PlanState.APPROVED:
            await Execution(fleet, latest, None).run()
        async with active.write() as session:
            if proposal:
                await proposals.hand_in(session, active, proposal)
                threads.note(session, active.thread.id, f"A workflow proposed a plan of one step: {visit.prompt}")
            await active.finish(session, RunOutcome.PLAN if proposal else RunOutcome.ACCOUNT)
    return None


async def _plan_for(fleet: Fleet, visit: Visit) -> Plan:
    active = fleet.active
    await fleet.require_any(fleet.names)
    workflow = await active.services.db.get(WorkflowRun, visit.workflow_id)
    node = Workflow.model_validate(workflow.definition).nodes[visit.node]
    by_server = {}
    for name in fleet.names:
        seconds = node.command_seconds or active.services.settings.server(active.thread.team, name).command_seconds
        is_check = await _is_a_read(active, visit, name)  # or its failure would be mere information
        step = Step(title=visit.node, command=visit.prompt, level="read", timeout=seconds, is_check=is_check)
        by_server[name] = [step]
    return await proposals.make(fleet, f"Workflow {workflow.name}", "", by_server, undo=None)


async def _only_reads(active: ActiveRun, visit: Visit) -> bool:
    if not visit.is_command:
        return active.thread.mode == "ask"
    return all([await _is_a_read(active, visit, name) for name in active.thread.servers])


async def _is_a_read(active: ActiveRun, visit: Visit, server: str) -> bool:
    """Each server of a group has its own rules."""
    settings, team = active.services.settings, active.thread.team
    return (await ratings.of(visit.prompt, settings.team(team), settings.server(team, server))).level == Level.READ


async def _give_up(active: ActiveRun) -> None:
    async with active.write() as session:
        await plans.stop(session, active.thread.id)
        await commands.wind_up(session, active.run)
        threads.note(session, active.thread.id, "A person chose not to deploy: it would undo an earlier deployment.")
        await active.finish(session, RunOutcome.DECLINED)
