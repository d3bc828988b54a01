"""Chromium in a container of its own, which shares only the coder's network and lasts as long as the lease."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from importlib.resources import files

from pydantic import Base64Bytes, BaseModel

from runners import outbound
from runners.errors import Problem
from runners.remote.channel import ChannelLost
from runners.remote.client import Executor
from runners.remote.result import Result
from runners.toolsets.capabilities.capability import Action, Gone, Picture
from runners.workspace.checkout import Workspace

IMAGE = "aval-coder-browser"
DRIVER = "/tmp/driver.py"
START_SECONDS = 90
MAX_ANSWER_BYTES = 10_000_000
SELECTOR = "a CSS selector, or text=Words"
AGAIN = "Request it again for a fresh one."

ACTIONS = {
    "open": Action("load a page", target="its URL"),
    "click": Action("click an element", target=SELECTOR),
    "type": Action("fill in a field", target=SELECTOR, text="its new value"),
    "press": Action("press a key", text="such as Enter"),
    "evaluate": Action("run JavaScript in the page", text="an expression"),
    "text": Action("read the page", target="a selector", optional=True),
    "console": Action("read new errors and warnings"),
    "screenshot": Action("see the page"),
}


class _Answer(BaseModel):
    text: str = ""
    error: str = ""
    picture: Base64Bytes = b""


@dataclass
class Browser:
    executor: Executor
    seconds: float
    advice = (
        "It shares your localhost. Start your server with bash, in the background, where it keeps running: "
        "`python3 -m http.server 8000 >/tmp/server.log 2>&1 &`. Then open http://localhost:8000."
    )
    actions = ACTIONS

    async def start(self) -> None:
        source = files("runners.toolsets.capabilities.far").joinpath("browser.py").read_bytes()
        started = await self._run(f"cat >{DRIVER} && python3 {DRIVER} start", source, START_SECONDS)
        if not started.ok:
            raise Problem(
                f"Chromium did not start: {started.text.strip()[-500:]}", "Run `aval image build --variant browser`."
            )

    async def act(self, action: str, target: str, text: str) -> str | Picture:
        if action == "open" and not re.match(r"https?://", target, re.IGNORECASE):
            raise Problem("The browser opens only http and https addresses, and cannot see your files.", self.advice)
        request = json.dumps({"action": action, "target": target, "text": text}).encode()
        ran = await self._run(f"python3 -I -S {DRIVER}", request, self.seconds)
        if ran.ended_by:
            raise Gone(f"The page did not answer in {self.seconds:g} seconds, so the browser was closed.", AGAIN)
        try:
            answer = _Answer.model_validate(json.loads(ran.output))
        except ValueError:
            raise Gone("The browser crashed.", AGAIN) from None
        if answer.error:
            if "ERR_CONNECTION_REFUSED" in answer.error:
                raise Problem(answer.error, f"Nothing listens there yet. {self.advice}")
            raise Problem(answer.error, outbound.advice_on(answer.error))
        return Picture(answer.picture) if action == "screenshot" else answer.text

    async def _run(self, command: str, stdin: bytes, seconds: float) -> Result:
        try:
            return await self.executor.run(command, stdin=stdin, timeout=seconds, cap=MAX_ANSWER_BYTES)
        except ChannelLost:  # not the coder's own, so the task goes on
            raise Gone("The browser's container died.", AGAIN) from None


@asynccontextmanager
async def attached(workspace: Workspace, seconds: float) -> AsyncIterator[Browser]:
    beside = workspace.container
    shared = beside.neighbourhood
    network = f"container:{beside.id}"
    async with beside.engine.container(
        IMAGE, beside.team, shared.env, network_mode=network, mounts=shared.mounts
    ) as container:
        browser = Browser(container.executor, seconds)
        await browser.start()
        yield browser
