"""What holds over both of Slack's transports."""

import aiohttp
import pytest

from tests.support.bot import server_settings
from tests.support.in_process import world
from tests.support.model import say


@pytest.fixture(scope="module", params=["socket", "http"])
async def running_bot(request, tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot"), request.param) as bot:
        bot.team["servers"]["web1"] = server_settings(server)
        await bot.start()
        yield bot


async def test_everything_slack_sends_twice_happens_once(bot):
    bot.slack.duplicate = True
    thread = await bot.ask("/ops ask hello", say("First."))
    await thread.sees("First.")
    await thread.reply("@Aval and again", say("Second."))
    await thread.sees("Second.")
    assert len(thread.script.requests) == 2 and thread.script.heard.count("and again") == 1
    assert len(bot.rows("select 1 from threads where request like ?", f"%{thread.script.marker}")) == 1


async def test_health_and_metrics_are_served_and_unsigned_requests_are_not(bot):
    async with aiohttp.ClientSession(f"http://127.0.0.1:{bot.port}") as http:
        assert (await (await http.get("/healthz")).json())["ok"]
        assert 'aval_runs{state="running"}' in await (await http.get("/metrics")).text()
        unsigned = await http.post("/slack/events", data={"command": "/ops", "text": "ask hi", "user_id": "UOWNER"})
        assert unsigned.status == (401 if bot.transport == "http" else 404)
