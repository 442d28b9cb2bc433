"""The Python side of one server, client or host: its lanes, its callbacks by key, and its worker threads.

The core holds only keys, and threads and loops hold a hub only weakly, so the garbage collector can free an object
whose callbacks refer to it. Events are dispatched in Python on purpose: an interpreter that is exiting ends daemon
threads by unwinding them, which aborts the process if user code is running beneath a native frame.
"""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from ._native import CALLBACK, CANCELLED, DONE, NOTICE, Answer, Call, Lane, Worker
from ._signature import is_async
from .errors import to_core

if TYPE_CHECKING:
    import asyncio
    import logging

    from ._handler import Handler

Event = tuple[Any, ...]
Hook = dict[str, int]

LOOP, POOL, NOTICES = range(3)
"""The lanes, by their index in `Hub.lanes`. `NOTICES` has one thread, so what it delivers stays in order."""

CLOSED = {"kind": "closed", "message": "the client was closed during the call", "delivery": "unknown"}

next_key = itertools.count(1).__next__

_operation_callbacks: dict[int, Callable[[Any], Any]] = {}
_hubs: weakref.WeakSet[Hub] = weakref.WeakSet()


def logger() -> logging.Logger:
    import logging

    return logging.getLogger("ferrule")


def forward_log(record: dict[str, str]) -> None:
    getattr(logger(), record["level"])("%s", record["message"])


@contextlib.contextmanager
def operation_hook(fn: Callable[[Any], Any]) -> Iterator[Hook]:
    """A callback for the length of one operation, on whichever lane that uses."""
    key = next_key()
    _operation_callbacks[key] = fn
    try:
        yield {"key": key}
    finally:
        del _operation_callbacks[key]


class Hub:
    def __init__(self, max_threads: int = 16) -> None:
        self.loops: dict[asyncio.AbstractEventLoop, Callable[[], Any]] = {}
        """The loops that watch the `LOOP` lane, each with the way to make it stop."""
        self.lanes = [Lane.polled(), Lane.pool(max_threads), Lane.pool(1)]
        self.handlers: dict[int, Handler] = {}
        self.callbacks: dict[int, Callable[[Any], Any]] = {}
        self.pending: dict[int, Any] = {}
        """For each operation, a future for its last event or a function for all of them."""
        self.tasks: dict[object, asyncio.Task[None]] = {}
        """By call id, by the answer that they owe, or by a key of their own."""
        self.context = contextvars.copy_context()
        self.saved_contexts: dict[int, contextvars.Context] = {}
        self.server: Hub | None = None
        """Of a client, the hub of its server in this process, which must follow it from loop to loop."""
        self.closed = False
        self._secret: set[int] = set()
        self._needed: set[int] = set()
        self._staffed: set[int] | None = None
        self._lock = threading.Lock()
        _hubs.add(self)

    def hook(self, fn: Callable[[Any], Any], lane: int | None = None, secret: bool = False) -> Hook:
        """Stores a callback. By default one that could block gets a worker thread.

        One that is `secret` handles credentials, so the messages of its exceptions stay out of the log.
        """
        key = next_key()
        if secret:
            self._secret.add(key)
        self.callbacks[key] = fn
        return self.address(key, (LOOP if is_async(fn) else POOL) if lane is None else lane)

    def address(self, key: int, lane: int) -> Hook:
        self._needed.add(lane)
        if self._staffed is not None:
            self.start_threads()
        return {"key": key, "lane": lane}

    def start_threads(self) -> None:
        """From now on each pool that has work has a thread. Until then there is none, so that forking is safe."""
        if self._staffed is not None and self._staffed >= self._needed:
            return
        with self._lock:
            idle = self._needed - (self._staffed or set())
            self._staffed = set(self._needed)
        for lane in idle - {LOOP}:
            _start_worker(self.lanes[lane].worker(), weakref.ref(self))

    def context_of(self, call: Call) -> contextvars.Context:
        return self.saved_contexts.get(call.context, self.context).copy()

    def dispatch(self, event: Call | Event) -> None:
        """Handles one event on this thread."""
        if isinstance(event, tuple):
            kind = event[0]
            if kind == NOTICE or kind == CALLBACK:
                self._call_back(*event[1:])
            elif kind == CANCELLED:
                if task := self.tasks.pop(event[1], None):
                    from ._loop import post

                    post(task.get_loop(), task.cancel)
            elif (waiter := self.pending.get(event[1])) is not None:
                if callable(waiter):
                    waiter(event)
                else:
                    from ._loop import post, settle

                    post(waiter.get_loop(), settle, waiter, event)
        elif (handler := self.handlers.get(event.key)) is None:
            event.finish("error", {"kind": "protocol", "code": -32602, "message": f"{event.name} has been removed"})
        elif handler.is_async:
            self.context_of(event).run(self.spawn, handler.run_async(event), event.id)
        else:
            self.context_of(event).run(handler.run, event)

    def spawn(self, coroutine: Coroutine[Any, Any, None], key: object) -> None:
        from ._loop import spawn

        spawn(self, coroutine, key)

    def _call_back(self, key: int, value: Any, answer: Answer | None = None) -> None:
        # An answer that is dropped fails by itself.
        if fn := self.callbacks.get(key) or _operation_callbacks.get(key):
            secret = key in self._secret
            with _answering(answer, secret):
                result = self.context.copy().run(fn, value)
                if isawaitable(result):
                    self.spawn(_await_answer(result, answer, secret), answer or object())
                elif answer:
                    answer.send(result)

    def close(self) -> None:
        """Ends the threads, the operations and the callbacks that still owe an answer, and drops the rest."""
        self.closed = True
        for lane in self.lanes[POOL:]:
            lane.close()
        self.callbacks.clear()
        for op in list(self.pending):
            self.dispatch((DONE, op, None, CLOSED))
        for owed in [key for key in list(self.tasks) if isinstance(key, Answer)]:
            self.dispatch((CANCELLED, owed))
        self._leave_loops()

    def _leave_loops(self) -> None:
        while self.loops:
            self.loops.popitem()[1]()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if hasattr(self, "lanes") and not is_finalizing():
            self._leave_loops()
            for lane in self.lanes:
                lane.close()


@contextlib.contextmanager
def _answering(answer: Answer | None, secret: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        wire = to_core(error) if answer else None
        if wire is None and secret:
            import traceback

            frames = "".join(traceback.format_tb(error.__traceback__))
            logger().error("An auth callback raised %s:\n%s", type(error).__name__, frames)
        elif wire is None:
            logger().error("A callback failed", exc_info=error)
        if answer:
            answer.fail(wire or {"kind": "internal", "message": f"a callback raised {type(error).__name__}"})


async def _await_answer(result: Any, answer: Answer | None, secret: bool) -> None:
    with _answering(answer, secret):
        value = await result
        if answer:
            answer.send(value)


def _start_worker(worker: Worker, hub: weakref.ref[Hub]) -> None:
    threading.Thread(target=_work, args=(worker, hub), name="ferrule-worker", daemon=True).start()


def _work(worker: Worker, hub: weakref.ref[Hub]) -> None:
    while (event := worker.next()) is not None and (alive := hub()) is not None:
        if isinstance(event, Worker):
            _start_worker(event, hub)
        else:
            alive.dispatch(event)
        # Neither may be kept while we wait.
        del event, alive


def _forget_threads() -> None:
    for hub in _hubs:
        # The tasks stay: dropping one would run the rest of its parent's handler.
        hub.loops.clear()
        hub.pending.clear()
        hub._staffed, hub._lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
