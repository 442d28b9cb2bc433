"""A stream of change notifications, for `async with` and `async for`, or for `with` and `for`."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._blocking import finish
from ._hub import LOOP, NOTICES, Event, next_key, operation_hook
from .errors import ClosedError, from_core
from .types import Notification

if TYPE_CHECKING:
    from ._peer import Peer


class Subscription:
    """Entering it waits until the server is listening. It lasts across reconnections.

    Repeats of an event that has not been taken yet are merged, so a reader that falls behind costs little.
    """

    def __init__(self, peer: Peer, wanted: dict[str, Any]) -> None:
        self._peer, self._wanted = peer, wanted
        self._waiting: dict[str, dict[str, Any]] = {}
        self._end: Event | None = None
        self._lock = threading.Lock()
        self._wakers: list[Callable[[], None]] = []
        self._open = contextlib.ExitStack()
        self.honored: dict[str, Any] = {}
        """The part of the filter that the server agreed to."""

    def _put(self, notification: dict[str, Any] | None, end: Event | None = None) -> None:
        with self._lock:
            if notification is not None:
                self._waiting.setdefault(_native.dumps(notification, False), notification)
            self._end = self._end or end
            wakers, self._wakers = self._wakers, []
        for wake in wakers:
            wake()

    async def _next(self) -> Notification | None:
        while True:
            with self._lock:
                if self._waiting:
                    return Notification.from_wire(self._waiting.pop(next(iter(self._waiting))))
                if self._end:
                    break
                wake, wait = self._signal()
                self._wakers.append(wake)
            try:
                await wait()
            finally:
                with self._lock, contextlib.suppress(ValueError):
                    self._wakers.remove(wake)
        if (error := self._end[3]) and error["kind"] not in ("cancelled", "closed"):
            raise from_core(error)
        return None

    def _signal(self) -> tuple[Callable[[], Any], Callable[[], Any]]:
        if self._peer._blocks:
            event = threading.Event()

            async def block() -> None:
                event.wait()

            return event.set, block

        import asyncio

        from ._loop import post

        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        return lambda: post(loop, ready.set), ready.wait

    async def __aenter__(self) -> Subscription:
        await self._peer._ready()
        hub, op = self._peer._hub, next_key()
        try:
            lane = hub.address(op, NOTICES if self._peer._blocks else LOOP)["lane"]
            hub.pending[op] = lambda end: self._put(None, end)
            self._open.callback(hub.pending.pop, op, None)
            arguments = {"filter": self._wanted, "on_event": self._open.enter_context(operation_hook(self._put))}
            self._open.callback(self._peer._core.start("listen", arguments, hub.lanes[lane], op).cancel)
            if (acknowledgement := await self._next()) is None:
                raise ClosedError("the subscription ended before the server had acknowledged it")
        except BaseException:
            self.close()
            raise
        self.honored = (acknowledgement.params or {}).get("notifications", {})
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the subscription, and any loop over it. Any thread may call it."""
        self._open.close()
        self._put(None, (_native.DONE, 0, None, None))

    def __aiter__(self) -> Subscription:
        return self

    async def __anext__(self) -> Notification:
        if (notification := await self._next()) is None:
            raise StopAsyncIteration
        return notification


class SyncSubscription:
    """The blocking form of `Subscription`."""

    def __init__(self, inner: Subscription) -> None:
        self._inner = inner

    @property
    def honored(self) -> dict[str, Any]:
        return self._inner.honored

    def close(self) -> None:
        self._inner.close()

    def __enter__(self) -> SyncSubscription:
        finish(self._inner.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> SyncSubscription:
        return self

    def __next__(self) -> Notification:
        if (notification := finish(self._inner._next())) is None:
            raise StopIteration
        return notification
