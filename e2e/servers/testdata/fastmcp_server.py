"""usage: fastmcp_server.py http [LEDGER] | stdio [LOCK_FILE]

A FastMCP server with the habits of real ones. Over HTTP it takes its port from PORT.
With a LEDGER, it is one of several replicas that note their runs in that file.
"""

import asyncio
import atexit
import fcntl
import os
import socket
import sys
import time


def hold_lock(path):
    """Holds a lock through a slow exit, and notes in the file whether it got it."""
    file = open(path, "a", buffering=1)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.write("refused\n")
        sys.exit("The profile is in use.")
    file.write("locked\n")
    atexit.register(lambda: (time.sleep(0.8), file.close()))


# This comes before the import, which may take longer than a predecessor's exit.
if sys.argv[1] == "stdio" and len(sys.argv) > 2:
    hold_lock(sys.argv[2])

import uvicorn
from fastmcp import FastMCP
from mcp.shared.session import RequestResponder


async def ignore(_):
    pass


# mcp 1.28 crashes when it reads a cancellation just as the tool ends.
RequestResponder.cancel = ignore

server = FastMCP("habits")


@server.tool
def pid() -> str:
    return str(os.getpid())


@server.tool
async def block(seconds: float) -> str:
    """Blocks the event loop, so that the server does one thing at a time."""
    time.sleep(seconds)
    return "done"


@server.tool
def fetch() -> str:
    print("Fetching...", end=" ", flush=True)
    return "fetched"


async def note(call: str, held: bool) -> str:
    with open(sys.argv[2], "a") as ledger:
        ledger.write(f"{call} {listener.getsockname()[1]}\n")
    await asyncio.sleep(0.05)
    while held and not os.path.exists(sys.argv[2] + ".released"):
        await asyncio.sleep(0.05)
    return call


if sys.argv[1] == "http" and len(sys.argv) > 2:
    server.tool(note, name="charge")
    server.tool(note, name="balance", annotations={"readOnlyHint": True})

if sys.argv[1] == "stdio":
    server.run(show_banner=False)
else:
    listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
    print("bound to %s:%d" % listener.getsockname(), flush=True)
    # A call that crosses the close of an idle connection may have run, so none is closed.
    config = uvicorn.Config(server.http_app(), access_log=False, timeout_keep_alive=600, timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
