"""Plan and Auto against a real sshd, sudo and nginx, in a throwaway container, and with a bot that is killed."""

import asyncio
import signal

import pytest

from tests.support.bot import eventually, server_settings, world
from tests.support.copilot import REWORD_SUDO, approve, plan, run
from tests.support.model import Hold, call, say

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.team["servers"]["web1"] = server_settings(server)
        await bot.start()
        yield bot


async def test_a_plan_installs_an_nginx_site_fails_is_repaired_and_finishes(bot, sh):
    sh("echo 'broken_directive on;' > /etc/nginx/conf.d/planted.conf; echo '# old' > /etc/nginx/conf.d/status.conf")
    site = 'server { listen 8081; return 200 "fine"; }'
    thread = await bot.ask(
        "/ops add a status site",
        run("touch /tmp/t/early"),
        plan(
            "grep -q 8081 /etc/nginx/conf.d/status.conf",
            f"echo '{site}' | sudo tee /etc/nginx/conf.d/status.conf",
            "sudo nginx -t && sudo nginx -s reload",
            "curl -s --retry 10 --retry-connrefused http://127.0.0.1:8081/",
        ),
        run("cat /etc/nginx/conf.d/planted.conf"),
        run("sudo sed -i 's/^/# /' /etc/nginx/conf.d/planted.conf"),
        call("retry_step"),
        say("The site is up."),
    )
    card = await thread.sees("sudo tee", "risky", button="Approve plan")
    assert "approved plan" in thread.script.results[0] and sh("ls /tmp/t") == ""
    await bot.viewer.click(card, "Approve plan")
    await bot.whisper(bot.viewer, "ops.use")
    stale = card.copy()
    await asyncio.gather(*(bot.member.click(stale, "Approve plan") for _ in range(3)))

    question = await thread.sees("Run this on", "sudo sed -i", "step 3", button="Run")
    await eventually(lambda: "3. Step 3 · repairing" in card.shown and "1. Step 1 · done, exit status 1" in card.shown)
    assert "broken_directive" in card.shown and "4. Step 4 · pending" in card.shown
    await bot.member.click(question, "Run")
    await thread.sees("What happened", "The site is up.")
    await eventually(lambda: "4 of 4 steps done" in card.shown)
    assert "1 repair" in card.shown and "broken_directive" not in card.shown
    assert "fine" in thread.script.heard.rpartition("Step 4, done")[2]

    await bot.viewer.click(card, "Show commands")
    record = await bot.viewer.modal("Commands")
    assert "unknown directive" in record.text and record.text.count("$ sudo nginx -t") == 2
    copy = record.text.partition("status.conf is kept at ")[2].split()[0].rstrip(".")
    assert sh(f"cat {copy}") == "# old"
    await bot.viewer.click(record, "Download in full")
    assert b"unknown directive" in await thread.file("commands.txt")


async def test_a_destructive_step_asks_again_survives_a_crash_and_can_be_discussed(bot, sh):
    sh("touch /tmp/t/old")
    thread = await bot.ask("/ops clean", plan("echo once >> /tmp/t/log", "rm -f /tmp/t/old", "mkdir /tmp/t/after"))
    await approve(thread)
    question = await thread.sees("rm -f /tmp/t/old", "destructive", button="Run")
    await bot.crash_and_restart()
    await thread.reply("what is in it?", say("It is empty."), say("Cleaned."))
    await thread.sees("It is empty.")
    assert sh("ls /tmp/t") == "log\nold"
    await bot.developer.click(question, "Run")
    await thread.sees("Cleaned.")
    assert sh("ls /tmp/t; cat /tmp/t/log") == "after\nlog\nonce"


async def test_auto_runs_safe_commands_and_asks_once_for_each_risky_one(bot, sh):
    risky = "echo x\u200b >> /tmp/t/count"
    thread = await bot.ask(
        "/ops auto do it", run("mkdir /tmp/t/safe"), run(risky), run(risky), run("uptime", dangerous=True), say("Done.")
    )
    await thread.sees("$ mkdir /tmp/t/safe", "exit status 0")
    first = await thread.sees("echo x⟨U+200B⟩", "risky", "web1", button="Run")
    stale = first.copy()
    await asyncio.gather(*(bot.developer.click(stale, "Run") for _ in range(3)))
    await eventually(lambda: "approved by @Developer" in first.shown)
    second = await thread.sees("echo x", button="Run")
    await bot.developer.click(stale, "Run")
    await bot.developer.click(second, "Deny")
    await bot.developer.click(await thread.sees("uptime", "copilot itself", button="Run"), "Run")
    await thread.sees("Done.")
    assert sh("wc -l < /tmp/t/count") == "1" and "denied" in thread.script.results[2]


async def test_stop_ends_the_remote_process_tree_and_skips_the_rest(bot, sh):
    thread = await bot.ask(
        "/ops do it", plan("echo started; setsid sleep 6001 & sudo sleep 6002", "mkdir /tmp/t/after")
    )
    card = await approve(thread)
    await eventually(lambda: "\nstarted" in card.shown and sh("pgrep -cfx 'sleep 600[12]'") == "2")
    await thread.reply("stop")
    await thread.sees("Stopped", "@Developer")
    await eventually(lambda: "1. Step 1 · stopped" in card.shown and "2. Step 2 · skipped" in card.shown)
    assert sh("pgrep -cfx 'sleep 600[12]'; ls /tmp/t") == "0"


async def test_a_crash_in_mid_command_neither_loses_its_result_nor_runs_it_twice(bot, sh):
    command = "echo ran >> /tmp/t/log; until [ -e /tmp/t/go ]; do sleep 0.1; done; echo finished-$((6*7))"
    thread = await bot.ask("/ops do it", plan(command), say("All done."))
    await approve(thread)
    await eventually(lambda: sh("cat /tmp/t/log") == "ran")
    await bot.crash_and_restart()
    sh("touch /tmp/t/go")
    await thread.sees("All done.")
    assert sh("cat /tmp/t/log") == "ran" and "finished-42" in thread.script.heard


async def test_a_sudo_that_wants_a_password_is_explained_and_not_repaired(bot, sh):
    sh("echo 'deploy ALL=(ALL) PASSWD: /usr/bin/mkdir' > /etc/sudoers.d/zz")
    sh(REWORD_SUDO)
    thread = await bot.ask("/ops do it", plan("sudo mkdir /tmp/t/x"), say("It needs a password."))
    await approve(thread)
    try:
        await thread.sees("Step 1 failed", "NOPASSWD")
        await thread.sees("What happened", "It needs a password.")
    finally:
        sh("rm /etc/sudoers.d/zz /usr/local/bin/sudo")
    assert "interactive authentication is required" in thread.script.heard
    assert "never enters a password" in thread.script.heard and "retry_step" not in thread.script.heard


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_a_crash_or_a_restart_in_mid_call_resumes_from_the_transcript(bot, how):
    hold = Hold(say("Lost."))
    thread = await bot.ask("/ops ask hi", run("echo once"), hold, say("Resumed."))
    await hold.reached.wait()
    await bot.stop(how)
    await bot.start()
    await thread.sees("Resumed.")
    assert thread.script.requests[1] == thread.script.requests[2]
    assert len(bot.rows("select 1 from commands where thread_id = ?", thread.id)) == 1


async def test_a_command_is_looked_up_once_the_server_is_back_and_a_withdrawn_step_asks_anew(bot, sh):
    def lock_out():
        sh("usermod --expiredate 1 deploy")

    def let_in():
        sh("usermod --expiredate '' deploy")

    until_go = "echo one >> /tmp/t/log; until [ -e /tmp/t/go ]; do sleep 0.1; done"
    thread = await bot.ask("/ops do it", plan(until_go, "rm /tmp/t/go"))
    await approve(thread)
    await eventually(lambda: sh("cat /tmp/t/log") == "one")
    await bot.stop(signal.SIGTERM)
    lock_out()
    await bot.start()
    await thread.sees("may still be running")
    error = await thread.sees(button="Retry")
    let_in()
    sh("touch /tmp/t/go")
    await bot.developer.click(error, "Retry")

    question = await thread.sees("rm /tmp/t/go", button="Run")
    await eventually(lambda: "Retry" not in error.buttons)
    lock_out()
    await bot.developer.click(question, "Run")
    await thread.sees(button="Retry")
    await eventually(lambda: "Run" not in question.buttons)
    let_in()
    await thread.reply("it is back", say("Going on."), say("Finished."))
    await bot.developer.click(await thread.sees("rm /tmp/t/go", button="Run"), "Run")
    await thread.sees("Finished.")
    assert sh("ls /tmp/t; cat /tmp/t/log") == "log\none"
    assert bot.rows("select max(recoveries) from runs where thread_id = ?", thread.id) == [(0,)]


async def test_a_long_command_is_followed_across_a_crash_and_its_output_and_a_file_of_roots_are_sent(bot, sh):
    sh("seq 400000 >/tmp/t/root.log; chmod 600 /tmp/t/root.log")
    command = "seq 100000; until test -e /tmp/t/go; do sleep 0.1; done; seq 100001 200000"
    thread = await bot.ask("/ops ask count", run(command), call("send_file", path="/tmp/t/root.log"), say("Sent."))
    card = await thread.sees("99999\n100000", "running for", button="Stop")
    await bot.crash_and_restart()
    sh("touch /tmp/t/go")
    await bot.developer.click(await thread.sees("sudo send /tmp/t/root.log", button="Run"), "Run")
    assert (await thread.file("root.log")).decode().strip() == sh("seq 400000")
    await eventually(lambda: "Download in full" in card.buttons)
    await bot.developer.click(card, "Download in full")
    assert (await thread.file("output-web1.txt")).decode().strip() == sh("seq 200000")
