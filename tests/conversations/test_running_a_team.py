"""Costs, budgets, history, the audit trail and the home tab, for several teams in one Aval."""

import asyncio

import pytest

from tests.support.bot import ROLES, eventually, server_settings
from tests.support.copilot import plan, run
from tests.support.in_process import world
from tests.support.memory_server import Answer
from tests.support.model import USAGE, Failure, Hold, say

CALL = 1_300_000
"""Nanodollars: 100 tokens in at $2, 50 out at $10, 1,000 read at $0.10 and 200 written at $2.50 a million."""
TEAMS = {
    "shop": {"channels": ["CGENERAL", "CSECRET"]},
    "ledger": {},
    "capped": {"monthly_budget_usd": 0.003},
    "crowded": {"monthly_budget_usd": 0.003},
    "flaky": {"monthly_budget_usd": 0.001},
    "unpriced": {"monthly_budget_usd": 0.002},
    "unset": {},
    "brief": {"run_budget_usd": 0.002},
}


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.slack.add_channel("CSECRET", "secret", private=True)
        for name, more in TEAMS.items():
            bot.slack.add_channel(f"C{name.upper()}", name)
            roles = ROLES if name == "shop" else {"admin": ["UADMIN"], "developer": ["UDEVELOPER"]}
            servers = {"vault" if name == "flaky" else "web": server_settings(server)}
            team = {"channels": [f"C{name.upper()}"], "roles": roles, "servers": servers}
            bot.settings["teams"][name] = team | more
        bot.admin = bot.slack.people["UADMIN"]
        await bot.start()
        yield bot


@pytest.fixture(autouse=True)
def harmless_commands(only_provided_commands, server):
    server.allow("true")
    server.on("echo third", Answer("third\n"))


async def aval(bot, person, words, channel="CGENERAL", containing=""):
    await person.command(f"/aval {words}", channel)
    return await bot.whisper(person, containing)


async def home(person, containing):
    await person.open_home()
    return (await eventually(lambda: person.home and containing in person.home.text and person.home)).text


async def test_costs_are_the_sum_of_what_the_model_reported(bot):
    steps = Failure(529, "overloaded_error"), say("Cut off", breaks="cut"), run("true"), say("Fine.")
    thread = await bot.ask("/ops how is it?", *steps, channel="CLEDGER")
    cut_off = CALL - 49 * 10_000
    await thread.sees("Fine.", "2 turns · 4,001 tokens · $0.0034")
    other = await bot.ask("/ops and now?", say("Still fine."), channel="CLEDGER", by=bot.admin)
    await other.sees("Still fine.")
    assert bot.rows("select sum(nanodollars) from spending where team = 'ledger'") == [(3 * CALL + cut_off,)]

    own = (await aval(bot, bot.developer, "costs", "CLEDGER")).shown
    assert "$0.0034 · 3 calls · 4,001 tokens (300 in, 101 out, 3,000 read from the cache, 600 written to it)" in own
    assert "$0.0047" not in own and "By person" not in own and "█" in own
    everyones = (await aval(bot, bot.admin, "costs", "CLEDGER")).shown
    assert "Team: $0.0047 · 4 calls" in everyones and "$0.0034 · 3 calls" in everyones.partition("By person")[2]


async def test_a_model_without_a_price_shows_tokens_and_no_cost(bot, monkeypatch):
    monkeypatch.setattr(bot.model, "reported_name", "home-made")
    thread = await bot.ask("/ops how is it?", say("Fine."), by=bot.owner)
    assert "$" not in (await thread.sees("Fine.", "1,350 tokens")).shown
    shown = (await aval(bot, bot.owner, "costs")).shown
    assert "You: 1 call · 1,350 tokens · 1 call with no known price" in shown


@pytest.mark.parametrize("model", ["claude-sonnet-5-6", "home-made"])
async def test_a_run_with_no_budget_set_asks_at_the_default_and_needs_no_admin(bot, monkeypatch, model):
    monkeypatch.setattr(bot.model, "reported_name", model)
    monkeypatch.setitem(USAGE, "input_tokens", 7_000_000)
    thread = await bot.ask("/ops look", run("true"), run("true"), say("All seen."), channel="CUNSET")
    card = await thread.sees("$28.00 of $25.00", "Go on allows", "teams.unset.run_budget_usd", button="Go on")
    assert len(thread.script.requests) == 2 and ("model.prices" in card.shown) == (model == "home-made")
    await bot.developer.click(card, "Go on")
    await thread.sees("All seen.")


async def test_a_model_without_a_price_is_held_to_the_months_budget_and_gets_no_cost(bot, monkeypatch):
    monkeypatch.setattr(bot.model, "reported_name", "home-made")
    thread = await bot.ask("/ops look", run("true"), run("true"), say("Too late."), channel="CUNPRICED")
    await thread.sees("$0.0026 of $0.0020", "unpriced tokens", "monthly_budget_usd", button="Extend budget")
    assert bot.rows("select calls, nanodollars from spending where team = 'unpriced'") == [(2, 0)]


async def test_a_team_is_warned_then_stopped_and_an_admin_extends_its_budget(bot):
    thread = await bot.ask("/ops look", run("true"), run("true"), run("echo third"), channel="CCAPPED")
    await thread.sees("is 86% spent: $0.0026 of $0.0030", bot.admin.name)
    card = await thread.sees("Budget spent", "$0.0039 of $0.0030", button="Extend budget")
    refused = await bot.ask("/ops more", channel="CCAPPED")
    await refused.sees("Budget spent", button="Retry")
    assert not refused.script.requests
    assert "budget is spent" in (await aval(bot, bot.admin, "status", "CCAPPED")).shown

    await bot.developer.click(card, "Extend budget")
    await bot.whisper(bot.developer, "needs the role admin or owner")
    await bot.admin.click(card, "Extend budget")
    [label] = [block["label"]["text"] for block in (await bot.admin.modal()).blocks if block["type"] == "input"]
    for wrong in ("lots", "-1", "0", "NaN", "2,50", "1e9"):
        assert "not an amount" in (await bot.admin.submit({label: wrong}))[label]
    thread.script.then(say("All seen."))
    assert not await bot.admin.submit({label: "$2.50"})
    await thread.sees("All seen.")
    assert "third" in thread.script.results[-1]
    assert bot.rows("select distinct requested_by from runs where thread_id = ?", thread.id) == [("UDEVELOPER",)]
    assert "$0.0052 of $2.50" in (await aval(bot, bot.developer, "costs", "CCAPPED")).shown
    assert "budget.extended web: team_budget · $2.50" in (await aval(bot, bot.admin, "audit budget", "CCAPPED")).shown


async def test_many_runs_at_once_overrun_a_budget_by_one_call_at_most(bot):
    holds = [Hold(say("Done.")) for _ in range(6)]
    threads = await asyncio.gather(*(bot.ask("/ops look", hold, channel="CCROWDED") for hold in holds))
    await eventually(lambda: sum("nearly spent" in thread.root.shown for thread in threads) == 5)
    for hold in holds:
        hold.release.set()
    await eventually(lambda: all("Stop" not in thread.root.buttons for thread in threads))
    assert sum(len(thread.script.requests) for thread in threads) == 3
    assert sum("budget is spent" in thread.root.shown for thread in threads) == 3


async def test_retry_does_not_refill_a_runs_budget(bot):
    thread = await bot.ask("/ops look", run("true"), run("true"), channel="CBRIEF")
    first = await thread.sees("This run's budget is spent: $0.0026 of $0.0020", button="Retry")
    await bot.developer.click(first, "Retry")
    await eventually(lambda: not first.buttons or first.buttons == ["Show 2 commands"])
    second = await thread.sees("$0.0026 of $0.0020", button="Extend budget")
    thread.script.then(run("true"))
    await bot.admin.click(second, "Extend budget")
    assert not await bot.admin.submit({"US dollars to add to this run's budget": "0.001"})
    await thread.sees("This run's budget is spent: $0.0039 of $0.0030")
    await thread.reply("stop")
    await thread.sees("no longer listed as waiting")
    assert "Nothing is waiting" in (await aval(bot, bot.admin, "status", "CBRIEF")).shown


async def test_retries_count_one_by_one_and_an_admin_can_extend_what_stopped_in_a_direct_message(bot, monkeypatch):
    cut_off = say("Cut off", breaks="cut")
    thread = await bot.ask("/ops vault look", cut_off, cut_off, say("Whole."), channel=bot.developer.dm)
    await thread.sees("Budget spent", "$0.0016 of $0.0010")
    assert thread.script.marker not in await home(bot.admin, "In a private conversation")
    monkeypatch.setattr(bot.model, "reported_name", "gateway/sonnet")
    await bot.admin.click(bot.admin.home, "Extend budget: vault")
    assert not await bot.admin.submit({"US dollars to add to the team's budget for this month": "5"})
    await thread.sees("Whole.")
    await thread.sees("gateway/sonnet answered, and has no known price")


async def test_history_is_newest_first_and_keeps_private_words_private(bot):
    secret = await bot.ask("/ops about the merger", say("No."), channel="CSECRET")
    direct = await bot.ask("/ops about my salary", say("No."), channel=bot.member.dm, by=bot.member)
    threads = [await bot.ask(f"/ops number {n} <!channel>", say("Yes.")) for n in range(8)]
    for thread in (secret, direct, *threads):
        await thread.sees("Answer")

    page = await aval(bot, bot.viewer, "history WEB")
    assert page.shown.index("number 7") < page.shown.index("number 0") and "Answered" in page.shown
    assert f"/archives/CGENERAL/p{threads[7].root.ts.replace('.', '')}" in str(page.to_json())
    await bot.viewer.command("/aval history")
    page = await bot.slack.wait_for(lambda m: m.visible_to == bot.viewer.id and "Older" in m.buttons)
    await bot.viewer.click(page, "Older")
    older = (await bot.whisper(bot.viewer, "In a private conversation")).shown
    assert "number" not in older and "merger" not in older and "salary" not in older
    assert "number" not in (await aval(bot, bot.viewer, "history", "CBRIEF")).shown
    guest = bot.slack.add_person("UGUEST", "Guest", guest=True)
    assert "number" not in (await aval(bot, guest, "history", "CSECRET")).shown
    await aval(bot, bot.viewer, "history wbe", containing="It has: web.")
    await aval(bot, bot.viewer, "histroy", containing="Did you mean /aval history?")
    await aval(bot, bot.developer, "history", bot.developer.dm, containing="Say which team")


async def test_the_home_tab_shows_each_person_their_part(bot):
    held = Hold(say("Done."))
    await bot.ask("/ops take your time", held, by=bot.owner)
    planned = await bot.ask("/ops tidy up", plan("touch /tmp/x"))
    await planned.sees("Plan", button="Approve plan")
    await held.reached.wait()

    shown = await home(bot.member, "Team shop")
    waiting, running = shown.split("Conversations")[0].split("Running")
    assert "tidy up" in waiting and "take your time" in running
    assert "Pools" not in shown and "By person" not in shown and "Team ledger" not in shown
    owners = await home(bot.owner, "Pools")
    assert "The team’s last 14 days" in owners and "█" in owners
    await home(bot.viewer, "none of Aval's teams")
    await home(bot.outsider, "none of Aval's teams")

    held.release.set()
    await bot.member.click(await planned.sees("Plan", button="Reject"), "Reject")
    await eventually(lambda: not bot.rows("select 1 from runs where state = 'running'"))
    await bot.member.click(bot.member.home, "Refresh")
    await eventually(lambda: "Nothing is waiting for you" in bot.member.home.text)


async def test_the_audit_trail_is_for_admins_and_holds_refusals(bot):
    await aval(bot, bot.developer, "audit", containing="needs the role admin or owner")
    assert "access.refused" in (await aval(bot, bot.owner, "audit refusals")).shown
    assert "no such entry" in (await aval(bot, bot.owner, "audit abandons")).shown
    await (await bot.ask("/ops ask look", run("true"), say("Fine."), channel="CLEDGER")).sees("Fine.")
    assert "command.done web: exit 0 · true" in (await aval(bot, bot.admin, "audit commands", "CLEDGER")).shown
    await aval(bot, bot.owner, "audit everything", containing="takes approvals, abandons")
    await aval(bot, bot.developer, "audit ledger", bot.developer.dm, containing="needs the role admin")
    assert "/aval audit" in (await aval(bot, bot.admin, "audit refusals", "CLEDGER")).shown
    await aval(bot, bot.owner, "audit", "CLEDGER", containing="yours is viewer")
