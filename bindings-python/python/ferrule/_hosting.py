"""Keeps a server served by a loop, and inside its lifespan, for as long as anything holds it."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections import Counter
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from . import _loop, _serving

if TYPE_CHECKING:
    from .server import Server


class _Lifespan:
    """The user's context manager in a task of its own, since it must be left by the task that entered it."""

    def __init__(self, server: Server) -> None:
        self.entered: asyncio.Future[None] = asyncio.Future()
        self._leave = asyncio.Event()
        self.task = server._hub.context.copy().run(asyncio.create_task, self._live(server))

    async def _live(self, server: Server) -> None:
        assert server._lifespan is not None
        try:
            async with server._lifespan(server) as server._lifespan_value:
                server._hub.context = contextvars.copy_context()
                self.entered.set_result(None)
                # A loop that ends cancels us. That is a normal end, so the code after `yield` should run.
                with contextlib.suppress(asyncio.CancelledError):
                    await self._leave.wait()
        except Exception as error:
            if self.entered.done():
                raise
            self.entered.set_exception(error)
        finally:
            self.entered.cancel()

    async def leave(self) -> None:
        self._leave.set()
        if not self.entered.done():
            self.task.cancel()
        await asyncio.wait([self.task])
        if not self.task.cancelled():
            self.task.result()


class Hosting:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._holds: Counter[asyncio.AbstractEventLoop] = Counter()
        self._lifespan: _Lifespan | None = None

    async def acquire(self) -> None:
        loop = asyncio.get_running_loop()
        self._holds[loop] += 1
        try:
            _loop.watch(self._server._hub)
            if self._server._lifespan:
                if self._lifespan is None or self._lifespan.task.done():
                    self._lifespan = _Lifespan(self._server)
                if self._lifespan.task.get_loop() is loop:
                    await asyncio.shield(self._lifespan.entered)
        except BaseException:
            await self.release(loop)
            raise

    async def release(self, loop: asyncio.AbstractEventLoop) -> None:
        """Gives up a hold that was taken on `loop`."""
        self._holds[loop] -= 1
        if self._holds[loop] > 0:
            return
        del self._holds[loop]
        if not self._server._hub.pending:
            _loop.unwatch(self._server._hub, loop)
        if not self._holds and (lifespan := self._lifespan) and lifespan.task.get_loop() is asyncio.get_running_loop():
            self._lifespan = None
            await lifespan.leave()

    @contextlib.asynccontextmanager
    async def holding(self) -> AsyncIterator[None]:
        await self.acquire()
        try:
            yield
        finally:
            await self.release(asyncio.get_running_loop())

    @contextlib.asynccontextmanager
    async def listening(self, options: dict[str, Any]) -> AsyncIterator[str]:
        async with self.holding():
            url = _serving.listen(self._server, options)
            try:
                yield url
            finally:
                await self._server.shutdown()
