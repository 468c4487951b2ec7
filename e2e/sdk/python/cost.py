"""usage: cost.py CLIENT CALLS SERVER_COMMAND... Prints milliseconds for cost_linux_test.go."""

import asyncio
import inspect
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import toolpool

client, calls, command, *args = sys.argv[1:]
ARGUMENTS = {"message": "hello"}


async def measure(call: Callable[[str], Any]) -> None:
    for phase in "warm", "timed":
        latencies, cpu = [], time.process_time()
        for i in range(int(calls)):
            start = time.perf_counter()
            result = call(f"{phase}{i}")
            if inspect.isawaitable(result):
                result = await result
            latencies.append((time.perf_counter() - start) * 1e3)
            assert "Echo: hello" in str(result), result
    print(json.dumps({"latencies": latencies, "cpu": (time.process_time() - cpu) * 1e3}))


async def measure_agents(tool: Any) -> None:
    from agents.tool_context import ToolContext

    text = json.dumps(ARGUMENTS)
    await measure(
        lambda id: tool.on_invoke_tool(
            ToolContext(None, tool_name=tool.name, tool_call_id=id, tool_arguments=text), text
        )
    )


async def main() -> None:
    if client == "agents-direct":
        from agents.mcp import MCPServerStdio, MCPUtil

        async with MCPServerStdio(
            {"command": command, "args": args}, client_session_timeout_seconds=60
        ) as server:
            echo = next(tool for tool in await server.list_tools() if tool.name == "echo")
            await measure_agents(MCPUtil.to_function_tool(echo, server, False))
    elif client == "agents-toolpool":
        from toolpool.openai_agents import agent_tools

        async with toolpool.aio.connect() as pool:
            await measure_agents(agent_tools(await pool.run().tools(["*/echo"]))[0])
    elif client == "langchain-toolpool":
        from toolpool.langchain import langchain_tools

        tool = langchain_tools(toolpool.connect().run().tools(["*/echo"]))[0]
        await measure(lambda id: tool.invoke({"type": "tool_call", "id": id, "args": ARGUMENTS}))
    else:
        run = toolpool.connect().run()
        await measure(lambda id: run.call("everything", "echo", ARGUMENTS, key=id).text)


asyncio.run(main())
