"""Edit: a modal for a file that fits in one, and a replacement dropped in the thread for any other."""

from slack_bolt.async_app import AsyncApp
from sqlalchemy.ext.asyncio import AsyncSession

from handlers.cards import blocks as b
from handlers.chat import Chat
from handlers.interactions import Interaction, on_click, on_submit
from handlers.review import BUSY, changeset_of, require_review
from runners.coding.editing import as_typed, from_typed
from runners.config.settings import Permission
from runners.errors import Problem
from runners.wording import counted
from storage import blobs, inbox, runs, snapshots
from storage.models import Changeset, Json, Task, Thread

BOX_CHARACTERS = 3000
DROP_IT = "Download it from *View diff*, change it, and drop it in the thread under the same name, with no message."


def register(app: AsyncApp, chat: Chat) -> None:
    on_click(app, chat, "edit", _show)
    on_click(app, chat, "edit_file", _show)
    on_submit(app, chat, "edit", _save)


async def start_edit(session: AsyncSession, changeset: Changeset, by: str, files: dict[str, str]) -> None:
    """`files` has a stored blob for each path."""
    require_review(changeset)
    thread = await session.get_one(Thread, changeset.thread_id)
    if not await runs.start(session, thread, Task.EDIT, by, changeset=changeset.id, files=files):
        raise Problem(*BUSY)


async def _show(click: Interaction) -> None:
    changeset, _ = await changeset_of(click, Permission.AI_USE)
    require_review(changeset)
    files = {number: file for number, file in enumerate(changeset.snapshot.files) if file["mode"]}
    if not files:
        raise Problem("This changeset only deletes files.", "Reply in the thread to have it changed.")
    number = int(click.values[1]) if click.values[1:] else min(files)
    chosen = f"{changeset.id} {number}"
    choices = [b.option(file["path"], f"{changeset.id} {each}") for each, file in files.items()]
    blocks = b.actions(b.select("edit_file", "File", _page_around(choices, list(files).index(number)), chosen))
    text = as_typed(await _content(click, changeset, number))
    title = f"Edit v{changeset.version}"
    if text is None or len(text) > BOX_CHARACTERS:
        why = "would not come through a text box unharmed" if text is None else "is too long for Slack's text box"
        await click.show(b.modal(title, [*blocks, b.section(f"This file {why}. {DROP_IT}")]))
        return
    # Slack keeps what was typed for as long as a box keeps its id, so each file has a box of its own.
    blocks += [
        b.text_box(f"content {number}", "Content", text, optional=True),
        *b.footer("Saving makes a new, unchecked version."),
    ]
    await click.show(b.modal(title, blocks, "edit", "Save", chosen))


def _page_around(choices: list[Json], position: int) -> list[Json]:
    """As many as a menu holds. Its first and last entries lead to the files before and after those."""
    size = b.MAX_OPTIONS - 2
    start = position - position % size
    before, page, after = choices[:start], choices[start : start + size], choices[start + size :]
    if before:
        page.insert(0, b.option(f"↑ {counted(len(before), 'earlier file')}", before[-1]["value"]))
    if after:
        page.append(b.option(f"↓ {counted(len(after), 'more file')}", after[0]["value"]))
    return page


async def _save(submit: Interaction) -> None:
    changeset, _ = await changeset_of(submit, Permission.AI_USE)
    number = int(submit.values[1])
    content = from_typed(await _content(submit, changeset, number), submit.entered(f"content {number}"))
    async with submit.chat.db.write() as session:
        if await inbox.claim(session, submit.body["view"]["id"]):
            changeset = await session.get_one(Changeset, changeset.id)
            path = changeset.snapshot.files[number]["path"]
            await start_edit(session, changeset, submit.user, {path: await blobs.put(session, content)})


async def _content(interaction: Interaction, changeset: Changeset, number: int) -> bytes:
    async with interaction.chat.db.read() as session:
        return (await snapshots.files(session, changeset.snapshot))[changeset.snapshot.files[number]["path"]]
