"""Runs one registered function for a call, and turns what it raises into a reply."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from sys import modules
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from . import _tracing
from ._native import Call, Unserialisable
from ._signature import BadArguments, Bind, is_async
from .context import Context, SyncContext
from .errors import CallEnded, Suspended, to_core

if TYPE_CHECKING:
    from .server import Server

Reply = Callable[[Call, Any], Any]

# Enough for the calls in flight; an in-process client collects its own at once.
_KEPT_CAUSES = 256


class Handler:
    __slots__ = ("bind", "context", "context_type", "fn", "is_async", "method", "reply", "server", "tasks")

    def __init__(
        self,
        server: Server,
        fn: Callable[..., Any],
        bind: Bind,
        reply: Reply,
        context: str | None = None,
        method: str | None = None,
    ) -> None:
        """`context` is the parameter that takes the context, and `method` names the span, if there is to be one."""
        self.server, self.fn, self.bind, self.reply = server, fn, bind, reply
        self.context, self.method = context, method
        self.tasks = server._hub.tasks
        self.is_async = is_async(fn)
        # A plain decorator hides that a function is async, but its body still awaits.
        self.context_type: type[Context | SyncContext] = (
            Context if self.is_async or is_async(inspect.unwrap(fn)) else SyncContext
        )

    def run(self, call: Call) -> None:
        span = _tracing.API in modules and self.method and _tracing.serving(self.method, call.name, call)
        try:
            arguments = self.bind(call)
            if self.context:
                arguments[self.context] = self.context_type(self.server, call)
            value = self.fn(**arguments)
            if type(value) is CoroutineType:
                self.server._hub.spawn(self.run_async(call, value), call)
                self.server._hub.relay_cancellation(call)
            else:
                self.reply(call, value)
        except BaseException as error:
            self._fail(call, error, span, interrupted=isinstance(error, KeyboardInterrupt))
        finally:
            if span:
                span.end()

    async def run_async(self, call: Call, begun: Awaitable[Any] | None = None) -> None:
        span = _tracing.API in modules and not begun and self.method and _tracing.serving(self.method, call.name, call)
        try:
            if begun is None:
                arguments = self.bind(call)
                if self.context:
                    arguments[self.context] = Context(self.server, call)
                begun = self.fn(**arguments)
            self.reply(call, await begun)
        except BaseException as error:
            self._fail(call, error, span, interrupted=not isinstance(error, Exception | SystemExit | CallEnded))
        finally:
            self.tasks.pop(call.id, None)
            if span:
                span.end()

    def _fail(self, call: Call, error: BaseException, span: Any, interrupted: bool) -> None:
        if isinstance(error, Suspended):
            return
        if span and not isinstance(error, CallEnded):
            span.fail(type(error).__name__)
        if interrupted:
            # A task's cancellation and Ctrl-C belong to the loop or the program.
            call.finish("error", {"kind": "cancelled", "message": "the handler was interrupted"})
            raise error
        if isinstance(error, CallEnded):
            call.finish("error", {"kind": "cancelled", "message": "the call has ended"})
        elif isinstance(error, BadArguments):
            call.finish("invalid", str(error))
        elif isinstance(error, Unserialisable):
            call.finish("error", {"kind": "tool", "message": f"The result cannot be sent: {error}"})
        elif (wire := to_core(error)) is None:
            self._report(call, error)
        else:
            try:
                call.finish("error", wire)
            except Exception as bad_data:
                self._report(call, bad_data)

    def _report(self, call: Call, error: BaseException) -> None:
        import traceback

        if (causes := self.server._causes) is not None:
            causes[call.incident()] = error
            for incident in list(causes)[:-_KEPT_CAUSES]:
                causes.pop(incident, None)
        # The core knows types by name alone, so a subclass of one whose messages may be shown goes by that name.
        kind = next((shown for shown in type(error).__mro__ if shown in self.server._shown_errors), type(error))
        call.finish_exception(kind.__name__, str(error), "".join(traceback.format_exception(error)))
