"""What a client and a host have in common: their life cycle, and the calls that reach tools, resources and prompts."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from sys import modules
from typing import TYPE_CHECKING, Any

from . import _blocking, _native, _tracing, types
from ._blocking import blocking, finish
from ._hub import LOOP, NOTICES, POOL, Hook, Hub, operation_hook
from ._log import forward_log
from ._model import given, wire_name
from ._signature import is_async
from .errors import ClosedError, FerruleError, MCPError
from .subscription import Subscription, SyncSubscription
from .types import CallToolResult

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from .options import CallOptions

_open_peers: weakref.WeakSet[Peer] = weakref.WeakSet()


@atexit.register
def _abort_open_peers() -> None:
    """Objects that are alive at exit may never be freed, and their child processes would outlive us."""
    for peer in list(_open_peers):
        with contextlib.suppress(FerruleError):
            peer._core.command("abort", None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_peers.clear)


class Peer:
    _core: _native.Object
    _hub: Hub
    _run: _blocking.Run
    _opening: str
    """The operation that gets it ready."""

    def __init__(self) -> None:
        self._blocks = False
        self._notified = False
        self._built = False
        self._closed = False
        self._building = threading.Lock()

    def _make_core(self) -> _native.Object:
        raise NotImplementedError

    def _hook(self, fn: Any, call: Callable[[Any], Any], secret: bool = False) -> Hook:
        """Stores `call`, which answers by way of the user's `fn`, to run on the loop if it is async or on a thread."""
        return self._hub.hook(call, LOOP if is_async(fn) and not self._blocks else POOL, secret)

    def _notice(self, call: Callable[[Any], Any]) -> Hook:
        self._notified = self._notified or call is not forward_log
        return self._hub.hook(call, NOTICES if self._blocks else LOOP)

    def _build(self) -> None:
        with self._building:
            if self._built:
                return
            self._hub = Hub()
            self._core = self._make_core()
            run: _blocking.Run = _blocking.run_in_order if self._notified else _blocking.run
            if not self._blocks:
                from ._loop import run
            self._run = functools.partial(run, self._hub)
            self._hub.start_threads()
            self._built = True
            _open_peers.add(self)

    async def _ready(self) -> None:
        """Opens it on first use."""
        if self._closed:
            error = ClosedError(f"this {type(self).__name__.lower()} has been closed")
            error.delivery = "not_sent"
            raise error
        if not self._built:
            await self._open()
        elif not self._blocks:
            from ._loop import watch

            watch(self._hub)

    async def _open(self) -> Any:
        self._closed = False
        self._build()
        return await self._run(self._core.start, self._opening, None)

    async def _start(self, name: str, args: Any = None) -> Any:
        await self._ready()
        return await self._run(self._core.start, name, args)

    async def close(self) -> None:
        """Ends the connection and any child process. It can be called again, and from any task or thread."""
        with self._building:
            built, self._built, self._closed = self._built, False, True
        if not built:
            return
        core, hub = self._core, self._hub
        try:
            await self._run(core.start, "close", None)
        except BaseException:
            core.command("abort", None)
            raise
        finally:
            _open_peers.discard(self)
            hub.close()

    async def __aenter__(self) -> Self:
        try:
            await self._open()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, method: str, name: str | None, options: Any, operation: str, /, **args: Any) -> Any:
        """An operation that takes call options, in a span."""
        await self._ready()
        options = given(**options)
        with contextlib.ExitStack() as stack:
            if span := _tracing.API in modules and _tracing.calling(method, name, options):
                stack.callback(span.end)
            if progress := options.pop("progress_callback", None):
                options["on_progress"] = stack.enter_context(
                    operation_hook(lambda step: progress(step["progress"], step.get("total"), step.get("message")))
                )
            try:
                result = await self._run(self._core.start, operation, given(**args, options=options))
            except BaseException as error:
                if span:
                    span.fail(type(error).__name__)
                if isinstance(error, MCPError) and (cause := self._cause(error.data)):
                    error.__cause__ = cause
                raise
            if span and isinstance(result, dict) and result.get("isError"):
                span.fail("tool_error")
            return result

    def _cause(self, details: Any) -> BaseException | None:
        """The exception that an error's `data` or a result's `_meta` names, if the server is in this process."""
        return None

    def _tool_result(self, members: dict[str, Any]) -> CallToolResult:
        result = CallToolResult.from_wire(members)
        if members.get("isError") and (cause := self._cause(result.meta)):
            vars(result)["_cause"] = cause
        return result

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallToolResult:
        """Calls a tool, answers its questions and waits for its task. A tool that fails gives `is_error`."""
        if self._built and not options and not (_tracing.API in modules and _tracing.active()):
            result = await self._run(self._core.call_tool, name, arguments)
        else:
            result = await self._call("tools/call", name, options, "call_tool", name=name, arguments=arguments)
        return self._tool_result(result)

    async def request(
        self, method: str, params: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> dict[str, Any]:
        """Sends any request, and gives its final result."""
        name = (params or {}).get("name")
        return dict(await self._call(method, name, options, "request", method=method, params=params))

    async def list_tools(self, **options: Unpack[CallOptions]) -> types.ListToolsResult:
        """Every page, as with the other lists."""
        return types.ListToolsResult.from_wire(await self._call("tools/list", None, options, "list", kind="tools"))

    async def list_resources(self, **options: Unpack[CallOptions]) -> types.ListResourcesResult:
        result = await self._call("resources/list", None, options, "list", kind="resources")
        return types.ListResourcesResult.from_wire(result)

    async def list_resource_templates(self, **options: Unpack[CallOptions]) -> types.ListResourceTemplatesResult:
        result = await self._call("resources/templates/list", None, options, "list", kind="templates")
        return types.ListResourceTemplatesResult.from_wire(result)

    async def list_prompts(self, **options: Unpack[CallOptions]) -> types.ListPromptsResult:
        result = await self._call("prompts/list", None, options, "list", kind="prompts")
        return types.ListPromptsResult.from_wire(result)

    async def read_resource(self, uri: Any, **options: Unpack[CallOptions]) -> types.ReadResourceResult:
        return types.ReadResourceResult.from_wire(await self.request("resources/read", {"uri": str(uri)}, **options))

    async def get_prompt(
        self, name: str, arguments: Mapping[str, str] | None = None, **options: Unpack[CallOptions]
    ) -> types.GetPromptResult:
        params = given(name=name, arguments=arguments)
        return types.GetPromptResult.from_wire(await self.request("prompts/get", params, **options))

    async def complete(
        self,
        ref: Mapping[str, str],
        argument: Mapping[str, str],
        context_arguments: Mapping[str, str] | None = None,
        **options: Unpack[CallOptions],
    ) -> types.CompleteResult:
        """`ref` is a `PromptReference` or a `ResourceTemplateReference`, and `argument` has `name` and `value`."""
        params = given(ref=ref, argument=argument, context=given(arguments=context_arguments) or None)
        return types.CompleteResult.from_wire(await self.request("completion/complete", params, **options))

    def listen(
        self,
        *,
        tools_list_changed: bool = False,
        prompts_list_changed: bool = False,
        resources_list_changed: bool = False,
        resource_subscriptions: Sequence[str] = (),
        **extensions: Any,
    ) -> Subscription:
        """Change notifications, in both eras: `async with client.listen(...) as changes: async for ... in changes`."""
        wanted = dict(
            tools_list_changed=tools_list_changed,
            prompts_list_changed=prompts_list_changed,
            resources_list_changed=resources_list_changed,
            resource_subscriptions=[str(uri) for uri in resource_subscriptions],
            **extensions,
        )
        return Subscription(self, {wire_name(name): value for name, value in wanted.items() if value})


class SyncPeer:
    """The blocking form of a `Peer`. Threads may share it, and it works while a loop is running."""

    _inner: Peer

    call_tool = blocking(Peer.call_tool)
    request = blocking(Peer.request)
    list_tools = blocking(Peer.list_tools)
    list_resources = blocking(Peer.list_resources)
    list_resource_templates = blocking(Peer.list_resource_templates)
    list_prompts = blocking(Peer.list_prompts)
    read_resource = blocking(Peer.read_resource)
    get_prompt = blocking(Peer.get_prompt)
    complete = blocking(Peer.complete)

    def listen(self, **wanted: Any) -> SyncSubscription:
        """As `Client.listen`: `with client.listen(...) as changes: for ... in changes`."""
        return SyncSubscription(self._inner.listen(**wanted))

    def close(self) -> None:
        finish(self._inner.close())

    def __enter__(self) -> Self:
        finish(self._inner.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Sync{repr(self._inner)[1:]}"
