"""A changeset's badge as a workflow counts it."""

from runners.config.workflows import Badge, Workflow
from runners.evidence.report import BADGES, Report
from storage.models import Changeset, ChangesetState, Visit, WorkflowRun


def report_of(changeset: Changeset) -> Report | None:
    """None if its badge was withdrawn, or a guard's refusal was overridden."""
    if not changeset.report or _is_overridden(changeset):
        return None
    report = Report.model_validate(changeset.report)
    return report if (report.base, report.tree) == (changeset.snapshot.base, changeset.snapshot.tree) else None


def meets(changeset: Changeset, least: Badge | None) -> bool:
    report = report_of(changeset)
    return (report.level if report else 0) >= BADGES.index(least or BADGES[0])


def is_green(changeset: Changeset) -> bool:
    report = report_of(changeset)
    return report is not None and report.is_green and not report.failed


def in_words(changeset: Changeset, least: Badge | None = None) -> str:
    if report := report_of(changeset):
        badge = f"Its badge is `{report.badge}`"
    elif _is_overridden(changeset):
        badge = "No badge counts for it after Commit anyway"
    else:
        badge = "It has no badge, since its files are not checked"
    return f"{badge}." if meets(changeset, least) else f"{badge}, and the workflow needs `{least}`."


def least_for(workflow: WorkflowRun, visit: Visit) -> Badge | None:
    """What the latest review in the visit's thread asked for."""
    nodes = Workflow.model_validate(workflow.definition).nodes
    in_thread = [nodes[each.node] for each in workflow.visits if each.thread_id == visit.thread_id]
    return next((node.min_badge for node in reversed(in_thread) if node.type == "review"), None)


def _is_overridden(changeset: Changeset) -> bool:
    """One that has come back to review gets a new approval."""
    return bool(changeset.override) and changeset.state != ChangesetState.REVIEW
