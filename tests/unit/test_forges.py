"""GitHub and GitLab, against stand-ins that follow their API documents. Gitea is tested for real elsewhere."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from runners.config.settings import Project
from runners.errors import Problem
from runners.repos import forge_address
from runners.repos.forges import Forge


@pytest.mark.parametrize(
    ("settings", "forge"),
    [
        ({"repo": "https://github.com/acme/web.git"}, Forge("github", "https://api.github.com", "acme/web")),
        ({"repo": "git@github.com:acme/web.git"}, Forge("github", "https://api.github.com", "acme/web")),
        ({"repo": "ssh://git@ssh.github.com:443/a/b.git"}, Forge("github", "https://api.github.com", "a/b")),
        ({"repo": "ssh://git@altssh.gitlab.com:443/a/b.git"}, Forge("gitlab", "https://gitlab.com/api/v4", "a/b")),
        ({"repo": "https://github.example.com/a/b"}, Forge("github", "https://github.example.com/api/v3", "a/b")),
        ({"repo": "ssh://git@gitlab.com:22/a/b/c.git"}, Forge("gitlab", "https://gitlab.com/api/v4", "a/b/c")),
        (
            {"repo": "https://example.com/git/a/b", "forge": "gitea"},
            Forge("gitea", "https://example.com/git/api/v1", "a/b"),
        ),
        (
            {"repo": "https://gitlab.test/lab/a/b/c.git", "forge_api_url": "https://gitlab.test/lab/api/v4/"},
            Forge("gitlab", "https://gitlab.test/lab/api/v4", "a/b/c"),
        ),
        (
            {"repo": "git@gitlab.test:lab/a.git", "forge_api_url": "https://gitlab.test/lab/api/v4"},
            Forge("gitlab", "https://gitlab.test/lab/api/v4", "lab/a"),
        ),
    ],
)
async def test_the_forge_follows_from_the_address(settings, forge, monkeypatch):
    await assert_found(settings, forge, monkeypatch)


async def assert_found(settings, forge, monkeypatch):
    async def only_the_right_one_answers(asked, token):
        if asked != forge:
            raise Problem("No answer.")

    monkeypatch.setattr(Forge, "require_answer", only_the_right_one_answers)
    project = Project(**settings, token_env="TOKEN")
    assert forge_address.is_offered(project)
    assert await forge_address.locate(project, "token") == forge


@pytest.fixture(autouse=True)
def no_ssh(monkeypatch):
    """Aliases need the real one, and are in tests/network/test_ssh_aliases.py."""
    monkeypatch.setenv("GIT_SSH_COMMAND", "true")


@pytest.mark.parametrize("repo", ["https://example.com/a/b.git", "/srv/github/web.git", "git@example.com:a/b.git"])
async def test_a_host_of_no_known_sort_is_not_asked(repo):
    assert not forge_address.is_offered(Project(repo=repo))
    with pytest.raises(Problem, match="Set the project's `forge`"):
        await forge_address.locate(Project(repo=repo), "token")


def serving(handle):
    app = web.Application()
    app.router.add_route("*", "/{rest:.*}", handle)
    return TestServer(app)


async def test_gitlab_is_found_under_a_prefix_and_a_deploy_token_is_told_what_it_cannot_do():
    async def handle(request):
        if not request.path.startswith("/tools/gitlab/api/v4/"):
            return web.Response(text="<h1>Our intranet</h1>", content_type="text/html")
        if request.headers["Authorization"] != "Bearer good":
            return web.json_response({"message": "401 Unauthorized"}, status=401)
        return web.json_response([])

    async with serving(handle) as server:
        project = Project(repo=str(server.make_url("/tools/gitlab/shop/back/web.git")), forge="gitlab")
        found = await forge_address.locate(project, "good")
        assert found == Forge("gitlab", str(server.make_url("/tools/gitlab/api/v4")), "shop/back/web")
        with pytest.raises(Problem, match=r"`token_env`.*A deploy token cannot"):
            await forge_address.locate(project, "deploy")


@pytest.mark.parametrize(
    ("status", "headers", "advice"),
    [
        (401, {}, "`token_env`"),
        (403, {}, "may write pull requests"),
        (403, {"x-ratelimit-remaining": "0"}, "in a few minutes"),
        (404, {}, "`forge_api_url`"),
        (422, {}, "on the host"),
        (429, {}, "in a few minutes"),
        (502, {}, "later"),
    ],
)
async def test_the_status_decides_the_advice_whatever_the_words(status, headers, advice):
    async def handle(request):
        if request.method == "GET":
            return web.json_response([])
        return web.Response(status=status, headers=headers, text="Bad credentials, rate limit, not found")

    async with serving(handle) as server:
        with pytest.raises(Problem, match="Bad credentials, rate") as raised:
            await Forge("github", str(server.make_url("")), "a/b").open_pull_request("t", "x", "main", "", "")
    assert advice in raised.value.next_step


async def test_a_pull_request_whose_answer_is_lost_is_found_by_asking_again():
    opened = []

    async def handle(request):
        if request.method == "GET":
            return web.json_response(opened)
        opened.append(APIS["github"]["made"])
        return web.Response(status=504)

    async with serving(handle) as server:
        forge = Forge("github", str(server.make_url("")), "a/b")
        assert await forge.open_pull_request("t", "x", "main", "", "") == "https://forge.example/1"


APIS = {
    "github": {
        "path": "/repos/acme/web/pulls",
        "query": {"head": "acme:aval/x", "base": "main", "state": "open"},
        "body": {"title": "Title", "head": "aval/x", "base": "main", "body": "Report"},
        "made": {"state": "open", "html_url": "https://forge.example/1"},
    },
    "gitlab": {
        "path": "/projects/acme%2Fweb/merge_requests",
        "query": {"source_branch": "aval/x", "target_branch": "main", "state": "opened"},
        "body": {"title": "Title", "source_branch": "aval/x", "target_branch": "main", "description": "Report"},
        "made": {"state": "opened", "web_url": "https://forge.example/1"},
    },
}


@pytest.mark.parametrize("kind", APIS)
async def test_a_pull_request_is_opened_once_whatever_login_netrc_has(kind, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    api, opened = APIS[kind], []

    async def handle(request):
        if request.headers["Authorization"] != "Bearer good":
            return web.json_response({"message": "Bad credentials"}, status=401)
        assert request.raw_path.partition("?")[0] == api["path"]
        if request.method == "GET":
            assert request.query == api["query"]
            return web.json_response(opened)
        assert await request.json() == api["body"]
        opened.append(api["made"])
        return web.json_response(api["made"], status=201)

    async with serving(handle) as server:
        forge = Forge(kind, str(server.make_url("")), "acme/web")
        for _ in range(2):
            assert (
                await forge.open_pull_request("good", "aval/x", "main", "Title", "Report") == "https://forge.example/1"
            )
        with pytest.raises(Problem, match=r"401.*Bad credentials"):
            await forge.open_pull_request("bad", "aval/x", "main", "Title", "Report")
    assert len(opened) == 1


async def test_a_redirect_to_another_site_gets_no_token_and_a_strange_answer_is_put_into_words():
    tokens = []

    async def handle(request):
        tokens.append(request.headers.get("Authorization"))
        if request.url.port == forge.port:
            raise web.HTTPTemporaryRedirect(other.make_url("/"))
        return web.json_response({"welcome": "to something else"})

    app = web.Application()
    app.router.add_get("/{rest:.*}", handle)
    async with TestServer(app) as forge, TestServer(app) as other:
        with pytest.raises(Problem, match="did not answer as github does"):
            await Forge("github", str(forge.make_url("")), "a/b").open_pull_request("good", "aval/x", "main", "", "")
    assert tokens == ["Bearer good", None]


@pytest.mark.parametrize(
    ("kind", "may_open", "confirmed"), [("gitlab", True, True), ("gitlab", False, None), ("github", True, False)]
)
async def test_a_complaint_about_fields_is_not_taken_for_the_right_to_open(kind, may_open, confirmed):
    async def handle(request):  # in GitLab's order
        body = await request.json()
        if APIS[kind]["body"].keys() - body.keys():
            return web.Response(status=400)
        assert len({body[key] for key in ("head", "base", "source_branch", "target_branch") if key in body}) == 1
        return web.Response(status=422 if may_open else 403)

    async with serving(handle) as server:
        asking = Forge(kind, str(server.make_url("")), "a/b").confirms_right_to_open("t")
        if may_open:
            assert await asking is confirmed
        else:
            with pytest.raises(Problem, match="`api` scope"):
                await asking
