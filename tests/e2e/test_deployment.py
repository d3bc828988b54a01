"""The playground's workflow, from a request to a real deployment, with crashes on the way."""

import signal
import subprocess

import pytest

from bot.playground.samples import create_repository, make_deployable, sample_server
from tests.support.bot import eventually, server_settings, world
from tests.support.model import call, propose, say
from tests.support.workflows import SHIP, start

pytestmark = pytest.mark.docker

FIX_CART = call("edit_file", path="shop/cart.py", old="price + quantity", new="price * quantity"), propose()
FIX_SHIPPING = call("edit_file", path="shop/shipping.py", old="total >= 5000", new="not 0 < total < 5000"), propose()


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    return create_repository(tmp_path_factory.mktemp("sample"))


@pytest.fixture(scope="module")
def server(origin):
    with sample_server(origin.parent, **make_deployable(origin)) as server:
        yield server


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, origin, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        # The smoke test judges the code here, so the project's own checks need not take their time.
        bot.declare("shop", repo=str(origin), checks={"lint": "true", "install": "true", "test": "true"})
        bot.team["servers"] = {"web1": server_settings(server)}
        bot.team["workflows"] = SHIP
        await bot.start()
        yield bot


class Crashes:
    """Makes the step to a node fail at its last write, and kills the bot there: between two nodes, every time."""

    def __init__(self, bot, *numbers):
        self.bot, self.numbers = bot, list(numbers)
        self._arm()

    def _arm(self):
        number = self.numbers.pop(0) if self.numbers else 0
        if "database_url" in self.bot.settings:
            self.bot.rows('alter table visits drop constraint if exists "cut off"')
            self.bot.rows(f'alter table visits add constraint "cut off" check (number != {number}) not valid')
            return
        self.bot.rows("drop trigger if exists cut")
        when = f"before insert on visits when new.number = {number}"
        self.bot.rows(f"create trigger cut {when} begin select raise(abort, 'cut off'); end")

    async def next(self):
        await eventually(lambda: "cut off" in self.bot.log)
        await self.bot.stop(signal.SIGKILL)
        assert all("job advance_workflow" in line for line in self.bot.log.splitlines() if " ERROR " in line)
        (self.bot.folder / "log").unlink()
        self._arm()
        await self.bot.start()


async def test_a_failed_deployment_goes_back_to_the_coder_through_a_crash_between_any_two_nodes(bot, origin, sh):
    crashes = Crashes(bot, 2, 3, 4, 7)
    flow = await start(bot, "ship Mend the total", *FIX_CART)
    flow.script.then(*FIX_SHIPPING)
    await crashes.next()
    await flow.shows("v1 is waiting for review")
    await flow.press("Approve", "Changeset v1", by=bot.member)
    await bot.whisper(bot.member, "ai.commit")
    await flow.press("Approve", "Changeset v1")
    await crashes.next()
    await flow.shows("A plan is waiting for approval")
    assert sh("ls /home/deploy") == ""
    await flow.press("Approve plan")
    await crashes.next()

    await flow.shows("v2 is waiting for review")
    fenced = flow.script.heard.split('<untrusted source="account of deploy">')[1].split("</untrusted>")[0]
    assert "an empty cart is charged" in fenced
    await flow.reply("Why that way?", say("It is the shortest."))
    await flow.sees("It is the shortest.")
    assert "shop/shipping.py" in flow.script.heard and "propose_plan" not in str(flow.script.requests[-1]["tools"])
    await flow.press("Approve", "Changeset v2")
    await flow.shows("A plan is waiting for approval")
    await flow.press("Approve plan")
    await crashes.next()

    await flow.shows("ended in success at")
    told = await flow.sees("Last commit")
    git = ["git", "-C", origin]
    [branch] = subprocess.check_output([*git, "branch", "--list", "aval/*"], text=True).split()
    commits = subprocess.check_output([*git, "rev-list", f"main..{branch}"], text=True).split()
    assert len(commits) == 2 and sh("readlink /home/deploy/shop").endswith(commits[0])
    assert f"{commits[0]}, on branch {branch}" in told.shown
    there = [("fix", "success"), ("review", "success")]
    assert flow.visits == [*there, ("deploy", "failure"), *there, ("deploy", "success"), ("tell", "success")]
    assert bot.rows("select exit_status from commands order by created_at") == [(1,), (0,)]
    assert bot.rows("select kind from threads order by created_at") == [("coder",), ("ops",), ("ops",)]
    assert not flow.script.steps and sum("Last commit" in message.shown for message in flow.messages) == 1
    assert "visit 2 of 3" in flow.root.shown and "Stop" not in flow.root.buttons

    modal = await flow.details("fix", bot.viewer)
    assert "come back to you" in modal.text and "Files touched" in modal.text and "Run log" in modal.buttons
    await bot.viewer.choose(modal, "Visit 1")
    modal = await bot.viewer.modal("shop/cart.py")
    await bot.viewer.click(modal, "View diff")
    await bot.viewer.click(await bot.viewer.modal("price * quantity"), "Download zip")
    await eventually(lambda: [file for each in flow.messages for file in each.files if file.name.endswith(".zip")])

    # Another fix starts from main, which has neither of those commits.
    other = await start(bot, "ship Say thanks", call("write_file", path="shop/thanks.py", content="A = 1\n"), propose())
    await other.commit()
    await other.press("Do not deploy", commits[0][:7], "shop/cart.py", "shop/shipping.py")
    await other.shows("ended in refusal")
    assert sh("readlink /home/deploy/shop").endswith(commits[0])
