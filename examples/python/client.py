"""What an agent needs from toolpool. docs/clients.md explains it."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator
from typing import cast

import grpc

from toolpool.v1 import tool_pb2 as pb
from toolpool.v1.tool_pb2_grpc import ToolServiceStub

# gRPC also reports UNAVAILABLE when it loses toolpool in the middle of a call,
# so this policy is safe only for calls that carry an idempotency key.
SERVICE_CONFIG = {
    "methodConfig": [
        {
            "name": [{"service": "toolpool.v1.ToolService"}],
            "retryPolicy": {
                "maxAttempts": 5,
                "initialBackoff": "0.5s",
                "maxBackoff": "5s",
                "backoffMultiplier": 2,
                "retryableStatusCodes": ["UNAVAILABLE"],
            },
        }
    ]
}


def connect(address: str) -> ToolServiceStub:
    options = [
        ("grpc.service_config", json.dumps(SERVICE_CONFIG)),
        ("grpc.keepalive_time_ms", 30_000),  # notices a connection that died silently
        ("grpc.max_reconnect_backoff_ms", 5_000),
    ]
    return ToolServiceStub(grpc.insecure_channel(address, options))


def list_tools(stub: ToolServiceStub) -> dict[str, pb.Tool]:
    """Returns every tool, under a name that LLM APIs accept."""
    tools: dict[str, pb.Tool] = {}
    request = pb.ListToolsRequest()
    while True:
        page: pb.ListToolsResponse = stub.ListTools(request)
        for tool in page.tools:
            full = f"{tool.server}__{tool.name}"
            name = re.sub(r"[^A-Za-z0-9_-]", "_", full)[:64]
            if name != full or name in tools:
                name = f"{name[:55]}_{hashlib.sha256(full.encode()).hexdigest()[:8]}"
            tools[name] = tool
        if not page.next_page_token:
            return tools
        request.page_token = page.next_page_token


def definition(name: str, tool: pb.Tool) -> dict[str, object]:
    """Describes a tool as Anthropic's Messages API wants it."""
    schema = json.loads(tool.input_schema_json or '{"type": "object"}')
    return {"name": name, "description": tool.description, "input_schema": schema}


def call(
    stub: ToolServiceStub,
    request: pb.CallToolRequest,
    answer: Callable[[pb.InputRequest], object],
) -> pb.CallToolResponse:
    """Calls a tool. `answer` gives the MCP result for each question that it asks."""
    request.accept_input = True
    while True:
        response: pb.CallToolResponse = stub.CallTool(request)
        if not response.HasField("input_required"):
            return response
        needed = response.input_required
        answers = {each.id: json.dumps(answer(each)) for each in needed.requests}
        request.continuation.CopyFrom(pb.Continuation(token=needed.token, responses_json=answers))


def call_with_progress(
    stub: ToolServiceStub,
    request: pb.CallToolRequest,
    on_progress: Callable[[pb.Progress], None],
) -> pb.CallToolResponse:
    message = pb.StreamToolResponse()
    for message in stub.StreamTool(pb.StreamToolRequest(call=request)):
        if message.HasField("progress"):
            on_progress(message.progress)
    return message.result  # always the last message


def execution(error: grpc.Call) -> str:
    """Says whether a failed call ran: NOT_STARTED, MAY_HAVE_RUN or ANSWERED."""
    trailers = dict(error.trailing_metadata() or ())
    return str(trailers.get("toolpool-execution", "MAY_HAVE_RUN"))


def watch(stub: ToolServiceStub) -> Iterator[pb.WatchSessionsResponse]:
    """Yields a snapshot and then every event, once each, across disconnects."""
    request = pb.WatchSessionsRequest()
    while True:
        try:
            for message in stub.WatchSessions(request, wait_for_ready=True):
                yield message
                request.resume_token = message.resume_token
        except grpc.RpcError as error:
            if cast(grpc.Call, error).code() != grpc.StatusCode.UNAVAILABLE:
                raise
        time.sleep(1)
