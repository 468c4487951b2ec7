"""usage: main.py tools | watch | call SERVER TOOL JSON | stream SERVER TOOL JSON"""

import json
import os
import sys
import uuid
from typing import cast

import grpc
from google.protobuf.json_format import MessageToDict

import client
from toolpool.v1 import tool_pb2 as pb
from toolpool.v1.tool_pb2_grpc import ToolServiceStub


def show(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def ask_user(question: pb.InputRequest) -> object:
    params = json.loads(question.params_json or "{}")
    if "requestedSchema" not in params:
        sys.exit(f"this example fills in forms only, and cannot answer {question.method!r}")
    show(question=params["message"])
    content = {}
    for field, schema in params["requestedSchema"]["properties"].items():
        print(f"{json.dumps(field)}: ", end="", file=sys.stderr, flush=True)
        if typed := sys.stdin.readline().strip():
            content[field] = typed if schema.get("type") == "string" else json.loads(typed)
    return {"action": "accept", "content": content}


def show_progress(progress: pb.Progress) -> None:
    show(progress=progress.progress, total=progress.total)


def run_tool(stub: ToolServiceStub, server: str, tool: str, arguments: str, stream: bool) -> None:
    # One key for each thing that the model asks for, kept for every repeat of it.
    request = pb.CallToolRequest(
        server=server, tool=tool, arguments_json=arguments, idempotency_key=str(uuid.uuid4())
    )
    try:
        if stream:
            result = client.call_with_progress(stub, request, show_progress)
        else:
            result = client.call(stub, request, ask_user)
    except grpc.RpcError as error:
        failure = cast(grpc.Call, error)
        show(outcome=client.execution(failure), text=failure.details())
        return
    text = "\n".join(block.text for block in result.content if block.HasField("text"))
    outcome = "TOOL_ERROR" if result.is_error else "OK"
    show(outcome=outcome, text=text, replayed=result.info.replayed)


def show_events(stub: ToolServiceStub) -> None:
    for message in client.watch(stub):
        if message.HasField("snapshot"):
            servers = [server.name for server in message.snapshot.servers]
            show(snapshot=servers, history_lost=message.snapshot.history_lost)
        elif message.HasField("event"):
            show(**MessageToDict(message.event))


def main() -> None:
    stub = client.connect(os.environ.get("TOOLPOOL_ADDR", "127.0.0.1:50051"))
    match sys.argv[1:]:
        case ["tools"]:
            for name, tool in client.list_tools(stub).items():
                show(**client.definition(name, tool))
        case ["call" | "stream" as command, server, name, arguments]:
            run_tool(stub, server, name, arguments, stream=command == "stream")
        case ["watch"]:
            show_events(stub)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
