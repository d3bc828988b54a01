"""What people do reaches real Bolt, over both transports."""

import asyncio

import pytest
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from bot.playground.slack import Impossible, Slack
from tests.playground.conftest import bolt
from tests.playground.kit import actions, button, field, menu, modal, offer_form


@pytest.fixture
def events(app):
    queue = asyncio.Queue()

    @app.event("message")
    @app.event("app_mention")
    async def note(body):
        queue.put_nowait(body)

    return queue


async def test_a_mention_arrives_twice_and_marked_up(slack, dev, events):
    message = await dev.say("@Aval fix setup.py && <b> in #ops")
    bodies = [await events.get(), await events.get()]
    assert {body["event"]["type"] for body in bodies} == {"message", "app_mention"}
    assert bodies[0]["event_id"] != bodies[1]["event_id"]
    assert bodies[0]["event"]["text"] == "<@UAVAL> fix <http://setup.py|setup.py> &amp;&amp; &lt;b&gt; in <#COPS|ops>"
    assert message.shown == "@Aval fix setup.py && <b> in #ops"


async def test_an_edited_mention_is_a_mention_again(dev, events):
    message = await dev.say("hello")
    await events.get()
    await dev.edit(message, "@Aval hello")
    by_type = {body["event"]["type"]: body["event"] for body in [await events.get(), await events.get()]}
    assert by_type["message"]["previous_message"]["text"] == "hello"
    assert by_type["app_mention"]["edited"] and by_type["app_mention"]["ts"] == message.ts


async def test_only_subscribed_events_from_joined_channels_arrive(slack, dev, events):
    slack.add_channel("CELSE", "else", member=False)
    slack.manifest.events.remove("message.channels")
    await dev.say("@Aval unheard", channel="CELSE")
    await dev.say("unheard")
    await dev.say("@Aval heard", channel=dev.dm)
    assert (await events.get())["event"]["channel_type"] == "im"
    assert events.empty()


async def test_duplicates_keep_their_event_id(slack, dev, events):
    slack.duplicate = True
    await dev.say("hello")
    assert (await events.get())["event_id"] == (await events.get())["event_id"]


async def test_the_bots_own_messages_are_echoed(app, client):
    seen = asyncio.Queue()

    async def spy(request):
        seen.put_nowait(request.body["event"])
        return await dispatch(request)

    dispatch, app.async_dispatch = app.async_dispatch, spy
    await client.chat_postMessage(channel="COPS", text="hello")
    assert (await seen.get())["bot_id"] == "BAVAL"


async def test_an_event_that_is_not_acknowledged_is_retried(slack, dev, app):
    slack.ack_seconds = 0.3
    retried = asyncio.Event()

    async def second_time(request):
        return request.headers.get("x-slack-retry-num", ["0"])[0] != "0"

    @app.event("message", matchers=[second_time])
    async def note():
        retried.set()

    await dev.say("hello")
    await retried.wait()
    assert slack.missed_acks[0]["event"]["text"] == "hello"


async def test_a_commands_ack_is_shown_to_the_caller_alone(slack, dev, app):
    @app.command("/aval")
    async def answer(ack, command):
        await ack(f"You said {command['text']}")

    await dev.command("/aval a < b")
    assert [(message.shown, message.visible_to) for message in slack.messages] == [("You said a < b", dev.id)]
    with pytest.raises(Impossible):
        await dev.command("/unknown")
    with pytest.raises(Impossible):
        await slack.people["UOUTSIDER"].command("/aval help")


async def test_a_response_url_replaces_an_ephemeral_message_five_times(slack, dev, app, client):
    statuses = asyncio.Queue()

    @app.action("count")
    async def count(ack, respond):
        await ack()
        statuses.put_nowait([(await respond(f"Use {n}", replace_original=True)).status_code for n in range(1, 7)])

    await client.chat_postEphemeral(channel="COPS", user=dev.id, text="x", blocks=[actions(button("Count"))])
    message = await slack.wait_for("Count")
    with pytest.raises(Impossible):
        await slack.people["UADMIN"].click(message, "Count")
    await dev.click(message, "Count")
    assert await statuses.get() == [200] * 5 + [404]
    assert (message.shown, message.buttons) == ("Use 5", [])
    assert [call.error for call in slack.rejected] == ["used_url"]


async def test_a_stale_copy_can_still_be_clicked(slack, dev, app, client):
    values = asyncio.Queue()

    @app.action("approve")
    @app.action("mode")
    async def note(ack, action):
        await ack()
        values.put_nowait(action.get("value") or action["selected_option"]["value"])

    row = actions(button("Approve", value="7"), menu("static_select", "mode", "Auto"))
    posted = await client.chat_postMessage(channel="COPS", text="Card", blocks=[row])
    card = slack.messages[0]
    stale = card.copy()
    await client.chat_update(channel="COPS", ts=posted["ts"], text="Done")
    with pytest.raises(Impossible):
        await dev.click(card, "Approve")
    await dev.click(stale, "Approve")
    await dev.choose(stale, "Auto")
    assert [await values.get() for _ in range(2)] == ["7", "auto"]


async def test_a_modal_is_updated_refused_and_submitted(slack, dev, app):
    inputs = [field("Project", menu("static_select", "project", "Web", "Api"), dispatch_action=True), field("Request")]
    offer_form(app, inputs)

    @app.view("form")
    async def submitted(ack, view, client):
        values = view["state"]["values"]
        if values["request"]["text"]["value"] == "no":
            await ack(response_action="errors", errors={"request": "Say more."})
            return
        await ack()
        await client.chat_postMessage(channel="COPS", text=values["project"]["project"]["selected_option"]["value"])

    await dev.command("/coder")
    await dev.choose(await dev.modal(), "Api")
    assert (await dev.modal("Ready")).title == "Form"
    assert await dev.submit({}) == {"Request": "Please complete this required field."}
    assert await dev.submit({"Request": "no"}) == {"Request": "Say more."}
    assert await dev.submit({"Request": "yes"}) == {}
    await slack.wait_for("api")
    assert not dev.form and not slack.rejected


async def test_a_trigger_works_once_and_not_for_long(slack, dev, client):
    trigger = slack.handles.trigger_id(dev)
    await client.views_open(trigger_id=trigger, view=modal())
    with pytest.raises(SlackApiError, match="exchanged_trigger_id"):
        await client.views_open(trigger_id=trigger, view=modal())
    slack.trigger_seconds = 0
    with pytest.raises(SlackApiError, match="expired_trigger_id"):
        await client.views_open(trigger_id=slack.handles.trigger_id(dev), view=modal())


async def test_the_app_comes_back_after_its_socket_is_dropped(slack, dev):
    async with bolt(slack) as app:

        @app.command("/aval")
        async def answer(ack):
            await ack("Here")

        await slack.drop_sockets()
        await slack.connected()
        await dev.command("/aval")
        await slack.wait_for("Here")


async def test_a_command_to_an_absent_app_says_so(slack, dev):
    slack.ack_seconds = 0
    await dev.command("/aval help")
    with pytest.raises(TimeoutError, match="did not respond"):
        await slack.wait_for("Help", timeout=0)


async def test_an_ack_updates_or_closes_a_modal_and_any_other_is_refused(slack, dev, app, client):
    answers = [{"response_action": "update", "view": modal(title="Second")}, {"response_action": "clear"}, {}]

    @app.view("form")
    async def submitted(ack):
        await ack(**answers.pop(0))

    await client.views_open(trigger_id=slack.handles.trigger_id(dev), view=modal())
    await dev.submit()
    assert dev.form.title == "Second"
    await dev.submit()
    assert dev.form and [call.error for call in slack.rejected] == ["invalid_response_action"]
    await dev.submit()
    assert not dev.form


async def test_another_apps_alert_arrives_with_its_attachments(slack, events):
    alert = await slack.post_as_bot("COPS", "", attachments=[{"title": "Disk", "text": "97% full"}])
    event = (await events.get())["event"]
    assert (event["subtype"], event["attachments"][0]["title"]) == ("bot_message", "Disk")
    assert alert.shown == "Disk\n97% full"


async def test_the_server_as_shipped_carries_a_message_and_the_file_that_answers_it():
    async with Slack() as slack:
        app = AsyncApp(client=AsyncWebClient(slack.bot_token, base_url=slack.api_url))

        @app.event("message")
        async def answer(event, client):
            await client.files_upload_v2(channel=event["channel"], filename="echo.txt", content=event["text"])

        slack.ack_seconds = 30
        handler = AsyncSocketModeHandler(app, slack.app_token, ping_interval=0.2)
        await handler.connect_async()
        try:
            with pytest.raises(Impossible, match="nothing to send"):
                await slack.people["UDEVELOPER"].say(" ", "COPS", None, {})
            await slack.people["UDEVELOPER"].say("a < b", "COPS", None, {})
            [shared] = await slack.until(lambda: slack.messages[1:], 30)
        finally:
            await handler.close_async()
    assert shared.files[0].content == b"a &lt; b"
