"""The setup cache, secrets, services and extra repositories."""

import io

import pytest

from bot.playground.samples import create_repository
from runners.errors import Problem
from runners.sandbox import streams
from runners.sandbox.archives import Archives
from tests.support.workspaces import prepared

pytestmark = pytest.mark.docker

BASE = {"deps.lock": "a", "app.sh": "echo base"}
TOKEN = "s3cr3t/value-for-setup"


async def test_setup_runs_once_on_the_base_and_each_task_gets_its_own_copy(lab):
    setup = "sh app.sh > ~/saw; mkdir 'made [1]'; echo $RANDOM$RANDOM > 'made [1]/id'"

    async def visit(base=BASE, **options):
        under_test = await lab.under_test(base, {"app.sh": "echo coder"}, setup=setup, **options)
        async with prepared(lab.context, under_test) as workspace:
            seen = (await workspace.bash("cat ~/saw made*/id && echo spoiled | tee ~/saw > made*/id")).text
            await workspace.write("new.txt", b"")
            assert [change.path for change in (await workspace.collect()).changes] == ["new.txt"]
            assert workspace.setup_failure is None
            return seen

    first = await visit()
    assert first.startswith("base\n")
    assert await visit(BASE | {"other.txt": ""}) == first
    assert await visit(BASE | {"deps.lock": "b"}) != first
    assert await visit(team="other") != first


async def test_setup_secrets_reach_setup_alone(lab, tmp_path):
    lab.use(env={"TOKEN": TOKEN, "SHARED": "for-every-task", "OTHER": "never"})
    setup = 'echo "$TOKEN" > ~/.netrc; printf "me:$TOKEN" | base64 > auth; echo ${#TOKEN} > ~/length'
    under_test = await lab.under_test(
        BASE, {}, setup=setup, setup_secrets=["TOKEN"], secrets=["SHARED"], env={"MODE": "test"}
    )
    async with prepared(lab.context, under_test) as workspace:
        seen = await workspace.bash("echo $(cat ~/length ~/.netrc auth 2> /dev/null) $TOKEN $OTHER $SHARED $MODE")
    assert seen.text == f"{len(TOKEN)} for-every-task test\n"
    [archive] = (tmp_path / "setups").iterdir()
    assert TOKEN.encode() not in archive.read_bytes()


async def test_a_failed_setup_is_told_masked_and_not_cached(lab, tmp_path):
    lab.use(env={"TOKEN": TOKEN})
    under_test = await lab.under_test(BASE, {}, setup="echo refused $TOKEN; exit 3", setup_secrets=["TOKEN"])
    async with prepared(lab.context, under_test) as workspace:
        assert "status 3" in workspace.setup_failure and "refused" in workspace.setup_failure
        assert TOKEN not in workspace.setup_failure
        assert (await workspace.bash("sh app.sh")).text == "base\n"
    assert not list(tmp_path.glob("setups/*"))


def test_the_cache_is_bounded(tmp_path):
    archives = Archives(tmp_path, max_bytes=25)
    for key in "abc":
        archives._store(key, io.BytesIO(b"0123456789"))
    assert len(list(tmp_path.iterdir())) == 2


async def test_services_are_reached_without_a_network_and_extra_repos_are_read_only(lab, tmp_path):
    services = {"web": {"image": "aval-coder", "command": "python3 -m http.server 8000 -b 127.0.0.1", "port": 8000}}
    extra_repos = {"shop": {"repo": str(create_repository(tmp_path / "origin"))}}
    async with prepared(
        lab.context, await lab.under_test(BASE, {}, services=services, extra_repos=extra_repos)
    ) as workspace:
        assert workspace.setup_failure is None
        for command in ("curl -fsS web:8000", "curl -fsS localhost:8000", "cat /extra/shop/shop/cart.py"):
            assert (await workspace.bash(command)).ok, command
        for command in ("echo >> /extra/shop/AGENTS.md", "chmod u+w /extra/shop", "mv /extra/shop /extra/x"):
            assert not (await workspace.bash(command)).ok, command
    ours = {"label": [f"{name}={value}" for name, value in lab.engine.labels.items()]}
    assert lab.engine.client.containers.list(filters=ours, ignore_removed=True) == []


async def test_an_extra_repository_that_has_not_all_arrived_is_not_taken_for_whole(lab, monkeypatch):
    unfed = []  # held open, since the engine would otherwise end the command's input
    monkeypatch.setattr(streams, "feed", lambda stream, _: unfed.append(stream))
    async with lab.engine.container("aval-coder", "shop") as container:
        with pytest.raises(Problem, match="could not be unpacked"):
            await lab.engine.unpack_extra(container, io.BytesIO(b"cut off"))
    unfed[0]._sock.close()
    unfed[0].close()


async def test_tests_are_not_checked_when_their_service_is_down(lab):
    services = {"db": {"image": "aval-coder", "command": "bash -c 'sleep 0.5; echo no password'", "port": 5432}}
    report = await lab.climb({}, {"a.sh": "true"}, services=services, checks={"test": "false"})
    assert (report.checks[4].status, report.for_coder()) == ("not_checked", "")
    assert "no password" in "\n".join(report.lines())


async def test_a_change_is_never_installed_with_the_setups_secrets(lab):
    lab.use(env={"TOKEN": TOKEN})
    report = await lab.climb(BASE, {"app.sh": "true"}, setup='[ -n "$TOKEN" ]', setup_secrets=["TOKEN"])
    assert (report.checks[3].status, report.for_coder()) == ("not_checked", "")
    assert "secrets" in report.checks[3].detail
