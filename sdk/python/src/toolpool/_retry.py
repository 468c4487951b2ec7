"""The one retry rule. Every request that goes through it is keyed, or starts no tool."""

import random
import time
from typing import Any

from google.protobuf.message import Message

from ._errors import MayHaveRunError, NotStartedError, ToolpoolError
from ._wire import RpcFailed, Wire

# These pass by themselves. For a server that is down, toolpool has already waited.
_PASSING = {"SHUTTING_DOWN", "STORE_UNAVAILABLE", "OVERLOADED", "RATE_LIMITED"}
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class Retry:
    """The attempts of one call, and what they prove about the tool."""

    def __init__(
        self,
        wire: Wire,
        timeout: float | None = None,
        *,
        may_have_run: bool = False,
        budget: float | None = None,
    ) -> None:
        self.may_have_run = may_have_run
        self.starts_tool = False
        """The requests from now on can start the tool."""
        self.repeats_key = False
        """An earlier call with the same key may have run."""
        self._wire = wire
        self._budget = budget
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._paused = 0.0

    @property
    def timeout(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - time.monotonic(), 0)

    def connected(self) -> None:
        """Gives the next outage the whole budget."""
        self._paused = 0.0

    async def unary(self, method: Any, request: Message) -> Any:
        while True:
            try:
                return await self._wire.unary(method, request, self.timeout)
            except RpcFailed as failed:
                await self.pause_or_raise(failed)

    async def pause_or_raise(self, failed: RpcFailed) -> None:
        """Returns when the next attempt is due, or raises the failure of the whole call."""
        error = failed.error
        if self.starts_tool and not isinstance(error, NotStartedError):
            self.may_have_run = True
        stored = error.detail is not None and error.detail.replayed
        backoff = min(_FIRST_PAUSE + self._paused, _LONGEST_PAUSE) * random.uniform(0.8, 1.2)
        pause = max(backoff, error.retry_after or 0)
        left = (self._wire.retry_for if self._budget is None else self._budget) - self._paused
        if (timeout := self.timeout) is not None:
            left = min(left, timeout)
        if not (failed.lost or (error.reason in _PASSING and not stored)) or pause > left:
            raise self._verdict(error) from None
        self._paused += pause
        await self._wire.sleep(pause)

    def _verdict(self, error: ToolpoolError) -> ToolpoolError:
        """Makes the last attempt's failure speak for all of them."""
        rest = error.reason, error.detail, error.retry_after
        # A key that is refused as reused was that of a different call.
        if not (self.may_have_run or (self.repeats_key and error.reason != "KEY_REUSED")):
            return NotStartedError(str(error), *rest)
        if isinstance(error, NotStartedError):
            return MayHaveRunError(f"{error} The tool may have run earlier.", *rest)
        return error
