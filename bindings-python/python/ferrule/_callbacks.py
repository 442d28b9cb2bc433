"""Calling users' callbacks, which may be plain or async, and may leave out arguments that they do not need."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ._log import logger
from ._native import Answer
from .errors import to_core

if TYPE_CHECKING:
    from ._hub import Hub


class Callback:
    """A function that the core knows by key. It runs in `context`, or else in that of its hub.

    One that is `secret` handles credentials. The messages of its exceptions stay out of the log, and it goes on when
    its answer is no longer wanted, since a refreshed token that is not saved is lost.
    """

    def __init__(
        self, fn: Callable[[Any], Any], secret: bool = False, context: contextvars.Context | None = None
    ) -> None:
        self._fn, self._secret, self._context = fn, secret, context

    def run(self, hub: Hub, value: Any, answer: Answer | None = None) -> None:
        (hub.context if self._context is None else self._context).copy().run(self._run, hub, value, answer)

    def _run(self, hub: Hub, value: Any, answer: Answer | None) -> None:
        if answer and answer.is_cancelled() and not self._secret:
            return
        with self._answering(answer):
            result = self._fn(value)
            if inspect.isawaitable(result):
                hub.spawn(self._finish(result, answer), answer, cancellable=not self._secret)
            elif answer:
                answer.send(result)

    async def _finish(self, result: Any, answer: Answer | None) -> None:
        with self._answering(answer):
            value = await result
            if answer:
                answer.send(value)

    @contextlib.contextmanager
    def _answering(self, answer: Answer | None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            wire = to_core(error) if answer else None
            if wire is None and self._secret:
                import traceback

                frames = "".join(traceback.format_tb(error.__traceback__))
                logger().error("An auth callback raised %s:\n%s", type(error).__name__, frames)
            elif wire is None:
                logger().error("A callback failed", exc_info=error)
            if answer:
                answer.fail(wire or {"kind": "internal", "message": f"a callback raised {type(error).__name__}"})


def call_with(fn: Callable[..., Any], *args: Any) -> Any:
    """Calls `fn` without the first of `args`, unless it needs them all."""
    try:
        inspect.signature(fn).bind(*args[1:])
    except TypeError:
        return fn(*args)
    except ValueError:
        pass  # A built-in that has no signature.
    return fn(*args[1:])


def then(result: Any, convert: Callable[[Any], Any]) -> Any:
    """`convert(result)`, now or, if `result` is awaitable, when it is there."""
    if not inspect.isawaitable(result):
        return convert(result)

    async def later() -> Any:
        return convert(await result)

    return later()
