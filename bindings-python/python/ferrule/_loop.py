"""Everything that touches asyncio: watching a lane from a loop, a task for each call, and awaiting operations.

This module is imported only when something is async, since asyncio takes longer to import than all the rest.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import os
import select
import sys
import threading
import weakref
from asyncio import AbstractEventLoop, Future, Task, get_running_loop
from collections.abc import Callable, Coroutine
from typing import Any

from ._hub import LOOP, Event, Hub, next_key
from ._native import DONE, Call, Lane, Operation
from .errors import from_core

# An eager task runs up to its first real wait at once, which spares most handlers a turn of the loop.
if sys.version_info >= (3, 12):
    _new_task = functools.partial(Task, eager_start=True)
else:

    def _new_task(coroutine: Coroutine[Any, Any, None], loop: AbstractEventLoop) -> Task[None]:
        """Takes the first step out of the queue of asyncio's own loop, whose layout is final in these versions."""
        task = Task(coroutine, loop=loop)
        if ready := getattr(loop, "_ready", None):
            step = ready[-1]
            # Another thread may append at any call, so none stands between the last look and the removal.
            if getattr(step._callback, "__self__", None) is task and ready[-1] is step:
                del ready[-1]
                step._run()
        return task


def post(loop: AbstractEventLoop, fn: Callable[..., Any], *args: Any) -> None:
    """Calls `fn` on `loop`'s thread, or not at all if the loop has closed."""
    if asyncio._get_running_loop() is loop:
        fn(*args)
    else:
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(fn, *args)


def settle(future: Future[Any], value: Any) -> None:
    if not future.done():
        future.set_result(value)


def watch(hub: Hub) -> None:
    """Has the running loop take the hub's events. If several do, whichever wakes first takes them."""
    loop = get_running_loop()
    hub.start_threads()
    if loop in hub.loops:
        return
    if hub.server:
        watch(hub.server)
    for closed in [other for other in list(hub.loops) if other.is_closed()]:
        hub.loops.pop(closed, None)
    lane = hub.lanes[LOOP]
    drain = functools.partial(_drain, lane, weakref.ref(hub), loop)
    try:
        # In an empty context, or the loop would keep that of whichever request came first.
        contextvars.Context().run(loop.add_reader, lane.fileno(), drain)
        hub.loops[loop] = functools.partial(post, loop, loop.remove_reader, lane.fileno())
    except NotImplementedError:
        stop = threading.Event()
        hub.loops[loop] = stop.set
        threading.Thread(target=_relay, args=(lane, loop, drain, stop), name="ferrule-relay", daemon=True).start()


def unwatch(hub: Hub, loop: AbstractEventLoop) -> None:
    if leave := hub.loops.pop(loop, None):
        leave()


def _relay(lane: Lane, loop: AbstractEventLoop, drain: Callable[[], None], stop: threading.Event) -> None:
    """Watches on behalf of a loop that cannot, as the default one on Windows."""
    drained = threading.Event()
    drained.set()
    with contextlib.suppress(RuntimeError):
        while not stop.is_set() and not loop.is_closed():
            if drained.wait(1) and select.select([lane], [], [], 1)[0]:
                drained.clear()
                loop.call_soon_threadsafe(drain)
                loop.call_soon_threadsafe(drained.set)


def _drain(lane: Lane, alive: weakref.ref[Hub], loop: AbstractEventLoop) -> None:
    if (hub := alive()) and (events := lane.drain()):
        # Each task starts with a copy of the context that it is made in.
        hub.context.copy().run(_deliver, events, hub, loop)


def _deliver(events: list[Any], hub: Hub, loop: AbstractEventLoop) -> None:
    """The path of every async call, at both ends. The rare cases are left to `Hub.dispatch`."""
    handlers, pending, tasks = hub.handlers, hub.pending, hub.tasks
    usual = not hub.saved_contexts and loop.get_task_factory() is None
    for event in events:
        if type(event) is Call:
            if usual and (handler := handlers.get(event.key)) and handler.is_async:
                task = _new_task(handler.run_async(event), loop=loop)
                if not task.done():
                    tasks[event.id] = task
                usual = not hub.saved_contexts
                continue
        elif event[0] == DONE and type(future := pending.get(event[1])) is Future and future.get_loop() is loop:
            if not future.done():
                future.set_result(event)
            continue
        hub.dispatch(event)


def choose(hub: Hub) -> AbstractEventLoop:
    """The loop for a new task: this thread's, or else one of the hub's, or else the one in the background."""
    if (loop := asyncio._get_running_loop()) in hub.loops:
        return loop
    return next((loop for loop in list(hub.loops) if loop.is_running()), None) or background()


async def run(hub: Hub, start: Callable[..., Operation], *args: Any) -> Any:
    """Starts an operation and awaits its result. Cancelling the caller cancels it."""
    loop = get_running_loop()
    if loop not in hub.loops:
        watch(hub)
    op = next_key()
    future = hub.pending[op] = Future(loop=loop)
    operation = None
    try:
        operation = start(*args, hub.lanes[LOOP], op)
        event: Event = await future
    except BaseException:
        if operation is not None:
            operation.cancel()
        raise
    finally:
        hub.pending.pop(op, None)
    if event[3] is not None:
        raise from_core(event[3])
    return event[2]


_background: AbstractEventLoop | None = None
_background_lock = threading.Lock()


def background() -> AbstractEventLoop:
    """A loop on a thread of its own, for async handlers and callbacks in a program that runs none."""
    global _background
    with _background_lock:
        if _background is None:
            _background = asyncio.new_event_loop()
            threading.Thread(target=_background.run_forever, name="ferrule-loop", daemon=True).start()
        return _background


def in_background(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Blocks until `coroutine` has run on the background loop."""
    return asyncio.run_coroutine_threadsafe(coroutine, background()).result()


def _forget_background() -> None:
    global _background, _background_lock
    _background, _background_lock = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_background)
