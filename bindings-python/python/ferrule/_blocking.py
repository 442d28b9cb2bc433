"""Waiting for operations without a loop.

Each method of the API is written once, as a coroutine over a `run` function. Given this module's `run`, which blocks,
such a coroutine never suspends, and `blocking` turns it into a plain method.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from ._hub import CLOSED, NOTICES, Event, Hub, next_key
from ._native import DONE, Lane, Operation
from .errors import from_core

P = ParamSpec("P")
T = TypeVar("T")

Run = Callable[..., Coroutine[Any, Any, Any]]
"""Called with a native method and its arguments, less the lane and the operation's number."""

# The main thread runs signal handlers only between waits, so this is how long Ctrl-C can take.
_SLICE = 0.05


class _Waiter(threading.local):
    def __init__(self) -> None:
        self.lane = Lane.blocking()
        # A callback may start an operation of its own, and meet the end of the outer one while it waits.
        self.ends: dict[int, Event | None] = {}


_waiter = _Waiter()


def _outcome(event: Event) -> Any:
    if event[3] is not None:
        raise from_core(event[3])
    return event[2]


async def run(hub: Hub, start: Callable[..., Operation], *args: Any) -> Any:
    """Starts an operation and blocks until it ends. This thread reads the wire and runs the operation's callbacks."""
    lane, ends, op = _waiter.lane, _waiter.ends, next_key()
    timeout = _SLICE if threading.current_thread() is threading.main_thread() else None
    operation = start(*args, lane, op)
    ends[op] = None
    try:
        while (end := ends[op]) is None:
            if (event := lane.wait(timeout)) is None:
                continue
            if event[0] != DONE:
                hub.dispatch(event)
            elif event[1] in ends:
                ends[event[1]] = event
    except BaseException:
        operation.cancel()
        raise
    finally:
        del ends[op]
    return _outcome(end)


async def run_in_order(hub: Hub, start: Callable[..., Operation], *args: Any) -> Any:
    """As `run`, but returns only when the notifications that came before the result have been delivered."""
    if threading.current_thread().name == "ferrule-worker":
        # A callback would otherwise wait for itself.
        return await run(hub, start, *args)

    from queue import SimpleQueue

    end: SimpleQueue[Event] = SimpleQueue()
    op = next_key()
    hub.pending[op] = end.put
    operation = None
    try:
        operation = start(*args, hub.lanes[NOTICES], op)
        return _outcome((DONE, op, None, CLOSED) if hub.closed else end.get())
    finally:
        hub.pending.pop(op, None)
        if operation is not None:
            operation.cancel()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise RuntimeError("a blocking call tried to suspend")


def blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    """The blocking form of an async method, for a class that keeps the async object in `_inner`."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._inner, *args, **kwargs))

    return call
