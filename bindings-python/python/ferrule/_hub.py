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
import time
import weakref
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any

from ._callbacks import Callback
from ._native import CALLBACK, CANCELLED, DONE, NOTICE, RELEASED, Answer, Call, Lane, Worker
from ._signature import is_async

if TYPE_CHECKING:
    import asyncio

    from ._handler import Handler

Event = tuple[Any, ...]
Hook = dict[str, int]

LOOP, POOL, NOTICES = range(3)
"""The lanes, by their index in `Hub.lanes`. `NOTICES` has one thread, so what it delivers stays in order."""

CLOSED = {"kind": "closed", "message": "the client was closed during the call", "delivery": "unknown"}

next_key = itertools.count(1).__next__

_operation_callbacks: dict[int, Callback] = {}
_hubs: weakref.WeakSet[Hub] = weakref.WeakSet()


@contextlib.contextmanager
def operation_hook(fn: Callable[[Any], Any]) -> Iterator[Hook]:
    """A callback for the length of one operation, on whichever lane that uses, in its starter's context."""
    key = next_key()
    _operation_callbacks[key] = Callback(fn, context=contextvars.copy_context())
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
        self.callbacks: dict[int, Callback] = {}
        self.pending: dict[int, Any] = {}
        """For each operation, a future for its last event or a function for all of them."""
        self.tasks: dict[object, asyncio.Task[None]] = {}
        """A loop holds tasks only weakly. Those that the core may cancel are under the id of their call or answer."""
        self.owing: set[object] = set()
        """The keys of the tasks that owe an answer."""
        self.context = contextvars.copy_context()
        self.saved_contexts: dict[int, contextvars.Context] = {}
        """Of mounted requests until the core releases them, and of middleware while it waits for the next step."""
        self.server: Hub | None = None
        """Of a client, the hub of its server in this process, which must follow it from loop to loop."""
        self.closed = False
        self._needed: set[int] = set()
        self._staffed: set[int] | None = None
        self._lock = threading.Lock()
        _hubs.add(self)

    def hook(self, fn: Callable[[Any], Any], lane: int | None = None, secret: bool = False) -> Hook:
        """Stores a callback. By default one that could block gets a worker thread."""
        key = next_key()
        self.callbacks[key] = Callback(fn, secret)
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
                # An answer that is dropped fails by itself.
                if callback := self.callbacks.get(event[1]) or _operation_callbacks.get(event[1]):
                    callback.run(self, *event[2:])
            elif kind == CANCELLED:
                self._cancel(event[1])
            elif kind == RELEASED:
                self.saved_contexts.pop(event[1], None)
            elif (waiter := self.pending.get(event[1])) is not None:
                if callable(waiter):
                    waiter(event)
                else:
                    from ._loop import post, settle

                    post(waiter.get_loop(), settle, waiter, event)
        elif (handler := self.handlers.get(event.key)) is None:
            event.finish("error", {"kind": "protocol", "code": -32602, "message": f"{event.name} has been removed"})
        elif handler.is_async:
            self.context_of(event).run(self.spawn, handler.run_async(event), event)
        else:
            self.context_of(event).run(handler.run, event)

    def spawn(self, coroutine: Coroutine[Any, Any, None], owed: Call | Answer | None, cancellable: bool = True) -> None:
        """Runs `coroutine` as a task. If it is `cancellable`, it is cancelled when `owed` is no longer wanted."""
        from ._loop import choose, post

        loop, key = choose(self), owed.id if owed and cancellable else object()

        def start() -> None:
            task = loop.create_task(coroutine)
            self._keep(key, task)
            if isinstance(owed, Answer):
                self.owing.add(key)
            if owed and cancellable and owed.is_cancelled():
                # The news came to another thread before there was a task.
                loop.call_soon(self._cancel, key)

        post(loop, start)

    def _keep(self, key: object, task: asyncio.Task[None]) -> None:
        def forget(_: object) -> None:
            self.tasks.pop(key, None)
            self.owing.discard(key)

        self.tasks[key] = task
        task.add_done_callback(forget)

    def _cancel(self, key: object) -> None:
        if task := self.tasks.pop(key, None):
            from ._loop import post

            def cancel() -> None:
                # Under a new key, so that its clean-up is neither collected nor cancelled again.
                self._keep(object(), task)
                task.cancel()

            post(task.get_loop(), cancel)

    def relay_cancellation(self, call: Call) -> None:
        """Has the call's task cancelled with it, which the core does by itself only for calls on the `LOOP` lane."""
        op, key = next_key(), call.id

        def ended(end: Event) -> None:
            del self.pending[op]
            if end[2]:
                self._cancel(key)

        self.pending[op] = ended
        call.start("ended", None, self.lanes[LOOP], op)

    def close(self) -> None:
        """Ends the threads, the operations and the callbacks that still owe an answer, and drops the rest."""
        self.closed = True
        for lane in self.lanes[POOL:]:
            lane.close()
        self.callbacks.clear()
        for op in list(self.pending):
            self.dispatch((DONE, op, None, CLOSED))
        for key in list(self.owing):
            self._cancel(key)
        self._leave_loops()

    def _leave_loops(self) -> None:
        while self.loops:
            self.loops.popitem()[1]()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if hasattr(self, "lanes") and not is_finalizing():
            self._leave_loops()
            for lane in self.lanes:
                lane.close()


def _start_worker(worker: Worker, hub: weakref.ref[Hub]) -> None:
    threading.Thread(target=_work, args=(worker, hub), name="ferrule-worker", daemon=True).start()


def _work(worker: Worker, hub: weakref.ref[Hub]) -> None:
    while (event := worker.next()) is not None and (alive := hub()) is not None:
        if isinstance(event, Worker):
            try:
                _start_worker(event, hub)
            except RuntimeError:
                # No thread is to be had for now. This one must live on, or nobody would take the work.
                time.sleep(0.005)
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
