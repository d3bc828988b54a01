"""What the doctor says of a PostgreSQL user who lacks a right."""

from bot.doctor import machine
from bot.doctor.findings import Findings
from bot.playground.processes import free_port
from runners.config.settings import Settings
from runners.teams.masking import Masker
from storage.models import new_id
from tests.support import postgres


async def test_a_right_that_postgresql_withholds_is_named(tmp_path, capsys):
    url = postgres.new_database()
    user = f"user_{new_id()}"
    places = {"data_dir": tmp_path / "data", "database_url": url.replace("aval:", f"{user}:")}
    settings = Settings.model_validate(places | {"http": {"listen": f"127.0.0.1:{free_port()}"}, "teams": {"shop": {}}})

    async def examine():
        findings = Findings(Masker([]))
        await machine.examine(findings, settings, {})
        return findings.conclude("aval run"), capsys.readouterr().out

    postgres.rows(url, f"CREATE ROLE {user} LOGIN PASSWORD '{postgres.PASSWORD}'; GRANT ALL ON SCHEMA public TO {user}")
    is_well, said = await examine()
    assert not is_well and "permission denied for database" in said and "the owner" in said, said
    postgres.rows(url, f"CREATE SCHEMA dbos AUTHORIZATION {user}")
    assert (await examine())[0]
    postgres.rows(url, "CREATE TABLE alembic_version (version_num TEXT)")
    is_well, said = await examine()
    assert not is_well and "permission denied for table" in said and "the owner" in said, said
