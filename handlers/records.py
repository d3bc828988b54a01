"""Show commands: what a plan or a run did on a server, with the output."""

from collections.abc import Sequence

from slack_bolt.async_app import AsyncApp

from handlers import downloads
from handlers.cards import blocks as b
from handlers.cards.changes import shown
from handlers.cards.commands import alike, outcome_of, transcript_of
from handlers.chat import Chat
from handlers.interactions import Interaction, on_click
from runners.teams.access import Denied
from runners.wording import first_few
from storage import commands
from storage.models import Command, Json, Plan, Run
from storage.outbox import CardKind

MODAL_ROOM, MAX_BLOCKS = 9000, 75


def register(app: AsyncApp, chat: Chat) -> None:
    on_click(app, chat, "plan_record", _show_plan_record)
    on_click(app, chat, "run_record", _show_run_record)
    on_click(app, chat, "download_record", _download_record)


async def _show_plan_record(click: Interaction) -> None:
    plan = await click.chat.db.get(Plan, click.values[0])
    await click.enter(plan.thread_id, None)
    async with click.chat.db.read() as session:
        record = await commands.of_steps(session, plan.steps)
    blocks, room = [], _room(len(record) + len(plan.steps))
    reached = list(dict.fromkeys(command.server for command in reversed(record)))  # first where a rollout stopped
    for step in (step for server in reached or plan.servers[:1] for step in plan.steps_on(server)):
        own = [command for command in record if command.step_id == step.id]
        where = f"{step.server} · " if len(plan.servers) > 1 else ""
        title = b.paragraph(b.span(f"{where}{step.number}. {b.cut(step.title, 80)} · {step.state}", bold=True))
        unrun = [] if own else [b.code(b.cut(shown(step.command, step.edit), room))]
        blocks += [b.rich(title, *unrun), *_record(own, room)]
    await _show(click, blocks, f"plan {plan.id}")


async def _show_run_record(click: Interaction) -> None:
    run = await click.chat.db.get(Run, click.values[0])
    thread = await click.enter(run.thread_id, None)
    async with click.chat.db.read() as session:
        record = [command for command in await commands.of_run(session, run.id) if not command.step_id]
    await _show(click, _record(record, _room(len(alike(record))), len(thread.servers) > 1), f"run {run.id}")


async def _download_record(click: Interaction) -> None:
    kind, key = click.values
    subject: Plan | Run = await click.chat.db.get(Plan, key) if kind == "plan" else await click.chat.db.get(Run, key)
    await click.enter(subject.thread_id, None)
    card_kind = CardKind.PLAN if kind == "plan" else CardKind.RESULT
    await click.send_file(CardKind.RECORD, (card_kind, key), **{kind: key})
    async with click.chat.db.read() as session:
        if isinstance(subject, Plan):
            record = await commands.of_steps(session, subject.steps)
        else:
            record = await commands.of_run(session, subject.id)
    if not any(command.kept for command in record):
        return
    try:
        await downloads.ask_for(click, record, (card_kind, key))
    except Denied as denied:
        cause = f"The file is on its way, without the middle of long outputs. That is on the server. {denied.cause}"
        raise Denied(cause, denied.next_step) from None


def _room(count: int) -> int:
    return max(150, min(2000, MODAL_ROOM // max(1, count)))


def _record(record: Sequence[Command], room: int, with_servers: bool = False) -> list[Json]:
    return [
        block
        for each, servers in alike(record)
        for block in (
            b.rich(b.code(transcript_of(each, room, 40))),
            *b.footer(first_few(servers) if with_servers else "", outcome_of(each)),
        )
    ]


async def _show(click: Interaction, blocks: list[Json], download: str) -> None:
    more = b.footer("There is more in the download." if len(blocks) > MAX_BLOCKS else "")
    button = b.actions(b.button("Download in full", "download_record", download))
    await click.show(b.modal("Commands", [*button, *blocks[:MAX_BLOCKS], *more]))
