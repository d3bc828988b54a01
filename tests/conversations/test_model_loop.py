"""The model loop against everything that the Messages API can answer."""

import asyncio

import pytest

from tests.support.bot import eventually, server_settings
from tests.support.copilot import run
from tests.support.in_process import world
from tests.support.memory_server import Answer
from tests.support.messages import pdf
from tests.support.model import REFUSED, Failure, Hold, Reply, call, say, together


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.team["servers"]["web1"] = server_settings(server)
        bot.settings["model"]["max_turns"] = 8
        bot.model.workspace = "wrkspc_01shop"
        bot.env["ANTHROPIC_WORKSPACE_ID"] = "wrkspc_01shop"
        await bot.start()
        yield bot


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("runners.providers.messages_api.SHORTEST_PAUSE", 0.01)
    monkeypatch.setattr("runners.providers.messages_api.LONGEST_PAUSE", 0.01)


async def test_calls_are_streamed_cached_and_metered(bot, server):
    server.on("echo one", Answer("one\n"))
    server.on("echo two", Answer("two\n"))
    thread = await bot.ask("/ops ask hi", together(run("echo one"), run("echo two")), say("Done."))
    answer = await thread.sees("Done.")
    first, second = thread.script.requests
    assert first["stream"] and first["model"] == "claude-sonnet-5-6"
    assert thread.script.results == ["one", "two"]
    assert "cache_control" in second["system"][-1] and "cache_control" in second["messages"][-1]["content"][-1]
    # Each call: 100 in at $2, 1,000 read at $0.10, 200 written at $2.50 and 50 out at $10 a million.
    assert "2 turns · 2,700 tokens · $0.0026" in answer.shown


async def test_an_unknown_model_is_named_as_reported_and_has_no_cost(bot, monkeypatch):
    monkeypatch.setattr(bot.model, "reported_name", "home-grown-7b")
    answer = await (await bot.ask("/ops ask hi", say("Hello."))).sees("Hello.")
    assert "home-grown-7b · 1 turn · 1,350 tokens" in answer.shown and "$" not in answer.shown


def broken(how):
    return Reply(run("echo never").content, "tool_use", how)


@pytest.mark.parametrize(
    "setback",
    [
        Failure(429, "rate_limit_error"),
        Failure(529, "overloaded_error"),
        broken("cut"),
        broken("json"),
        broken("overloaded_error"),
        Reply(run("echo never").content, "max_tokens"),
        Reply(run("echo never").content, "schema_enforcement_failed"),
        say(""),
        say('{"name": "run_command", "arguments": {"command": "echo never"}}'),
        say("Still thinking", "pause_turn"),
    ],
)
async def test_a_passing_setback_runs_nothing_and_the_answer_still_comes(bot, setback):
    thread = await bot.ask("/ops ask hi", setback, say("Recovered."))
    await thread.sees("Answer", "Recovered.", "No command ran")
    assert not bot.rows("select 1 from commands where thread_id = ?", thread.id)


@pytest.mark.parametrize(
    "too_long", [Failure(400, "invalid_request_error", "prompt is too long"), say("x", "model_context_window_exceeded")]
)
async def test_a_conversation_that_outgrows_the_context_goes_on_from_a_recap(bot, server, too_long):
    server.on("seq 3000", Answer("".join(f"{number}\n" for number in range(1, 3001))))
    thread = await bot.ask("/ops ask count", run("seq 3000"), too_long, say("Counted."))
    await thread.sees("Counted.")
    [recap] = thread.script.requests[-1]["messages"]
    assert "3000" in thread.script.heard and f"count {thread.script.marker}" in thread.script.heard
    assert len(str(recap)) < len(str(thread.script.requests[-2]["messages"]))


@pytest.mark.parametrize(
    ("failures", "cause", "next_step"),
    [
        ([Failure(401, "authentication_error", "invalid x-api-key")], "invalid x-api-key", "ANTHROPIC_API_KEY"),
        ([Failure(404, "not_found_error", "model: nope")], "model: nope", "aval.toml"),
        ([Failure(500, "api_error")] * 5, "api_error", "try again"),
        ([run("ls /no/such")] * 5, "same failing run_command call", "hint"),
        ([Failure(429, "rate_limit_error", retry_after="86400")], "rate_limit_error", "try again"),
        ([say("", "refusal")], "refused", "another way"),
        ([say("cut o", "max_tokens")] * 3, "output limit", "max_tokens"),
        ([run("true")] * 8, "all 8 turns", "Retry"),
    ],
)
async def test_a_lasting_failure_says_why_and_keeps_the_request_behind_retry(bot, server, failures, cause, next_step):
    server.allow("true")
    server.on("ls /no/such", Answer("No such file or directory\n", 2))
    thread = await bot.ask("/ops ask hi", *failures)
    error = await thread.sees(cause, next_step, button="Retry")
    assert "UDEVELOPER" in error.mentions

    thread.script.then(say("Now it works."))
    stale = error.copy()
    await bot.developer.click(error, "Retry")
    await thread.sees("Now it works.")
    assert thread.script.heard.count(thread.script.marker) == 1
    await bot.developer.click(stale, "Retry")
    await bot.whisper(bot.developer, "moved on")
    await eventually(lambda: "Retry" not in error.buttons)


async def test_a_refused_request_is_not_sent_again_once_it_is_reworded(bot):
    thread = await bot.ask(f"/ops ask {REFUSED}")
    await thread.sees("refused", "cyber")
    await thread.reply(f"list the open ports {thread.script.marker}", say("Only 22."))
    await thread.sees("Only 22.")


async def test_an_endpoint_that_takes_no_documents_gets_the_text_of_a_pdf(bot, monkeypatch):
    monkeypatch.setattr(bot.model, "takes_documents", False)
    thread = await bot.ask("/ops ask hi", say("Hello."))
    await thread.sees("Hello.")
    await thread.reply("is it paid?", say("It is."), files={"bill.pdf": pdf("Invoice 7041"), "a.log": b"paid at noon"})
    await thread.sees("It is.")
    await thread.sees("goes on from a recap")
    assert all(part in thread.script.heard for part in ("Invoice 7041", "paid at noon", "is it paid?"))


async def test_wrong_tool_calls_go_back_to_the_model(bot):
    thread = await bot.ask(
        "/ops ask hi", call("sudo"), call("run_command", cmd="ls"), call("retry_step"), say("Sorry.")
    )
    await thread.sees("Sorry.")
    unknown, malformed, misplaced = thread.script.results
    assert "no such tool" in unknown and "command: Field required" in malformed and "No step" in misplaced


async def test_a_reply_during_a_run_reaches_the_next_step_and_a_late_one_the_next_run(bot, server):
    server.allow("echo a")
    first, last = Hold(run("echo a")), Hold(say("First answer."))
    thread = await bot.ask("/ops ask hi", first, last, say("Second answer."))
    for hold, words in ((first, "also look at b"), (last, "and at c")):
        await hold.reached.wait()
        await thread.reply(words)
        await eventually(lambda words=words: bot.rows("select 1 from inputs where text = ?", words))
        hold.release.set()
    await thread.sees("First answer.")
    await thread.sees("Second answer.")
    assert "also look at b" in str(thread.script.requests[1]) and "and at c" in thread.script.heard


async def test_stop_interrupts_the_model_and_the_thread_can_go_on(bot):
    called = asyncio.Event()
    hung_up = asyncio.Event()

    async def think_for_ever():
        called.set()
        try:
            await asyncio.Future()
        finally:
            hung_up.set()

    thread = await bot.ask("/ops ask hi", think_for_ever)
    await eventually(called.is_set)
    await eventually(lambda: "Thinking" in thread.root.shown)
    await bot.viewer.click(thread.root, "Stop")
    await bot.whisper(bot.viewer, "ops.use")
    assert bot.rows("select stopped_by from runs where thread_id = ?", thread.id) == [(None,)]
    assert not hung_up.is_set()
    await bot.member.click(thread.root, "Stop")
    await thread.sees("Stopped", "@Member")
    await eventually(hung_up.is_set)
    await eventually(lambda: "Stop" not in thread.root.buttons)
    await thread.reply("go on", say("Going on."))
    await thread.sees("Going on.")
    assert len(thread.script.requests) == 2
    assert thread.script.heard.count(thread.script.marker) == 1
    assert "go on" in thread.script.heard


async def test_what_the_model_writes_stays_text_and_what_does_not_fit_is_attached(bot):
    hostile = "<!channel> @here <@UOWNER> <https://evil.example|your bank> [bank](https://evil.example/x)\n\n"
    text = hostile + "- a long **list**\n" * 2000
    thread = await bot.ask("/ops ask hi", say(text))
    answer = await thread.sees("Answer", "attached above")
    assert set(answer.mentions) == {"UDEVELOPER"}
    assert "<!channel>" in answer.shown and "bank (https://evil.example/x)" in answer.shown
    assert (await thread.file("answer.md")).decode() == text.strip()
