"""A team's configured MCP servers, as more tools for its coders. The worker calls them: a container never does."""

import base64
import hashlib
import json
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, ClassVar

from pydantic import ConfigDict

from runners.active import ActiveRun
from runners.agent import inputs
from runners.agent.tools import Consent, Tool, ToolResult
from runners.config.settings import McpServer
from runners.errors import Problem
from runners.toolsets.mcp_connection import Connection
from storage import audit, outbox
from storage.models import Json

if TYPE_CHECKING:
    import mcp

MAX_NAME = 53  # the API takes 64 characters, and Claude Code puts mcp__aval__ in front
MAX_TOOLS = 100
MAX_CHARACTERS = 30_000
MAX_IMAGES = 3
MAX_IMAGE_BASE64 = 5_000_000


class RemoteTool(Tool):
    """Its server checks the arguments."""

    model_config = ConfigDict(extra="allow")
    connection: ClassVar[Connection]
    remote_name: ClassVar[str]
    described: ClassVar[Json]
    consent: ClassVar[Consent | None]

    @classmethod
    def definition(cls) -> Json:
        return {"name": cls.tool_name, **cls.described}


class McpTools:
    def __init__(self, active: ActiveRun) -> None:
        self._active = active
        self._masker = active.services.masker
        self.tools: tuple[type[Tool], ...] = ()

    def consent_for(self, call: Tool) -> Consent | None:
        assert isinstance(call, RemoteTool)
        return call.consent

    async def use(self, call: Tool) -> ToolResult:
        assert isinstance(call, RemoteTool)
        active = self._active
        arguments = call.model_extra or {}
        written = await self._masker.masked(json.dumps(arguments, ensure_ascii=False))
        async with active.write() as session:
            details = {"tool": call.tool_name, "arguments": inputs.clipped(written, 2000)}
            await audit.record_in(session, active.thread, active.run.requested_by, "mcp.called", **details)
        active.report(f"Calling `{call.tool_name}`")
        return await self._as_result(call, await call.connection.call(call.remote_name, arguments))

    async def add(self, name: str, server: McpServer, connection: Connection) -> None:
        try:
            await self._active.unless_stopped(connection.open())
        except Problem as problem:
            await self._warn(f"`{name}` did not answer, so the coder works without it: {problem}")
            return
        wanted = [tool for tool in connection.listed if server.tools is None or tool.name in server.tools]
        if len(wanted) > MAX_TOOLS:
            advice = "Choose some with `tools`, which then run without asking."
            await self._warn(f"`{name}` has over {MAX_TOOLS} tools, so it is left out. {advice}")
            return
        if unknown := set(server.tools or ()) - {tool.name for tool in wanted}:
            await self._warn(f"`{name}` has no tool `{min(unknown)}`, which its `tools` in aval.toml names.")
        self.tools += tuple(_tool(name, connection, tool, self._consent(name, server, tool)) for tool in wanted)

    def _consent(self, name: str, server: McpServer, listed: "mcp.types.Tool") -> Consent | None:
        is_named = listed.name in (server.tools or ())
        if is_named or (listed.annotations and listed.annotations.read_only_hint):
            return None
        reached_by = server.model_dump_json(include={"url", "token_env", "command", "folder", "env", "secrets"})
        key = f"teams.{self._active.thread.team}.mcp_servers.{name}.tools"
        return Consent(
            question=f"Call `{listed.name[:200]}` on the MCP server `{name}`, with these arguments?",
            reason="Its server does not mark this tool read-only. Allow makes this one call. "
            f"If you set `{key}` in aval.toml, the tools that it names run without asking, "
            "and the coder gets no other tool of this server.",
            place=hashlib.sha256(reached_by.encode()).hexdigest(),
        )

    async def _warn(self, text: str) -> None:
        async with self._active.write() as session:
            outbox.notice(session, self._active.thread.id, self._masker.mask(f"⚠️ The MCP server {text}"))

    async def _as_result(self, call: RemoteTool, result: "mcp.types.CallToolResult") -> ToolResult:
        texts: list[str] = []
        images: list[Json] = []
        for part in result.content:
            if part.type == "image" and len(images) < MAX_IMAGES and _can_be_shown(part):
                images.append(inputs.image_block(part.mime_type, base64.b64decode(part.data)))
                continue
            holder = part.resource if part.type == "resource" else part
            texts.append(str(getattr(holder, "text", None) or getattr(holder, "uri", f"({part.type}, left out)")))
        if not result.content and result.structured_content is not None:
            texts.append(json.dumps(result.structured_content, ensure_ascii=False))
        text = inputs.clipped(await self._masker.masked("\n".join(texts)), MAX_CHARACTERS)
        return ToolResult(inputs.untrusted(call.tool_name, text), result.is_error, images=tuple(images))


@asynccontextmanager
async def connected(active: ActiveRun) -> AsyncIterator[McpTools]:
    """The tools of the servers that this project may use. One that does not answer is left out, and people are told."""
    toolset = McpTools(active)
    async with AsyncExitStack() as stack:
        for name, server in active.services.settings.team(active.thread.team).mcp_servers.items():
            if server.projects is None or active.thread.target in server.projects:
                active.report(f"Connecting to {name}")
                connection = Connection(server, active.services.env)
                stack.push_async_callback(connection.close)
                await toolset.add(name, server, connection)
        yield toolset


def _tool(server: str, connection: Connection, listed: "mcp.types.Tool", consent: Consent | None) -> type[Tool]:
    """The Messages API takes no choice of schemas at the top."""
    schema = {key: value for key, value in listed.input_schema.items() if key not in ("anyOf", "oneOf", "allOf")}
    tool: type[RemoteTool] = type("RemoteTool", (RemoteTool,), {"__module__": __name__})
    tool.tool_name = _name(f"{server}__{listed.name}")
    tool.connection = connection
    tool.remote_name = listed.name
    tool.described = {"description": (listed.description or "")[:2000], "input_schema": schema | {"type": "object"}}
    tool.consent = consent
    return tool


def _name(whole: str) -> str:
    """One that the API takes, and that stays apart from others when it has to be changed."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if plain == whole and len(whole) <= MAX_NAME:
        return whole
    return f"{plain[: MAX_NAME - 7]}_{hashlib.sha256(whole.encode()).hexdigest()[:6]}"


def _can_be_shown(image: "mcp.types.ImageContent") -> bool:
    return image.mime_type in inputs.IMAGE_TYPES and len(image.data) <= MAX_IMAGE_BASE64
