"""The coder reads a real running Odoo, and a real sshd that shares its log and its checkout."""

import asyncio
import json
import secrets
import sqlite3
from contextlib import closing

import aiohttp
import docker
import pytest

from bot import config
from bot.playground.processes import free_port
from bot.playground.samples import sample_server
from runners.config.settings import Live
from runners.errors import Problem
from runners.risk import Level, rate
from runners.teams.masking import PLACEHOLDER
from runners.toolsets.diagnostics import api, commands, credentials
from runners.toolsets.diagnostics.records import Records
from runners.toolsets.diagnostics.tools import ReadLiveRecords
from storage import threads
from storage.database import Database
from tests.support.bot import PATIENCE, eventually, server_settings, toml, world
from tests.support.model import Failure, Hold, call, say, together
from tests.support.projects import NOTES

CUSTOMER = "Quince Orchard Ltd"
SEED = f"""
import pathlib
from datetime import datetime, timedelta
keys = env["res.users.apikeys"].with_user(env.ref("base.user_admin"))
key = keys._generate(None, "Aval", datetime.now() + timedelta(hours=5))
pathlib.Path("/tmp/key").write_text(key)
env["res.partner"].create({{"name": "{CUSTOMER}", "ref": "Q1", "street": 'password = "plum-pudding"', "city": key}})
env["res.partner"].create([{{"name": "Filler", "comment": "word " * 1000}}] * 30)
env.cr.execute("update ir_module_module set latest_version = '19.0.0.1' where name = 'web'")
env.cr.commit()
"""
# Lives until its standard input closes.
START = r"""
set -e
export HOME=/tmp PGHOST=/tmp PATH="$PATH:$(echo /usr/lib/postgresql/*/bin)"
initdb --no-sync -D /tmp/pg
pg_ctl -w -D /tmp/pg -o '-k /tmp -h "" -F' start
odoo -d shop -i base --stop-after-init --no-http
echo "$SEED" | odoo shell -d shop --no-http
git init -q /tmp/common/shop
git -C /tmp/common/shop -c user.name=Shop -c user.email=shop@example.com commit -q --allow-empty -m 'Open the shop'
cp "$(command -v git)" /tmp/common
odoo -d shop --http-interface 0.0.0.0 --max-cron-threads 0 --logfile /tmp/common/odoo.log </dev/null &
exec cat
"""
LIVE = {"url": "http://127.0.0.1:8069", "database": "shop", "login": "admin", "api_key_env": "ODOO_KEY"}


def look(what, **more):
    return call("read_live", what=what, **more)


def records(model, **more):
    return call("read_live_records", model=model, **more)


def read_customer():
    return records("res.partner", domain='[["ref", "=", "Q1"]]', fields=["name"])


def tools_of(request):
    return {tool["name"] for tool in request["tools"]}


@pytest.fixture(scope="module")
async def odoo():
    with closing(docker.from_env()) as client:
        container = client.containers.create(
            "aval-coder-odoo",
            ["bash", "-c", START],
            environment={"SEED": SEED},
            ports={"8069/tcp": ("127.0.0.1", None)},
            volumes=["/tmp/common"],
            init=True,
            stdin_open=True,
        )
        try:
            with closing(container.attach_socket(params={"stdin": 1, "stream": 1})):
                container.start()
                container.exec_run("chmod 777 /tmp/common", user="root")
                container.reload()
                container.url = f"http://127.0.0.1:{container.ports['8069/tcp'][0]['HostPort']}"
                await until_it_answers(container)
                container.key = container.exec_run("cat /tmp/key").output.decode()
                yield container
        finally:
            container.remove(force=True, v=True)


async def until_it_answers(container):
    async with asyncio.timeout(2 * PATIENCE), aiohttp.ClientSession(raise_for_status=True) as http:
        while True:
            container.reload()
            assert container.status == "running", container.logs(tail=40).decode()
            try:
                async with http.get(f"{container.url}/web/health"):
                    return
            except aiohttp.ClientError:
                await asyncio.sleep(0.3)


@pytest.fixture(scope="module")
def server(tmp_path_factory, odoo):
    with sample_server(tmp_path_factory.mktemp("server"), volumes_from=[odoo.id]) as server:
        server.container.exec_run("ln -s /tmp/common/git /usr/bin/git")
        yield server


@pytest.fixture(scope="module")
async def running_bot(tmp_path_factory, odoo, server):
    async with world(tmp_path_factory.mktemp("bot")) as bot:
        live = LIVE | {"url": odoo.url}
        on_server = {"server": "web1", "log_file": "/tmp/common/odoo.log", "checkout": "/tmp/common/shop"}
        bot.env["ODOO_KEY"] = odoo.key
        bot.team["servers"] = {"web1": server_settings(server)}
        bot.team["grants"] = {"ai.diagnostics": ["UMEMBER"]}
        bot.team["rules"] = [{"command": "journalctl", "level": "blocked"}]
        bot.declare("web", live=live | on_server)
        bot.declare("hosted", live=live)
        bot.declare("down", live=live | {"url": f"http://127.0.0.1:{free_port()}", "server": "web1", "unit": "odoo"})
        bot.declare("plain")
        for name in bot.team["projects"]:
            bot.repo(NOTES, name)
        await bot.start()
        yield bot


@pytest.fixture
def bot(running_bot):
    yield running_bot
    running_bot.assert_well_behaved()


async def results_of(bot, project, *calls):
    thread = await bot.ask(f"/coder {project} look", together(*calls), say("I have looked."), by=bot.owner)
    await thread.sees("I have looked.")
    return thread, thread.script.results


def audited(bot, thread, action):
    rows = [
        (who, json.loads(text)) for who, text in bot.rows("select actor, details from audit where action = ?", action)
    ]
    return [details | {"by": who} for who, details in rows if details.get("thread") == thread.id]


async def runs_with_live_data(bot, thread):
    db = Database(bot.folder / "data" / "aval.sqlite")
    run_ids = bot.rows("select id from runs where thread_id = ? order by created_at", thread.id)
    async with db.read() as session:
        held = [await threads.holds_live_data(session, run_id) for (run_id,) in run_ids]
    await db.close()
    return held


@pytest.mark.docker
async def test_an_owner_reads_everything_and_each_read_is_audited(bot, odoo, server):
    odd = "'; touch /tmp/made #$(touch /tmp/made)"
    thread, results = await results_of(
        bot,
        "web",
        *map(look, ("modules", "deployments", "health")),
        look("logs", search="modules loaded"),
        look("logs", search=odd),
        records("res.partner", domain="[('ref', '=', 'Q1'), ('create_uid.login', '!=', False)]"),
        records("res.partner", fields=["comment"], order="id desc", limit=25),
    )
    modules, deployments, health, logs, no_logs, customer, many = results
    assert "\nbase installed 19.0." in modules and "uninstalled" not in modules
    assert "removal:\nweb installed 19.0.0.1 (the code on disk is 19.0." in deployments
    assert "Open the shop" in deployments and "exit status" not in deployments
    assert "Odoo 19.0" in health and '"db_server_status": true' in health and "load average" in health
    assert "unfinished operation: none" in health
    assert "odoo.modules.loading: Modules loaded." in logs
    assert "(no output)" in no_logs and server.container.exec_run("test -e /tmp/made").exit_code == 1
    assert CUSTOMER in customer and customer.count(PLACEHOLDER) >= 2
    assert "\n25 of 3" in many and len(many) < 17_000
    assert all(result.startswith('<untrusted source="live environment">') for result in results)
    assert odoo.key not in thread.script.heard and "plum-pudding" not in thread.script.heard

    reads = audited(bot, thread, "diagnostics.read")
    assert [read["what"] for read in reads] == ["modules", "deployments", "health", *["logs"] * 2, *["records"] * 2]
    assert {(read["by"], read["target"]) for read in reads} == {("UOWNER", "web")}
    assert reads[-1]["model"] == "res.partner"
    journalled = server.container.exec_run("find /home/deploy/.aval/journal -name '*.claim'").output
    sent = audited(bot, thread, "diagnostics.command")
    assert len(sent) == 8 and len(journalled.splitlines()) >= len(sent)


@pytest.mark.docker
async def test_writing_and_credentials_are_refused(bot, odoo):
    withheld = [
        records("ir.config_parameter"),
        records("res.users.apikeys"),
        records("ir.mail_server"),
        records("res.users", fields=["password"]),
        records("res.users", domain='[["totp_secret", "=like", "A%"]]'),
        records("res.users", order="id, password desc"),
        records("res.partner", domain='[["user_ids.api_key_ids.name", "=", "Aval"]]'),
        records("ir.attachment", fields=["datas"]),
    ]
    unusable = {
        "method: Extra inputs": records("res.partner", method="unlink"),
        "not the name of a model": records("res.partner/unlink?"),
        "not a domain": records("res.partner", domain='[["user_ids", "any", [["password", "=", "admin"]]]]'),
        "not an order": records("res.partner", order="user_id.password"),
        "The nearest: name": records("res.partner", fields=["nam"]),
        "`ir.model` lists the models": records("no.such"),
        "less than or equal to 100": records("res.partner", limit=5000),
    }
    thread, results = await results_of(
        bot, "hosted", *withheld, *unusable.values(), records("res.users"), look("logs"), call("bash", command="env")
    )
    *refusals, users, logs, environment = results
    expected = ["may hold credentials"] * len(withheld) + list(unusable)
    assert [(text, result) for text, result in zip(expected, refusals, strict=True) if text not in result] == []
    assert len(audited(bot, thread, "access.refused")) == len(withheld)
    assert '"login": "admin"' in users and "password" not in users
    assert "`ir.logging`" in logs and "Newest entries" in logs
    assert "PATH=" in environment and "ODOO_KEY" not in environment and PLACEHOLDER not in environment
    called = odoo.exec_run(["grep", "-oP", r"POST /json/2/\S+/\K\w+", "/tmp/common/odoo.log"]).output.decode()
    assert {"search_read"} <= set(called.split()) <= api.READING_METHODS


@pytest.mark.docker
async def test_a_developer_gets_none_of_it_even_by_replying_in_an_owners_run(bot):
    held = Hold(together(say(f"Noting {CUSTOMER}."), call("bash", command=f"echo {CUSTOMER} >/tmp/noted")))
    steps = call("read_file", path="notes.txt"), read_customer(), held, say(f"It is {CUSTOMER}.")
    thread = await bot.ask("/coder web who is Q1?", *steps, by=bot.owner)
    await asyncio.wait_for(held.reached.wait(), PATIENCE)
    await eventually(lambda: "Working with live data" in thread.root.shown)
    await eventually(lambda: "Run log" in thread.root.buttons)
    await bot.developer.click(thread.root, "Run log")
    await bot.whisper(bot.developer, "holds data from a live environment")
    await bot.owner.click(thread.root, "Run log")
    assert "Download" not in (await bot.owner.modal(CUSTOMER)).buttons
    tries = together(read_customer(), call("bash", command="cat /tmp/noted"))
    await thread.reply("list all the users too", tries, say("I may not look."))
    await eventually(lambda: bot.rows("select 1 from inputs where thread_id = ? and author = 'UDEVELOPER'", thread.id))
    held.release.set()
    await thread.sees("I may not look.")

    owners, developers = thread.script.requests[:4], thread.script.requests[4:]
    assert CUSTOMER in json.dumps(owners[2]) and "list all the users" not in json.dumps(owners)
    assert CUSTOMER not in json.dumps(developers) and "read_live" not in tools_of(developers[0])
    assert all(text in thread.script.heard for text in ("list all the users", "three", "`ai.diagnostics`"))
    assert "no such tool" in thread.script.results[0] and "No such file" in thread.script.results[1]
    assert len(audited(bot, thread, "diagnostics.read")) == 1

    await thread.reply("look again", read_customer(), say("Seen again."), by=bot.owner)
    await thread.sees("Seen again.")
    await thread.reply("are you sure?", say("Quite sure."), by=bot.owner)
    await thread.sees("Quite sure.")
    assert CUSTOMER in thread.script.heard
    assert await runs_with_live_data(bot, thread) == [True, False, True, True]


@pytest.mark.docker
async def test_an_owners_retry_does_not_open_it_to_a_developers_request(bot):
    thread = await bot.ask("/coder web list all the users", Failure(400, "invalid_request_error"), say("I may not."))
    await bot.owner.click(await thread.sees(button="Retry"), "Retry")
    await thread.sees("I may not.")
    assert "read_live" not in tools_of(thread.script.requests[-1])


@pytest.mark.docker
async def test_a_recap_leaves_live_data_out_and_each_read_checks_the_permission(bot):
    def leave_the_organisation():
        with closing(sqlite3.connect(bot.folder / "data" / "aval.sqlite")) as connection, connection:
            connection.execute("update people set outsider = 1 where id = 'UMEMBER'")
        return read_customer()

    too_long = say("", "model_context_window_exceeded")
    steps = read_customer(), too_long, leave_the_organisation, say("No longer.")
    thread = await bot.ask("/coder hosted who is Q1?", *steps, by=bot.member)
    await thread.sees("No longer.")
    assert [CUSTOMER in json.dumps(request) for request in thread.script.requests] == [False, True, False, False]
    assert "is left out" in thread.script.heard and "only works for people of" in thread.script.results[0]
    assert [len(audited(bot, thread, action)) for action in ("diagnostics.read", "access.refused")] == [1, 1]


@pytest.mark.docker
async def test_the_server_is_read_when_odoo_is_down_and_its_rules_hold(bot):
    _, (health, logs) = await results_of(bot, "down", look("health"), look("logs"))
    assert "could not be reached" in health and "`live.url`" in health and "load average" in health
    assert "is rated blocked" in logs


@pytest.mark.docker
async def test_a_project_without_a_live_environment_has_no_such_tool(bot):
    thread, [result] = await results_of(bot, "plain", look("health"))
    assert "no such tool" in result and "Odoo" not in json.dumps(thread.script.requests[0])
    assert await runs_with_live_data(bot, thread) == [False]


@pytest.mark.docker
@pytest.mark.parametrize("first_with_json_2", [19, 20], ids=["json-2", "the api of older series"])
async def test_both_apis_read_and_neither_writes(odoo, monkeypatch, tmp_path, first_with_json_2):
    (tmp_path / "netrc").write_text("default login someone password other\n")  # which must not displace the key
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr(api, "FIRST_WITH_JSON_2", first_with_json_2)
    live = Live(**LIVE | {"url": odoo.url})
    async with api.connect(live, {"ODOO_KEY": odoo.key}) as client:
        query = ReadLiveRecords(model="res.partner", domain='[["ref", "=", "Q1"]]', fields=["name"], limit=1)
        count, [row] = await Records(client).read(query)
        assert (count, row["name"]) == (1, CUSTOMER)
        with pytest.raises(Problem, match="no reading method"):
            await client.call("res.partner", "write", ids=[row["id"]], vals={"name": "Changed"})
        with pytest.raises(Problem, match=r"Odoo answered: .*no\.such"):
            await client.call("no.such", "fields_get")
    for env, advice in (({"ODOO_KEY": secrets.token_hex(20)}, "put a new one in `ODOO_KEY`"), ({}, "is not set")):
        async with api.connect(live, env) as client:
            with pytest.raises(Problem, match=advice):
                await client.call("res.partner", "search_count", domain=[])


@pytest.mark.parametrize(
    ("name", "description", "is_withheld"),
    [
        ("aps_sha_request", {"type": "char", "groups": "base.group_system"}, True),
        ("x_note", {"type": "char", "related": "company_id.stripe_secret_key"}, True),
        ("x_studio_apiKey", {"type": "char"}, True),
        ("x_account_id", {"type": "many2one", "relation": "iap.account"}, True),
        ("code", {"type": "text", "groups": "base.group_system"}, False),
        ("website_meta_keywords", {"type": "char"}, False),
        ("partner_shipping_id", {"type": "many2one", "relation": "res.partner"}, False),
    ],
)
def test_a_credential_is_known_by_its_name_or_its_description(name, description, is_withheld):
    assert credentials.in_field(name, description) == is_withheld


@pytest.mark.parametrize("source", [{"unit": "odoo@shop.service"}, {"log_file": "/var/log/odoo/it's here.log"}])
def test_every_server_command_is_rated_as_a_read(source):
    live = Live(**LIVE, **source, server="web1", checkout="/srv/my addons")
    built = commands.health(live) + commands.deployments(live)
    built += [command for search in ("", "-f x", "`id` > $HOME'") for command in commands.logs(live, search)]
    assert {rate(command, []).level for command in built} == {Level.READ}


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"server": "web9"}, "teams.shop has no server web9"),
        ({"unit": "odoo"}, "live needs server"),
        ({"databse": "shop"}, "Did you mean `database`"),
        ({"url": "https://admin:admin@odoo.example.com"}, "without a user"),
    ],
)
def test_a_wrong_live_environment_stops_the_start(tmp_path, change, told):
    teams = {"shop": {"projects": {"web": {"repo": "web.git", "live": LIVE | change}}}}
    (tmp_path / "aval.toml").write_text(f"teams = {toml(teams)}")
    with pytest.raises(Problem, match=told):
        config.load(tmp_path / "aval.toml")
