"""A coder's turn: what it is told, and how it ends in an answer, a question or a changeset."""

from tests.support.bot import eventually
from tests.support.model import Hold, call, propose, say
from tests.support.projects import FIXED, NOTES, PIXEL, PROJECT, edit_notes, provide_for_calc


async def test_a_run_that_changes_nothing_is_an_answer(bot):
    repo = bot.repo(NOTES | {"AGENTS.md": "Always rhyme."})
    thread = await bot.ask(
        f"/coder {repo.name} what is in notes.txt?",
        bot.sandbox.bash("git log --format=%s", output="Begin\n"),
        propose("Three lines."),
    )
    await thread.sees("Answer", "Three lines.", "No change is proposed")
    assert "Always rhyme." in thread.script.heard and "one\ntwo\nthree" in thread.script.heard
    assert thread.script.results == ["Begin\n"]
    assert len(thread.messages) == 2
    await eventually(lambda: not bot.sandbox.open)


async def test_a_fix_that_changes_nothing_is_asked_once_to_make_the_change(bot):
    repo = bot.repo(NOTES)
    thread = await bot.ask(f"/coder {repo.name} fix it", say("I changed it."), *edit_notes())
    await thread.card()
    thread = await bot.ask(f"/coder {repo.name} generate it", say("It is there."), say("It is there already."))
    await thread.sees("Answer", "It is there already.", "No change is proposed")
    assert thread.script.heard.count("No file has changed") == 1


async def test_the_coder_follows_claude_md_can_run_the_checks_and_build_files_are_pointed_out(bot):
    provide_for_calc(bot.sandbox)
    repo = bot.repo(PROJECT | {"CLAUDE.md": "Never rhyme.", "old/logo.png": PIXEL})
    files = {"calc.py": FIXED, "requirements.txt": "", "old/logo.png": None, "new/logo.png": PIXEL}
    change = bot.sandbox.bash("./mend", files=files)
    thread = await bot.ask(f"/coder {repo.name} mend it", change, call("run_checks"), propose())
    card = await thread.card()
    assert "Never rhyme." in thread.script.heard and "Checked: parse" in thread.script.results[1]
    assert "requirements.txt  +0 −0 · new · ⚠️ build file" in card.shown and "renamed from old/logo.png" in card.shown


async def test_failed_checks_go_back_to_the_coder_three_times_at_most(bot):
    provide_for_calc(bot.sandbox)
    repo = bot.repo(PROJECT | {"calc.py": FIXED})
    tries = [
        step
        for n in range(4)
        for step in (call("write_file", path="calc.py", content=f"def add(a, b:  # {n}\n"), propose())
    ]
    thread = await bot.ask(f"/coder {repo.name} break it", *tries)
    card = await thread.card()
    assert "round 3 of 3" in thread.script.heard and not thread.script.steps
    assert "Unverified" in card.shown and "Checked: " in card.shown
    assert [file.title for message in thread.messages for file in message.files if file.name == "v1.diff"] == [
        "Diff of v1",
        *["Diff of v1, after repairs"] * 3,
    ]


async def test_a_question_holds_no_container_and_the_answer_goes_on_with_the_work(bot):
    repo = bot.repo(NOTES)
    draft = bot.sandbox.bash("echo draft > new.txt", files={"new.txt": "draft\n"})
    thread = await bot.ask(f"/coder {repo.name} do it", draft, call("ask_human", question="Which?"))
    question = await thread.sees("Question", "Which?", button="Answer")
    await eventually(lambda: not bot.sandbox.open)
    await bot.viewer.click(question, "Answer")
    await bot.whisper(bot.viewer, "ai.use")
    for person in (bot.member, bot.developer):
        await person.click(question, "Answer")
        await person.modal("Which?")
    thread.script.then(call("project_state"), call("decline", reason="Better not."))
    assert await bot.member.submit({"Your answer": " "}) == {"Your answer": "The answer is empty."}
    assert not await bot.member.submit({"Your answer": "that one, <!here>"})
    await thread.sees("answered", "that one, <!here>")
    await thread.sees("Declined", "Better not.")
    assert "moved on" in (await bot.developer.submit({"Your answer": "the other"}))["Your answer"]
    await eventually(lambda: not question.buttons)
    assert "that one, <!here>" in thread.script.heard
    assert "A 'new.txt' +1 -0" in thread.script.results[-1]


async def test_a_refinement_is_shown_the_whole_change_and_keeps_its_summary(bot):
    repo = bot.repo(NOTES)
    writing = bot.sandbox.bash("./make-rates", files={f"rate{n}.txt": f"{n}\n" for n in range(1, 16)})
    thread = await bot.ask(f"/coder {repo.name} go", writing, propose("Adds fifteen rates.", "Add the rates"))
    await thread.card()
    await thread.reply("reword it", edit_notes()[0], say("Reworded the notes."))
    shown = (await thread.card(2)).shown
    assert "Adds fifteen rates.\n\nReworded the notes." in shown and "Commit message: Add the rates" in shown
    assert all(f"A 'rate{n}.txt' +1 -0" in thread.script.heard for n in range(1, 16))
    assert "Its commit message: Add the rates" in thread.script.heard


async def test_stop_ends_every_conversation_in_the_slack_thread(bot):
    first, second = bot.repo(NOTES), bot.repo(NOTES)
    hold = Hold(say("Never sent."))
    thread = await bot.ask(f"/coder {first.name} think", hold)
    await hold.reached.wait()
    script = bot.model.script(say("The other one."))
    await bot.developer.say(f"@Aval coder {second.name} what is here? {script.marker}", thread=thread.root)
    await thread.sees("Answer", "The other one.")
    await eventually(lambda: len(bot.rows("select id from runs where state = 'running'")) == 1)
    await bot.viewer.say("stop", thread=thread.root)
    await bot.whisper(bot.viewer, f"The work on {first.name} goes on")
    await thread.reply("stop")
    await thread.sees("Stopped")


async def test_the_run_log_follows_a_run_and_keeps_it(bot, monkeypatch):
    monkeypatch.setattr("handlers.run_log.FOLLOW_SECONDS", 0.25)
    repo = bot.repo(NOTES)
    numbers = "".join(f"{n}\n" for n in range(1, 3001))
    held = Hold(bot.sandbox.bash("seq 3000; echo '<!channel>'", output=f"{numbers}<!channel>\n"))
    thread = await bot.ask(f"/coder {repo.name} count for me", held, say("Counted."))
    await held.reached.wait()
    await eventually(lambda: "Run log" in thread.root.buttons)
    await bot.viewer.click(thread.root, "Run log")
    log = await bot.viewer.modal("count for me")
    assert thread.script.requests[0]["system"][0]["text"] in log.text and "running" in log.text

    held.release.set()
    await eventually(lambda: "Counted." in log.text and "done" in log.text)
    assert "127.0.0.1 · claude-sonnet-5-6 · 2 turns" in log.text and "Page 1 of" not in log.text
    await bot.viewer.click(log, "First")
    await eventually(lambda: "Model calls bash\ncommand: seq 3000" in log.text)
    await bot.viewer.click(log, "Download")
    whole = (await thread.file("run-log.txt")).decode()
    assert thread.script.results[0] in whole and '"name": "propose_changeset"' in whole

    await thread.reply("and again", say("Once is enough."))
    await thread.sees("Once is enough.")
    await bot.outsider.click(thread.root, "Run log")
    await bot.whisper(bot.outsider, "only works for people of the organisation")
    await eventually(lambda: "Stop" not in thread.root.buttons and "3 turns" in thread.root.shown)
    await bot.member.click(thread.root, "Run log")
    second = await bot.member.modal("Once is enough.")
    assert "logs of the earlier runs" in second.text and "Counted." not in second.text
