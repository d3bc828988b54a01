"""A task's connection to one MCP server. After a fault it is made again."""

import asyncio
import subprocess
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, TextIO, cast

import httpx2

from runners import outbound
from runners.config.settings import McpServer
from runners.errors import Problem
from storage.models import Json

if TYPE_CHECKING:
    import mcp

CONNECT_SECONDS = 30


class Connection:
    def __init__(self, server: McpServer, env: Mapping[str, str]) -> None:
        self._server = server
        self._env = env
        self._holder: asyncio.Task[None] | None = None
        self._client: asyncio.Future[mcp.Client]
        self.listed: list[mcp.types.Tool] = []

    async def open(self) -> "mcp.Client":
        if not self._holder or self._holder.done():
            self._client = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._client), name="mcp")
        return await asyncio.shield(self._client)

    async def call(self, name: str, arguments: Json) -> "mcp.types.CallToolResult":
        try:
            client = await self.open()
        except Problem as problem:
            raise Problem(f"The server does not answer, so the call was not made: {problem}") from problem
        try:
            return await client.call_tool(name, arguments)
        except Exception as error:
            await self.close()
            raise Problem(f"The call failed, and may or may not have taken effect: {_cause(error)}") from error

    async def close(self) -> None:
        if self._holder and self._holder.cancel():
            await asyncio.wait([self._holder])

    async def _hold(self, ready: "asyncio.Future[mcp.Client]") -> None:
        """In a task of its own, since on a fault the client cancels the task that it was opened in."""
        try:
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(CONNECT_SECONDS):
                    client = await self._connect(stack)
                    self.listed = await _listed(client)
                ready.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:
            if not ready.done():
                ready.set_exception(Problem(_cause(error)))

    async def _connect(self, stack: AsyncExitStack) -> "mcp.Client":
        import mcp  # slow to import, and most teams have no server
        from mcp.client.streamable_http import streamable_http_client

        server = self._server
        env = self._env
        if missing := [name for name in (server.token_env, *server.secrets) if name and name not in env]:
            raise Problem(f"{missing[0]} is not set.")
        transport: Any
        if server.url:
            headers = {"Authorization": f"Bearer {env[server.token_env]}"} if server.token_env else {}
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=server.call_seconds))
            transport = streamable_http_client(server.url, http_client=http)
        else:
            variables = outbound.variables() | server.env | {name: env[name] for name in server.secrets}
            process = mcp.StdioServerParameters(
                command=server.command[0], args=server.command[1:], env=variables, cwd=server.folder
            )
            transport = mcp.stdio_client(process, cast(TextIO, subprocess.DEVNULL))  # its log would not be masked
        return await stack.enter_async_context(mcp.Client(transport, read_timeout_seconds=server.call_seconds))


async def _listed(client: "mcp.Client") -> list["mcp.types.Tool"]:
    page = await client.list_tools()
    found = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        found += page.tools
    return found


def _cause(error: BaseException) -> str:
    if problem := outbound.problem_in(error, "the server"):
        return str(problem)
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error)[:300] or type(error).__name__
