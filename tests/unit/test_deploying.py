"""The rules of a deployment: a command's placeholders, the commits that a plan names, and work on the base."""

import shlex

import pytest
from alembic import command as alembic
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from sqlalchemy import JSON, DateTime, MetaData, String, create_engine, text

from runners.config.workflows import Node
from runners.errors import Problem
from runners.repos.mirror import Mirror
from runners.servers import commits
from runners.workflows import on_the_base
from runners.workflows.prompts import command_from
from storage.database import alembic_config
from storage.models import Snapshot, Step, Visit, now
from tests.support.repos import Repo

COMMIT = "4ae69347d1c0b2f85e6a9c3d7b1f0e2a4c6d8b9f"


def node(command):
    return Node(type="command", server="web1", command=command)


@pytest.mark.parametrize(
    "command",
    [
        "./deploy.sh {commit} --note {request}",
        "cd /srv && sudo sh deploy.sh --note={request} >> log 2>&1",
        "NOTE={outcome} python3 /srv/deploy.py",
        "docker run -e NOTE={request} shop:{commit}",
        "printf '%s\\n' {request} | tee -a /srv/notes",
        "if test -d /srv; then logger {request}; fi",
        "sh -c 'cd /srv && git checkout {commit}'",
        "psql -c \"insert into releases values ('{commit}', '{branch}')\"",
        "echo ${{HOME}} {request}",
        "source venv/bin/activate && docker build . --label={request}",
    ],
)
def test_a_placeholder_that_stays_data_is_taken(command):
    assert node(command).template == command


@pytest.mark.parametrize(
    "command",
    [
        'echo "{request}"',
        "echo 'a {request} b'",
        "echo $'{request}'",
        "echo $(echo {request})",
        "echo `echo {request}`",
        "echo $(( {request} ))",
        "echo ${{X}}${X:-{request}}",
        "echo ${request}",
        "echo ${commit}",
        "echo \\{request}",
        "echo 'open {request}",
        "true # {request}",
        "cat <<END\n{request}\nEND",
        "echo a > {request}",
        "{request}",
        "./{request} now",
        "sudo -u shop {request}",
        "timeout 5 env A=1 {request}",
        "docker exec shop {request}",
        "X={request}; $X",
        "sh -c {request}",
        "sudo /bin/bash -lc 'echo '{outcome}",
        "sh {request}",
        ". {request}",
        "echo {request} | sh",
        "eval echo {request}",
        "ssh db logger {request}",
        "flock /tmp/lock -c 'echo '{request}",
        "psql -c {request}",
        "docker exec db mysql -e 'select '{request}",
        "echo {request} | sudo -u postgres psql",
        "sqlite3 shop.db {request}",
        "sed -i s/a/{request}/ file",
        "make deploy NOTE={request}",
        "python3 -c {request}",
        "./manage.py shell -c {request}",
        "./tool --eval={request}",
        "[[ {request} -eq 1 ]]",
        "rm -{request} file",
    ],
)
def test_one_that_quotes_cannot_keep_as_data_is_refused(command):
    with pytest.raises(ValidationError, match=r"cannot keep|would garble"):
        node(command)


@given(st.text())
def test_any_request_is_one_word_or_is_refused(typed):
    assert shlex.split(command_from("note --text={request}", {"request": typed})) == ["note", f"--text={typed}"]
    if not typed.startswith(("-", "+", "@")):
        assert shlex.split(command_from("note {request} end", {"request": typed})) == ["note", typed, "end"]


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("rm {request}", {"request": "-rf"}),
        ("rm ''{request}", {"request": "-rf"}),
        ("curl -d {request} localhost", {"request": "@/etc/passwd"}),
        ("sh -c 'git checkout {branch}'", {"branch": "a;b"}),
        ("./deploy {commit}", {}),
    ],
)
def test_a_value_that_would_be_more_than_data_is_refused(template, values):
    with pytest.raises(Problem):
        command_from(template, values)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (f"./deploy {COMMIT}", ""),
        (f"tar xf shop-{COMMIT[:7].upper()}.tar", ""),
        ("git checkout origin/aval/fix-1", "names only the branch"),
        ("cp aval/fix-1.py aval/fix-1/", "No change here names"),
        (f"./deploy {COMMIT} --at 20261231 --id 550e8400-e29b-41d4-a716-446655440000 sha256:{'a1' * 32}", ""),
        (f"./deploy {COMMIT[:-1]}0", "names another commit"),
        (f"mkdir {COMMIT} && ./deploy 9e99ac5", "names another commit"),
        ("git checkout aval/fix-12", "No change here names"),
        ("git pull", "No change here names"),
    ],
)
def test_a_plan_is_held_against_the_approved_commit(command, said):
    warning = commits.warning(Visit(commit=COMMIT, branch="aval/fix-1"), [Step(command=command)])
    assert said in warning and bool(said) == bool(warning)


def test_only_the_lines_that_an_edit_adds_name_a_commit():
    step = Step(command="edit compose.yaml", edit={"diff": f"-image: shop:9e99ac5\n+image: shop:{COMMIT}\n"})
    assert commits.warning(Visit(commit=COMMIT, branch="aval/fix-1"), [step]) == ""


BEFORE = {"a": "1\n", "b": "1\n"}
WORK = {"a": "2\n", "b": "2\n"}


@pytest.mark.parametrize(
    ("later", "is_taken_out"),
    [
        ([], False),
        ([{"a": "3\n"}], False),
        ([BEFORE], True),
        ([{"b": "1\n"}], True),
        ([BEFORE, {"a": "3\n", "b": "3\n"}], True),
        ([BEFORE, WORK], False),
    ],
)
async def test_a_revert_takes_work_out_and_a_later_edit_does_not(tmp_path, later, is_taken_out):
    repo = Repo(tmp_path / "repo", BEFORE)
    fork = repo.branches()["main"]
    base = merge = repo.commit(WORK)
    for files in later:
        base = repo.commit(files)
    work = Snapshot(fork=fork, tree=repo.text("rev-parse", f"{merge}^{{tree}}"))
    assert await on_the_base.is_taken_out(Mirror(repo.path), base, work, merge) == is_taken_out


async def test_a_branch_that_was_rebased_has_arrived_and_adds_nothing_until_a_person_does(tmp_path):
    repo = Repo(tmp_path / "repo", BEFORE)
    mirror, fork = Mirror(repo.path), repo.branches()["main"]
    repo.git("branch", "work")
    repo.commit({"a": "2\n"}, branch="work")
    head = repo.commit({"b": "2\n"}, branch="work")
    work = Snapshot(fork=fork, tree=await mirror.tree_of(head))
    moved = repo.commit({"c": "theirs\n"})
    assert not await on_the_base.has_arrived(mirror, repo.commit({"a": "2\n"}), head)
    rebased = repo.commit({"b": "2\n"})
    assert await on_the_base.has_arrived(mirror, rebased, head)
    assert not await on_the_base.adds_to(mirror, rebased, work, moved)
    assert await on_the_base.adds_to(mirror, repo.commit({"d": "more\n"}), work, moved)


async def test_a_loss_names_only_the_files_whose_work_is_lacking(tmp_path):
    repo = Repo(tmp_path / "repo", BEFORE)
    repo.git("branch", "earlier")
    earlier = repo.commit(WORK, "Both", branch="earlier")
    lost = await on_the_base.lacking(Mirror(repo.path), repo.commit({"a": "2\n"}), earlier)
    assert lost == f"in `b`:\n- `{earlier[:7]} Both`"


def test_an_upgrade_remembers_what_workflows_have_deployed():
    with create_engine("sqlite://").begin() as connection:
        config, schema = alembic_config(connection), MetaData()
        alembic.upgrade(config, "0006")  # the first release
        schema.reflect(connection)

        def add(table, **values):
            blank = {String: "", DateTime: now(), JSON: {}, object: 0}
            for column in schema.tables[table].columns:
                if not column.nullable:
                    values.setdefault(column.name, next(blank[kind] for kind in blank if isinstance(column.type, kind)))
            connection.execute(schema.tables[table].insert().values(values))

        add("threads", id="coder", kind="coder", team="shop", target="web")
        add("changesets", id="change", thread_id="coder", commit=COMMIT, branch="aval/fix")
        add("visits", id="review", number=1, thread_id="coder", changeset_id="change")
        for number, (name, prompt) in enumerate({"deploy": f"Deploy {COMMIT}", "restart": "Restart"}.items(), 2):
            add("threads", id=name, kind="ops", team="shop", target="web1")
            add("visits", id=name, number=number, thread_id=name, prompt=prompt)
            for level, state in (("read", "done"), ("risky", "denied"), ("risky", "done")):
                key = f"{name} {level} {state}"
                add("commands", id=key, key=key, thread_id=name, level=level, state=state)
        alembic.upgrade(config, "head")
        found = (
            'select command_id, team, v.project, server, v."commit" from deployments join visits v on v.id = visit_id'
        )
        assert connection.execute(text(found)).all() == [("deploy risky done", "shop", "web", "web1", COMMIT)]
