"""The parts that `/aval` and the home tab are made of. Each shows one team to one person."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy.ext.asyncio import AsyncSession

from handlers.cards import blocks as b
from handlers.cards.status import status_of
from handlers.chat import Chat
from handlers.requests import NOUNS
from runners.errors import Problem
from runners.teams import access, budgets
from runners.teams.budgets import dollars
from storage import audit, costs, lists, pools, runs
from storage.costs import Total
from storage.models import AuditEntry, Json, Kind, Person, Thread, now

LISTED, PEOPLE, ENTRIES, CHART_DAYS, BAR = 8, 15, 12, 14, 20
ICONS = {Kind.CODER: "🛠️", Kind.OPS: "🖥️"}
EXTENDABLE = 2
MAX_INSTRUCTORS = 5
TELLING = ("command", "commands", "attempt", "reason", "remark", "tool", "what", "commit", "after", "amount")


@dataclass(frozen=True)
class Panels:
    chat: Chat
    session: AsyncSession
    team: str
    person: Person
    channel: str = ""
    """Where it was asked for, if not on the home tab."""

    @property
    def is_admin(self) -> bool:
        return access.is_admin(self.chat.settings.team(self.team), self.person)

    async def waiting(self) -> list[Json]:
        mine = [each for each in await lists.waiting(self.session, self.team) if await self._is_mine(each)]
        threads = list(dict.fromkeys(each.thread for each in mine))
        blocks = await self._listed("Waiting for you", threads, "Nothing is waiting for you.")
        if not self.is_admin:
            return blocks
        budget = await budgets.of_month(self.session, self.chat.settings, self.team)
        if budget and (warning := budget.warning_after(budget.used)):
            blocks.append(b.section(warning))
        # Its card may be in a direct message or a private channel, where an admin cannot press it.
        for each in [each for each in mine if each.what == "budget"][:EXTENDABLE]:
            label = b.cut(f"Extend budget: {each.thread.target}", 75)
            blocks += b.actions(b.button(label, "extend_budget", each.run.id))
        return blocks

    async def running(self) -> list[Json]:
        threads = [thread for thread in await lists.live(self.session, self.team) if await self._is_open(thread)]
        return await self._listed("Running", threads, "Nothing is running.")

    async def history(self, about: tuple[Kind, str] | None = None, before: datetime | None = None) -> list[Json]:
        threads = await lists.history(self.session, self.team, self.person.id, LISTED + 1, about, before)
        shown = [thread for thread in threads[:LISTED] if await self._is_open(thread)]
        title = f"Conversations about {NOUNS[about[0]]} {about[1]}" if about else "Conversations"
        blocks = await self._listed(title, shown, "There are none to show.")
        if self.channel and len(threads) > LISTED:
            value = " ".join([self.team, threads[LISTED - 1].created_at.isoformat(), *(about or ())])
            blocks += b.actions(b.button("Older", "older_history", value))
        return blocks

    async def pools(self) -> list[Json]:
        if not self.is_admin:
            return []
        most = self.chat.settings.coders.max_containers
        rows = []
        for pool in await pools.overview(self.session, [self.team]):
            counts = f"{pool.running} of {most} running · {pool.waiting} waiting · {pool.idle} idle"
            rows.append([b.span(pool.name, code=True), b.span(f"  {counts}")])
        return _panel("Pools", rows[:LISTED], "No container is running.", len(rows) - LISTED)

    async def costs(self) -> list[Json]:
        month = costs.this_month()
        people = await costs.by_person(self.session, self.team, month)
        rows = [[b.span("You: ", bold=True), b.span(_in_full(people.get(self.person.id, Total())))]]
        if self.is_admin:
            rows.append(
                [b.span("Team: ", bold=True), b.span(_in_full(await costs.total(self.session, self.team, month)))]
            )
        if budget := await budgets.of_month(self.session, self.chat.settings, self.team):
            rows.append([b.span("Team budget: ", bold=True), b.span(f"{budget} spent")])
        blocks = _panel(f"Costs in {month:%B %Y} (UTC)", rows)
        if self.is_admin and people:
            ranked = sorted(people.items(), key=lambda pair: (pair[1].nanodollars, pair[1].tokens), reverse=True)
            rows = [[_who(who), b.span(f"  {_in_short(total)}")] for who, total in ranked[:PEOPLE]]
            blocks += _panel("By person", rows, more=len(ranked) - PEOPLE)
        return blocks

    async def chart(self) -> list[Json]:
        """Bars of text: a picture would need a public address, or a file that others could open."""
        days = [now().date() - timedelta(days=back) for back in reversed(range(CHART_DAYS))]
        totals = await costs.by_day(self.session, self.team, days[0], None if self.is_admin else self.person.id)
        title = f"{'The team’s' if self.is_admin else 'Your'} last {CHART_DAYS} days"
        if not (totals := {day: total for day, total in totals.items() if total.calls}):
            return _panel(title, [], "Nothing was spent.")
        is_priced = any(total.nanodollars for total in totals.values())
        amounts = {day: total.nanodollars if is_priced else total.tokens for day, total in totals.items()}
        highest, lines = max(*amounts.values(), 1), []
        for day in days[days.index(min(totals)) :]:
            amount = amounts.get(day, 0)
            label = "" if not amount else dollars(amount) if is_priced else b.counted(amount, "token")
            lines.append(f"{day:%b %d} ▏{'█' * -(-amount * BAR // highest)} {label}".rstrip())
        return [b.rich(b.paragraph(b.span(title, bold=True)), b.code("\n".join(lines)))]

    async def audit(self, action: str, before: int | None = None) -> list[Json]:
        access.require_admin(self.chat.settings.team(self.team), self.person, "The audit trail")
        found = await audit.newest(self.session, self.team, action, ENTRIES + 1, before)
        blocks = _panel("Audit trail (UTC)", [self._entry(each) for each in found[:ENTRIES]], "There is no such entry.")
        if len(found) > ENTRIES:
            blocks += b.actions(b.button("Older", "older_audit", f"{self.team} {found[ENTRIES - 1].id} {action}"))
        return blocks

    async def _is_mine(self, waiting: lists.Waiting) -> bool:
        settings, thread = self.chat.settings, waiting.thread
        if waiting.what == "budget" and self.is_admin:
            return True
        if waiting.what in ("question", "budget"):
            return waiting.run.requested_by == self.person.id
        try:
            await access.require_approver(self.session, settings, thread, self.person)
            if waiting.what == "destructive approval":
                server = settings.server(thread.team, thread.target)
                access.require_destructive(settings.team(thread.team), server, self.person)
        except Problem:
            return False
        return await self._is_open(thread)

    async def _is_open(self, thread: Thread) -> bool:
        if self._is_at_hand(thread):
            return True
        return not thread.channel.startswith("D") and not await self.chat.directory.is_guest(self.person.id)

    def _is_at_hand(self, thread: Thread) -> bool:
        return thread.started_by == self.person.id or thread.channel == self.channel

    async def _listed(self, title: str, threads: Sequence[Thread], if_none: str) -> list[Json]:
        rows = [row for thread in threads[:LISTED] for row in await self._thread(thread)]
        return _panel(title, rows, if_none, len(threads) - LISTED)

    async def _thread(self, thread: Thread) -> list[list[Json]]:
        run = await runs.latest(self.session, thread.id)
        assert run
        request, status = "In a private conversation", ""
        if self._is_at_hand(thread) or await self.chat.directory.is_public(thread.channel):
            request = b.cut(" ".join(self.chat.services.masker.mask(thread.request).split()), 70)
            status = await status_of(self.session, thread, run, with_reason=True)
            status = b.cut(" ".join(status.replace("`", "").split()), 90) + " · "
        link = self.chat.link_to(thread)
        # Aval's own words are the link, so that a request cannot pass for another address.
        when = f"{thread.created_at:%b %d %H:%M} UTC"
        opener = {"type": "link", "url": link, "text": when} if link else b.span(when)
        return [
            [b.span(f"{ICONS[thread.kind]} "), b.span(thread.target, code=True), b.span(f" {request}")],
            [b.span(f"      {status}"), _who(thread.started_by), b.span(" · "), opener],
        ]

    def _entry(self, entry: AuditEntry) -> list[Json]:
        details = entry.details
        told = [details[key] for key in TELLING if details.get(key)]
        said = " · ".join(each if isinstance(each, str) else "; ".join(each) for each in told)
        if details.get("exit_status") is not None:
            said = f"exit {details['exit_status']} · {said}"
        said = b.visible(b.cut(" ".join(self.chat.services.masker.mask(said).split()), 160))
        about = " ".join(filter(None, [details.get("target"), details.get("version") and f"v{details['version']}"]))
        rest = f" {about}{': ' if about and said else ''}{b.cut(said, 200)}"
        others = [who for who in details.get("instructed_by") or () if who != entry.actor]
        return [
            b.span(f"#{entry.id} {entry.at:%b %d %H:%M} "),
            _who(entry.actor),
            b.span(" "),
            b.span(entry.action, code=True),
            # In a refusal the backticks are Aval's. In a command they are part of what ran.
            *(b.with_code(rest) if entry.action == "access.refused" else [b.span(rest)]),
            *(part for who in others[:MAX_INSTRUCTORS] for part in (b.span(" · instructed by "), _who(who))),
        ]


def _panel(title: str, rows: list[list[Json]], if_none: str = "", more: int = 0) -> list[Json]:
    rows = rows or [[b.span(if_none, italic=True)]]
    rest = [[b.span(f"And {more:,} more", italic=True)]] if more > 0 else []
    return [b.rich(b.lines([[b.span(title, bold=True)], *rows, *rest]))]


def _who(user: str) -> Json:
    return {"type": "user", "user_id": user}


def _in_short(total: Total) -> str:
    """A model without a known price adds tokens, and no invented cost."""
    parts = [b.counted(total.calls, "call"), b.counted(total.tokens, "token")]
    if total.calls > total.unpriced_calls or not total.calls:
        parts.insert(0, dollars(total.nanodollars))
    if total.unpriced_calls:
        parts.append(f"{b.counted(total.unpriced_calls, 'call')} with no known price")
    return " · ".join(parts)


def _in_full(total: Total) -> str:
    if not total.calls:
        return "nothing yet"
    cache = f"{total.cache_read_tokens:,} read from the cache, {total.cache_write_tokens:,} written to it"
    return f"{_in_short(total)} ({total.input_tokens:,} in, {total.output_tokens:,} out, {cache})"
