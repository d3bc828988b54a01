"""Fills in a node's placeholders, in one pass: what is put in is never read for more of them."""

from sqlalchemy.ext.asyncio import AsyncSession

from runners.agent.inputs import untrusted
from runners.config.workflows import PLACEHOLDER, Workflow, placeholders_in
from storage.models import Changeset, Visit, WorkflowRun

NONE = "(none)"
BACK_AGAIN = "\n\nThe workflow has come back to you, so deal with this: {outcome}"


async def prompt_for(session: AsyncSession, workflow: WorkflowRun, definition: Workflow, name: str) -> str:
    node = definition.nodes[name]
    template, is_for_model = node.template, node.type != "notify"
    is_back = node.type == "coder" and any(visit.node == name for visit in workflow.visits)
    if is_back and "outcome" not in placeholders_in(template):
        template += BACK_AGAIN
    previous, committed = last_work(workflow, definition), await _last_commit(session, workflow)
    values = {
        "request": workflow.request,
        "outcome": _outcome(previous, is_for_model) if previous else NONE,
        "branch": str(committed.branch) if committed else NONE,
        "commit": str(committed.commit) if committed else NONE,
    }
    return PLACEHOLDER.sub(lambda found: found[1] or values[found[2]], template)


def last_work(workflow: WorkflowRun, definition: Workflow) -> Visit | None:
    """The latest visit that was not a notification, which has no outcome of its own to pass on."""
    return next((each for each in reversed(workflow.visits) if definition.nodes[each.node].type != "notify"), None)


def _outcome(visit: Visit, is_for_model: bool) -> str:
    account = untrusted(f"account of {visit.node}", visit.account) if is_for_model and visit.account else visit.account
    return f'"{visit.node}" ended in {visit.verdict}. {visit.summary}\n{account}'.strip()


async def _last_commit(session: AsyncSession, workflow: WorkflowRun) -> Changeset | None:
    for visit in reversed(workflow.visits):
        if visit.changeset_id and (changeset := await session.get_one(Changeset, visit.changeset_id)).commit:
            return changeset
    return None
