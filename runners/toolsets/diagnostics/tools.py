"""The tools that read a live environment, as the model sees them."""

from typing import Literal

from pydantic import ConfigDict, Field

from runners.agent.tools import Tool

MAX_RECORDS = 100


class LiveTool(Tool):
    model_config = ConfigDict(extra="forbid")  # a model that passes a method must not believe that it was called


class ReadLive(LiveTool):
    """Look at the project's running Odoo. `search` narrows modules by name, and logs by text."""

    tool_name = "read_live"
    what: Literal["modules", "deployments", "health", "logs"]
    search: str = Field("", max_length=200, pattern=r"^[^\x00-\x1f]*$")


class ReadLiveRecords(LiveTool):
    """Search and read records of the project's running Odoo, archived ones included. Nothing can be written."""

    tool_name = "read_live_records"
    model: str = Field(max_length=200)
    domain: str = Field("[]", max_length=4000, description='Such as [["state", "=", "draft"]]')
    fields: list[str] = Field([], max_length=100)
    order: str = Field("", max_length=200)
    limit: int = Field(10, ge=1, le=MAX_RECORDS)


TOOLS = (ReadLive, ReadLiveRecords)
