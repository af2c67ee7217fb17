"""500 tools on the official SDK, listed 60 to a page."""

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

VERBS = "create delete list update archive export import merge rename audit".split()
NOUNS = [f"record{number}" for number in range(49)] + ["invoice"]
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer", "description": "Which one to work on."}}}
TOOLS = [
    types.Tool(name=f"{verb}-{noun}", description=f"Use this to {verb} one {noun} in the ledger.", input_schema=SCHEMA)
    for noun in NOUNS
    for verb in VERBS
]


async def list_tools(_, params):
    start = int(params.cursor) if params and params.cursor else 0
    return types.ListToolsResult(tools=TOOLS[start : start + 60], next_cursor=str(start + 60) if start < 440 else None)


async def call_tool(_, params):
    text = f"{params.name} {params.arguments['id']}"
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


async def main():
    server = Server("many", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


anyio.run(main)
