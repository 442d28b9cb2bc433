"""The server: its options, and the ways to run it. What it offers is in `_catalog`."""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _blocking, _native, _serving
from ._catalog import Catalog
from ._hub import LOOP, Hub
from ._log import forward_log, logger
from ._model import given

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._asgi import App
    from ._hosting import Hosting
    from .client import Client, SyncClient
    from .host import Host, SyncHost
    from .options import HttpOptions, ServerOptions

Transport = Literal["stdio", "http", "streamable-http", "sse"]


class Server(Catalog):
    """An MCP server for every revision of the protocol, on any number of transports at once.

    `lifespan(server)` is an async context manager around serving, whose value is `ctx.lifespan_context`. Up to
    `max_threads` `def` handlers run at a time. `nan_as_null` sends NaN and infinity as null instead of failing the
    call. `log_level` sets the level of the `ferrule` logger.
    """

    def __init__(
        self,
        name: str = "ferrule",
        *,
        lifespan: Callable[[Server], AbstractAsyncContextManager[Any]] | None = None,
        middleware: Iterable[Callable[..., Any]] = (),
        max_threads: int = 128,
        nan_as_null: bool = False,
        log_level: str | int | None = None,
        **options: Unpack[ServerOptions],
    ) -> None:
        super().__init__(options.get("strict_arguments", False), nan_as_null)
        self.name = name
        self._hub = hub = Hub(max_threads)
        self._lifespan, self._lifespan_value = lifespan, None
        self._hosting: Hosting | None = None
        self._terminated = False
        self._mounted: list[object] = []
        self._causes: dict[str, BaseException] | None = None
        """Exceptions by incident id, once there is a client in this process to collect them."""

        settings = given(name=name, on_log=hub.hook(forward_log, LOOP), **options)
        shown = settings.get("show_errors", False)
        self._shown_errors = () if isinstance(shown, bool) else tuple(shown)
        if not isinstance(shown, bool):
            settings["show_errors"] = [getattr(kind, "__name__", kind) for kind in self._shown_errors]
        if callable(audit := settings.get("audit")):
            settings["audit"] = hub.hook(audit, LOOP)
        if "auth" in settings:
            from .auth import for_server

            settings["auth"] = for_server(settings["auth"], hub)
        self._core = _native.Object.server(settings, hub.lanes)

        if log_level is not None:
            logger().setLevel(log_level)
        for fn in middleware:
            self.middleware(fn)

    def __class_getitem__(cls, _: Any) -> type:
        # The official SDK's server takes the type of its lifespan's value, which ported code may still give.
        return cls

    def __repr__(self) -> str:
        kinds = [kind for kind, _ in self._keys]
        counts = ", ".join(f"{kind}s={kinds.count(kind)}" for kind in ("tool", "resource", "prompt"))
        return f"<Server {self.name!r} {counts}>"

    def run(self, transport: Transport = "stdio", **options: Unpack[HttpOptions]) -> None:
        """Serves until stdin ends or `shutdown` is called. SIGTERM lets the calls in flight finish first.

        Over HTTP it listens on `http://127.0.0.1:8000/mcp` unless told otherwise.
        """
        with _serving.draining_on_sigterm(self):
            if self._lifespan or any(handler.is_async for handler in self._hub.handlers.values()):
                import asyncio

                asyncio.run(self.run_async(transport, **options))
            else:
                self._hub.context = contextvars.copy_context()
                _serving.run_without_loop(self, transport, dict(options))

    async def run_async(self, transport: Transport = "stdio", **options: Unpack[HttpOptions]) -> None:
        """As `run`, in the running loop. It leaves signals alone, and stops when it is cancelled."""
        from ._loop import run

        self._hub.context = contextvars.copy_context()
        if transport == "stdio":
            # Before the lifespan, which may print.
            _serving.claim_stdio(self)
        async with self._host().holding():
            try:
                await run(self._hub, _serving.begin, self, transport, dict(options))
            except BaseException:
                _serving.begin_shutdown(self, 0)
                raise

    def listen(self, **options: Unpack[HttpOptions]) -> AbstractAsyncContextManager[str]:
        """Serves HTTP for the length of an `async with` block, which gets the URL. The port defaults to a free one."""
        return self._host().listening({"port": 0, **options})

    def asgi_app(self) -> App:
        """An ASGI application that serves `/mcp` below wherever it is mounted."""
        from ._asgi import App

        return App(self)

    async def shutdown(self, timeout: float | None = None) -> None:
        """Stops listening, gives calls in flight `timeout` seconds to finish, and ends the streams."""
        from ._loop import run

        await run(self._hub, self._core.start, "shutdown", given(timeout=timeout))

    def stop(self, timeout: float | None = None) -> None:
        """Begins `shutdown` and returns at once. Any thread may call it."""
        _serving.begin_shutdown(self, timeout)

    def notify_resource_updated(self, uri: Any) -> None:
        """Tells every client that listens for `uri`. Any thread may call it."""
        self._core.command("notify_resource_updated", {"uri": str(uri)})

    @overload
    def mount(self, source: Host | Client, prefix: str | None = None) -> Awaitable[None]: ...
    @overload
    def mount(self, source: SyncHost | SyncClient, prefix: str | None = None) -> None: ...
    def mount(self, source: Any, prefix: str | None = None) -> Awaitable[None] | None:
        """Offers everything that a host or a client reaches, as a gateway. Await it if `source` is async."""

        async def mount(peer: Any) -> None:
            await peer._ready()
            await peer._run(self._core.mount, peer._core, given(prefix=prefix))
            self._mounted.append(peer)

        return _blocking.finish(mount(source._inner)) if hasattr(source, "_inner") else mount(source)

    def stats(self) -> dict[str, int]:
        """Counts of live calls, sessions, parked handlers, listeners and tasks."""
        return dict(self._core.command("stats", None))

    def metrics(self) -> dict[str, Any]:
        """Counters and latency for each tool."""
        return dict(self._core.command("metrics", None))

    def prometheus(self) -> str:
        """`metrics` in Prometheus's text format."""
        return str(self._core.command("prometheus", None))

    def _host(self) -> Hosting:
        from ._hosting import Hosting

        with self._changing:
            self._hosting = self._hosting or Hosting(self)
        return self._hosting


MCPServer = Server
"""The official SDK's name."""
