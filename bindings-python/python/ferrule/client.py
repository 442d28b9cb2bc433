"""The client of one server, async and blocking."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._blocking import blocking, finish
from ._log import forward_log
from ._model import given
from ._peer import Peer, SyncPeer
from ._session import roots_of, session_options
from .errors import ClosedError
from .types import CallToolResult, Implementation, LoggingLevel, Task

if TYPE_CHECKING:
    import asyncio

    from typing_extensions import Unpack

    from ._http_client import Carrier
    from .options import CallOptions, ClientOptions
    from .server import Server

    Target = str | Sequence[str | os.PathLike[str]] | Server


class _Connection:
    """What the server said of itself."""

    def _info(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def protocol_version(self) -> str:
        return str(self._info()["protocol_version"])

    @property
    def server_info(self) -> Implementation | None:
        return Implementation.from_wire(info) if (info := self._info().get("server_info")) else None

    @property
    def server_capabilities(self) -> dict[str, Any]:
        return self._info().get("capabilities") or {}

    @property
    def instructions(self) -> str | None:
        return self._info().get("instructions")

    @property
    def pid(self) -> int | None:
        """The child's process id, if the server is one."""
        return self._info().get("pid")


class Client(Peer, _Connection):
    """A client of a command (a list of arguments), of a URL, or of a `Server` in this process.

    It connects on `async with` or on first use, and finds out which revision of the protocol the server speaks.
    """

    _opening = "connect"

    def __init__(self, target: Target, **options: Unpack[ClientOptions]) -> None:
        super().__init__()
        self._options = given(**options)
        self._server: Server | None = None
        self._server_loop: asyncio.AbstractEventLoop | None = None
        self._target: dict[str, Any] = {}
        self._carrier: Carrier | None = None
        if isinstance(target, str) and "://" in target:
            self._target = {"url": target}
        elif isinstance(target, list | tuple):
            self._target = {"command": list(target)}
        elif hasattr(target, "asgi_app"):
            self._server = target  # type: ignore[assignment]
        else:
            raise TypeError('a client needs a URL, a command as a list such as ["python", "server.py"], or a Server')

    def __repr__(self) -> str:
        # Neither the arguments nor the rest of the URL, which may hold secrets.
        if "url" in self._target:
            from urllib.parse import urlsplit

            target = urlsplit(self._target["url"]).netloc.rpartition("@")[2]
        else:
            target = self._server.name if self._server else str(self._target["command"][:1])
        return f"<Client of {target}, {'open' if self._built else 'closed' if self._closed else 'not yet open'}>"

    def _make_core(self) -> _native.Object:
        options: dict[str, Any] = session_options(self, self._options) | {"on_log": self._notice(forward_log)}
        if self._server:
            self._hub.server = self._server._hub
            return _native.Object.in_memory(self._server._core, options, self._hub.lanes)
        if "on_stderr" in options:
            options["on_stderr"] = self._notice(options["on_stderr"])
        if "auth" in options:
            from .auth import for_client

            options["auth"] = for_client(options["auth"], lambda fn, call: self._hook(fn, call, secret=True))
        if "http_client" in options:
            from ._http_client import Carrier

            self._carrier = Carrier(options["http_client"])
            options["http_client"] = self._hook(self._carrier.act, self._carrier.act)
        return _native.Object.client(options | self._target, self._hub.lanes)

    async def _open(self) -> Any:
        if self._server:
            from asyncio import get_running_loop

            from ._loop import background

            self._server._causes = self._server._causes or {}
            await self._on_loop(self._server._host().acquire())
            await self._keep_hold(background() if self._blocks else get_running_loop())
        return await super()._open()

    async def _keep_hold(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """Notes the loop on which we now hold our server, and gives up the hold before it."""
        with self._building:
            earlier, self._server_loop = self._server_loop, loop
        if self._server and earlier:
            await self._on_loop(self._server._host().release(earlier))

    async def _on_loop(self, coroutine: Any) -> None:
        from ._loop import in_background

        in_background(coroutine) if self._blocks else await coroutine

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            await self._keep_hold(None)
            if self._carrier:
                await self._on_loop(self._carrier.close())

    def _cause(self, details: Any) -> BaseException | None:
        causes = self._server._causes if self._server else None
        return causes.pop(str(details.get("ferrule/incident")), None) if causes and isinstance(details, dict) else None

    def _info(self) -> dict[str, Any]:
        if not self._built:
            raise ClosedError("the client is not connected: use it in a `with` block, or call `connect`")
        return dict(self._core.command("info", None))

    async def connect(self) -> None:
        """Connects now. A client that was closed can be connected again."""
        await self._open()

    async def start_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> Task | CallToolResult:
        """As `call_tool`, but if the server makes the call a task, gives that at once."""
        unwaited = {**options, "wait_task": False}
        result = await self._call("tools/call", name, unwaited, "call_tool", name=name, arguments=arguments)
        return Task.from_wire(result) if result.get("resultType") == "task" else self._tool_result(result)

    async def wait_task(self, task: Task | str, **options: Unpack[CallOptions]) -> CallToolResult:
        """Waits for a task's result, and answers its questions."""
        return self._tool_result(await self._call("tasks/get", None, options, "wait_task", task_id=_id_of(task)))

    async def get_task(self, task: Task | str) -> Task:
        return Task.from_wire(await self.request("tasks/get", {"taskId": _id_of(task)}))

    async def cancel_task(self, task: Task | str) -> None:
        await self.request("tasks/cancel", {"taskId": _id_of(task)})

    async def notify(self, method: str, params: Mapping[str, Any] | None = None) -> None:
        """Sends any notification."""
        await self._start("notify", given(method=method, params=params))

    async def send_ping(self) -> None:
        await self.request("ping")

    async def set_logging_level(self, level: LoggingLevel) -> None:
        await self._start("set_log_level", {"level": level})

    async def set_roots(self, roots: Iterable[Mapping[str, Any] | str | os.PathLike[str]]) -> None:
        await self._start("set_roots", {"roots": roots_of(roots)})


def _id_of(task: Task | str) -> str:
    return task if isinstance(task, str) else task.task_id


class SyncClient(SyncPeer, _Connection):
    """`Client` with methods that block, for scripts, threads and notebooks."""

    _inner: Client

    def __init__(self, target: Target, **options: Unpack[ClientOptions]) -> None:
        self._inner = Client(target, **options)
        self._inner._blocks = True

    def _info(self) -> dict[str, Any]:
        finish(self._inner._ready())
        return self._inner._info()

    connect = blocking(Client.connect)
    start_tool = blocking(Client.start_tool)
    wait_task = blocking(Client.wait_task)
    get_task = blocking(Client.get_task)
    cancel_task = blocking(Client.cancel_task)
    notify = blocking(Client.notify)
    send_ping = blocking(Client.send_ping)
    set_logging_level = blocking(Client.set_logging_level)
    set_roots = blocking(Client.set_roots)
