"""What a coder is told of its terms, and what its tools answer."""

import re

from tests.support.memory_sandbox import Answer
from tests.support.model import call, propose, say
from tests.support.projects import FIXED, NOTES, PROJECT, PYTEST, provide_for_calc

KEY = "-----BEGIN PRIVATE KEY-----\n" + "QUJD" * 16 + "\n" + "REVG" * 16 + "\n-----END PRIVATE KEY-----\n"


async def test_the_coder_is_told_its_terms_and_chosen_tests_earn_no_badge(bot):
    provide_for_calc(bot.sandbox)
    repo = bot.repo(PROJECT | {"calc.py": FIXED})
    thread = await bot.ask(f"/coder {repo.name} what now?", call("run_checks", tests=["test_calc.py"]), say("Nothing."))
    await thread.sees("Nothing.")
    assert all(each in thread.script.heard for each in ("The base branch is main.", "- test: ", "CI files"))
    assert thread.script.results[0].startswith("A partial run, with no badge.")


async def test_the_coder_hears_once_of_lines_that_never_ran(bot):
    provide_for_calc(bot.sandbox)
    report = '<testsuite><testcase classname="test_calc" name="test_add"/></testsuite>'
    bot.sandbox.on(PYTEST, Answer(report=report, hits={"calc.py": {1: True, 2: True, 3: True, 4: False}}))
    repo = bot.repo(PROJECT | {"calc.py": FIXED})
    write = call("write_file", path="calc.py", content=f"{FIXED}def half(a):\n    return a / 2\n")
    thread = await bot.ask(f"/coder {repo.name} add half", write, propose(), propose())
    shown = (await thread.card()).shown
    assert thread.script.heard.count("never ran in a test: calc.py:4.") == 1
    assert "Tested (1 of 2 changed lines never ran)" in shown and "🟢" not in shown


async def test_a_range_is_read_with_the_numbers_that_its_lines_have_in_the_file(bot):
    repo = bot.repo({"a.txt": f"one\n{KEY}six\nseven\neight\n"})
    ranges = [{"to_line": 6}, {"from_line": 7}, {"from_line": 9}]
    thread = await bot.ask(
        f"/coder {repo.name} what?", *(call("read_file", path="a.txt", **r) for r in ranges), say("So.")
    )
    await thread.sees("So.")
    start, end, beyond = thread.script.results
    assert re.fullmatch(r"1\tone\n2\t.*\n6\tsix\n\[The file goes on to line 8: .*from_line=7.\]", start)
    assert "QUJD" not in start and end == "7\tseven\n8\teight" and "ends at line 8" in beyond


async def test_an_edit_that_fails_says_where_to_look_and_all_can_be_replaced(bot):
    repo = bot.repo({"a.txt": "head\nprice = 1\n  tax = 2\nprice = 1\n"})
    edits = [
        call("edit_file", path="a.txt", old=old, new="x")
        for old in ("price = 1\n", "price = 1\ntax = 2", "  tax = 3", "2\tprice = 1\n3\t  tax")
    ]
    everywhere = call("edit_file", path="a.txt", old="price", new="cost", replace_all=True)
    thread = await bot.ask(
        f"/coder {repo.name} mend it", *edits, everywhere, call("read_file", path="a.txt"), propose()
    )
    await thread.card()
    twice, spacing, typo, numbered, _, after = thread.script.results[:6]
    assert "2 times, at line 2, 4" in twice and "starts at line 2, and differs at line 3" in spacing
    assert "starts at line 3" in typo and "Leave out the numbers" in numbered
    assert after.count("cost") == 2 and "price" not in after


async def test_long_output_is_masked_whole_and_kept_outside_the_repository(bot):
    repo = bot.repo(NOTES)
    output = "start\n" + "line\n" * 2985 + KEY + "line\n" * 500 + "needle\n" + "line\n" * 4000 + "end\n"
    saved = {}
    bot.sandbox.on("look", lambda files: saved.update(files) or Answer())
    steps = bot.sandbox.bash("build", output=output), call("bash", command="look", timeout_seconds=5), say("Built.")
    thread = await bot.ask(f"/coder {repo.name} does it build?", *steps)
    await thread.sees("Built.")
    shown = thread.script.results[0]
    kept = saved[re.search(r"/tmp/outputs/\w+\.txt", shown)[0]].decode()
    assert shown.startswith("start\n") and "\nend\n" in shown and "needle" not in shown and "needle" in kept
    assert not re.search("QUJD|REVG", shown + kept)
