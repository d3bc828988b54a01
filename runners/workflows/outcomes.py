"""Reads how a visit stands from its thread's rows. Looking again gives the same answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy.ext.asyncio import AsyncSession

from runners.config.workflows import Node
from runners.servers import commits
from runners.servers.telling import told
from runners.workflows import badges
from storage import changesets, commands, deployments, runs, workflows
from storage.models import (
    LIVE,
    Changeset,
    ChangesetState,
    Command,
    CommandState,
    LossState,
    Plan,
    PlanState,
    Run,
    RunOutcome,
    RunState,
    StepState,
    Visit,
    WorkflowRun,
    WorkflowVerdict,
)

OUTPUT_CHARACTERS = 3000
WAITS: dict[str, str] = {
    RunOutcome.QUESTION: "A question is waiting for an answer.",
    RunOutcome.RUN_BUDGET: "Waiting: the run's budget is spent.",
    RunOutcome.TEAM_BUDGET: "Waiting: the team's budget is spent.",
}
DECISIONS = {
    ChangesetState.FAILED: (WorkflowVerdict.FAILURE, "The git host refused v{}."),
    ChangesetState.ABANDONED: (WorkflowVerdict.REFUSAL, "v{} was abandoned."),
}
PLAN_ENDS = {
    PlanState.DONE: (WorkflowVerdict.SUCCESS, "The plan has finished."),
    PlanState.FAILED: (WorkflowVerdict.FAILURE, "The plan failed."),
    PlanState.STOPPED: (WorkflowVerdict.REFUSAL, "The plan was not allowed to finish."),
    PlanState.REJECTED: (WorkflowVerdict.REFUSAL, "The plan was rejected."),
    PlanState.EXPIRED: (WorkflowVerdict.REFUSAL, "The plan expired without approval."),
}
NOT_FINE = {
    "problem": "The copilot reported a problem.",
    "unknown": "The copilot could not tell how things stand.",
    None: "The copilot gave no verdict.",
}
ERROR = "The run ended in an error."


@dataclass(frozen=True)
class Standing:
    verdict: WorkflowVerdict | None
    """None while the node is at work, or waits for a person."""
    summary: str
    account: str = ""
    is_in_doubt: bool = False
    """Whether a success falls short of a green mark."""


STOPPED = Standing(WorkflowVerdict.STOPPED, "Stopped.")


async def standing_of(session: AsyncSession, visit: Visit, node: Node) -> Standing:
    """Also points the visit at the run, the changeset and the plan that it has come to."""
    if node.type == "notify":
        return Standing(WorkflowVerdict.SUCCESS, "Posted.")
    if node.type == "review":
        return await _of_review(session, visit, node)
    if node.type == "merged":
        return await _of_merge(session, visit)
    run = await runs.latest(session, visit.thread_id)
    assert run
    visit.run_id = run.id
    if await workflows.stopper(session, visit):
        return STOPPED
    if visit.project and await _was_declined(session, visit):
        return Standing(WorkflowVerdict.REFUSAL, "It went no further, so as not to undo an earlier deployment.")
    if run.state in LIVE:
        return Standing(None, "Waiting for an approval." if run.state == RunState.WAITING else "Working.")
    if node.type == "coder":
        return await _of_coder(session, visit, run)
    standing = await _of_ops(session, visit, run)
    if visit.project and standing.verdict == WorkflowVerdict.SUCCESS:
        return _held_to_its_commit(standing, visit, node, await workflows.commands_of(session, visit.thread_id))
    return standing


async def _was_declined(session: AsyncSession, visit: Visit) -> bool:
    """Not before the run that asked has ended: the workflow's card would offer a Retry, and refuse it."""
    loss = await deployments.loss_of(session, visit, LossState.DECLINED)
    return loss is not None and (await runs.get(session, loss.run_id)).state not in LIVE


async def _of_coder(session: AsyncSession, visit: Visit, run: Run) -> Standing:
    if run.outcome in WAITS:
        return Standing(None, WAITS[run.outcome])
    changeset = await changesets.latest(session, visit.thread_id)
    if changeset and changeset.created_at >= visit.created_at:
        visit.changeset_id = changeset.id
        return Standing(WorkflowVerdict.SUCCESS, f"Proposed v{changeset.version}.", changeset.summary)
    if run.outcome == RunOutcome.DECLINED:
        return Standing(WorkflowVerdict.REFUSAL, "The coder declined.", run.text)
    return _without_result(run, "The coder changed nothing.")


async def _of_review(session: AsyncSession, visit: Visit, node: Node) -> Standing:
    """Replies and edits make newer versions. The first decision on any of them counts."""
    if not visit.changeset_id:
        return Standing(WorkflowVerdict.FAILURE, "There was no changeset to review.")
    first = await session.get_one(Changeset, visit.changeset_id)
    for changeset in await workflows.versions(session, visit.thread_id, first.version):
        visit.changeset_id = changeset.id
        badge = badges.in_words(changeset, node.min_badge)
        if changeset.state == ChangesetState.COMMITTED:
            verdict = WorkflowVerdict.SUCCESS if badges.meets(changeset, node.min_badge) else WorkflowVerdict.FAILURE
            return Standing(
                verdict, f"v{changeset.version} was committed. {badge}", is_in_doubt=not badges.is_green(changeset)
            )
        if changeset.state in DECISIONS:
            verdict, summary = DECISIONS[changeset.state]
            return Standing(verdict, summary.format(changeset.version), changeset.reason)
    if await workflows.stopper(session, visit):
        return STOPPED
    doing = "being committed" if changeset.state == ChangesetState.COMMITTING else "waiting for review"
    return Standing(None, f"v{changeset.version} is {doing}. {badge}")


async def _of_merge(session: AsyncSession, visit: Visit) -> Standing:
    found = visit.merge or {}
    if "verdict" in found:
        return Standing(WorkflowVerdict(found["verdict"]), found["summary"], is_in_doubt=found["is_in_doubt"])
    if not (changeset := await changesets.latest(session, visit.thread_id, ChangesetState.COMMITTED)):
        return Standing(WorkflowVerdict.FAILURE, "There was no commit to wait for.")
    visit.changeset_id = changeset.id
    badge = badges.in_words(changeset, badges.least_for(await session.get_one(WorkflowRun, visit.workflow_id), visit))
    trouble = " At present Aval cannot tell whether it is: the thread says why." if found.get("trouble") else ""
    return Standing(None, f"Waiting for v{changeset.version} to be merged.{trouble} {badge}")


def _held_to_its_commit(success: Standing, visit: Visit, node: Node, record: Sequence[Command]) -> Standing:
    """Only changes that name the commit, and no other, show what was deployed. A copilot's word does not."""
    changes = [each for each in record if each.ran and each.level != "read"]
    done = [each for each in changes if each.succeeded]
    others = commits.others(visit, changes)
    is_named = commits.names_commit(visit, done)
    approved = f"the approved `{str(visit.commit)[: commits.SHORT]}`"
    if others and not is_named and not commits.names_branch(visit, done):
        summary = f"The copilot acted on another commit, {commits.listed(others)}, and not on {approved}."
        return Standing(WorkflowVerdict.FAILURE, summary, success.account)
    if others:
        doubt = f"It also named {commits.listed(others)}, which is not {approved}."
    elif changes and not is_named:
        doubt = f"No change named {approved}, so Aval cannot tell what was deployed."
    elif not changes and node.type == "ops" and node.mode != "ask":
        doubt = "It changed nothing."
    else:
        return success
    return replace(success, summary=f"{success.summary} {doubt}", is_in_doubt=True)


async def _of_ops(session: AsyncSession, visit: Visit, run: Run) -> Standing:
    """The first plan to end decides. A later one may be an offer to undo it, whose success is not the node's."""
    plans = await workflows.plans_of(session, visit.thread_id)
    plan = next((each for each in plans if each.state not in (PlanState.REPLACED, PlanState.WITHDRAWN)), None)
    visit.plan_id = plan.id if plan else None
    if plan and plan.state in PLAN_ENDS:
        return await _of_ended_plan(session, visit, plan, run)
    if run.outcome in WAITS:
        return Standing(None, WAITS[run.outcome])
    if plan and plan.state == PlanState.PROPOSED:
        return Standing(None, "A plan is waiting for approval.")
    if plan or await commands.under_way(session, visit.thread_id):  # the server may be half changed
        return Standing(None, "Paused by an error, and waiting for Retry.")
    return _without_plan(visit, run, await workflows.commands_of(session, visit.thread_id))


async def _of_ended_plan(session: AsyncSession, visit: Visit, plan: Plan, run: Run) -> Standing:
    has_failed = any(step.state in (StepState.FAILED, StepState.UNKNOWN) for step in plan.steps)
    verdict, summary = PLAN_ENDS[PlanState.FAILED if has_failed else plan.state]
    tries = [each for each in await commands.of_steps(session, plan.steps) if each.is_attempt]
    needs_a_report = not visit.is_command and (visit.report is not None or not _speaks_for_itself(tries))
    if verdict == WorkflowVerdict.SUCCESS and visit.report != "fine" and needs_a_report:
        if run.outcome in WAITS:
            return Standing(None, WAITS[run.outcome])
        verdict = WorkflowVerdict.FAILURE
        summary += f" {NOT_FINE[visit.report]}"
    return Standing(verdict, summary, _account(run, tries))


def _speaks_for_itself(tries: Sequence[Command]) -> bool:
    """Whether a finished plan is a success even without a verdict. A step that reads may have found the shop down."""
    last_tries = {each.step_id: each for each in tries}.values()
    return any(each.level != "read" for each in last_tries) and all(each.succeeded for each in last_tries)


def _without_plan(visit: Visit, run: Run, record: Sequence[Command]) -> Standing:
    changes = [each for each in record if each.ran and each.level != "read"]
    if refused := [each for each in record if each.state in (CommandState.DENIED, CommandState.EXPIRED)]:
        return Standing(WorkflowVerdict.REFUSAL, "A command was not approved.", _account(run, refused))
    if run.state == RunState.FAILED:
        return Standing(WorkflowVerdict.FAILURE, ERROR, run.text)
    last_tries = {each.text: each for each in changes}  # another command that works may only be the rollback
    if failed := [each for each in last_tries.values() if not each.succeeded]:
        return Standing(WorkflowVerdict.FAILURE, "A change failed.", _account(run, failed))
    if visit.report != "fine":
        return Standing(WorkflowVerdict.FAILURE, NOT_FINE[visit.report], _account(run, changes))
    if not any(each.state == CommandState.DONE for each in record):
        return Standing(WorkflowVerdict.FAILURE, "The copilot reported that all is fine, but ran no command.", run.text)
    return Standing(WorkflowVerdict.SUCCESS, "The copilot reported that all is fine.", _account(run, changes))


def _without_result(run: Run, summary: str) -> Standing:
    return Standing(WorkflowVerdict.FAILURE, ERROR if run.state == RunState.FAILED else summary, run.text)


def _account(run: Run, record: Sequence[Command]) -> str:
    last = [f"$ {each.text}\n{told(each, OUTPUT_CHARACTERS)}" for each in record[-1:]]
    return "\n\n".join(filter(None, [run.text, *last]))
