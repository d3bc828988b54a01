"""Odoo's external API, as far as it reads: `/json/2` from series 19 on, and `/jsonrpc` before."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp

from runners import outbound
from runners.config.settings import Live
from runners.errors import Problem
from runners.repos.bearer import authorized
from storage.models import Json

READING_METHODS = frozenset({"fields_get", "search_count", "search_read"})
CONTEXT = {"active_test": False}
FIRST_WITH_JSON_2 = 19
SECONDS = 30
MAX_BYTES = 5_000_000

CHECK_URL = "Ask an admin to check that Odoo is up, and `live.url` and `live.database` in aval.toml."


class Odoo:
    def __init__(self, live: Live, key: str, http: aiohttp.ClientSession) -> None:
        self._live = live
        self._key = key
        self._http = http
        self._version = ""
        self._user: int | None = None

    async def version(self) -> str:
        """Such as `17.0+e` or `saas~18.3`."""
        if not self._version:
            answer = await self._rpc("/web/webclient/version_info", {})
            if not isinstance(answer, dict) or not re.search(r"\d", version := str(answer.get("server_version"))):
                raise _not_odoo("it names no version")
            self._version = version
        return self._version

    async def health(self) -> Any:
        return (await self._request("GET", "/web/health?db_server_status=1"))[1]

    async def search(self, model: str, domain: list[Any], fields: list[str], **more: Any) -> list[Json]:
        return list(await self.call(model, "search_read", domain=domain, fields=fields, **more))

    async def call(self, model: str, method: str, **arguments: Any) -> Any:
        if method not in READING_METHODS:
            raise Problem(f"Refused: Aval only reads a live environment, and `{method}` is no reading method.")
        if not re.fullmatch(r"\w+(\.\w+)*", model, re.ASCII):  # it becomes part of an address
            raise Problem("That is not the name of a model.", "Give a technical name, such as `sale.order`.")
        if not self._key:
            raise Problem(f"`{self._live.api_key_env}` is not set.", "Ask an admin to put Odoo's API key in it.")
        series = int(re.findall(r"\d+", await self.version())[0])
        send = self._json_2 if series >= FIRST_WITH_JSON_2 else self._execute_kw
        return await send(model, method, arguments | {"context": CONTEXT})

    async def _json_2(self, model: str, method: str, arguments: Json) -> Any:
        signing = authorized(f"Bearer {self._key}")
        options = {"headers": {"X-Odoo-Database": self._live.database}, "middlewares": [signing]}
        status, answer = await self._request("POST", f"/json/2/{model}/{method}", json=arguments, **options)
        if status == 401:
            raise self._key_refused()
        if status != 200:
            raise self._fault(answer)
        return answer

    async def _execute_kw(self, model: str, method: str, arguments: Json) -> Any:
        database = self._live.database
        self._user = self._user or await self._service("common", "login", database, self._live.login, self._key)
        if not self._user:
            raise self._key_refused()
        named = dict(arguments)
        positional = [named.pop("domain")] if "domain" in named else []  # not every override calls it `domain`
        return await self._service(
            "object", "execute_kw", database, self._user, self._key, model, method, positional, named
        )

    async def _service(self, service: str, method: str, *arguments: Any) -> Any:
        return await self._rpc("/jsonrpc", {"service": service, "method": method, "args": arguments})

    async def _rpc(self, path: str, parameters: Json) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": "call", "params": parameters}
        status, answer = await self._request("POST", path, json=request)
        if status != 200 or not isinstance(answer, dict):
            raise _not_odoo(f"HTTP {status}")
        if isinstance(error := answer.get("error"), dict):
            raise self._fault(error.get("data", error))
        return answer.get("result")

    async def _request(self, verb: str, path: str, **options: Any) -> tuple[int, Any]:
        """Follows no redirect, which would take the key elsewhere."""
        body = bytearray()
        url = self._live.url.rstrip("/") + path
        try:
            async with self._http.request(verb, url, allow_redirects=False, **options) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        raise Problem(f"Odoo's answer is over {MAX_BYTES // 10**6} MB.", "Ask for less at once.")
        except TimeoutError:
            raise Problem(f"Odoo gave no answer in {SECONDS} seconds.", "Ask for less, or read its health.") from None
        except (aiohttp.ClientError, ValueError) as error:
            unreachable = Problem(f"Odoo could not be reached: {error}.", CHECK_URL)
            raise outbound.problem_in(error, "Odoo") or unreachable from None
        with suppress(ValueError):
            return response.status, json.loads(body)
        raise _not_odoo(f"HTTP {response.status}")

    def _key_refused(self) -> Problem:
        return Problem(
            f"Odoo refused the API key of `{self._live.login}`.",
            f"Keys expire: ask an admin to put a new one in `{self._live.api_key_env}`.",
        )

    def _fault(self, error: Any) -> Problem:
        details = error if isinstance(error, dict) else {}
        cause = f"Odoo answered: {details.get('message') or error}"
        if str(details.get("name")).endswith("AccessError"):
            return Problem(cause, f"Do without it, or ask an admin to let `{self._live.login}` read it.")
        return Problem(cause, "Correct the request if it is at fault. `ir.model` lists the models.")


def _not_odoo(why: str) -> Problem:
    return Problem(f"The live environment did not answer as Odoo's API does ({why}).", CHECK_URL)


@asynccontextmanager
async def connect(live: Live, env: Mapping[str, str]) -> AsyncIterator[Odoo]:
    async with aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        connector=aiohttp.TCPConnector(ssl=outbound.tls()),
        trust_env=True,
    ) as http:
        yield Odoo(live, env.get(live.api_key_env, "").strip(), http)
