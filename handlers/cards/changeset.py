"""The changeset card, and the message that says how its review ended."""

from sqlalchemy.ext.asyncio import AsyncSession

from handlers.cards import blocks as b
from handlers.cards import evidence, screenshots
from handlers.cards.blocks import Drawn, File
from handlers.cards.context import CardContext
from handlers.cards.markdown import fitted, markdown
from runners.errors import Problem
from runners.evidence.report import Report
from runners.repos import forge_address
from runners.repos.mirror import EXECUTABLE
from runners.teams.masking import Masker
from runners.wording import counted, sendable, some
from storage import changesets, outbox, runs, workflows
from storage.models import Changeset, Json, Run, Snapshot, Task
from storage.models import ChangesetState as State

MAX_FILES, MAX_REFUSED = 12, 4
MAX_COMMITS = 5
SUMMARY_ROOM, MESSAGE_ROOM, PATH_ROOM = 2200, 500, 90
CONFIRMED = "confirmed"
"""Carried by an Approve button that asks before it commits in spite of a failed check, lost data or opened access."""
MADE_BY = {Task.EDIT: "edited by", Task.REBASE: "rebased by"}
STATUSES = {"A": "new", "D": "deleted"}


async def card(context: CardContext) -> Drawn:
    changeset = await context.session.get_one(Changeset, context.card.subject)
    run, snapshot = await context.session.get_one(Run, changeset.run_id), changeset.snapshot
    report = report_of(changeset)
    title = f"📦 *Changeset v{changeset.version}*"
    if run.task in MADE_BY:
        title += f" · {MADE_BY[run.task]} {b.mention(run.requested_by)}"
    standing = await _standing(context, changeset, run)
    text = f"Changeset v{changeset.version}: {standing} · {evidence.in_short(report)}"
    controls = await buttons(context.session, changeset)
    if changeset.state == State.SUPERSEDED:  # View diff has the rest
        return Drawn(text, [b.section(f"{title} · {standing}") | {"accessory": controls[0]}])
    summary, summary_is_whole = fitted(changeset.summary, SUMMARY_ROOM)
    base = f"Base {snapshot.branch} at {snapshot.base[:7]}" if snapshot.base else "The repository's first commit"
    repo = b.cut(context.masker.mask(snapshot.repo or ""), 200)
    usage = b.spending(await runs.usage(context.session, changeset.thread_id, until=run))
    offer = []
    if changeset.state == State.REVIEW:
        offer = [*await context.replies_since(changeset.created_at), *await context.way_to_approvers()]
    for most in (MAX_FILES, 0):
        blocks = [
            b.section(f"{title} · {standing}"),
            summary,
            *_merge(snapshot),
            b.rich(file_list(snapshot.files, most)),
            *map(b.rich, _refused(snapshot, min(most, MAX_REFUSED))),
            b.context(b.plain(f"Commit message: {changeset.commit_message}", MESSAGE_ROOM)),
            *evidence.blocks(report),
            *_refusal(changeset, context.masker),
            *b.footer(b.cut(base, 200), repo, usage),
            *offer,
            *b.actions(*controls),
        ]
        if b.size(blocks) <= b.MESSAGE_SIZE:
            break
    is_whole = summary_is_whole and most and _fits(changeset, report)
    file = None if is_whole else details(changeset)
    pictures = await screenshots.of_report(context, report, f"v{changeset.version}")
    return Drawn(text, blocks, file, pictures=pictures)


async def decision(context: CardContext) -> Drawn:
    changeset = await context.session.get_one(Changeset, context.card.subject)
    by, version = b.mention(str(changeset.decided_by)), f"v{changeset.version}"
    reason = [b.quote(changeset.reason)] if changeset.reason else []
    if changeset.state == State.ABANDONED:
        text = f"🗑️ {by} abandoned {version}. Nothing was committed."
        return Drawn(text, [b.section(text), *reason])
    if changeset.state == State.FAILED:
        text = f"⚠️ *Failed* {by} The git host refused {version}, so nothing was committed."
        next_step = "Its diff stays available. Once the cause is mended, reply here to have it proposed again."
        return Drawn(text, [b.section(text), *reason, *b.footer(next_step)])
    text = f"✅ *Committed {version}* as `{str(changeset.commit)[:7]}` on `{changeset.branch}`, approved by {by}"
    goes_on = await workflows.of_thread(context.session, context.thread.id)  # replies then go to its next node
    hint = b.footer("" if goes_on else "Reply here to add another commit to this branch.")
    return Drawn(text, [b.section(text), *hint, *b.actions(*_pull_request(context, changeset))])


def report_of(changeset: Changeset) -> Report | None:
    return Report.model_validate(changeset.report) if changeset.report else None


def approve_button(changeset: Changeset) -> Json:
    report = report_of(changeset)
    if not report or not report.needs_confirmation:
        return b.button("Approve", "approve", changeset.id, "primary" if report else None)
    question = "Approve with a failed check?" if report.failed else "Approve this upgrade?"
    sure = b.confirmation(question, evidence.why_to_confirm(report, 290), "Approve anyway")
    return b.button("Approve", "approve", f"{changeset.id} {CONFIRMED}", confirm=sure)


def details(changeset: Changeset) -> File:
    """Everything that the card may have had to cut."""
    snapshot = changeset.snapshot
    parts = [
        changeset.summary,
        f"Commit message:\n{changeset.commit_message}",
        files_in_full(snapshot.files),
        "\n".join(f"Left out: {b.visible(each['path'])}: {each['reason']}" for each in snapshot.refused),
        Report.model_validate(changeset.report).full() if changeset.report else "",
    ]
    content = sendable("\n\n".join(filter(None, parts)) + "\n").encode()
    return File(f"v{changeset.version}-details.txt", f"Details of v{changeset.version}", content, "text")


def files_in_full(files: list[Json]) -> str:
    return "Files:\n" + "\n".join(f"{b.visible(file['path'])}  {_about(file)}" for file in files)


def foremost(files: list[Json], most: int) -> list[Json]:
    """As many as there is room for: those that are pointed out, then the largest. The largest of each kind is one."""
    ranked = sorted(files, key=lambda file: (not _is_pointed_out(file), -file["added"] - file["removed"]))
    largest = {(file["status"], file["note"]): file["path"] for file in reversed(ranked)}
    chosen = sorted(ranked, key=lambda file: file["path"] not in largest.values())[:most]
    paths = {file["path"] for file in chosen}
    return [file for file in ranked if file["path"] in paths]


def _is_pointed_out(file: Json) -> bool:
    return bool(file["note"]) or _changes_mode(file)


def _changes_mode(file: Json) -> bool:
    return bool(file["mode"] and file["old_mode"] and file["mode"] != file["old_mode"])


def _fits(changeset: Changeset, report: Report | None) -> bool:
    snapshot = changeset.snapshot
    paths = [b.visible(each["path"]) for each in (*snapshot.files, *snapshot.refused)]
    return (
        len(snapshot.files) <= MAX_FILES
        and len(snapshot.refused) <= MAX_REFUSED
        and all(len(path) <= PATH_ROOM for path in paths)
        and len(changeset.commit_message) <= MESSAGE_ROOM - len("Commit message: ")
        and (not report or evidence.fits(report))
    )


async def _standing(context: CardContext, changeset: Changeset, run: Run) -> str:
    match changeset.state:
        case State.REVIEW if await _is_unseen(context.session, changeset):
            return f"{b.mention(run.requested_by)} its diff cannot be shown, so it cannot be approved. Reply to go on."
        case State.REVIEW:
            return f"{await context.approvers(run.requested_by)} to review"
        case State.COMMITTING:
            return f"approved by {b.mention(str(changeset.decided_by))}, committing…"
    return f"*{changeset.state.capitalize()}*"


def _merge(snapshot: Snapshot) -> list[Json]:
    if not snapshot.merge:
        return []
    what = f"🔀 Merges `{b.cut(snapshot.branch, 200)}` into the pull request, so the diff is all that this will change."
    paths = some(map(b.visible, snapshot.merge["conflicts"]))
    conflicts = [[b.span(f"The conflicts were in {paths}.")]] if paths else []
    return [b.rich(b.lines([b.with_code(what), *conflicts]))]


def file_list(files: list[Json], most: int) -> Json:
    added, removed = (sum(file[count] for file in files) for count in ("added", "removed"))
    rows = (
        [[b.span(f"{counted(len(files), 'file')}  +{added:,} −{removed:,}", bold=True)]]
        if len(files) > 1 or not most
        else []
    )
    shown = foremost(files, most)
    rows += [[_path(file["path"]), b.span(f"  {b.cut(_about(file), 160)}")] for file in shown]
    if len(files) > len(shown):
        rows.append(_more(len(files) - len(shown)))
    return b.lines(rows)


def _more(count: int) -> list[Json]:
    return [b.span(f"{count:,} more in the details attached above", italic=True)]


def _about(file: Json) -> str:
    remarks = [f"+{file['added']} −{file['removed']}", STATUSES.get(file["status"])]
    if file["status"] == "R":
        remarks.append(f"renamed from {b.visible(file['old_path'])}")
    if _changes_mode(file):
        remarks.append("made executable" if file["mode"] == EXECUTABLE else "mode changed")
    return " · ".join(filter(None, [*remarks, file["note"] and f"⚠️ {file['note']}"]))


def _refused(snapshot: Snapshot, most: int) -> list[Json]:
    if not snapshot.refused:
        return []
    rows = [[b.span(f"Left out: {counted(len(snapshot.refused), 'file')}", bold=True)]]
    rows += [[_path(each["path"]), b.span(f"  {b.cut(each['reason'], 150)}")] for each in snapshot.refused[:most]]
    if len(snapshot.refused) > most:
        rows.append(_more(len(snapshot.refused) - most))
    return [b.lines(rows)]


def _path(path: str) -> Json:
    shown = b.visible(path)
    return b.span(shown if len(shown) <= PATH_ROOM else f"…{shown[1 - PATH_ROOM :]}", code=True)


def _refusal(changeset: Changeset, masker: Masker) -> list[Json]:
    if changeset.state != State.REVIEW:
        return []
    if changeset.pushes:
        return [b.section("⚠️ An earlier push may have arrived. Whatever you do next, Aval looks for it first.")]
    if not (found := changeset.refusal):
        return [markdown(f"⚠️ {changeset.reason}", 1200)] if changeset.reason else []
    rows = [[b.span("⛔ Not committed", bold=True)]]
    if "elsewhere" in found:
        rows.append(b.with_code(f"The project's {b.cut(masker.mask(found['elsewhere']), 300)}."))
    if "unchecked" in found:
        rows.append([b.span("The files changed since they were checked.")])
    if "unreadable" in found:
        rows.append(b.with_code(f"The base branch cannot be read. {b.cut(found['unreadable'], 400)}"))
    moved = found.get("moved", {})
    branch = "The base branch" if moved.get("is_base", True) else "The pull request's branch"
    if moved and not moved["tip"]:
        rows.append([b.span(f"{branch} is gone.")])
    elif moved:
        how = "was force-pushed" if moved["rewritten"] else "moved"
        rows.append([b.span(f"{branch} {how}: {counted(moved['count'], 'new commit')}.")])
        rows += [[b.span(f"• {b.cut(commit, 100)}")] for commit in moved["commits"][:MAX_COMMITS]]
        if moved["count"] > MAX_COMMITS:
            rows.append([b.span(f"and {moved['count'] - MAX_COMMITS:,} more", italic=True)])
        overlap = (
            f"They touch the same files: {some(moved['overlap'], 3)}."
            if moved["overlap"]
            else "They touch other files."
        )
        rows.append([b.span(overlap)])
    return [b.rich(b.lines(rows))]


async def buttons(session: AsyncSession, changeset: Changeset) -> list[Json]:
    """Changes since is the one that gives way, since View diff has it too."""
    wanted = [*_buttons(changeset), *await changes_button(session, changeset)]
    if await _is_unseen(session, changeset):
        wanted = [button for button in wanted if button["action_id"] not in ("approve", "override")]
    return wanted[: b.MAX_BUTTONS]


async def _is_unseen(session: AsyncSession, changeset: Changeset) -> bool:
    diff = await outbox.diff_of(session, changeset.thread_id, changeset.version)
    return bool(diff and diff.details.get("undrawn"))


async def changes_button(session: AsyncSession, changeset: Changeset) -> list[Json]:
    if not await changesets.since_previous(session, changeset.id):
        return []
    return [b.button(f"Changes since v{changeset.version - 1}", "view_changes", changeset.id)]


def _buttons(changeset: Changeset) -> list[Json]:
    reading = [b.button("View diff", "view_diff", changeset.id)]
    if changeset.state != State.REVIEW:
        return reading
    found = changeset.refusal or {}
    report = report_of(changeset)
    ways_on = []
    if found.keys() & {"moved", "unreadable", "elsewhere"}:
        ways_on.append(b.button("Rebase and re-check", "rebase", changeset.id, "primary"))
    elif not report or evidence.may_differ_next_time(report):
        ways_on.append(b.button("Re-run checks", "recheck", changeset.id))
    others = [b.button("Abandon", "abandon", changeset.id), b.button("Edit", "edit", changeset.id), *reading]
    if not found and not report:  # Approve would only be refused
        return [*ways_on, approve_button(changeset), *others]
    if not found:
        return [approve_button(changeset), *others, *ways_on]
    if "elsewhere" in found:
        return [*ways_on, *others]
    warning = "This commits exactly these files in spite of the refusal, and is audited."
    if report and report.needs_confirmation:
        warning += f" {evidence.why_to_confirm(report, 215)}"
    sure = b.confirmation("Commit anyway?", warning, "Commit anyway")
    return [
        *ways_on,
        b.button("Commit anyway", "override", f"{changeset.id} {found['fingerprint']}", "danger", sure),
        *others,
    ]


def _pull_request(context: CardContext, changeset: Changeset) -> list[Json]:
    if changeset.pull_request:
        return [b.link_button("View pull request", changeset.pull_request)]
    try:
        project = context.settings.project(context.thread.team, context.thread.target)
    except Problem:
        return []
    if not forge_address.is_offered(project):
        return []
    return [b.button("Open pull request", "pull_request", changeset.id, "primary")]
