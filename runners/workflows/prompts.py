"""Fills in a node's placeholders, in one pass: what is put in is never read for more of them."""

import re
import shlex
from dataclasses import dataclass

from sqlalchemy.ext.asyncio import AsyncSession

from runners.agent.inputs import untrusted
from runners.config.workflows import FREE_TEXT, MODES, PLACEHOLDER, Workflow, placeholders_in
from runners.errors import Problem
from storage.models import Changeset, Visit, WorkflowRun

NONE = "(none)"
BACK_AGAIN = "\n\nThe workflow has come back to you, so deal with this: {outcome}"
PLAIN_WORD = re.compile(r"\w[\w./+-]*")
OPTION_SIGNS = ("-", "+", "@")
"""At the start of an argument they make it an option, or for curl and others the name of a file to read."""


@dataclass(frozen=True)
class Committed:
    """The workflow's latest commit: its changeset's own, or the base's once that is merged."""

    changeset: Changeset
    commit: str
    branch: str


def prompt_for(workflow: WorkflowRun, definition: Workflow, name: str, committed: Committed | None) -> str:
    node = definition.nodes[name]
    template = node.template
    is_back = node.type == "coder" and any(visit.node == name for visit in workflow.visits)
    if is_back and "outcome" not in placeholders_in(template):
        template += BACK_AGAIN
    previous = last_work(workflow, definition)
    values = {"request": workflow.request, "outcome": _outcome(previous, node.type in MODES) if previous else NONE}
    if committed:
        values |= {"branch": committed.branch, "commit": committed.commit}
    if node.type == "command":
        return command_from(template, values)
    return PLACEHOLDER.sub(lambda found: found[1] or values.get(found[2], NONE), template)


def command_from(template: str, values: dict[str, str]) -> str:
    """The configuration has made sure that free text stands only where quotes keep it data."""
    return PLACEHOLDER.sub(lambda found: found[1] or _word(found, values.get(found[2])), template)


def check_request(definition: Workflow, request: str, has_secret: bool) -> None:
    """Refuses at the start a request that some `command` node could not take."""
    for command in filter(None, (node.command for node in definition.nodes.values())):
        if has_secret and "request" in placeholders_in(command):
            cause = "The request seems to hold a secret, and the approval of this workflow's command would show it."
            raise Problem(cause, "Leave that part out.")
        command_from(command, {"request": request, "outcome": NONE, "branch": "any", "commit": "any"})


def last_work(workflow: WorkflowRun, definition: Workflow) -> Visit | None:
    """The latest visit that was not a notification, which has no outcome of its own to pass on."""
    return next((each for each in reversed(workflow.visits) if definition.nodes[each.node].type != "notify"), None)


async def last_commit(session: AsyncSession, workflow: WorkflowRun) -> Committed | None:
    for visit in reversed(workflow.visits):
        if visit.changeset_id and (changeset := await session.get_one(Changeset, visit.changeset_id)).commit:
            return Committed(changeset, str(visit.commit or changeset.commit), str(visit.branch or changeset.branch))
    return None


def _word(placeholder: re.Match[str], value: str | None) -> str:
    name = placeholder[0]
    if value is None:
        raise Problem(f"Its command needs `{name}`, and nothing has been committed.")
    if placeholder[2] not in FREE_TEXT:
        if not PLAIN_WORD.fullmatch(value):
            raise Problem(f"`{name}` has characters that a shell would act on.", "Use `{commit}` in the command.")
        return value
    starts_a_word = not re.search(r"[\w/:.]$|--[\w-]+=$", placeholder.string[: placeholder.start()])
    if starts_a_word and value.startswith(OPTION_SIGNS):
        cause = f"`{name}` starts with `{value[0]}`, so the workflow's command could take it for an option."
        raise Problem(cause, "Begin it with a word.")
    return shlex.quote(value)


def _outcome(visit: Visit, is_for_model: bool) -> str:
    account = untrusted(f"account of {visit.node}", visit.account) if is_for_model and visit.account else visit.account
    return f'"{visit.node}" ended in {visit.verdict}. {visit.summary}\n{account}'.strip()
