"""Calling users' callbacks, which may be plain or async, and may leave out arguments that they do not need."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any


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
