"""The connections to Docker, to a server and to the model, each cut in mid-run by a proxy of the test's own."""

import asyncio
import signal
import tempfile
from pathlib import Path

import pytest
from yarl import URL

from bot.app import STOP_SECONDS
from runners.coding.checkpoints import CONTAINER_LOST
from runners.worker import MAX_RECOVERIES
from tests.faults.kit import assert_at_rest, containers_of, proxy_to_docker, proxy_to_port
from tests.support.bot import eventually, server_settings, world
from tests.support.copilot import approve, plan, run
from tests.support.model import Hold, call, propose, say, together
from tests.support.projects import NOTES, edit_notes

pytestmark = [pytest.mark.docker, pytest.mark.faults]

WRITE = call("write_file", path="new.txt", content="kept\n")
LONG_COMMAND = call("bash", command="sleep 600")


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        async with (
            proxy_to_docker(Path(folder)) as docker,
            proxy_to_port(server.port) as ssh,
            world(tmp_path_factory.mktemp("bot")) as bot,
            proxy_to_port(URL(bot.model.url).port) as model,
        ):
            bot.docker_link, bot.ssh_link, bot.model_link = docker, ssh, model
            bot.env["DOCKER_HOST"] = f"unix://{docker.address}"
            bot.settings["model"]["base_url"] = f"http://127.0.0.1:{model.address[1]}"
            bot.team["servers"]["web1"] = server_settings(server, port=ssh.address[1])
            bot.declare_spares()
            await bot.start()
            yield bot


async def with_saved_work(bot, *steps):
    """A coder whose first edit is stored, and whose next step waits."""
    repo, held = bot.repo(NOTES), Hold(steps[0])
    thread = await bot.ask(f"/coder {repo.name} add a file", WRITE, held, *steps[1:])
    await eventually(lambda: bot.rows("select 1 from threads where id = ? and work_id is not null", thread.id))
    return repo, thread, held


async def assert_commits_its_work(repo, thread):
    await thread.commit()
    assert repo.read(repo.aval_branch(), "new.txt") == b"kept\n"
    await assert_at_rest(thread.bot)


async def test_a_cut_to_docker_costs_only_the_container(bot):
    repo, thread, held = await with_saved_work(bot, call("bash", command="ls"), propose())
    bot.docker_link.cut()
    held.release.set()
    await assert_commits_its_work(repo, thread)
    assert CONTAINER_LOST in thread.script.heard


async def test_while_docker_is_out_of_reach_the_run_says_so_and_retry_has_its_work(bot):
    repo, thread, held = await with_saved_work(bot, LONG_COMMAND, propose())
    held.release.set()
    await eventually(lambda: "sleep 600" in thread.root.shown)
    bot.docker_link.go_down()
    error = await thread.sees("Docker engine does not answer", button="Retry")
    bot.docker_link.is_down = False
    await bot.developer.click(error, "Retry")
    await assert_commits_its_work(repo, thread)


@pytest.mark.parametrize("answer", [b"201 Created", b"101 UPGRADED"], ids=["create", "attach"])
async def test_a_container_that_a_cut_left_unstarted_is_removed_once_docker_is_back(bot, answer):
    bot.docker_link.on_answer[answer] = bot.docker_link.go_down
    thread = await bot.ask(f"/coder {bot.repo(NOTES).name} shout", *edit_notes())
    await thread.sees("Docker engine does not answer", button="Retry")
    assert containers_of(bot)
    bot.docker_link.is_down = False
    await assert_at_rest(bot)


async def test_sigterm_ends_aval_at_its_deadline_while_docker_hangs(bot):
    repo, thread, held = await with_saved_work(bot, propose(), propose())
    await held.reached.wait()
    bot.docker_link.flowing.clear()
    bot.process.send_signal(signal.SIGTERM)
    await asyncio.wait_for(bot.process.wait(), 2 * STOP_SECONDS)  # Docker's client would wait for a minute each call
    assert f"did not stop in {STOP_SECONDS} seconds" in bot.log
    (bot.folder / "log").unlink()
    bot.docker_link.flowing.set()
    await bot.start()
    await assert_commits_its_work(repo, thread)


async def test_a_proposal_that_a_crash_parted_from_its_files_goes_back_to_the_coder(bot):
    repo = bot.repo(NOTES)
    lost = call("bash", command="touch /tmp/made"), call("bash", command="test -e /tmp/made && sleep 600")
    thread = await bot.ask(f"/coder {repo.name} add a file", together(*lost, propose()), WRITE, propose())
    await eventually(lambda: "sleep 600" in thread.root.shown)
    await bot.crash_and_restart()
    await assert_commits_its_work(repo, thread)


async def test_retry_after_a_run_gave_up_tells_the_coder_that_edits_may_be_lost(bot):
    repo, thread, held = await with_saved_work(bot, propose(), propose())
    await held.reached.wait()
    await bot.stop(signal.SIGKILL)
    bot.rows("update runs set recoveries = ? where thread_id = ?", MAX_RECOVERIES, thread.id)
    await bot.start()
    await bot.developer.click(await thread.sees("gave up", button="Retry"), "Retry")
    await assert_commits_its_work(repo, thread)
    assert CONTAINER_LOST in thread.script.heard


async def test_a_plan_goes_on_through_a_cut_ssh_link_and_runs_each_step_once(bot, sh):
    waits = "echo one >> /tmp/t/ran; until [ -e /tmp/t/go ]; do sleep 0.1; done; echo finished-$((6*7))"
    thread = await bot.ask("/ops do it", plan(waits, "echo two >> /tmp/t/ran"), say("All done."))
    await approve(thread)
    await eventually(lambda: sh("cat /tmp/t/ran") == "one")
    bot.ssh_link.go_down()
    sh("touch /tmp/t/go")
    await eventually(lambda: bot.ssh_link.refused > 1)
    bot.ssh_link.is_down = False
    await thread.sees("All done.")
    assert sh("cat /tmp/t/ran") == "one\ntwo" and "finished-42" in thread.script.heard


async def test_a_connection_that_is_reset_in_the_middle_of_a_tool_call_runs_nothing(bot):
    bot.model_link.on_answer[b"never"] = bot.model_link.cut
    thread = await bot.ask("/ops ask hi", run("echo never"), say("Recovered."))
    await thread.sees("Recovered.", "No command ran")
