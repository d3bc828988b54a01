"""The doctor's look at what coders may use beside their container."""

from bot.doctor.findings import Findings
from runners.config.settings import McpServer
from runners.errors import Problem
from runners.services import Services
from runners.toolsets.mcp_connection import Connection
from runners.toolsets.mcp_tools import MAX_TOOLS
from runners.wording import first_few


async def examine(findings: Findings, services: Services) -> None:
    for team_name, team in services.settings.teams.items():
        for name, server in team.mcp_servers.items():
            with findings.checking(subject := f"MCP server {team_name}/{name}"):
                findings.passed(subject, await _mcp_server(services, server))
    pools = services.settings.capabilities
    if devices := [*pools.android, *pools.windows]:
        findings.untried("Devices", f"A task may be using {first_few(devices)}.")


async def _mcp_server(services: Services, server: McpServer) -> str:
    connection = Connection(server, services.env)
    try:
        await connection.open()
    except Problem as problem:
        raise Problem(f"It does not answer: {problem}", "Check its `url` and `token_env`, or its `command`.") from None
    finally:
        await connection.close()
    listed = [tool.name for tool in connection.listed]
    wanted = listed if server.tools is None else server.tools
    if unknown := [name for name in wanted if name not in listed]:
        raise Problem(f"It has no tool {first_few(unknown)}.", "Correct its `tools`.")
    if len(wanted) > MAX_TOOLS:
        raise Problem(f"It has over {MAX_TOOLS} tools, so coders get none.", "Choose some with `tools`.")
    return f"it answers, and offers {first_few(wanted) or 'no tool'}"
