"""What a handler knows of its call, and what it can say to the client or ask of it."""

from __future__ import annotations

import contextvars
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from . import _blocking
from ._blocking import blocking
from ._hub import next_key
from ._model import given, wire_name
from ._native import Call
from ._signature import Injected
from .errors import CallEnded, FerruleError, RequestCancelled

if TYPE_CHECKING:
    from .elicitation import ElicitationResult
    from .server import Server
    from .types import CreateMessageResult, ListRootsResult, LoggingLevel, Principal, ResourceContents

T = TypeVar("T")


class _Facts(Injected):
    """The part of a context that never waits."""

    def __init__(self, server: Server, call: Call) -> None:
        self.server = server
        self._call = call
        self._known: dict[str, Any] | None = None

    def _fact(self, name: str) -> Any:
        if self._known is None:
            self._known = self._call.command("info", None)
        return self._known.get(name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.method} {self._call.name}>"

    @property
    def request_id(self) -> str:
        return str(self._fact("request_id"))

    @property
    def method(self) -> str:
        return str(self._fact("method"))

    @property
    def uri(self) -> str | None:
        """The URI that was asked for, in a resource's handler."""
        uri: str | None = self._fact("uri")
        return uri

    @property
    def meta(self) -> dict[str, Any]:
        return self._call.meta() or {}

    @property
    def protocol_version(self) -> str:
        return str(self._fact("protocol_version"))

    @property
    def client_info(self) -> dict[str, Any]:
        return self._fact("client_info") or {}

    @property
    def client_capabilities(self) -> dict[str, Any]:
        return self._fact("client_capabilities") or {}

    @property
    def principal(self) -> Principal | None:
        """Who made this request, if the server has `auth`."""
        from .types import Principal

        return Principal.from_wire(found) if (found := self._fact("principal")) else None

    @property
    def headers(self) -> Mapping[str, str]:
        """This request's HTTP headers, by lower-case name. Empty on other transports."""
        return dict(self._fact("headers") or ())

    @property
    def input_responses(self) -> dict[str, Any]:
        """The answers to an `InputRequiredResult` that the handler returned in the round before."""
        return self._fact("input_responses") or {}

    @property
    def request_state(self) -> str | None:
        state: str | None = self._fact("request_state")
        return state

    @property
    def task_id(self) -> str | None:
        task_id: str | None = self._call.command("info", None).get("task_id")
        return task_id

    @property
    def cancelled(self) -> bool:
        """Whether the call was cancelled or timed out. A thread cannot be interrupted, so long work should look."""
        return self._call.is_cancelled()

    @property
    def lifespan_context(self) -> Any:
        """What the server's `lifespan` yielded."""
        return self.server._lifespan_value

    @property
    def request_context(self: T) -> T:
        """The context itself, under the name that the official SDK uses on the way to `lifespan_context`."""
        return self

    @property
    def mcp_server(self) -> Server:
        return self.server


class Context(_Facts):
    """A parameter of this type is filled for each call. A `def` handler gets a `SyncContext`, whose methods block."""

    _blocks = False

    async def _perform(self, name: str, args: Any) -> Any:
        run: _blocking.Run = _blocking.run
        if not self._blocks:
            from ._loop import run
        return await run(self.server._hub, self._call.start, name, args)

    async def _run(self, name: str, args: Any = None) -> Any:
        try:
            return await self._perform(name, args)
        except RequestCancelled:
            raise CallEnded from None
        except FerruleError as error:
            error._passes_on = True
            raise

    async def report_progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        self._call.progress(progress, total, message)

    async def log(self, level: LoggingLevel, data: Any, *, logger_name: str | None = None) -> None:
        """Sends a log message to the client, if it has asked for that level."""
        self._call.command("log", {"level": level, "data": data, **given(logger=logger_name)})

    async def debug(self, data: Any, *, logger_name: str | None = None) -> None:
        await self.log("debug", data, logger_name=logger_name)

    async def info(self, data: Any, *, logger_name: str | None = None) -> None:
        await self.log("info", data, logger_name=logger_name)

    async def warning(self, data: Any, *, logger_name: str | None = None) -> None:
        await self.log("warning", data, logger_name=logger_name)

    async def error(self, data: Any, *, logger_name: str | None = None) -> None:
        await self.log("error", data, logger_name=logger_name)

    async def notify(self, method: str, params: Mapping[str, Any] | None = None) -> None:
        """Sends any notification on this call's stream."""
        self._call.command("notify", given(method=method, params=params))

    async def notify_resource_updated(self, uri: Any) -> None:
        self.server.notify_resource_updated(uri)

    async def close_sse_stream(self) -> None:
        """Closes a resumable HTTP stream early. The client comes back for the rest."""
        self._call.command("close_stream", None)

    @overload
    async def elicit(self, message: str, schema: type[T], *, key: str | None = None) -> ElicitationResult[T]: ...
    @overload
    async def elicit(
        self, message: str, schema: dict[str, Any], *, key: str | None = None
    ) -> ElicitationResult[dict[str, Any]]: ...
    async def elicit(self, message: str, schema: Any, *, key: str | None = None) -> ElicitationResult[Any]:
        """Asks the user to fill in a form: a pydantic model, a dataclass, a TypedDict or a JSON Schema."""
        from .elicitation import answer_of, form_of

        form, read = form_of(schema)
        return answer_of(await self._run("elicit", given(message=message, schema=form, key=key)), read)

    async def elicit_url(self, message: str, url: str, key: str | None = None) -> ElicitationResult[Any]:
        """Asks the user to visit `url`, for what must not pass through the client."""
        from .elicitation import answer_of

        return answer_of(await self._run("elicit", given(message=message, url=url, key=key)), dict)

    async def confirm(self, message: str) -> bool:
        return bool(await self._run("confirm", {"message": message}))

    async def sample(
        self, /, messages: str | Sequence[Any], *, max_tokens: int = 1024, key: str | None = None, **params: Any
    ) -> CreateMessageResult:
        """Asks the client's model. `params` are the request's other members, such as `system_prompt`."""
        from .content import UserMessage
        from .types import CreateMessageResult

        messages = [messages] if isinstance(messages, str) else messages
        params = {wire_name(name): value for name, value in given(max_tokens=max_tokens, **params).items()}
        params["messages"] = [UserMessage(item) if isinstance(item, str) else item for item in messages]
        return CreateMessageResult.from_wire(await self._run("sample", given(params=params, key=key)))

    async def list_roots(self, *, key: str | None = None) -> ListRootsResult:
        from .types import ListRootsResult

        return ListRootsResult.from_wire(await self._run("list_roots", given(key=key)))

    async def ask(self, questions: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
        """Asks several things at once: `{key: {"method": ..., "params": ...}}` gives `{key: result}`."""
        return dict(await self._run("ask", {"questions": questions}))

    async def start_task(self) -> str | None:
        """Turns the call of a tool with `task_start="manual"` into a task. None if this client takes no tasks."""
        task_id: str | None = await self._run("start_task")
        return task_id

    async def read_resource(self, uri: Any) -> list[ResourceContents]:
        """Reads one of this server's resources, as this caller."""
        from .types import ReadResourceResult

        return ReadResourceResult.from_wire(await self._run("read_resource", {"uri": str(uri)})).contents

    @property
    def params(self) -> dict[str, Any]:
        """In middleware, the request's params. Changes to them reach the handler."""
        if "_params" not in vars(self):
            self._params: dict[str, Any] = self._call.arguments().get("params") or {}
        return self._params

    async def _next(self, _: object = None) -> dict[str, Any]:
        saved, key = self.server._hub.saved_contexts, next_key()
        saved[key] = contextvars.copy_context()
        try:
            result: dict[str, Any] = await self._run("next", given(params=vars(self).get("_params"), context=key))
            return result
        finally:
            del saved[key]


class SyncContext(_Facts):
    """The context of a `def` handler. It has the methods of `Context`, and they block."""

    _inner_type = Context

    def __init__(self, server: Server, call: Call) -> None:
        super().__init__(server, call)
        self._inner = self._inner_type(server, call)
        self._inner._blocks = True

    @property
    def params(self) -> dict[str, Any]:
        return self._inner.params

    report_progress = blocking(Context.report_progress)
    log = blocking(Context.log)
    debug = blocking(Context.debug)
    info = blocking(Context.info)
    warning = blocking(Context.warning)
    error = blocking(Context.error)
    notify = blocking(Context.notify)
    notify_resource_updated = blocking(Context.notify_resource_updated)
    close_sse_stream = blocking(Context.close_sse_stream)
    elicit_url = blocking(Context.elicit_url)
    confirm = blocking(Context.confirm)
    sample = blocking(Context.sample)
    list_roots = blocking(Context.list_roots)
    ask = blocking(Context.ask)
    start_task = blocking(Context.start_task)
    read_resource = blocking(Context.read_resource)
    _next = blocking(Context._next)

    @overload
    def elicit(self, message: str, schema: type[T], *, key: str | None = None) -> ElicitationResult[T]: ...
    @overload
    def elicit(
        self, message: str, schema: dict[str, Any], *, key: str | None = None
    ) -> ElicitationResult[dict[str, Any]]: ...
    def elicit(self, message: str, schema: Any, *, key: str | None = None) -> ElicitationResult[Any]:
        answer: ElicitationResult[Any] = _blocking.finish(self._inner.elicit(message, schema, key=key))
        return answer
