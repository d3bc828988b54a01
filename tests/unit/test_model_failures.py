"""The loop and the strict model in one process: what each failure of the API, or of the model's sense, leads to."""

import asyncio
import contextlib
from unittest.mock import AsyncMock

import pytest
from sqlalchemy import select

from runners.active import ActiveRun, Stopped
from runners.agent.inputs import image_block
from runners.agent.loop import converse
from runners.agent.tools import ToolResult
from runners.coding.tools import Bash
from runners.config.settings import Settings
from runners.errors import Problem
from runners.providers.messages_api import MessagesApi
from storage import runs, threads
from storage.models import Card, Entry, Input, Kind, Person, RunState, Thread
from tests.support.bot import eventually
from tests.support.model import (
    KEY,
    MONTHLY_CAP,
    NO_CREDIT,
    NO_WORKSPACE,
    REFUSED,
    Failure,
    ScriptedModel,
    call,
    say,
    together,
)
from tests.support.services import services_for

OVERLOADED = Failure(529, "overloaded_error", retry_after=None)


class Agent:
    """Its one tool repeats the command, which fails if it starts with `fail`."""

    system = "Help."
    tools = (Bash,)

    def __init__(self, marker):
        self.marker = marker

    async def briefing(self):
        return self.marker

    async def use(self, call, key, words):
        images = (image_block("image/png", b"torn"),) if call.command == "screenshot" else ()
        return ToolResult(call.command, is_error=call.command.startswith("fail"), images=images)


class Talk:
    def __init__(self, services, endpoint, thread):
        self.services, self.endpoint, self.thread = services, endpoint, thread
        self.script = endpoint.script()

    async def say(self, text, *steps):
        """One run, and its answer. Without words, it is a Retry."""
        self.script.then(*steps)
        async with self.services.db.write() as session:
            if text:
                await threads.say(session, self.thread, Input(author="U1", text=text))
            else:
                await runs.retry(session, await runs.latest(session, self.thread.id), "U1")
            run = await runs.latest(session, self.thread.id)
            run.state = RunState.RUNNING
        self.active = ActiveRun(self.services, run, self.thread)
        state = RunState.FAILED
        try:
            ending = await converse(self.active, Agent(self.script.marker))
            state = RunState.DONE
            return ending.text
        finally:
            async with self.services.db.write() as session:
                (await runs.get(session, run.id)).state = state

    async def fails(self, text, *steps):
        with pytest.raises(Problem) as failure:
            await self.say(text, *steps)
        return str(failure.value)

    async def conversations(self):
        async with self.services.db.read() as session:
            return len((await session.scalars(select(Entry.id).where(Entry.role == "opening"))).all())

    async def notices(self):
        async with self.services.db.read() as session:
            return [card.details["text"] for card in await session.scalars(select(Card).where(Card.kind == "notice"))]


@pytest.fixture
async def talk(db, no_jobs):
    thread = Thread(team="shop", kind=Kind.CODER, target="web", mode="fix", channel="C1", started_by="U1", request="x")
    async with db.write() as session:
        session.add(Person(id="U1", name="Owner", email="", outsider=False, groups=[]))
        await session.flush()
        session.add(thread)
    async with contextlib.AsyncExitStack() as stack:
        endpoint = await stack.enter_async_context(ScriptedModel())
        settings = Settings.model_validate({"model": {"base_url": endpoint.url}, "teams": {"shop": {}}})
        model = MessagesApi(settings.model, {"ANTHROPIC_API_KEY": KEY})
        stack.push_async_callback(model.close)
        yield Talk(services_for(settings, db, model=model), endpoint, thread)


@pytest.fixture
def pauses(monkeypatch):
    """Pauses between attempts take no time, and the model's clock moves on by each."""
    taken = []

    class Clock:
        async def sleep(seconds):
            if seconds:
                taken.append(seconds)

        def monotonic():
            return 1 + sum(taken)

    monkeypatch.setattr("runners.providers.messages_api.asyncio", Clock)
    monkeypatch.setattr("runners.providers.messages_api.time", Clock)
    return taken


def bash(command):
    return call("bash", command=command)


async def test_thinking_that_is_bound_to_another_conversation_leads_to_a_recap(talk):
    await talk.say("count the notes", bash("wc notes"), say("Three."))
    talk.endpoint.account = "second"
    assert await talk.say("and the lines?", say("Nine.")) == "Nine."
    assert all(part in talk.script.heard for part in ("count the notes", "wc notes", "Three.", "and the lines?"))
    assert await talk.say("thanks", say("Welcome.")) == "Welcome."
    assert await talk.conversations() == 2


@pytest.mark.parametrize("context", [64_000, 7000])
async def test_a_conversation_is_shortened_as_often_and_as_far_as_the_endpoint_needs(talk, context):
    talk.endpoint.context = context
    steps = [bash(f"{number} " + "x" * (context // 10)) for number in range(14)]
    assert await talk.say("build it", *steps, say("Built.")) == "Built."
    assert "build it" in talk.script.heard and await talk.conversations() > 2
    assert len(await talk.notices()) == 1


@pytest.mark.parametrize(
    "rejection",
    [
        Failure(400, "BadRequestError", "Die Eingabe ist zu lang"),
        Failure(413, "request_too_large"),
        Failure(422, "validation_error", "Not a valid input: 'show the credit balance'"),
        Failure(403, "blocked_by_a_firewall"),
        say("x", breaks="exceed_context_size_error"),
    ],
)
async def test_a_rejection_in_any_words_leads_to_a_recap(talk, rejection):
    assert await talk.say("build it", bash("make"), rejection, say("Built.")) == "Built."
    assert len(talk.script.requests[-1]["messages"]) == 1
    assert ["recap" in notice for notice in await talk.notices()] == [True]


async def test_a_recap_keeps_what_aval_said_in_this_turn(talk):
    async def note(text):
        async with talk.services.db.write() as session:
            threads.note(session, talk.thread.id, text)

    await note("An old note.")
    await talk.say("build it", say("Built."))
    await note("Abandoned. Reason: use tabs")
    await talk.say("again", *[bash(letter * 900) for letter in "abcd"], Failure(413, "too_large"), say("Built."))
    assert "use tabs" in talk.script.heard and "An old note." not in talk.script.heard


@pytest.mark.parametrize("refusals", [0, 1, 2])
async def test_no_recap_holds_live_data(talk, monkeypatch, refusals):
    monkeypatch.setattr(Agent, "use", AsyncMock(return_value=ToolResult("Ada owes 7041", live=True)))
    await talk.say("who owes?", bash("query"), say("Ada does."))
    for _ in range(refusals):
        await talk.fails(REFUSED)
    talk.endpoint.account = "second"
    await talk.say("go on", say("Going on."))
    assert "query" in talk.script.heard and "Ada" not in talk.script.heard


async def test_an_image_that_the_endpoint_cannot_read_is_left_out(talk):
    assert await talk.say("look", bash("screenshot"), say("I saw nothing.")) == "I saw nothing."


async def test_half_a_character_in_a_result_is_sent_as_a_question_mark(talk, monkeypatch):
    monkeypatch.setattr(Agent, "use", AsyncMock(return_value=ToolResult("caf\udce9")))
    assert await talk.say("look", bash("ls"), say("Odd name.")) == "Odd name."
    assert talk.script.results == ["caf?"]


@pytest.mark.parametrize("status", [429, 500])
async def test_a_passing_failure_is_retried_whatever_it_mentions(talk, pauses, status):
    failure = Failure(status, "api_error", "The image service says: prompt is too long")
    assert await talk.say("build it", bash("make"), failure, say("Built.")) == "Built."
    assert talk.script.requests[-1] == talk.script.requests[-2]


async def test_a_500_that_outlasts_a_retry_leads_to_a_recap(talk, pauses):
    lasting = [Failure(500, "server_error", "image input is not supported")] * 5
    assert "try again" in await talk.fails("build it", bash("make"), *lasting)
    assert await talk.conversations() == 1
    assert await talk.say("", *lasting, say("Built.")) == "Built."
    assert await talk.conversations() == 2


@pytest.mark.parametrize(
    ("failure", "advice", "calls"),
    [
        (NO_CREDIT, "no credit left", 1),
        (MONTHLY_CAP, "spend limit", 1),
        (Failure(400, "invalid_request_error", "You have reached your specified API usage limits."), "spend limit", 1),
        (NO_WORKSPACE, "ANTHROPIC_WORKSPACE_ID", 1),
        (Failure(400, "invalid_request_error", "Kein Guthaben"), "Kein Guthaben", 2),
    ],
)
async def test_a_spent_account_is_named_at_once_and_costs_no_history(talk, pauses, failure, advice, calls):
    await talk.say("build it", bash("make"), say("Built."))
    talk.endpoint.failing = failure
    assert advice in await talk.fails("and test it")
    assert pauses == [] and len(talk.endpoint.refused) == calls
    talk.endpoint.failing = None
    assert await talk.say("", say("Tested.")) == "Tested."
    assert await talk.conversations() == 1 and await talk.notices() == []


async def test_a_key_for_several_workspaces_names_the_variable(talk):
    talk.endpoint.workspace = "wrkspc_01shop"
    assert "ANTHROPIC_WORKSPACE_ID" in await talk.fails("hi")
    with pytest.raises(Problem, match="not the id of a workspace"):
        MessagesApi(talk.services.settings.model, {"ANTHROPIC_WORKSPACE_ID": "“wrkspc_01shop”"})


async def test_overload_is_waited_out_for_minutes_and_announced_once(talk, pauses):
    talk.endpoint.failing = OVERLOADED
    assert "overloaded_error" in await talk.fails("hi")
    assert 240 < sum(pauses) <= 300
    assert ["keeps trying" in notice for notice in await talk.notices()] == [True]
    talk.endpoint.failing = None
    assert await talk.say("", *[OVERLOADED] * 8, say("Hello.")) == "Hello."


async def test_the_wait_can_be_stopped(talk):
    turn = asyncio.create_task(talk.say("hi", Failure(529, "overloaded_error", retry_after="200")))
    await eventually(lambda: talk.script.requests and "trying again" in talk.active.progress)
    talk.active.stop.set()
    with pytest.raises(Stopped):
        await turn


async def test_a_rewording_goes_without_the_refused_words_and_with_all_before_them(talk):
    await talk.say("count the notes", say("Three."))
    assert "cyber" in await talk.fails(REFUSED)
    assert "cyber" in await talk.fails("")
    assert await talk.say("list the ports", say("Only 22.")) == "Only 22."
    assert "count the notes" in talk.script.heard
    talk.endpoint.account = "second"
    assert await talk.say("thanks", say("Welcome.")) == "Welcome."  # a later recap leaves them out too


async def test_retrying_a_refused_request_costs_no_earlier_instruction(talk):
    await talk.say("never touch the database", say("Noted."))
    for words in (REFUSED, "", ""):
        await talk.fails(words)
    await talk.say("list the ports", say("Only 22."))
    assert "never touch the database" in talk.script.heard and "Noted." in talk.script.heard


async def test_people_are_told_before_all_that_they_said_is_left_out(talk):
    await talk.say("never touch the database", say("Noted."))
    told = [await talk.fails(f"{REFUSED} {number}") for number in range(3)]
    assert ["Everything" in each for each in told] == [False, False, True]
    await talk.say("list the ports", say("Only 22."))
    assert "never touch the database" not in talk.script.heard


async def test_a_refused_result_is_left_out_and_the_request_is_kept(talk):
    await talk.fails("read the files", bash("cat first"), bash(REFUSED))
    assert await talk.say("skip that one", say("Skipped.")) == "Skipped."
    assert all(part in talk.script.heard for part in ("read the files", "cat first", "skip that one"))


async def test_a_repeated_failure_is_warned_of_at_three_and_stopped_at_five(talk):
    assert "same failing `bash` call" in await talk.fails("go", *[bash("fail")] * 5)
    assert ["same call" in result for result in talk.script.results] == [False, False, True, True]
    assert await talk.say("", bash("fail"), say("I give up.")) == "I give up."


@pytest.mark.parametrize(
    "circle", [[bash("fail a"), bash("fail b")], [bash("ls"), bash("fail")], [call("no_such_tool")], [call("bash")]]
)
async def test_other_circles_are_stopped_too(talk, circle):
    assert "same failing" in await talk.fails("go", *circle * 6)


async def test_tests_may_fail_after_each_edit_and_many_times_in_one_reply(talk):
    steps = [step for number in range(7) for step in (bash(f"edit {number}"), bash("fail"))]
    assert await talk.say("go", *steps, together(*[bash("fail x")] * 6), say("Done.")) == "Done."
    assert "same call" not in talk.script.heard


def giving(monkeypatch, outputs):
    """Each command prints the next of its outputs."""
    remaining = {command: iter(texts) for command, texts in outputs.items()}

    async def use(self, call, key, words):
        return ToolResult(next(remaining[call.command]), has_failed="fail" in call.command)

    monkeypatch.setattr(Agent, "use", use)


CLOCK = [f"Thu Dec 31 08:00:{second:02} UTC 2026, pid {4100 + second}, 0.{second}s" for second in range(30)]
NEWS = [f"now at {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]


@pytest.mark.parametrize("outputs", [{"fail": CLOCK}, {"fail": ["no"] * 9, "date": CLOCK}])
async def test_the_passing_of_time_is_no_progress(talk, monkeypatch, outputs):
    giving(monkeypatch, outputs)
    assert "`bash` call 5 times" in await talk.fails("go", *[*map(bash, outputs)] * 7)


@pytest.mark.parametrize(
    "outputs",
    [
        {"sleep 10; fail": CLOCK},
        {"fail": CLOCK, "sleep 10": [""] * 30},
        {"fail": NEWS},
        {"fail": CLOCK, "tail log": NEWS},
        {"fail": [f"{done}% copied" for done in range(30)]},
    ],
)
async def test_waiting_for_something_may_go_on_for_longer_but_not_for_ever(talk, monkeypatch, outputs):
    giving(monkeypatch, outputs)
    assert "`bash` call 20 times" in await talk.fails("go", *[*map(bash, outputs)] * 22)
    assert talk.script.heard.count("same call") in (2, 3)
