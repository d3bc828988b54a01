"""What the coder is told of a repository's instructions, and of the files that git ignores."""

import pytest

from runners.coding import ignored
from runners.coding.prompts import briefing
from runners.config.settings import Project
from runners.repos.mirror import SYMLINK, Mirror
from runners.teams.masking import Masker
from storage.models import Entry
from tests.support.repos import Repo

RULES = "".join(f"Rule {number} is to be kept.\n" for number in range(4000))


async def told(folder, files):
    repo = Repo(folder / "r.git", files)
    base = repo.branches()["main"]
    return await briefing(Mirror(repo.path), base, base, "generate", "", Masker(), Project(repo="x"))


async def test_long_instructions_come_whole_and_through_a_link(tmp_path):
    saved_on_windows = "\ufeff" + RULES.replace("\n", "\r\n")
    links = {"AGENTS.md": (SYMLINK, "docs/rules.md"), "CLAUDE.md": (SYMLINK, "AGENTS.md")}
    text = await told(tmp_path, links | {"docs/rules.md": saved_on_windows})
    assert f"follow:\n{RULES}" in text and "CLAUDE.md" not in text


async def test_the_coder_hears_of_all_that_it_was_not_given(tmp_path):
    text = await told(tmp_path, {"AGENTS.md": RULES * 2, "CLAUDE.md": "More.", "web/AGENTS.md": "Tabs."})
    line = (RULES * 2)[:100_000].count("\n") + 1
    assert f"{len(RULES) * 2 - 100_000:,} more characters. Read them, from line {line}." in text
    assert "also has a CLAUDE.md" in text and "'web/AGENTS.md'" in text


@pytest.mark.parametrize("target", ["/etc/hostname", "../outside.md", "gone.md", "AGENTS.md", "docs"])
async def test_a_link_that_leads_to_no_file_of_the_repository_is_not_followed(tmp_path, target):
    text = await told(tmp_path, {"AGENTS.md": (SYMLINK, target), "CLAUDE.md": "Be brief.", "docs/a.md": "a"})
    assert "AGENTS.md is a link that leads to no file" in text and "Be brief." in text


@pytest.mark.parametrize(
    ("path", "call", "is_named"),
    [
        ("web/lib/rates.txt", {"command": "python make_rates.py"}, True),
        ("lib/cart.ts", {}, True),
        ("build/tool.py", {"command": "cd build && cat >'tool.py' <<EOF"}, True),
        ("tools/build/second.py", {}, True),
        ("db/0002.sql", {"file_path": "/workspace/db/0002.sql", "content": ""}, True),
        ("lib/cart.js", {"command": "npx tsc"}, False),
        ("lib/cart.js.map", {}, False),
        ("dist/index.html", {"command": "npm run build"}, False),
        ("config.h", {"command": "./configure && cat config.h"}, False),
        ("test.log", {"command": "pytest > test.log 2>&1"}, False),
    ],
)
def test_ignored_source_is_told_from_output(path, call, is_named):
    written = ignored.written_by([Entry(content=[{"type": "tool_use", "input": call}])])
    folders = ["lib", "web/lib", "build", "tools/build", "dist"]
    assert bool(ignored.left_out([path], folders, written, ["src/cart.ts", "tools/build/first.py"])) == is_named
