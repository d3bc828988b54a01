"""Files both ways: from a server to the thread, and from the thread to a server."""

import gzip
import io

import pytest
from PIL import Image

from tests.support.bot import server_settings
from tests.support.copilot import approve, plan, press, undo
from tests.support.in_process import world
from tests.support.model import call, say

LOG = b"started\r\npassword = hunter2-s3cret\r\nd\xc3\xa9j\xc3\xa0 vu\r\n"


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        bot.team["servers"]["web1"] = server_settings(server)
        await bot.start()
        yield bot


def send(path):
    return call("send_file", path=str(path))


def place(path, name):
    return call("write_file", path=str(path), attachment=name)


async def idle_thread(bot, mode):
    thread = await bot.ask(f"/ops {mode} wait", say("Waiting."))
    await thread.sees("Waiting.")
    return thread


@pytest.mark.parametrize(("mode", "name"), [("ask", "shop.log"), ("plan", "shop.env"), ("auto", "shop.log.gz")])
async def test_sending_asks_in_every_mode_names_the_channel_and_masks(bot, server, tmp_path, mode, name):
    is_packed = name.endswith(".gz")
    (tmp_path / name).write_bytes(gzip.compress(LOG) if is_packed else LOG)
    thread = await bot.ask(f"/ops {mode} get it", send(tmp_path / name), say("Sent."))
    card = await thread.sees("Send this file", f"send {tmp_path / name}", button="Run")
    assert "<#CGENERAL>" in card.text and ("unpacked" in card.shown) == is_packed and not server.orders
    await press(thread, "Run")
    await thread.sees("Sent.")
    file = await thread.file(name.removesuffix(".gz"))
    assert file.startswith(b"started\r\npassword = ") and file.endswith(LOG[-11:]) and b"hunter2" not in file
    assert server.ran == [f"send {name}"] and "started" not in thread.script.heard
    done = bot.rows("select details from audit where action = 'command.done'")[-1][0]
    assert name in str(done) and "CGENERAL" in str(done)


async def test_what_cannot_be_masked_or_read_is_refused_before_anybody_is_asked(bot, server, tmp_path):
    files = {"core": b"\x7fELF\0\0", "all.tgz": gzip.compress(b"a\0\0"), "bad.gz": b"\x1f\x8bnonsense", "empty": b""}
    for name, content in (files | {".env": LOG}).items():
        (tmp_path / name).write_bytes(content)
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(60 << 20)
    names = [*files, "huge", "missing", ".", ".env"]
    thread = await bot.ask("/ops ask get them", *(send(tmp_path / name) for name in names), say("None."))
    await thread.sees("None.")
    reasons = ["binary", "binary", "damaged", "empty", "50 MB", "No such file", "not a regular file", "Ask mode"]
    assert all(reason in result for reason, result in zip(reasons, thread.script.results, strict=True))
    assert not server.orders


async def test_a_file_of_secrets_is_not_even_sampled_before_its_approval(bot, tmp_path):
    (tmp_path / "shop.key").write_bytes(b"\0binary\0")
    thread = await bot.ask("/ops auto get it", send(tmp_path / "shop.key"), say("No."))
    await press(thread, "Run", "risky")
    await thread.sees("No.")
    assert "It was not sent. It is binary" in thread.script.results[0]


@pytest.mark.parametrize("swap", ["link", "bomb"])
async def test_a_file_that_became_something_else_after_its_card_is_not_sent(bot, tmp_path, swap):
    file = tmp_path / "shop.log"
    file.write_bytes(LOG)
    thread = await bot.ask("/ops auto get it", send(file), say("No."))
    await thread.sees(button="Run")
    if swap == "link":
        file.symlink_to(file.rename(tmp_path / "other"))
    else:
        file.write_bytes(gzip.compress(b"a" * 2**20) * 60)
    await press(thread, "Run")
    await thread.sees("No.")
    assert "It was not sent" in thread.script.results[0] and not thread.files("shop.log")


async def test_the_newest_attachment_is_placed_after_asking_and_can_be_undone(bot, tmp_path):
    picture = io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "PNG")
    logo = tmp_path / "logo.png"
    logo.write_bytes(b"\0old")
    thread = await idle_thread(bot, "auto")
    await thread.reply("this one", say("Noted."), files={"logo.png": b"older"})
    await thread.sees("Noted.")
    await thread.reply("no, this", place(logo, "logo.png"), say("Placed."), files={"logo.png": picture.getvalue()})
    card = await thread.sees("attachment logo.png", "+(binary", button="Run")
    assert "<#CGENERAL>" in card.text and logo.read_bytes() == b"\0old"
    await press(thread, "Run")
    await thread.sees("Placed.")
    assert logo.read_bytes() == picture.getvalue()
    await undo(thread, card)
    await press(thread, "Run", "*Undo* on")
    await thread.sees("*Undo* on", "Done")
    assert logo.read_bytes() == b"\0old"


async def test_a_plan_places_one_byte_for_byte(bot, tmp_path):
    content = b"caf\xe9\r\nno newline"
    thread = await idle_thread(bot, "plan")
    step = {"path": f"{tmp_path}/menu", "attachment": "menu.txt"}
    await thread.reply("place it", plan(step), say("Placed."), files={"menu.txt": content})
    assert "<#CGENERAL>" in str((await thread.sees("+no newline", button="Approve plan")).blocks)
    await approve(thread)
    await thread.sees("Placed.")
    assert (tmp_path / "menu").read_bytes() == content


async def test_an_attachment_that_aval_does_not_have_exactly_is_refused(bot, server, tmp_path):
    thread = await idle_thread(bot, "auto")
    await thread.reply("first", say("Noted."), files={"data": b"older"})
    await thread.sees("Noted.")
    steps = [place(tmp_path / "file", name) for name in ("app.ini", "data", "other")]
    await thread.reply("place them", *steps, say("None."), files={"app.ini": LOG, "data": b"\0newer"})
    await thread.sees("None.")
    masked, left_out, unknown = thread.script.results
    assert "only a masked copy" in masked and "did not take in" in left_out and "`app.ini`" in unknown
    assert not server.ran
