"""Many servers as one set of tools, async and blocking."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._blocking import blocking
from ._callbacks import then
from ._log import forward_log
from ._model import given
from ._peer import Peer, SyncPeer
from ._session import session_options
from .types import ApprovalRequest, ServerStatus

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from .options import CallOptions, HostOptions

Api = Literal["anthropic", "openai", "openai-responses", "gemini"]
Config = str | os.PathLike[str] | Mapping[str, Any]


class Host(Peer):
    """The servers of a config file, started side by side. Their tools are named `<server>__<tool>`."""

    _opening = "start"

    def __init__(self, config: Config, **options: Unpack[HostOptions]) -> None:
        super().__init__()
        self._options = given(**{"config" if isinstance(config, Mapping) else "path": config}, **options)

    @classmethod
    def from_config(cls, config: Config, **options: Unpack[HostOptions]) -> Self:
        """`config` is a path, or what such a file holds."""
        return cls(config, **options)

    def __repr__(self) -> str:
        return f"<Host of {', '.join(f'{server.name} ({server.state})' for server in self.status()) or 'no servers'}>"

    def _make_core(self) -> _native.Object:
        options: dict[str, Any] = self._options | {"on_log": self._notice(forward_log)}
        if "client" in options:
            options["client"] = session_options(self, options["client"])
        options |= {
            name: self._notice(options[name]) for name in ("audit", "on_traffic") if callable(options.get(name))
        }
        if approve := options.get("on_approve"):
            options["on_approve"] = self._hook(
                approve, lambda call: then(approve(ApprovalRequest.from_wire(call)), bool)
            )
        return _native.Object.host(options, self._hub.lanes)

    async def start(self) -> None:
        """Returns when each server is up or has failed. `async with` and the first call do this too."""
        await self._open()

    def status(self) -> list[ServerStatus]:
        """Each server's state and, if it failed, why. Empty while the host is not open."""
        return [ServerStatus.from_wire(server) for server in self._core.command("status", None)] if self._built else []

    async def add_server(self, name: str, config: Mapping[str, Any]) -> ServerStatus:
        """`config` is an entry as in the file."""
        return ServerStatus.from_wire(await self._start("add_server", {"name": name, "config": config}))

    async def remove_server(self, name: str) -> None:
        await self._start("remove_server", {"name": name})

    async def restart_server(self, name: str) -> ServerStatus:
        return ServerStatus.from_wire(await self._start("restart_server", {"name": name}))

    async def tools_for(self, api: Api, *, search: bool | None = None) -> list[Any]:
        """Tool definitions for an LLM API. With `search`, only a tool that finds tools and one that calls them."""
        return list(await self._start("tools_for", given(api=api, search=search)))

    async def run_tool_calls(self, api: Api, message: Any, **options: Unpack[CallOptions]) -> list[Any]:
        """Runs the calls in a model's message or response, side by side, and gives the messages to append."""
        return list(await self._call("tools/call", None, options, "run_tool_calls", api=api, message=message))


class SyncHost(SyncPeer):
    """`Host` with methods that block."""

    _inner: Host

    def __init__(self, config: Config, **options: Unpack[HostOptions]) -> None:
        self._inner = Host(config, **options)
        self._inner._blocks = True

    @classmethod
    def from_config(cls, config: Config, **options: Unpack[HostOptions]) -> Self:
        return cls(config, **options)

    def status(self) -> list[ServerStatus]:
        return self._inner.status()

    start = blocking(Host.start)
    add_server = blocking(Host.add_server)
    remove_server = blocking(Host.remove_server)
    restart_server = blocking(Host.restart_server)
    tools_for = blocking(Host.tools_for)
    run_tool_calls = blocking(Host.run_tool_calls)
