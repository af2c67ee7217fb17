"""A server on the official SDK that declares instructions, output schemas and a tool that needs a task.

Run it as `declaring_server.py stdio | sse | http | json`. `json` is Streamable HTTP without event streams. The
variable INSTRUCTIONS replaces its instructions.
"""

import os
import sys
from typing import Annotated

from mcp.server.mcpserver import MCPServer, Resolve, Sample
from mcp_types import CreateMessageResult, SamplingMessage, TextContent, ToolExecution
from pydantic import BaseModel

from loopback import serve

COUNTED = {"type": "object", "properties": {"count": {"type": "integer"}}}


class Declaring(MCPServer):
    async def list_tools(self):
        tools = {tool.name: tool for tool in await super().list_tools()}
        tools["long_haul"].execution = ToolExecution(task_support="required")
        tools["rows"].execution = ToolExecution(task_support="optional")
        tools["miscount"].output_schema = COUNTED
        tools["unstructured"].output_schema = COUNTED
        return list(tools.values())


server = Declaring("peer", instructions=os.environ.get("INSTRUCTIONS", "Count in dozens."), log_level="CRITICAL")


class Row(BaseModel):
    name: str


@server.tool()
def row() -> Row:
    return Row(name="only")


@server.tool()
def rows(count: int) -> list[Row]:
    return [Row(name=f"row number {number} of the table") for number in range(count)]


@server.tool()
def long_haul() -> str:
    return "done"


@server.tool()
def miscount() -> dict[str, str]:
    return {"count": "many"}


@server.tool(structured_output=False)
def unstructured() -> str:
    return "three"


def ask_model(text: str):
    return Sample([SamplingMessage(role="user", content=TextContent(type="text", text=text))], max_tokens=9)


@server.tool()
def why_stopped(text: str, reply: Annotated[CreateMessageResult, Resolve(ask_model)]) -> str:
    return str(reply.stop_reason)


mode = sys.argv[1]
if mode == "stdio":
    server.run()
else:
    serve(lambda _: server.sse_app() if mode == "sse" else server.streamable_http_app(json_response=mode == "json"))
