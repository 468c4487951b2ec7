"""The SDK on asyncio. The blocking one runs this same code."""

import json
import math
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from typing_extensions import Self, Unpack

from ._callbacks import Callbacks, answer, check, notify
from ._errors import MayHaveRunError, NotStartedError, ToolpoolError, from_failure
from ._keys import SentKeys, digest
from ._results import Reply, Result
from ._retry import Retry
from ._tools import Tool, ToolList, list_tools
from ._wire import AsyncWire, ConnectOptions, RpcFailed, Wire
from .v1 import call_pb2
from .v1 import tool_pb2 as pb
from .v1.failure_pb2 import EXECUTION_ANSWERED, FAILURE_REASON_RESULT_EXPIRED, CallFailure

__all__ = ["Arguments", "Call", "Pool", "Run", "Tools", "connect"]

Arguments = Mapping[str, Any] | str | None
"""A tool's arguments, or their JSON text."""

# Cancelling a call and releasing a session hold up the caller for no longer than this.
_CLEANUP_TIMEOUT = 5
# After these failures the tool may still be running, and nobody waits for it.
_GAVE_UP = {"CANCELLED", "CALLBACK_FAILED"}


def connect(address: str | None = None, **options: Unpack[ConnectOptions]) -> "Pool":
    """Returns a pool for `HOST:PORT` or `unix:PATH`. It dials when it is first used."""
    return Pool(AsyncWire(address, options))


class Pool:
    """A connection to toolpool. One serves a whole program."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._sent = SentKeys()
        self._runs_with_sessions: set[Run] = set()

    def run(self, id: str | None = None, *, private: bool = False) -> "Run":
        """Returns the run with this id, or a new one. A private run has sessions of its own."""
        return Run(self, uuid.uuid4().hex if id is None else id, private)

    def attach(self, id: str) -> "Call":
        """Returns the call with this id, which any process may have started."""
        return Call(self._wire, id)

    async def watch(self, *servers: str) -> AsyncGenerator[pb.WatchSessionsResponse, None]:
        """Yields a snapshot and then every event. Once it has begun, it outlasts any outage."""
        request, retry = pb.WatchSessionsRequest(servers=servers), Retry(self._wire)
        while True:
            messages = self._wire.stream(self._wire.tools.WatchSessions, request)
            try:
                async with aclosing(messages):
                    async for message in messages:
                        request.resume_token = message.resume_token
                        retry = Retry(self._wire, budget=math.inf)
                        if not message.HasField("heartbeat"):
                            yield message
            except RpcFailed as failed:
                await retry.pause_or_raise(failed)

    async def close(self) -> None:
        """Ends the runs that are still open, and the connection."""
        for run in list(self._runs_with_sessions):
            await run.close()
        await self._wire.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Run:
    """One conversation or job. It scopes keys, the turn budget and private sessions."""

    def __init__(self, pool: Pool, id: str, private: bool) -> None:
        if not id:
            raise ValueError("a run's id cannot be empty")
        self.id = id
        self._pool, self._wire, self._sent = pool, pool._wire, pool._sent
        self._turn_id = digest(id)
        self._session_key = self._turn_id if private else ""
        self._private_servers: set[str] = set()

    async def call(
        self,
        server: str,
        tool: str,
        arguments: Arguments = None,
        *,
        key: str | None = None,
        timeout: float | None = None,
        **callbacks: Unpack[Callbacks],
    ) -> Result:
        """Calls a tool, at most once for this run and key. Cancelling it cancels the tool."""
        check(callbacks)
        request = self._request(server, tool, arguments, key)
        request.accept_input = bool(callbacks.get("on_question"))
        async with self._sending(request, timeout) as retry:
            while True:
                try:
                    response = await self._attempt(request, retry, callbacks)
                except RpcFailed as failed:
                    await retry.pause_or_raise(failed)
                    continue
                if not response.HasField("input_required"):
                    return Result(response)
                retry.may_have_run = True
                asked = response.input_required
                if not request.accept_input:  # An earlier call with this key accepted input.
                    raise MayHaveRunError(
                        "The tool asks, and there is no on_question.", "INPUT_REQUIRED"
                    )
                responses = await answer(callbacks, asked.requests)
                request.continuation.CopyFrom(
                    pb.Continuation(token=asked.token, responses_json=responses)
                )

    async def start(
        self,
        server: str,
        tool: str,
        arguments: Arguments = None,
        *,
        key: str | None = None,
        accept_input: bool = False,
    ) -> "Call":
        """Starts a call that outlives this process. With `accept_input`, it may ask questions."""
        request = self._request(server, tool, arguments, key)
        request.accept_input = accept_input
        async with self._sending(request, None) as retry:
            start = call_pb2.StartCallRequest(call=request)
            started = await retry.unary(self._wire.calls.StartCall, start)
        return Call(self._wire, started.call.id)

    async def tools(
        self, include: Sequence[str] = (), *, exclude: Sequence[str] = (), partial: bool = False
    ) -> "Tools":
        """Lists the tools that match `SERVER/TOOL` globs.

        A server that has not listed its tools yet is an error, unless `partial` is set.
        """
        return Tools(self, *await list_tools(self._wire, include, exclude, partial))

    async def close(self) -> None:
        """Releases the private sessions. One that cannot be reached is left to expire."""
        self._pool._runs_with_sessions.discard(self)
        while self._private_servers:
            server = self._private_servers.pop()
            request = pb.ReleaseSessionRequest(server=server, session_key=self._session_key)
            await self._clean_up(self._wire.tools.ReleaseSession, request)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _request(
        self, server: str, tool: str, arguments: Arguments, key: str | None
    ) -> pb.CallToolRequest:
        if key == "":
            raise ValueError("a key cannot be empty: leave it out to get a random one")
        if not isinstance(arguments, str):
            arguments = json.dumps(dict(arguments or {}), allow_nan=False)
        if self._session_key:
            self._private_servers.add(server)
            self._pool._runs_with_sessions.add(self)
        return pb.CallToolRequest(
            server=server,
            tool=tool,
            arguments_json=arguments or "{}",
            idempotency_key=digest(self.id, uuid.uuid4().hex if key is None else key),
            session_key=self._session_key,
            turn_id=self._turn_id,
        )

    @asynccontextmanager
    async def _sending(
        self, request: pb.CallToolRequest, timeout: float | None
    ) -> AsyncIterator[Retry]:
        """Binds the request to its store, and cancels the tool if its caller gives up."""
        server, key = request.server, request.idempotency_key
        retry = Retry(self._wire, timeout)
        retry.repeats_key = self._sent.was_sent(server, key)
        # An id kept from another call could be stale, and would make this one "may have run".
        store = await retry.unary(self._wire.calls.GetStore, call_pb2.GetStoreRequest())
        use = self._sent.add(server, key, store.id)
        request.store_id = use.store_id
        retry.starts_tool, retry.repeats_key = True, use.calls > 1
        try:
            yield retry
        except NotStartedError:
            self._sent.refused(use)
            raise
        except BaseException as error:
            ended = isinstance(error, ToolpoolError) and error.reason not in _GAVE_UP
            if not ended and not isinstance(error, GeneratorExit):
                # A keyed call outlives its request.
                ref = call_pb2.CallKey(server=server, idempotency_key=key)
                cancel = call_pb2.CancelCallRequest(key=ref)
                await self._clean_up(self._wire.calls.CancelCall, cancel)
            raise

    async def _attempt(
        self, request: pb.CallToolRequest, retry: Retry, callbacks: Callbacks
    ) -> pb.CallToolResponse:
        response: pb.CallToolResponse
        if not (callbacks.get("on_progress") or callbacks.get("on_log")):
            response = await self._wire.unary(self._wire.tools.CallTool, request, retry.timeout)
            return response
        streamed = pb.StreamToolRequest(call=request)
        messages = self._wire.stream(self._wire.tools.StreamTool, streamed, retry.timeout)
        async with aclosing(messages):
            while not (message := await anext(messages)).HasField("result"):
                retry.may_have_run = True
                await notify(callbacks, message)
        response = message.result
        return response

    async def _clean_up(self, method: Any, request: Any) -> None:
        async def send() -> None:
            with suppress(ToolpoolError):  # The caller's own outcome matters more.
                await Retry(self._wire, _CLEANUP_TIMEOUT).unary(method, request)

        await self._wire.shield(send())


class Call:
    """A call that toolpool keeps. Leaving `wait` does not cancel it."""

    def __init__(self, wire: Wire, id: str) -> None:
        self.id = id
        self._wire = wire

    async def wait(self, *, timeout: float | None = None, **callbacks: Unpack[Callbacks]) -> Result:
        """Returns the result, or raises the failure, once the call has ended."""
        check(callbacks)
        retry = Retry(self._wire, timeout, may_have_run=True)
        request = call_pb2.WatchCallRequest(id=self.id)
        while True:
            messages = self._wire.stream(self._wire.calls.WatchCall, request, retry.timeout)
            try:
                async with aclosing(messages):
                    async for message in messages:
                        retry.connected()
                        await notify(callbacks, message)
                        if result := _outcome(message.call):
                            return result
                        if message.call.questions and callbacks.get("on_question"):
                            await self._answer(await answer(callbacks, message.call.questions))
            except RpcFailed as failed:
                if failed.error.reason != "CONTINUATION_EXPIRED":  # Another process answered.
                    await retry.pause_or_raise(failed)

    async def status(self) -> call_pb2.Call:
        """Describes the call as it is now."""
        return await self._ask(self._wire.calls.GetCall, call_pb2.GetCallRequest(id=self.id))

    async def cancel(self) -> call_pb2.Call:
        """Cancels the call on its server too. Its failure says whether the tool ran."""
        return await self._ask(self._wire.calls.CancelCall, call_pb2.CancelCallRequest(id=self.id))

    async def _ask(self, method: Any, request: Any) -> call_pb2.Call:
        response = await Retry(self._wire, may_have_run=True).unary(method, request)
        call: call_pb2.Call = response.call
        return call

    async def _answer(self, responses: dict[str, str]) -> None:
        # This is sent once, because a repeat could answer the call's next questions.
        request = call_pb2.AnswerCallRequest(id=self.id, responses_json=responses)
        await self._wire.unary(self._wire.calls.AnswerCall, request)


def _outcome(call: call_pb2.Call) -> Result | None:
    if call.HasField("failure"):
        raise from_failure(call.failure_message, call.failure)
    if call.state != call_pb2.CALL_STATE_COMPLETED:
        return None
    if not call.HasField("result"):
        expired = CallFailure(reason=FAILURE_REASON_RESULT_EXPIRED, execution=EXECUTION_ANSWERED)
        raise from_failure("The call was answered, but its result is not stored.", expired)
    return Result(call.result)


class Tools(ToolList):
    """A run's tools, under the names that a model sees."""

    def __init__(self, run: Run, tools: Sequence[Tool], missing: dict[str, str]) -> None:
        super().__init__(tools, missing)
        self._run = run

    async def reply(
        self, name: str, arguments: Arguments, *, key: str | None, **callbacks: Unpack[Callbacks]
    ) -> Reply:
        """Makes the call that a model asked for. A failure is a reply too."""
        try:
            if name not in self._by_name:
                raise NotStartedError(f"There is no tool named {name!r}.", "TOOL_NOT_FOUND")
            tool = self._by_name[name].listed
            result = await self._run.call(tool.server, tool.name, arguments, key=key, **callbacks)
        except ToolpoolError as error:
            return Reply([error.for_model()], is_error=True)
        return Reply(result.for_model(), result.is_error, result)
