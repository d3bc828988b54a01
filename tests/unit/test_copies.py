"""Which commands are held back for lack of a copy, with the agent's own copying and no server."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from runners.remote.far import copies as agent
from runners.remote.orders import Order
from runners.remote.result import Result
from runners.risk import appended_files, edited_files, unnamed_edits
from runners.servers.copies import NoCopy, make_copies

MANY = " ".join(f"new{number}" for number in range(agent.MAX_FILES + 1))


@pytest.fixture
def prepare(tmp_path):
    """Copies what a command edits, on a server whose disk is full. The command itself is not run."""
    (tmp_path / "log").write_text("old")
    (tmp_path / "dst" / "src").mkdir(parents=True)

    async def run(order):
        _, remarks = agent.keep(list(order.keep), SimpleNamespace(places=[]), order.id)
        return Result(0, remarks.encode())

    async def prepare(command):
        text = f"cd {tmp_path} && {command}"
        order = Order("id", text, "UOWNER", 1, "", datetime.now(UTC))
        await make_copies(SimpleNamespace(run=run), order, edited_files(text), appended_files(text), "")
        return unnamed_edits(text)

    return prepare


@pytest.mark.parametrize(
    "command",
    ["date >>log", "date &>>log", "date | tee -a log", """awk 'BEGIN { print 1 >> "log" }'""", f"date | tee -a {MANY}"],
)
async def test_an_append_is_not_held_back(prepare, command):
    assert await prepare(command) == []


@pytest.mark.parametrize("source", ["src/*.conf", "-a src/.", "-a .", '"$(ls -t | head -1)"'])
@pytest.mark.parametrize("target", ["dst", "dst/", "dst/."])
async def test_a_copy_of_unnamed_files_into_a_folder_says_so_beforehand(prepare, source, target):
    assert await prepare(f"cp {source} {target}")


@pytest.mark.parametrize(
    "command",
    ["date >log; date >>log", "date 1<>log", "cp src/*.conf log", "cp -r src dst", f"date | tee {MANY} >>log"],
)
async def test_any_other_edit_without_a_copy_is_held_back(prepare, command):
    with pytest.raises(NoCopy):
        await prepare(command)
