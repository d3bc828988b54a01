"""The Web API refuses what Slack refuses."""

import aiohttp
import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from bot.playground.slack.blocks import accept_view
from bot.playground.slack.errors import Violation
from bot.playground.slack.markup import mark_up
from tests.playground.kit import actions, button, field, menu, modal, mrkdwn, plain, rich, section


@pytest.mark.parametrize(
    ("blocks", "error"),
    [
        ([section("")], "invalid_blocks"),
        ([section("x" * 3001)], "invalid_blocks"),
        ([section("x")] * 51, "invalid_blocks"),
        ([section("x", block_id="a")] * 2, "invalid_blocks"),
        ([section("x", accessory=None)], "invalid_blocks"),
        ([section("x", colour="red")], "invalid_blocks"),
        ([actions()], "invalid_blocks"),
        ([actions(button("Go"), button("Go"))], "invalid_blocks"),
        ([actions(button("x" * 76))], "invalid_blocks"),
        ([actions(menu("static_select", "more", *map(str, range(101))))], "invalid_blocks"),
        ([rich({"type": "text", "text": ""})], "invalid_blocks"),
        ([section("x" * 3000)] * 5, "msg_blocks_too_long"),
    ],
)
async def test_bad_blocks_are_rejected(slack, client, blocks, error):
    with pytest.raises(SlackApiError):
        await client.chat_postMessage(channel="COPS", text="x", blocks=blocks)
    assert [call.error for call in slack.rejected] == [error]
    assert not slack.messages


@pytest.mark.parametrize(
    ("most", "view_with"),
    [
        (24, lambda text: modal() | {"submit": plain(text)}),
        (24, lambda text: modal() | {"close": plain(text)}),
        (30, lambda text: confirming(confirm=plain(text))),
        (30, lambda text: confirming(deny=plain(text))),
        (75, lambda text: modal(actions(button(text)))),
        (75, lambda text: modal(actions(menu("static_select", "a", text)))),
        (100, lambda text: confirming(title=plain(text))),
        (150, lambda text: modal({"type": "header", "text": plain(text)})),
        (150, lambda text: modal(actions(menu("static_select", "a", "A", placeholder=plain(text))))),
        (150, lambda text: modal(field("A", {"type": "plain_text_input", "placeholder": plain(text)}))),
        (300, lambda text: confirming(text=mrkdwn(text))),
        (2000, lambda text: modal(field("A") | {"label": plain(text)})),
    ],
)
def test_each_text_has_its_limit(most, view_with):
    accept_view(view_with("x" * most), "modal")
    with pytest.raises(Violation, match=f"the limit is {most}$"):
        accept_view(view_with("x" * (most + 1)), "modal")


def confirming(**texts):
    usual = dict.fromkeys(("title", "text", "confirm", "deny"), plain("Sure"))
    return modal(actions(button("Go", confirm=usual | texts)))


async def test_a_modals_title_is_short(slack, client, dev):
    with pytest.raises(SlackApiError, match="the limit is 24"):
        await client.views_open(trigger_id=slack.handles.trigger_id(dev), view=modal(title="x" * 25))


async def test_channels_that_cannot_be_written(slack, client):
    slack.add_channel("CPUBLIC", "public", member=False)
    slack.add_channel("CSECRET", "secret", member=False, private=True)
    slack.channels["COPS"].archived = True
    for channel, error in {"CPUBLIC": "not_in_channel", "CSECRET": "channel_not_found", "COPS": "is_archived"}.items():
        with pytest.raises(SlackApiError, match=error):
            await client.chat_postMessage(channel=channel, text="x")
    assert not slack.rejected


async def test_updates(slack, client):
    ts = (await client.chat_postMessage(channel="COPS", text="x"))["ts"]
    with pytest.raises(SlackApiError, match="msg_too_long"):
        await client.chat_update(channel="COPS", ts=ts, text="x" * 4001)
    slack.delete(slack.messages[0])
    with pytest.raises(SlackApiError, match="message_not_found"):
        await client.chat_update(channel="COPS", ts=ts, text="y")


async def test_tokens_and_scopes(slack, client):
    assert "chat:write" in (await client.auth_test()).headers["x-oauth-scopes"]
    with pytest.raises(SlackApiError, match="invalid_auth"):
        await AsyncWebClient("xoxb-wrong", base_url=slack.api_url).auth_test()
    slack.manifest.scopes.remove("users:read")
    with pytest.raises(SlackApiError, match="missing_scope"):
        await client.users_info(user="UOWNER")


async def test_people_and_groups(slack, client):
    slack.groups["S0DEVS"] = ["UMEMBER"]
    assert (await client.usergroups_users_list(usergroup="S0DEVS"))["users"] == ["UMEMBER"]
    assert (await client.users_lookupByEmail(email="owner@example.com"))["user"]["id"] == "UOWNER"
    assert (await client.users_info(user="UOUTSIDER"))["user"]["team_id"] != slack.team_id
    assert [channel["name"] for channel in (await client.users_conversations())["channels"]] == ["general", "ops"]


async def test_replies_are_paged_and_metadata_must_be_asked_for(slack, client):
    metadata = {"event_type": "card", "event_payload": {"id": 1}}
    ts = (await client.chat_postMessage(channel="COPS", text="0", metadata=metadata))["ts"]
    for number in "123":
        await client.chat_postMessage(channel="COPS", thread_ts=ts, text=number)
    await client.chat_postEphemeral(channel="COPS", user="UOWNER", thread_ts=ts, text="hidden")
    await client.chat_update(channel="COPS", ts=ts, text="root")
    pages = [page["messages"] async for page in await client.conversations_replies(channel="COPS", ts=ts, limit=3)]
    assert [[message["text"] for message in page] for page in pages] == [["root", "1", "2"], ["3"]]
    assert "metadata" not in pages[0][0]
    [root] = (await client.conversations_history(channel="COPS", include_all_metadata=True))["messages"]
    assert (root["metadata"], root["reply_count"]) == (metadata, 3)


async def test_an_ephemeral_message_is_not_shown_in_a_thread_without_replies(slack, client):
    ts = (await client.chat_postMessage(channel="COPS", text="root"))["ts"]
    await client.chat_postEphemeral(channel="COPS", user="UOWNER", thread_ts=ts, text="lost")
    assert [message.text for message in slack.messages] == ["root"]


async def test_a_snippet_is_shared_into_a_thread_and_downloads_need_the_token(slack, client):
    ts = (await client.chat_postMessage(channel="COPS", text="root"))["ts"]
    await client.files_upload_v2(
        channel="COPS", thread_ts=ts, filename="a.diff", title="Diff", content="+é", snippet_type="diff"
    )
    [file] = (await slack.wait_for("Diff", thread=slack.messages[0])).files
    url = (await client.files_info(file=file.id))["file"]["url_private"]
    async with aiohttp.request("GET", url, headers={"Authorization": f"Bearer {slack.bot_token}"}) as response:
        assert await response.read() == file.content == "+é".encode()
    async with aiohttp.request("GET", url) as response:
        assert "Sign in" in await response.text()


async def test_too_many_posts_to_one_channel_are_throttled(slack, client):
    slack.speed = 0.001
    with pytest.raises(SlackApiError) as caught:
        for _ in range(20):
            await client.chat_postMessage(channel="COPS", text="x")
    assert caught.value.response.status_code == 429
    assert int(caught.value.response.headers["Retry-After"]) > 0
    await client.chat_postMessage(channel="CGENERAL", text="x")


@pytest.mark.parametrize("error", ["ratelimited", "internal_error", 500])
@pytest.mark.parametrize("after_effect", [False, True])
async def test_faults(slack, client, error, after_effect):
    slack.fail("chat.postMessage", error=error, after_effect=after_effect)
    with pytest.raises(SlackApiError):
        await client.chat_postMessage(channel="COPS", text="x")
    await client.chat_postMessage(channel="COPS", text="x")
    assert len(slack.messages) == 1 + after_effect


@pytest.mark.parametrize(
    ("block", "mentions"),
    [
        (section("<@UOWNER> <!here>"), ["UOWNER", "channel"]),
        (section("@channel"), ["channel"]),
        (section("&lt;@UOWNER&gt;"), []),
        (rich({"type": "text", "text": "<!channel> @here"}), []),
        (rich({"type": "user", "user_id": "UADMIN"}), ["UADMIN"]),
    ],
)
async def test_who_is_pinged(slack, client, block, mentions):
    await client.chat_postMessage(channel="COPS", text="x", blocks=[block])
    assert slack.messages[0].mentions == mentions


@pytest.mark.parametrize(
    ("typed", "marked"),
    [
        ("see https://example.com/?a=1&b=2.", "see <https://example.com/?a=1&amp;b=2>."),
        ("ping web1.example.com", "ping <http://web1.example.com|web1.example.com>"),
        ("mail a@example.com", "mail <mailto:a@example.com|a@example.com>"),
        ("src/app.py a.txt @nobody", "src/app.py a.txt @nobody"),
        ("<!channel>", "&lt;!channel&gt;"),
    ],
)
def test_typed_text_is_marked_up(typed, marked):
    assert mark_up(typed, {}) == marked
