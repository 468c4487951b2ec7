"""An agent with all of toolpool's tools. It needs OPENAI_API_KEY, and a task as its argument."""

import asyncio
import sys

from agents import Agent, RunConfig, Runner

import toolpool
from toolpool.openai_agents import agent_tools


async def main(task: str) -> None:
    async with toolpool.aio.connect() as pool, pool.run() as run:
        agent = Agent(name="Assistant", tools=agent_tools(await run.tools()))
        result = await Runner.run(agent, task, run_config=RunConfig(tracing_disabled=True))
        print(result.final_output)


asyncio.run(main(" ".join(sys.argv[1:])))
