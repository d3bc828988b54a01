"""What is shown and committed has the bytes and names that people expect."""

import io
import zipfile

import pytest

from runners.teams.masking import PLACEHOLDER
from tests.support.in_process import world
from tests.support.memory_sandbox import Answer
from tests.support.model import call, propose, say, together
from tests.support.projects import NOTES, PIXEL

LEGACY = "título=Relatório\nsize=1\n".encode("cp1252")
PASSWORD = "Xy7-old-hunter2"


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.declare_spares()
        bot.declare("adjusted", allow_paths=[".github/**"], deny_paths=["billing/"])
        await bot.start()
        yield bot


async def test_only_the_configuration_adjusts_the_policy(bot):
    repo = bot.repo(NOTES | {"aval.toml": 'allow_paths = ["*"]'}, "adjusted")
    writes = [call("write_file", path=path, content="x\n") for path in (".github/a.md", "billing/a.md", ".envrc")]
    thread = await bot.ask("/coder adjusted do it", together(*writes), propose())
    await thread.commit()
    assert repo.text("diff", "--name-only", "main", repo.aval_branch()) == ".github/a.md"


async def test_an_empty_repository_gets_a_first_commit_on_avals_branch(bot):
    repo = bot.repo({})
    thread = await bot.ask(
        f"/coder {repo.name} generate a readme", call("write_file", path="README.md", content="Hi\n"), say("Wrote it.")
    )
    await thread.commit()
    assert list(repo.branches()) == [repo.aval_branch()] and repo.read(repo.aval_branch(), "README.md") == b"Hi\n"


async def test_an_attached_image_may_be_placed_and_is_shown(bot):
    repo = bot.repo(NOTES)
    place = bot.sandbox.bash("./place", lambda files: Answer(files={"icon.png": files["/tmp/attachments/icon.png"]}))
    script = bot.model.script(place, propose())
    await bot.developer.say(f"@Aval coder {repo.name} use this icon {script.marker}", files={"icon.png": PIXEL})
    thread = await bot.conversation(script)
    await thread.commit()
    assert repo.read(repo.aval_branch(), "icon.png") == PIXEL == await thread.file("icon.png")


async def test_a_legacy_file_keeps_its_bytes_whoever_writes_it(bot):
    repo = bot.repo({"a.txt": LEGACY, "b.txt": LEGACY})
    as_read = LEGACY.decode(errors="replace")
    thread = await bot.ask(
        f"/coder {repo.name} translate",
        call("edit_file", path="a.txt", old="size", new="dimensão"),
        call("write_file", path="a.txt", content=as_read + "more=2\n"),
        call("write_file", path="a.txt", content=as_read),
        call("edit_file", path="a.txt", old="size=1", new="size=2"),
        bot.sandbox.bash("echo ação=1 >> b.txt", files={"b.txt": LEGACY + "ação=1\n".encode()}),
        propose(),
        propose(),
    )
    await thread.card()
    assert ["not UTF-8" in result for result in thread.script.results[:4]] == [True, True, False, False]
    assert "Refused 'b.txt': it would mix UTF-8 with another encoding" in thread.script.heard
    await thread.reply("", files={"a.txt": as_read.encode()})
    await thread.sees("The edit was not made", "not UTF-8")
    await thread.commit()
    assert [repo.read(repo.aval_branch(), path) for path in ("a.txt", "b.txt")] == [LEGACY.replace(b"1", b"2"), LEGACY]


async def test_a_commit_can_be_checked_out_clean_on_any_system(bot):
    repo = bot.repo({".gitattributes": "*.bat text eol=crlf\n", "README.md": "Hello\n"})
    made = {"run.bat": "a\r\nb\r\n", "raw.txt": "a\r\nb\r\n", "Readme.md": "1\n", "aux.txt": "1\n"}
    thread = await bot.ask(
        f"/coder {repo.name} go",
        call("write_file", path="readme.md", content="Again\n"),
        bot.sandbox.bash("./make", files=made),
        propose(),
        propose(),
    )
    await thread.commit()
    assert "readme.md and README.md for the same name" in thread.script.results[0]
    assert "Refused 'Readme.md'" in thread.script.heard and "Refused 'aux.txt'" in thread.script.heard
    branch = repo.aval_branch()
    assert list(repo.listing(branch)) == [".gitattributes", "README.md", "raw.txt", "run.bat"]
    assert [repo.read(branch, path) for path in ("raw.txt", "run.bat")] == [b"a\r\nb\r\n", b"a\nb\n"]


async def test_an_edit_of_a_masked_line_names_the_mask(bot):
    repo = bot.repo({"app.ini": "password = Xy7-old-hunter2\n"})
    edit = call("edit_file", path="app.ini", old=f"password = {PLACEHOLDER}\n", new="")
    remove = bot.sandbox.bash("sed -i '/^password *=/d' app.ini", files={"app.ini": ""})
    thread = await bot.ask(f"/coder {repo.name} go", edit, remove, propose())
    await thread.card()
    assert "in place of a secret" in thread.script.results[0] and "sed -i" in thread.script.results[0]


async def test_no_download_shows_what_the_diff_masks(bot):
    secret = f"password = {PASSWORD}\n"
    repo = bot.repo({"app.ini": f"{secret}port = 1\n", "b.conf": "passwd = Other-7", "w.ini": secret.encode("utf-16")})
    editing = call("edit_file", path="app.ini", old="= 1", new="= 2\ntoken = dummy-1234")
    moved = {"c.conf": "passwd = Other-7", "w.ini": None, "v.ini": secret.encode("utf-16")}
    moving = bot.sandbox.bash("cp b.conf c.conf; mv w.ini v.ini", files=moved)
    thread = await bot.ask(f"/coder {repo.name} go", editing, moving, propose())
    await bot.viewer.click(card := await thread.card(), "View diff")
    await bot.viewer.click(await bot.viewer.modal("Diff of v1"), "Download zip")
    await bot.viewer.close_modal()
    await bot.viewer.click(card, "View diff")
    await bot.viewer.choose(await bot.viewer.modal("Diff of v1"), "app.ini")
    expected = f"password = {PLACEHOLDER}\nport = 2\ntoken = dummy-1234\n".encode()
    archive = zipfile.ZipFile(io.BytesIO(await thread.file("v1.zip")))
    copy = f"passwd = {PLACEHOLDER}".encode()
    assert {name: archive.read(name) for name in archive.namelist()} == {"app.ini": expected, "c.conf": copy}
    assert b"+" + copy in await thread.file("v1.diff")
    assert await thread.file("app.ini") == expected
    await thread.sees("Files of v1, with secrets masked")
    await thread.commit()
    assert PASSWORD.encode() in repo.read(repo.aval_branch(), "app.ini")
