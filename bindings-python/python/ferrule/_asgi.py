"""A server as an ASGI application. The core does the HTTP; this moves bytes, and carries context variables across."""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections.abc import Awaitable, Callable, MutableMapping
from typing import TYPE_CHECKING, Any

from ._hub import LOOP, Event, next_key
from ._loop import post

if TYPE_CHECKING:
    from .server import Server

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class App:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._started: tuple[asyncio.AbstractEventLoop, asyncio.Task[None]] | None = None

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._start()
            if (body := await self._read(receive)) is not None:
                await self._serve(scope, body, receive, send)
        elif scope["type"] == "lifespan":
            await self._live(receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            raise ValueError(f"an MCP server is served over HTTP, not {scope['type']!r}")

    async def _start(self) -> None:
        """A mounted application is told of no start-up, so the first request on a loop is one."""
        loop = asyncio.get_running_loop()
        if self._started is None or self._started[0] is not loop:
            # In an empty context, or the task would keep that of this request for good.
            self._started = loop, contextvars.Context().run(loop.create_task, self._server._host().acquire())
        try:
            await asyncio.shield(self._started[1])
        except Exception:
            self._started = None
            raise

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            await self._start()
        except Exception as error:
            await send({"type": "lifespan.startup.failed", "message": repr(error)})
            raise
        await send({"type": "lifespan.startup.complete"})
        await receive()
        try:
            await self._server.shutdown()
            self._started = None
            await self._server._host().release(asyncio.get_running_loop())
        except Exception as error:
            await send({"type": "lifespan.shutdown.failed", "message": repr(error)})
            raise
        await send({"type": "lifespan.shutdown.complete"})

    async def _read(self, receive: Receive) -> bytes | None:
        """The body, or enough of it for the core to see that it is too large. None if the client has gone."""
        room, parts = self._server._core.max_message_size() + 1, []
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            parts.append(message.get("body", b"")[:room])
            room -= len(parts[-1])
            if not room or not message.get("more_body"):
                return b"".join(parts)

    async def _serve(self, scope: Message, body: bytes, receive: Receive, send: Send) -> None:
        hub, loop, op = self._server._hub, asyncio.get_running_loop(), next_key()
        prefix = scope.get("root_path", "").rstrip("/")
        path = scope["path"][len(prefix) :] if scope["path"].startswith(f"{prefix}/") else scope["path"]
        request = {
            "method": scope["method"],
            "path": path,
            "prefix": prefix,
            "query": scope.get("query_string", b"").decode("latin-1"),
            "headers": [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]],
            "body": body,
            "peer": (scope.get("client") or [None])[0],
            "secure": scope.get("scheme") == "https",
            "context": op,
        }
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        hub.pending[op] = functools.partial(post, loop, events.put_nowait)
        # Kept until the core releases it, since a handler may start after the response has ended.
        hub.saved_contexts[op] = contextvars.copy_context()
        watcher = loop.create_task(_until_gone(receive, events))
        exchange = None
        try:
            exchange = self._server._core.http(request, hub.lanes[LOOP], op)
            while event := await events.get():
                _, _, head, chunk, last = event
                if head:
                    await send({"type": "http.response.start", "status": head[0], "headers": head[1]})
                if last:
                    exchange = None
                await send({"type": "http.response.body", "body": chunk, "more_body": not last})
                if exchange is None:
                    break
                exchange.pull()
        finally:
            watcher.cancel()
            del hub.pending[op]
            if exchange is not None:
                exchange.cancel()


async def _until_gone(receive: Receive, events: asyncio.Queue[Event | None]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    events.put_nowait(None)
