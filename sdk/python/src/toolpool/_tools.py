"""Lists of tools, and their definitions for the APIs of models."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ._errors import NotStartedError
from ._keys import digest
from ._retry import Retry
from ._wire import Wire
from .v1 import tool_pb2 as pb
from .v1.server_pb2 import SERVER_STATE_STOPPED

# With a deadline, toolpool waits out a first connect, and answers just before it.
_LISTING_TIMEOUT = 60


@dataclass(frozen=True)
class Tool:
    name: str
    """`SERVER__TOOL`, or a name with a hash where a model's API would refuse that one."""
    description: str
    input_schema: dict[str, Any]
    listed: pb.Tool
    """The tool as toolpool lists it, with its server, its own name and its annotations."""


class ToolList:
    def __init__(self, tools: Sequence[Tool], missing: dict[str, str]) -> None:
        self._by_name = {tool.name: tool for tool in tools}
        self.missing = missing
        """The servers whose tools are unknown or incomplete, and why."""

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def anthropic(self) -> list[dict[str, Any]]:
        """The `tools` of Anthropic's Messages API."""
        return self._definitions("input_schema")

    def openai(self) -> list[dict[str, Any]]:
        """The `tools` of OpenAI's Responses API."""
        return [{"type": "function", **d, "strict": False} for d in self._definitions("parameters")]

    def openai_chat(self) -> list[dict[str, Any]]:
        """The `tools` of OpenAI's Chat Completions API."""
        return [{"type": "function", "function": d} for d in self._definitions("parameters")]

    def _definitions(self, schema: str) -> list[dict[str, Any]]:
        return [
            {"name": t.name, "description": t.description, schema: t.input_schema} for t in self
        ]


async def list_tools(
    wire: Wire, include: Sequence[str], exclude: Sequence[str], partial: bool
) -> tuple[list[Tool], dict[str, str]]:
    wanted, unwanted = _split(include) or [("*", "*")], _split(exclude)
    request = pb.ListToolsRequest()
    if not any(re.search(r"[*?]", server) for server, _ in wanted):
        request.servers.extend({server for server, _ in wanted})  # The others are not waited for.
    listed: list[pb.Tool] = []
    warnings: dict[str, str] = {}
    while True:
        page = await Retry(wire, _LISTING_TIMEOUT).unary(wire.tools.ListTools, request)
        listed.extend(page.tools)
        for server in page.servers:
            if server.warning and server.state != SERVER_STATE_STOPPED:
                warnings[server.name] = server.warning
        if not page.next_page_token:
            break
        request.page_token = page.next_page_token

    missing = {
        name: warning
        for name, warning in warnings.items()
        if any(_glob(name, server) for server, _ in wanted)
        and not any(_glob(name, server) and tool == "*" for server, tool in unwanted)
    }
    if not partial and (unknown := sorted(missing.keys() - {tool.server for tool in listed})):
        causes = " ".join(missing[name] for name in unknown)
        raise NotStartedError(
            f"The tools of {', '.join(unknown)} are not known yet. {causes} "
            "To go on without them, exclude them or set partial.",
            "SERVER_UNAVAILABLE",
        )
    return [_tool(t) for t in listed if _matches(t, wanted) and not _matches(t, unwanted)], missing


def _split(patterns: Sequence[str]) -> list[tuple[str, str]]:
    each = [patterns] if isinstance(patterns, str) else patterns
    return [(server, tool or "*") for server, _, tool in (p.partition("/") for p in each)]


def _glob(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _matches(tool: pb.Tool, patterns: list[tuple[str, str]]) -> bool:
    return any(_glob(tool.server, server) and _glob(tool.name, name) for server, name in patterns)


def _tool(listed: pb.Tool) -> Tool:
    full = f"{listed.server}__{listed.name}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", full)[:64]
    if name != full or full.index("__") != len(listed.server):
        name = f"{name[:55]}_{digest(listed.server, listed.name)[:8]}"
    # OpenAI refuses an object without properties.
    schema = {"type": "object", "properties": {}, **json.loads(listed.input_schema_json or "{}")}
    return Tool(name, listed.description, schema, listed)
