"""A run's tools for the OpenAI Agents SDK."""

import json
import weakref
from typing import Any

from agents import FunctionTool, Tool, ToolOutputImage, ToolOutputText
from agents.tool_context import ToolContext
from typing_extensions import Unpack

from . import aio
from ._blocking import Tools, awaitable
from ._callbacks import Callbacks

__all__ = ["agent_tools"]

# The tool calls of each run of an agent, by the id of its Usage, and by their step and id.
_seen: dict[int, dict[str, list[object]]] = {}


def agent_tools(tools: Tools | aio.Tools, **callbacks: Unpack[Callbacks]) -> list[Tool]:
    """Returns the `tools` of an Agent."""

    def adapt(name: str, description: str, schema: dict[str, Any]) -> FunctionTool:
        async def invoke(context: ToolContext[Any], arguments: str) -> object:
            key = _key(context, name)
            reply = await awaitable(tools).reply(name, arguments, key=key, **callbacks)
            # The framework has no mark for an error.
            parts = ["The tool call failed.", *reply.parts] if reply.is_error else reply.parts
            if all(isinstance(part, str) for part in parts):
                return "\n".join(map(str, parts))
            return [
                ToolOutputText(text=part)
                if isinstance(part, str)
                else ToolOutputImage(image_url=f"data:{part.mime_type};base64,{part.base64}")
                for part in parts
            ]

        return FunctionTool(name, description, schema, invoke, strict_json_schema=False)

    return [adapt(tool.name, tool.description, tool.input_schema) for tool in tools]


def _key(context: ToolContext[Any], name: str) -> str:
    """Places a call by the length of the run's input and the model's requests since."""
    usage = context.usage
    place = json.dumps([len(context.turn_input), usage.requests, name, context.tool_call_id])
    # Requests go uncounted if a provider reports no usage, so calls at one place are numbered.
    if id(usage) not in _seen:
        weakref.finalize(usage, _seen.pop, id(usage), None)
    calls = _seen.setdefault(id(usage), {}).setdefault(place, [])
    if not any(call is context.tool_call for call in calls):
        calls.append(context.tool_call)
    return f"{place}{[call is context.tool_call for call in calls].index(True)}"
