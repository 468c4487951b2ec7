"""Runs the conversations of adapters_test.go in the Agents SDK, and prints the tools' results."""

import asyncio
import json
import sys
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    Model,
    ModelResponse,
    Runner,
    RunState,
    Usage,
    set_tracing_disabled,
)
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

import toolpool
from toolpool.openai_agents import agent_tools


class ScriptedModel(Model):
    """The framework ships none. Like some providers, this one may report no usage."""

    def __init__(self, steps: list[Any], reports_usage: bool) -> None:
        self.steps, self.requests = steps, int(reports_usage)
        self.told: list[object] = []

    async def get_response(self, *_: Any, **request: Any) -> ModelResponse:
        told = [i["output"] for i in request["input"] if i.get("type") == "function_call_output"]
        if len({step["id"] for step in self.steps}) < len(self.steps):
            # The framework shows the model only the latest call with each id.
            told = self.told = self.told + told
        item: Any
        if len(told) < len(self.steps):
            step = self.steps[len(told)]
            item = ResponseFunctionToolCall(
                type="function_call", call_id=step["id"], name=step["tool"], arguments=step["args"]
            )
        else:
            print(json.dumps(told))
            text = ResponseOutputText(type="output_text", text="Done.", annotations=[])
            item = ResponseOutputMessage(
                id="m", type="message", role="assistant", status="completed", content=[text]
            )
        return ModelResponse([item], Usage(requests=self.requests), None)

    def stream_response(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError


async def converse(run: toolpool.aio.Run, steps: list[Any], replay: bool) -> None:
    async def is_replayed(_context: object, _arguments: object, call_id: str) -> bool:
        return replay and call_id == steps[-1]["id"]

    tools = agent_tools(
        await run.tools(), on_question=lambda _: {"action": "accept", "content": {"say": "yes"}}
    )
    for tool in tools:
        assert isinstance(tool, FunctionTool)
        tool.needs_approval = is_replayed
    agent = Agent(name="Test", model=ScriptedModel(steps, reports_usage=replay), tools=tools)
    result = await Runner.run(agent, "Go.")
    if replay:
        saved = result.to_state().to_string()
        for _ in range(2):
            state = await RunState.from_string(agent, saved)
            state.approve(state.get_interruptions()[0])
            await Runner.run(agent, state)


async def main() -> None:
    set_tracing_disabled(True)
    async with toolpool.aio.connect() as pool:
        for each in json.loads(sys.argv[1]):
            await converse(pool.run(id=each["run"]), each["steps"], each["replay"])


asyncio.run(main())
