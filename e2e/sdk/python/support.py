"""What the cases share."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import toolpool

BLOCKING = sys.argv[2] == "blocking"
connect: Any = toolpool.connect if BLOCKING else toolpool.aio.connect


async def done(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def awaitable(value: Any) -> Any:
    """Frameworks await the twin of a blocking object."""
    return value._twin if BLOCKING else value


async def send(run: Any, to: str, fault: str = "", **options: Any) -> Any:
    return await done(run.call("mail", "send", {"to": to, "fault": fault}, **options))


@contextmanager
def fails(kind: type[Exception], reason: str | None = None, text: str = "") -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert reason in (None, getattr(error, "reason", None)), (vars(error), error)
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")
