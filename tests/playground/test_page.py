"""The chat page, in Chromium, against a small Bolt app."""

import base64
import shutil

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from bot.playground.page import add_page
from tests.playground.conftest import bolt
from tests.playground.kit import actions, button, field, menu, offer_form, plain, rich, section
from tests.support.slack import Slack

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
DIFF = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,30 +1,30 @@\n-old\n" + " same\n" * 29 + "+newest\n"

expect.set_options(timeout=20_000)


@pytest.fixture
async def served():
    slack = Slack(speed=1000)
    link = add_page(slack, [("Fix a bug", "/coder fix the total")])
    async with slack:
        yield slack, link()


@pytest.fixture
def slack(served):
    return served[0]


@pytest.fixture
async def app(slack):
    async with bolt(slack) as app:

        @app.event("message")
        @app.event("app_mention")
        async def ignore():
            pass

        yield app


@pytest.fixture(scope="module")
async def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
async def page(browser, served, app):
    problems = []
    async with await browser.new_context() as context:
        page = await context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        await page.goto(served[1])
        yield page
    assert not problems and not served[0].rejected


def composer(page):
    return page.get_by_role("textbox", name="Message #general")


async def become(page, name):
    await page.get_by_role("button", name="Switch person").click()
    await page.get_by_role("menuitemradio", name=name).click()


async def test_only_the_holder_of_the_link_gets_in(served):
    slack, link = served
    hello = {"do": "send", "channel": "COPS", "text": "hello"}
    slack.ack_seconds = 0
    async with aiohttp.ClientSession(slack.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:

        async def status(method, path, **headers):
            async with browser.request(method, path, headers=headers, json=hello) as response:
                return response.status

        for path in ("/", "/?token=wrong", "/?token=é", "/static/app.js", "/page/files/F1", "/page/live?person=UOWNER"):
            assert await status("GET", path) == 403
        async with browser.get(link) as response:
            assert (response.status, response.url.query_string) == (200, "")
            assert "HttpOnly" in response.history[0].headers["Set-Cookie"]
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert await status("GET", "/", Host=f"elsewhere.example:{slack.port}") == 403
        assert await status("POST", "/page/do?person=UOWNER") == 403
        assert await status("POST", "/page/do?person=UOWNER", Origin="http://elsewhere.example") == 403
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await browser.ws_connect("/page/live?person=UOWNER", origin="http://elsewhere.example")
        assert not slack.messages
        assert await status("POST", "/page/do?person=UOWNER", Origin=slack.url) == 200


async def test_from_a_suggestion_to_an_approval(page, app):
    confirm = {"title": plain("Sure?"), "text": plain("It commits."), "confirm": plain("Yes"), "deny": plain("No")}

    @app.command("/coder")
    async def start(ack, command, client):
        await ack()
        place = {"channel": command["channel_id"]}
        place["thread_ts"] = (await client.chat_postMessage(**place, text=command["text"]))["ts"]
        await client.files_upload_v2(**place, filename="change.diff", content=DIFF, snippet_type="diff")
        await client.chat_postMessage(**place, text="Card", blocks=[actions(button("Approve", confirm=confirm))])

    @app.action("approve")
    async def approve(ack, body, respond):
        await ack()
        await respond(f"Approved by <@{body['user']['id']}>", replace_original=True)

    await page.get_by_role("button", name="Fix a bug").click()
    await page.keyboard.press("Enter")
    thread = page.get_by_role("complementary", name="Thread")
    await thread.get_by_role("button", name="Show all 35 lines").click()
    await expect(thread.get_by_text("+newest")).to_be_visible()
    await expect(page.get_by_role("button", name="2 replies")).to_be_visible()
    await become(page, "Admin")
    for answer in ("No", "Yes"):
        await thread.get_by_role("button", name="Approve").click()
        await page.get_by_role("alertdialog").get_by_role("button", name=answer).click()
    await expect(thread).to_contain_text("Approved by @Admin")


async def test_a_modal_keeps_typed_text_through_an_update_and_shows_errors(page, slack, app):
    inputs = [field("Request"), field("Project", menu("static_select", "project", "Web", "Api"), dispatch_action=True)]
    offer_form(app, inputs)

    @app.view("form")
    async def submitted(ack, view, say):
        request = view["state"]["values"]["request"]["text"]["value"]
        if request == "short":
            await ack(response_action="errors", errors={"request": "Say more."})
        else:
            await ack()
            await say(request, channel="CGENERAL")

    await composer(page).fill("/co")
    await expect(page.get_by_role("option", name="/coder")).to_be_visible()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    dialog = page.get_by_role("dialog", name="Form")
    await dialog.get_by_role("textbox", name="Request").fill("short")
    await dialog.get_by_role("combobox", name="Project").select_option(label="Api")
    await expect(dialog).to_contain_text("Ready")
    await dialog.get_by_role("button", name="Go").click()
    await expect(dialog.get_by_role("alert")).to_have_text("Say more.")
    await dialog.get_by_role("textbox", name="Request").fill("a longer request")
    await page.keyboard.press("Enter")
    await slack.wait_for("a longer request")
    await expect(dialog).to_be_hidden()


async def test_updates_leave_typing_scrolling_and_menus_alone(page, slack, client):
    for number in range(30):
        slack.post("CGENERAL", "UOWNER", text=f"Line {number}")
    ts = (await client.chat_postMessage(channel="CGENERAL", text="x", blocks=[section("Step one")]))["ts"]
    await composer(page).fill("half a thought")
    await page.get_by_role("button", name="Things to try").click()
    await client.chat_update(channel="CGENERAL", ts=ts, text="x", blocks=[section("Step two")])
    await expect(page.get_by_text("Step two")).to_be_in_viewport()
    await expect(page.get_by_role("menuitem", name="Fix a bug")).to_be_focused()
    await page.keyboard.press("Escape")

    await page.get_by_text("Line 0").scroll_into_view_if_needed()
    slack.post("CGENERAL", "UOWNER", text="The newest")
    await expect(page.get_by_text("The newest")).to_be_attached()
    await expect(page.get_by_text("Line 0")).to_be_in_viewport()
    await page.get_by_role("button", name="Latest").click()
    await expect(page.get_by_text("The newest")).to_be_in_viewport()
    await page.reload()
    await expect(composer(page)).to_have_value("half a thought")


async def test_the_page_catches_up_after_losing_its_connection(page, slack):
    await composer(page).fill("half a thought")
    await slack.app.shutdown()
    await expect(page.get_by_role("status")).to_contain_text("Reconnecting")
    slack.post("CGENERAL", "UOWNER", text="Meanwhile")
    await expect(page.get_by_text("Meanwhile")).to_be_visible()
    await expect(composer(page)).to_have_value("half a thought")


async def test_ephemeral_messages_belong_to_one_person(page, client):
    await client.chat_postEphemeral(channel="CGENERAL", user="UDEVELOPER", text="Psst")
    await expect(page.get_by_role("article")).to_contain_text("Only visible to you")
    await become(page, "Viewer")
    await expect(page.get_by_role("article")).to_have_count(0)


async def test_a_refused_message_returns_to_the_composer(page):
    await composer(page).fill("/nonsense please")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("/nonsense is not a command")
    await expect(composer(page)).to_have_value("/nonsense please")


async def test_attachments_reach_the_app_and_are_shown(page, slack):
    await page.locator("input[type=file]").set_input_files(
        {"name": "dot.png", "mimeType": "image/png", "buffer": PIXEL}
    )
    await page.get_by_role("button", name="Send").click()
    assert (await slack.wait_for("dot.png")).files[0].content == PIXEL
    await expect(page.get_by_role("img", name="dot.png")).to_have_js_property("naturalWidth", 1)


async def test_text_stays_text(page, client):
    markup = "<img src=x> <b>bold</b>"
    blocks = [rich({"type": "text", "text": markup}), section("<javascript:void(0)|click> *a_b_c* `*x*` &lt;i&gt;")]
    await client.chat_postMessage(channel="CGENERAL", text="x", blocks=blocks)
    message = page.get_by_role("article")
    await expect(message).to_contain_text(f"{markup}click a_b_c *x* <i>")
    await expect(message.get_by_role("link")).to_have_count(0)


async def test_a_permalink_opens_its_thread(page, slack, client):
    ts = (await client.chat_postMessage(channel="COPS", text="Earlier work"))["ts"]
    link = f"{slack.url}/archives/COPS/p{ts.replace('.', '')}"
    await client.chat_postMessage(channel="CGENERAL", text=f"<{link}|Latest conversation>")
    await page.get_by_role("link", name="Latest conversation").click()
    await expect(page.get_by_role("complementary", name="Thread")).to_contain_text("Earlier work")


async def test_the_home_tab_appears_when_the_manifest_has_one(page, slack, app):
    @app.event("app_home_opened")
    async def publish(event, client):
        await client.views_publish(user_id=event["user"], view={"type": "home", "blocks": [section("Nothing waits")]})

    slack.manifest.has_home = True
    slack.manifest.events.add("app_home_opened")
    await page.reload()
    await page.get_by_role("button", name="Home").click()
    await expect(page.get_by_role("main")).to_contain_text("Nothing waits")
