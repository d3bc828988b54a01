"""Finding a forge, and putting its refusals into words."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from runners.config.settings import Project
from runners.errors import Problem
from runners.repos import forge_address
from runners.repos.forges import Forge, Reference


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


async def open_at(server, token):
    async with Forge("github", str(server.make_url("")), "a/b").connect(token) as api:
        return await api.open_pull_request("x", "main", "", "")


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
            await open_at(server, "t")
    assert advice in raised.value.next_step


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
            await open_at(forge, "good")
    assert tokens == ["Bearer good", None]


@pytest.mark.parametrize(
    ("kind", "may_open", "confirmed"), [("gitlab", True, True), ("gitlab", False, None), ("github", True, False)]
)
async def test_a_complaint_about_fields_is_not_taken_for_the_right_to_open(kind, may_open, confirmed):
    async def handle(request):  # in GitLab's order
        body = await request.json()
        if not ({"head", "base"} if kind == "github" else {"source_branch", "target_branch"}) < body.keys():
            return web.Response(status=400)
        assert len({body[key] for key in ("head", "base", "source_branch", "target_branch") if key in body}) == 1
        return web.Response(status=422 if may_open else 403)

    async with serving(handle) as server, Forge(kind, str(server.make_url("")), "a/b").connect("t") as api:
        asking = api.confirms_right_to_open()
        if may_open:
            assert await asking is confirmed
        else:
            with pytest.raises(Problem, match="`api` scope"):
                await asking


@pytest.mark.parametrize(
    ("repo", "text", "found"),
    [
        ("https://github.com/acme/web.git", "<https://github.com/Acme/web/issues/7|#7>", [Reference(7)]),
        ("git@github.com:acme/web.git", "https://github.com/acme/web/pull/8/files.", [Reference(8, True)]),
        ("https://gitlab.com/a/b/c", "https://gitlab.com/a/b/c/-/merge_requests/9#note_1", [Reference(9, True)]),
        ("git@gitea.test:a/b.git", "https://gitea.test/git/a/b/pulls/2", [Reference(2, True)]),
        ("https://gitlab.com/b/c", "https://gitlab.com/a/b/c/-/issues/9", []),
        ("https://github.com/acme/web", "https://github.com/acme/web2/pull/1 https://x.test/acme/web/pull/1", []),
    ],
)
async def test_only_the_projects_own_addresses_are_references(repo, text, found):
    assert await forge_address.references(Project(repo=repo), text) == found
