"""The two tools that every conversation carries. What a capability can do is told when it is leased."""

from pydantic import Field

from runners.agent.tools import Tool


class RequestCapability(Tool):
    """Get `browser` (to see your web app), `android` or `windows` for this turn."""

    tool_name = "request_capability"
    name: str = Field(max_length=100)


class UseCapability(Tool):
    """Act on a capability, as request_capability explained."""

    tool_name = "use_capability"
    name: str = Field(max_length=100)
    action: str = Field(max_length=100)
    target: str = Field("", max_length=2000)
    text: str = Field("", max_length=30_000)
