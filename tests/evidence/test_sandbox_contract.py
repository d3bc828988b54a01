"""The same cases for a real container and for the sandbox in memory that tests/conversations uses."""

import pytest

from runners.repos.mirror import EXECUTABLE, FILE, Item
from runners.workspace.checkout import MAX_FILE_BYTES, Change, Collected
from tests.support.memory_sandbox import Answer, MemorySandbox
from tests.support.projects import CALC, FIXED, PROJECT, provide_for_calc
from tests.support.workspaces import prepared

BASE = {"a.txt": "a\n", "docs/b.txt": "b\n", "docs/deep/c.txt": "c\n", "other/d.txt": "d\n"}


@pytest.fixture(params=["memory", pytest.param("container", marks=pytest.mark.docker)])
def memory(request, lab):
    """What it is told is lost on a real container, which runs the command."""
    with MemorySandbox().for_one_test() as sandbox:
        if request.param == "memory":
            lab.use(sandbox=sandbox)
        yield sandbox


async def test_files_are_read_written_and_collected(lab, memory):
    await lab.mirror.create()
    tool = Item(EXECUTABLE, *await lab.mirror.store([b"old\n"]))
    async with prepared(lab.context, await lab.under_test(BASE, {"tool": tool})) as workspace:
        assert await workspace.answers() and not await workspace.refused() and not workspace.setup_failure
        assert await workspace.collect() == Collected([], 0, {}, [], [])
        assert (await workspace.read("/workspace/docs/../tool")).output == b"old\n"
        assert (await workspace.read("a.txt", cap=1)).dropped
        missing = await workspace.read("none.txt")
        assert not missing.ok and missing.text.endswith(": No such file or directory\n")
        beside = [".git", "a.txt", "docs", "docs/b.txt", "docs/deep", "other", "tool"]
        assert sorted(await workspace.beside("docs/new.txt")) == beside

        written = {"tool": b"newer\n", "new/blob": b"\0", "huge": bytes(MAX_FILE_BYTES + 1), "/tmp/outside": b"o"}
        for path, content in written.items():
            assert (await workspace.write(path, content)).ok
        assert not await workspace.is_ignored("new/blob")
        memory.on(command := "rm a.txt; echo gone; exit 3", Answer("gone\n", 3, {"a.txt": None}))
        ran = await workspace.bash(command)
        assert (ran.status, ran.text) == (3, "gone\n")

        small = [Change("a.txt", None), Change("huge", FILE, too_large=True), Change("new/blob", FILE, b"\0")]
        sizes = {"a.txt": 0, "huge": 0, "new/blob": 0, "tool": 6}
        assert await workspace.collect() == Collected(
            [*small, Change("tool", EXECUTABLE, b"newer\n")], 0, sizes, [], []
        )
        assert await workspace.collect(max_bytes=6) == Collected(small, 1, sizes, [], [])
        assert await workspace.rewritten() == ["a.txt", "tool"]
        await workspace.replace({"a.txt": None, "tool": b"newest\n"})
        assert await workspace.rewritten() == []


async def test_an_unused_workspace_moves_to_another_tree(lab, memory):
    under_test = await lab.under_test(BASE, {})
    async with prepared(lab.context, under_test) as workspace:
        tree = await lab.tree(under_test.base, {"a.txt": None, "e.txt": "e\n"})
        await workspace.check_out(lab.mirror, under_test.base, tree)
        assert not (await workspace.read("a.txt")).ok and (await workspace.read("e.txt")).output == b"e\n"
        assert not (await workspace.collect()).changes


async def test_a_repository_without_commits_gets_its_first_file(lab, memory):
    async with prepared(lab.context, await lab.under_test({}, {})) as workspace:
        await workspace.write("README.md", b"Hi\n")
        assert (await workspace.collect()).changes == [Change("README.md", FILE, b"Hi\n")]


async def test_the_ladder_tells_a_mended_project_from_a_broken_one(lab, memory):
    provide_for_calc(memory)
    mended = await lab.climb(PROJECT, {"calc.py": FIXED})
    assert (mended.badge, mended.tests) == ("Tested", "1 passed")
    broken = await lab.climb(PROJECT | {"calc.py": FIXED}, {"calc.py": CALC})
    assert (broken.badge, broken.tests) == ("Installed", "1 failed")
    assert "test_calc.py::test_add" in broken.for_coder() and "assert -1 == 5" in broken.for_coder()


async def test_in_memory_a_command_that_was_not_provided_for_fails_the_test(lab):
    lab.use(sandbox=(sandbox := MemorySandbox()))
    async with prepared(lab.context, await lab.under_test(BASE, {})) as workspace:
        assert not (await workspace.bash("true")).ok
    with pytest.raises(AssertionError, match="did not provide for"):
        sandbox.assert_all_provided()


async def test_a_configured_check_covers_source_that_has_no_parser(lab):
    lab.use(sandbox=(sandbox := MemorySandbox()))
    sandbox.allow("lint", "build")
    sandbox.on("test", Answer("ok 1 a\n1..1\n"))
    base, change = {"A.kt": "val a = 1\n"}, {"A.kt": "val a = 2\n"}
    assert (await lab.climb(base, change)).badge == "Unverified"
    report = await lab.climb(base, change, checks={"lint": "lint", "install": "build", "test": "test"})
    assert report.badge == "Tested (changed lines not measured)", report.full()
