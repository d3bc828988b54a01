"""Attention requests: the Answer button of a question. A reply in the thread does the same."""

from slack_bolt.async_app import AsyncApp
from sqlalchemy.ext.asyncio import AsyncSession

from handlers.cards import blocks as b
from handlers.cards.markdown import markdown
from handlers.chat import Chat
from handlers.interactions import Interaction, on_click, on_submit
from runners.errors import Problem
from storage import inbox, outbox, runs, threads
from storage.models import Input, Run, Thread
from storage.outbox import CardKind


def register(app: AsyncApp, chat: Chat) -> None:
    on_click(app, chat, "answer", _ask)
    on_submit(app, chat, "answer", _answer)


async def _ask(click: Interaction) -> None:
    run, _ = await _question(click)
    async with click.chat.db.read() as session:
        await _require_open(session, run)
    blocks = [markdown(run.text, 6000), b.text_box("answer", "Your answer")]
    await click.show(b.modal("Answer", blocks, "answer", "Send", run.id))


async def _answer(submit: Interaction) -> None:
    run, thread = await _question(submit)
    if not (text := submit.entered("answer").strip()):
        raise Problem("The answer is empty.")
    async with submit.chat.db.write() as session:
        if await inbox.claim(session, submit.body["view"]["id"]):
            await _require_open(session, run)
            outbox.post(session, thread.id, CardKind.ANSWER, by=submit.user, text=text)
            await threads.say(session, thread, Input(author=submit.user, text=text))


async def _question(interaction: Interaction) -> tuple[Run, Thread]:
    run = await interaction.chat.db.get(Run, interaction.values[0])
    return run, await interaction.enter_to_work(run.thread_id)


async def _require_open(session: AsyncSession, run: Run) -> None:
    if not await runs.is_latest(session, run):
        raise Problem("The thread has moved on since that question.", "To add something, reply there.")
