"""What the two stand-ins share: git over HTTP, the token, pages, ETags, and trouble that a test asks for."""

import asyncio
import hashlib
import json
import re
from collections import namedtuple
from contextlib import AsyncExitStack

from aiohttp import encode_basic_auth, web
from aiohttp.test_utils import TestServer

from tests.support.forges.state import Pull, Site
from tests.support.repos import ENVIRONMENT, Repo

TOKEN = "forge-token-of-the-tests"
Call = namedtuple("Call", "method path status")


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.response = web.json_response({"message": message}, status=status, headers=headers)


def stamp(moment):
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def only(request, *names):
    """A real forge ignores a parameter that it does not know, which would hide a slip."""
    if unknown := request.query.keys() - {*names, "page", "per_page", "limit"}:
        raise Refusal(400, f"The documents name no parameter {unknown}")


class StandIn:
    KIND = API = HEAD_REF = ""
    USUAL_PAGE = 30

    def __init__(self, folder):
        self.folder, self.sites = folder, {}
        self.calls = []
        """To the API."""
        self.failing = {}
        """A status, by a pattern of the API's paths that are to get it."""
        self.wait_seconds = 0
        """While it is set, each call is refused as one too many."""
        self.leaked = []
        """Tokens that reached the host of the logs."""
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        app, logs = web.Application(client_max_size=2**26), web.Application()
        app.router.add_get("/acme/{name}.git/info/refs", self._git)
        app.router.add_post("/acme/{name}.git/git-{service}", self._git)
        for method, path, handler in self.routes():
            app.router.add_route(method, self.API + path, self._guarded(handler))
        logs.router.add_get("/{name}/{id}", self._log)
        self.url = str((await self._stack.enter_async_context(TestServer(app))).make_url(""))
        self.logs_url = str((await self._stack.enter_async_context(TestServer(logs))).make_url(""))
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()
        assert not self.leaked

    def project(self, name, files):
        repo = Repo(self.folder / self.KIND / f"{name}.git", files)
        repo.name = name
        self.sites[name] = Site(self, name, repo)
        return self.sites[name]

    def settings(self, name):
        return {"repo": f"{self.url}/acme/{name}.git", "forge": self.KIND, "token_env": "FORGE_TOKEN"}

    def declare(self, bot, name, **settings):
        bot.env["FORGE_TOKEN"] = TOKEN
        bot.declare(name, **self.settings(name), **settings)

    def page(self, request, items, shown=lambda page: page):
        size = min(int(request.query.get("per_page", self.USUAL_PAGE)), 100)
        number = int(request.query.get("page", 1))
        response = web.json_response(shown(items[(number - 1) * size : number * size]))
        if len(items) > number * size:
            response.headers["Link"] = f'<{request.url.update_query(page=number + 1)}>; rel="next"'
        return response

    def item(self, request, site, is_pull=None):
        found = site.items.get(int(request.match_info["number"]))
        if not found or is_pull not in (None, isinstance(found, Pull)):
            raise Refusal(404, "Not Found")
        return found

    def job(self, request, site):
        found = [job for job in site.jobs if job.id == int(request.match_info["id"]) and job.log is not None]
        if not found:
            raise Refusal(404, "Not Found")
        return found[0]

    def redirect_to_log(self, request, site):
        location = f"{self.logs_url}/{site.name}/{self.job(request, site).id}"
        return web.Response(status=302, headers={"Location": location})

    def admit(self, request):
        """Raises a Refusal for a call that goes over a limit."""

    def count(self, response):
        """Notes an answer against a limit."""

    def _guarded(self, handler):
        async def handle(request):
            try:
                response = await self._answer(request, handler)
            except Refusal as refusal:
                response = refusal.response
            self.count(response)
            self.calls.append(Call(request.method, request.path, response.status))
            return response

        return handle

    async def _answer(self, request, handler):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise Refusal(401, "Bad credentials")
        self.admit(request)
        for pattern, status in self.failing.items():
            if re.search(pattern, request.path):
                raise Refusal(status, "Not now")
        if not (site := self.sites.get(request.match_info["name"])):
            raise Refusal(404, "Not Found")
        if request.method == "POST":
            return web.json_response(handler(request, site, await request.json()), status=201)
        found = handler(request, site)
        response = found if isinstance(found, web.Response) else web.Response(text=json.dumps(found))
        if response.status != 200:
            return response
        response.content_type = "application/json"
        response.headers["ETag"] = tag = f'W/"{hashlib.sha256(response.body).hexdigest()}"'
        return web.Response(status=304) if request.headers.get("If-None-Match") == tag else response

    async def _log(self, request):
        if TOKEN in request.headers.get("Authorization", ""):
            self.leaked.append(request.headers["Authorization"])
        return web.Response(text=self.as_logged(self.job(request, self.sites[request.match_info["name"]])))

    async def _git(self, request):
        if request.headers.get("Authorization") != encode_basic_auth("x-access-token", TOKEN):
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        site, is_listing = self.sites[request.match_info["name"]], request.method == "GET"
        service = request.query["service"].removeprefix("git-") if is_listing else request.match_info["service"]
        assert service in ("upload-pack", "receive-pack")
        command = ["git", service, "--stateless-rpc", *(["--advertise-refs"] if is_listing else []), site.repo.path]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, env=ENVIRONMENT)
        output, _ = await process.communicate(await request.read())
        if is_listing:
            opening = f"# service=git-{service}\n"
            output = f"{len(opening) + 4:04x}{opening}0000".encode() + output
        elif service == "receive-pack":
            site.follow_branches()
        kind = "advertisement" if is_listing else "result"
        return web.Response(body=output, content_type=f"application/x-git-{service}-{kind}")
