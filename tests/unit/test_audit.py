import asyncio
import contextlib
import json
import sqlite3

import pytest
from typer.testing import CliRunner

from bot.cli import app
from storage import audit

PLACES = {1: {"target": "web1,db"}, 2: {"target": "web1,db", "server": "db"}, 3: {"target": "web", "servers": ["web1"]}}


@pytest.fixture
async def folder(tmp_path, db):
    (tmp_path / "aval.toml").write_text('data_dir = "."\n[teams.shop]\n')
    async with db.write() as session:
        for number in range(1, 8):
            action = "changeset.abandoned" if number % 2 else "command.done"
            await audit.record(
                session, "shop" if number < 7 else "lab", "U1", action, reason=f"é {number}", **PLACES.get(number, {})
            )
    await db.close()
    return tmp_path


async def aval(folder, *words):
    return await asyncio.to_thread(CliRunner().invoke, app, ["audit", *words, "--config", str(folder / "aval.toml")])


def alter(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "aval.sqlite")) as connection, connection:
        connection.execute(statement)


async def test_export_gives_json_lines_and_can_list_abandon_reasons(folder):
    everything = [json.loads(line) for line in (await aval(folder, "export")).stdout.splitlines()]
    assert [entry["id"] for entry in everything] == [1, 2, 3, 4, 5, 6, 7]
    abandons = (await aval(folder, "export", "--team", "shop", "--action", "changeset.abandoned")).stdout.splitlines()
    assert [json.loads(line)["details"]["reason"] for line in abandons] == ["é 1", "é 3", "é 5"]
    verified = await aval(folder, "verify")
    assert verified.exit_code == 0 and f"Entries: 7. Last hash: {everything[-1]['hash']}" in verified.stdout


async def test_export_can_be_narrowed_to_a_server_and_a_time(folder):
    async def ids(*words):
        return [json.loads(line)["id"] for line in (await aval(folder, "export", *words)).stdout.splitlines()]

    assert await ids("--server", "web1") == [1, 3]
    alter(folder, "update audit set at = '2020-01-01 00:00:00' where id = 1")
    assert await ids("--server", "web1", "--since", "2h") == [3]
    assert "no time" in (await aval(folder, "export", "--since", "lately")).stderr


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("update audit set actor = 'U2' where id = 4", "Entry 4 was changed"),
        ("update audit set details = '{}' where id = 4", "Entry 4 was changed"),
        ("update audit set details = '{' where id = 4", "Entry 4 was changed"),
        ("update audit set at = 'noon' where id = 4", "Entry 4 was changed"),
        ("update audit set hash = 'x' where id = 4", "Entry 4 was changed"),
        ("delete from audit where id = 4", "Entry 4 is missing"),
        ("delete from audit where id < 3", "Entries 1 to 2 are missing"),
    ],
)
async def test_verify_names_the_entry_that_was_altered(folder, statement, named):
    alter(folder, statement)
    result = await aval(folder, "verify")
    assert result.exit_code == 1 and result.stderr.splitlines()[1].startswith(named)


async def test_an_anchor_shows_that_the_end_was_cut_off(folder):
    anchor = (await aval(folder, "verify")).stdout.split()[-1]
    assert (await aval(folder, "verify", "--anchor", anchor)).exit_code == 0
    alter(folder, "delete from audit where id = 7")
    assert "cut short" in (await aval(folder, "verify", "--anchor", anchor)).stderr


async def test_without_a_database_it_says_so(tmp_path):
    (tmp_path / "aval.toml").write_text("[teams.shop]\n")
    assert "There is no database" in (await aval(tmp_path, "verify")).stderr
