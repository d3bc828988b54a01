"""`aval try` as a newcomer meets it: in Chromium, from a suggested request to Approve."""

import asyncio
import os
import re
import shutil
import subprocess
import sys

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.model import KEY, ScriptedModel, call, propose

pytestmark = [pytest.mark.docker, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")]


@pytest.fixture
async def playground():
    async with ScriptedModel() as model:
        env = os.environ | {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "bot", "try", env=env, stdout=subprocess.PIPE
        )
        try:
            yield model, (await process.stdout.readuntil(b"Ctrl-C")).decode()
        finally:
            process.terminate()
            await process.wait()


async def become(page, name):
    await page.get_by_role("button", name="Switch person").click()
    await page.get_by_role("menuitemradio", name=name).click()


async def test_from_a_request_to_approve(playground):
    model, greeting = playground
    origin = re.search(r"\S+/shop\.git", greeting)[0]
    script = model.script(
        call("edit_file", path="shop/cart.py", old="price + quantity", new="price * quantity"), propose()
    )
    script.marker = "shop/cart.py"

    def branches():
        return subprocess.check_output(["git", "-C", origin, "branch", "--list", "aval/*"], text=True).split()

    async with async_playwright() as playwright:
        page = await (await playwright.chromium.launch(executable_path=shutil.which("chromium"))).new_page()
        page.set_default_timeout(90_000)
        await page.goto(re.search(r"http://127\S+", greeting)[0])
        await page.get_by_role("button", name="/coder fix").click()
        await page.keyboard.press("Enter")
        thread = page.get_by_role("complementary", name="Thread")
        await expect(thread).to_contain_text("Tested", timeout=90_000)
        await expect(thread).to_contain_text("price * quantity")

        await become(page, "Member")
        await thread.get_by_role("button", name="Approve").click()
        await expect(thread).to_contain_text("ai.commit", timeout=30_000)
        assert not branches()

        await become(page, "Developer")
        await thread.get_by_role("button", name="Approve").click()
        await expect(thread).to_contain_text("Committed v1", timeout=30_000)
    [branch] = branches()
    assert b"price * quantity" in subprocess.check_output(["git", "-C", origin, "show", f"{branch}:shop/cart.py"])
