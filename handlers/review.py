"""The buttons of a changeset card."""

from slack_bolt.async_app import AsyncApp

from handlers.cards import blocks as b
from handlers.cards.files import masked_diff
from handlers.chat import Chat, say
from handlers.interactions import Interaction, on_click, on_submit
from runners.errors import Problem
from runners.teams import access
from runners.teams.settings import Permission
from storage import changesets, inbox, jobs, outbox, runs, snapshots
from storage.models import Changeset, ChangesetState, Task, Thread
from storage.outbox import CardKind

PREVIEW_CHARACTERS = 8000
BUSY = ("The coder is still working in this thread.", "Wait for it, or press **Stop** first.")


def register(app: AsyncApp, chat: Chat) -> None:
    clicks = {
        "approve": _approve,
        "override": _approve,
        "abandon": _ask_why,
        "recheck": _start_task,
        "rebase": _start_task,
        "pull_request": _open_pull_request,
        "view_diff": _view_diff,
        "view_changes": _view_changes,
        "download_file": _download,
        "download_zip": _download,
        "download_details": _download,
    }
    for action_id, handler in clicks.items():
        on_click(app, chat, action_id, handler)
    on_submit(app, chat, "abandon", _abandon)


async def changeset_of(interaction: Interaction, permission: Permission | None) -> tuple[Changeset, Thread]:
    changeset = await interaction.chat.db.get(Changeset, interaction.values[0])
    return changeset, await interaction.enter(changeset.thread_id, permission)


def require_review(changeset: Changeset) -> None:
    if changeset.state == ChangesetState.SUPERSEDED:
        raise Problem(f"v{changeset.version} was superseded.", "Use the newest card in this thread.")
    if changeset.state != ChangesetState.REVIEW:
        raise Problem(f"v{changeset.version} is already {changeset.state}.")


async def _approve(click: Interaction) -> None:
    changeset, thread = await changeset_of(click, Permission.AI_COMMIT)
    async with click.chat.db.write() as session:
        await access.require_approver(session, click.chat.settings, thread, click.person)
        changeset = await session.get_one(Changeset, changeset.id)
        require_review(changeset)
        if not await changesets.approve(session, changeset, click.user, *click.values[1:]):
            raise Problem("That button is out of date.", "Look at the card again: it says what stands in the way.")


async def _ask_why(click: Interaction) -> None:
    changeset, _ = await changeset_of(click, Permission.AI_USE)
    require_review(changeset)
    blocks = [
        b.section(f"Nothing of v{changeset.version} will be committed. Its diff stays readable."),
        b.text_box("reason", "Reason", placeholder="What was wrong with it?", optional=True),
    ]
    await click.show(b.modal(f"Abandon v{changeset.version}", blocks, "abandon", "Abandon", changeset.id))


async def _abandon(submit: Interaction) -> None:
    changeset, _ = await changeset_of(submit, Permission.AI_USE)
    reason = submit.chat.services.masker.mask(submit.entered("reason").strip())
    async with submit.chat.db.write() as session:
        changeset = await session.get_one(Changeset, changeset.id)
        if changeset.state != ChangesetState.ABANDONED:
            require_review(changeset)
            await changesets.ask_to_abandon(session, changeset, submit.user, reason)


async def _start_task(click: Interaction) -> None:
    changeset, thread = await changeset_of(click, Permission.AI_USE)
    task = Task(click.body["actions"][0]["action_id"])
    async with click.chat.db.write() as session:
        require_review(await session.get_one(Changeset, changeset.id))
        if not await runs.start(session, thread, task, click.user, changeset=changeset.id):
            raise Problem(*BUSY)
    await click.answer(say(f"{'Rebasing and checking' if task == Task.REBASE else 'Checking'} v{changeset.version}…"))


async def _open_pull_request(click: Interaction) -> None:
    changeset, _ = await changeset_of(click, Permission.AI_COMMIT)
    if changeset.state == ChangesetState.COMMITTED and not changeset.pull_request:
        async with click.chat.db.write() as session:
            await jobs.enqueue(session, jobs.Job.OPEN_PULL_REQUEST, changeset.id)


async def _view_diff(click: Interaction) -> None:
    changeset, _ = await changeset_of(click, None)
    async with click.chat.db.read() as session:
        diff = await snapshots.diff(session, changeset.snapshot_id)
    start = masked_diff(diff[: 8 * PREVIEW_CHARACTERS], click.chat.services.masker).decode(errors="replace")
    text = b.visible(start.replace("\r\n", "\n"))
    files = [
        b.option(f["path"], f"{changeset.id} {number}")
        for number, f in enumerate(changeset.snapshot.files)
        if f["mode"]
    ]
    blocks = [
        *b.actions(
            *([b.select("download_file", "Download a file", files)] if files else []),
            b.button("Download zip", "download_zip", f"{changeset.id} zip"),
            b.button("Full report", "download_details", f"{changeset.id} details"),
        ),
        *b.footer(f"The menu lists {b.MAX_OPTIONS} files; the zip has them all." * (len(files) > b.MAX_OPTIONS)),
        b.rich(b.code(b.cut(text, PREVIEW_CHARACTERS))),
        *b.footer(
            "This is only its start. The whole diff is in the thread, above the card."
            * (len(text) > PREVIEW_CHARACTERS)
        ),
    ]
    await click.show(b.modal(f"Diff of v{changeset.version}", blocks))


async def _view_changes(click: Interaction) -> None:
    await _post_file(click, "changes")


async def _download(click: Interaction) -> None:
    await _post_file(click, click.values[1])
    await click.answer(say("It is on its way to the thread."))


async def _post_file(click: Interaction, what: str) -> None:
    changeset, thread = await changeset_of(click, None)
    async with click.chat.db.write() as session:
        if await inbox.claim(session, click.body["trigger_id"]):
            outbox.post(session, thread.id, CardKind.DOWNLOAD, changeset=changeset.id, what=what)
