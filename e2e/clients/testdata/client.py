"""Drives the official Python client: client.py (URL | COMMAND ARG...).

Each line of input is the params of a tools/call, and gets one line of output.
"""

import json
import sys

import anyio
from mcp import ClientSession, McpError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client


async def elicit(context, params):
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def call(session, params):
    progress = []

    async def note(step, total, message):
        progress.append(step)

    try:
        result = await session.call_tool(params["name"], params["arguments"], progress_callback=note, meta=params.get("_meta"))
    except McpError as failure:
        return {"error": failure.error.model_dump()}
    return {"result": result.model_dump(by_alias=True, exclude_none=True), "progress": progress}


async def main(target, *args):
    if target.startswith("http:"):
        transport = streamable_http_client(target)
    else:
        transport = stdio_client(StdioServerParameters(command=target, args=list(args)))
    async with transport as streams, ClientSession(streams[0], streams[1], elicitation_callback=elicit) as session:
        await session.initialize()
        print(json.dumps({"tools": [tool.name for tool in (await session.list_tools()).tools]}), flush=True)
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            print(json.dumps(await call(session, json.loads(line))), flush=True)


anyio.run(main, *sys.argv[1:])
