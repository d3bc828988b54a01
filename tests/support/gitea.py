"""A real Gitea on loopback, behind a proxy that can cut a push's answer off."""

import asyncio
import base64
import contextlib
import os
import sqlite3
import subprocess
from datetime import UTC, datetime

import aiohttp
from aiohttp import web

from bot.playground.processes import free_port

USER, PASSWORD = "shop", "not-a-real-password"
EMAIL = "shop@example.com"
SETTINGS = """\
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""


class Gitea:
    def __init__(self, http, direct, folder):
        self.http, self.direct, self.folder = http, direct, folder
        self.url = None
        self.cut = None
        """Whether the next push is cut `before` or `after` it arrives. The host is then down."""
        self.down = False

    async def api(self, method, path, **body):
        async with self.http.request(method, f"{self.direct}/api/v1{path}", json=body or None) as response:
            assert response.ok, await response.text()
            return await response.json() if await response.read() else None

    async def token(self, name, *scopes, of=USER):
        made = await self.api("POST", f"/users/{of}/tokens", name=name, scopes=scopes or ["write:repository"])
        return made["sha1"]

    async def colleague(self, login, name):
        """Gives them write access, and gives the query by which a call is theirs."""
        account = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
        await self.api("POST", "/admin/users", must_change_password=False, **account)
        await self.api("PUT", f"/repos/{USER}/{name}/collaborators/{login}", permission="write")
        return f"?sudo={login}"

    async def put(self, name, path, text, branch="trunk"):
        address = f"/repos/{USER}/{name}/contents/{path}"
        async with self.http.get(f"{self.direct}/api/v1{address}", params={"ref": branch}) as response:
            old = {"sha": (await response.json())["sha"]} if response.ok else {}
        content = base64.b64encode(text.encode()).decode()
        return (await self.api("PUT" if old else "POST", address, content=content, branch=branch, **old))["commit"][
            "sha"
        ]

    async def fail_next_job(self, name, log):
        """Stands in for a runner of Actions, by the protocol that one speaks."""
        headers = {}

        async def rpc(method, **body):
            address = f"{self.direct}/api/actions/runner.v1.RunnerService/{method}"
            async with aiohttp.request("POST", address, json=body, headers=headers) as response:
                assert response.ok, await response.text()
                return await response.json()

        token = (await self.api("POST", f"/repos/{USER}/{name}/actions/runners/registration-token"))["token"]
        runner = (await rpc("Register", name="tests", token=token, labels=["tests"], version="1"))["runner"]
        headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        async with asyncio.timeout(60):
            while not (task := (await rpc("FetchTask")).get("task")):
                await asyncio.sleep(0.2)
        at = datetime.now(UTC).isoformat()
        rows = [{"time": at, "content": line} for line in log.splitlines()]
        await rpc("UpdateLog", taskId=task["id"], index=0, rows=rows, noMore=True)
        await rpc("UpdateTask", state={"id": task["id"], "result": "RESULT_FAILURE", "stoppedAt": at})

    async def trust(self, key):
        """Gitea takes signatures only from a verified key, and its API cannot verify one."""
        await self.api("POST", "/user/keys", title=key.name, key=key.with_suffix(".pub").read_text())
        with contextlib.closing(sqlite3.connect(self.folder / "data" / "gitea.db", 30)) as connection, connection:
            connection.execute("UPDATE public_key SET verified = 1")

    async def repository(self, name):
        await self.api(
            "POST", "/user/repos", name=name, private=True, auto_init=True, readme="Default", default_branch="trunk"
        )
        return f"{self.url}/{USER}/{name}.git"

    def branches(self, name):
        address = self.direct.replace("://", f"://{USER}:{PASSWORD}@")
        listing = subprocess.check_output(["git", "ls-remote", "--heads", f"{address}/{USER}/{name}.git"], text=True)
        return {line.partition("refs/heads/")[2]: line.split()[0] for line in listing.splitlines()}

    async def relay(self, request):
        if self.down:
            return web.Response(status=502)
        cut = self.cut if request.path.endswith("/git-receive-pack") else None
        headers = {
            name: value
            for name, value in request.headers.items()
            if name.lower().startswith(("auth", "content-type", "git-"))
        }
        if cut != "before":
            async with aiohttp.request(
                request.method, self.direct + request.path_qs, headers=headers, data=await request.read()
            ) as answer:
                kept = {
                    name: answer.headers[name]
                    for name in ("Content-Type", "WWW-Authenticate")
                    if name in answer.headers
                }
                response = web.Response(status=answer.status, headers=kept, body=await answer.read())
        if cut:
            self.cut, self.down = None, True
            request.transport.abort()
            return web.Response()
        return response


@contextlib.asynccontextmanager
async def running_gitea(folder):
    port = free_port()
    config = folder / "app.ini"
    config.write_text(SETTINGS.format(user=subprocess.check_output(["id", "-un"], text=True).strip(), port=port))
    command = ["gitea", "--work-path", folder, "--config", config]
    options = {"env": {"PATH": os.environ["PATH"], "HOME": str(folder)}, "stdout": subprocess.DEVNULL}
    account = ["--username", USER, "--password", PASSWORD, "--email", EMAIL]
    subprocess.run([*command, "migrate"], check=True, **options)
    subprocess.run(
        [*command, "admin", "user", "create", "--admin", "--must-change-password=false", *account],
        check=True,
        **options,
    )
    async with contextlib.AsyncExitStack() as stack:
        process = stack.enter_context(subprocess.Popen([*command, "web"], **options))
        stack.callback(process.kill)
        http = await stack.enter_async_context(
            aiohttp.ClientSession(headers={"Authorization": aiohttp.encode_basic_auth(USER, PASSWORD)})
        )
        gitea = Gitea(http, f"http://127.0.0.1:{port}", folder)
        async with asyncio.timeout(60):
            while True:
                with contextlib.suppress(aiohttp.ClientError):
                    await gitea.api("GET", "/version")
                    break
                await asyncio.sleep(0.2)
        proxy = web.ServerRunner(web.Server(gitea.relay))
        await proxy.setup()
        stack.push_async_callback(proxy.cleanup)
        await web.TCPSite(proxy, "127.0.0.1", 0).start()
        gitea.url = f"http://127.0.0.1:{proxy.addresses[0][1]}"
        yield gitea
