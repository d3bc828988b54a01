"""The Run log modal. Its last page follows a run that is still going."""

import asyncio
import contextlib
from dataclasses import dataclass

from slack_bolt.async_app import AsyncApp
from sqlalchemy.ext.asyncio import AsyncSession

from handlers.cards import blocks as b
from handlers.cards import run_log as log
from handlers.cards.run_log import LAST
from handlers.chat import Chat
from handlers.interactions import Interaction, on_click
from handlers.slack_client import SLACK_ERRORS
from runners.config.settings import Permission
from runners.errors import Problem
from runners.teams import access
from storage import entries, threads
from storage.models import LIVE, Json, Run, Thread
from storage.outbox import CardKind

FOLLOW_SECONDS, FOLLOW_TIMES = 3, 200


@dataclass(frozen=True)
class Page:
    view: Json
    is_following: bool


def register(app: AsyncApp, chat: Chat) -> None:
    for action_id in ("run_log", "run_log_of", "run_log_first", "run_log_older", "run_log_newer", "run_log_last"):
        on_click(app, chat, action_id, _show)
    on_click(app, chat, "download_run_log", _download)


async def _show(click: Interaction) -> None:
    run_id, number = click.values[0], int(click.values[1]) if click.values[1:] else LAST
    thread = await click.enter((await click.chat.db.get(Run, run_id)).thread_id, None)
    page = await _page(click, thread, run_id, number)
    shown = await click.show(page.view)
    if page.is_following:
        click.chat.later(_follow(click, thread, run_id, page, shown))


async def _follow(click: Interaction, thread: Thread, run_id: str, page: Page, shown: Json) -> None:
    """Slack refuses the update, which ends this, once the person has closed the modal or turned the page."""
    with contextlib.suppress(Problem, *SLACK_ERRORS):
        for _ in range(FOLLOW_TIMES):
            await asyncio.sleep(FOLLOW_SECONDS)
            before, page = page, await _page(click, thread, run_id, LAST)
            if page != before:
                updated = await click.chat.client.views_update(view_id=shown["id"], hash=shown["hash"], view=page.view)
                shown = updated["view"]
            if not page.is_following:
                return


async def _page(click: Interaction, thread: Thread, run_id: str, number: int) -> Page:
    async with click.chat.db.read() as session:
        run = await session.get_one(Run, run_id)
        told = await entries.of_run(session, run)
        is_private = await _holds_live_data(click, session, thread, run)
        facts, others = await log.facts(session, thread, run), await entries.runs_with_any(session, thread.id)
    text, count = await log.page(run, told, number)
    last = count - 1
    number = last if number == LAST else min(number, last)
    is_following = run.state in LIVE and number == last
    turns = [("First", "first", 0), ("Older", "older", number - 1)] if number else []
    turns += [("Newer", "newer", number + 1)] if number < last else []
    turns += [("Latest", "last", LAST)] if number < last or run.state in LIVE else []
    controls = [b.button(label, f"run_log_{name}", f"{run.id} {to}") for label, name, to in turns]
    if any(other.id != run.id for other in others):
        choices = [
            b.option(f"Run {n} · {each.created_at:%d %b %H:%M} UTC", each.id) for n, each in enumerate(others, 1)
        ]
        controls.insert(0, b.select("run_log_of", "Another run", choices[-b.MAX_OPTIONS :], run.id))
    if told and not is_private:
        controls.append(b.button("Download", "download_run_log", run.id))
    blocks = [
        *b.footer(facts),
        *b.actions(*controls),
        b.rich(b.code(click.chat.services.masker.mask(text, source_code=True))),
        *b.footer(
            f"Page {number + 1} of {count}",
            run.progress if is_following else "",
            "It holds live data, so it cannot be posted to the thread" if is_private else "",
        ),
    ]
    return Page(b.modal("Run log", blocks), is_following)


async def _holds_live_data(click: Interaction, session: AsyncSession, thread: Thread, run: Run) -> bool:
    """Raises Denied if it does and the person may not see that. Ask after reading the entries, never before."""
    if not await threads.holds_live_data(session, run.id):
        return False
    try:
        access.require_in(click.chat.settings, thread, click.person, Permission.AI_DIAGNOSTICS)
    except access.Denied as denied:
        raise access.Denied(f"This log holds data from a live environment. {denied.cause}", denied.next_step) from None
    return True


async def _download(click: Interaction) -> None:
    run = await click.chat.db.get(Run, click.values[0])
    thread = await click.enter(run.thread_id, None)
    async with click.chat.db.read() as session:
        newest = await entries.newest(session, thread.id)
        if await _holds_live_data(click, session, thread, run):
            raise Problem("This log holds data from a live environment, and everybody in the thread would see it.")
    await click.send_file(CardKind.RUN_LOG, run=run.id, until=newest.id if newest else 0)
