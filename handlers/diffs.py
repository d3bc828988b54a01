"""View diff, and the downloads of a changeset."""

from slack_bolt.async_app import AsyncApp

from handlers.cards import blocks as b
from handlers.chat import Chat
from handlers.interactions import Interaction, on_click
from handlers.review import changeset_of
from runners.coding.veil import Veil
from storage import snapshots
from storage.outbox import CardKind

PREVIEW_CHARACTERS = 8000


def register(app: AsyncApp, chat: Chat) -> None:
    on_click(app, chat, "view_diff", _view_diff)
    for action_id in ("view_changes", "download_file", "download_zip", "download_details"):
        on_click(app, chat, action_id, _download)


async def _view_diff(click: Interaction) -> None:
    changeset, _ = await changeset_of(click, None)
    async with click.chat.db.read() as session:
        diff = (await snapshots.diff(session, changeset.snapshot_id))[: 8 * PREVIEW_CHARACTERS]
    veil = Veil(diff, changeset.snapshot.repeated_secrets, click.chat.services.masker)
    start = veil.over_diff(diff).decode(errors="replace")
    text = b.visible(start.replace("\r\n", "\n"))
    files = [
        b.option(file["path"], f"{changeset.id} {number}")
        for number, file in enumerate(changeset.snapshot.files)
        if file["mode"]
    ]
    blocks = b.actions(
        *([b.select("download_file", "Download a file", files)] if files else []),
        b.button("Download zip", "download_zip", f"{changeset.id} zip"),
        b.button("Full report", "download_details", f"{changeset.id} details"),
    )
    if len(files) > b.MAX_OPTIONS:
        blocks += b.footer(f"The menu lists {b.MAX_OPTIONS} files; the zip has them all.")
    blocks.append(b.rich(b.code(b.cut(text, PREVIEW_CHARACTERS))))
    if len(text) > PREVIEW_CHARACTERS:
        blocks += b.footer("This is only its start. The whole diff is in the thread, above the card.")
    await click.show(b.modal(f"Diff of v{changeset.version}", blocks))


async def _download(click: Interaction) -> None:
    changeset, _ = await changeset_of(click, None)
    what = "changes" if click.action == "view_changes" else click.values[1]
    await click.send_file(CardKind.DOWNLOAD, changeset=changeset.id, what=what)
