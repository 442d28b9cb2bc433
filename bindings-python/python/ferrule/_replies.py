"""Turns what a handler returns into a reply, for each kind of handler."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from . import _native
from ._handler import Reply
from ._model import Model
from ._native import Call
from ._values import adopt


def _flatten(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _flatten(item)
    elif value is not None:
        yield adopt(value)


def _text(value: Any, nan_as_null: bool = False) -> str:
    """A string as it is, and anything else as JSON, in which an object with no JSON form stands as its `str`."""
    if isinstance(value, str):
        return value
    try:
        return _native.dumps(value, nan_as_null)
    except TypeError:
        import pydantic_core

        return _native.dumps(pydantic_core.to_jsonable_python(value, fallback=str), nan_as_null)


def _block(value: Any, nan_as_null: bool = False) -> Any:
    from .types import ContentBlock

    return value if isinstance(value, ContentBlock) else {"type": "text", "text": _text(value, nan_as_null)}


def _sent_whole(call: Call, value: Any) -> bool:
    """Sends `value` if it is a whole result."""
    if not isinstance(value := adopt(value), Model):
        return False
    from .types import Result

    if isinstance(value, Result):
        call.finish("result", value)
    return isinstance(value, Result)


def tool(structure: int, convert: Callable[[Any], Any] | None, nan_as_null: bool) -> Reply:
    """`structure` is one of `_native`'s `STRUCTURE_*`. `convert` checks a value, and gives its JSON-shaped form."""

    def reply(call: Call, value: Any) -> None:
        if call.finish_tool(value, structure, nan_as_null) or _sent_whole(call, value):
            return
        content = [_block(item, nan_as_null) for item in _flatten(value)]
        if structure == _native.STRUCTURE_ALWAYS:
            call.finish_blocks(content, _native.dumps(value, nan_as_null))
        else:
            call.finish_blocks(content, None)

    def checked_reply(call: Call, value: Any) -> None:
        assert convert is not None
        if not _sent_whole(call, value):
            reply(call, convert(value))

    return reply if convert is None else checked_reply


def resource(call: Call, value: Any) -> None:
    if isinstance(value, bytes | bytearray | memoryview):
        call.finish("bytes", bytes(value))
    elif isinstance(value, str):
        call.finish("text", value)
    elif not _sent_whole(call, value):
        from .types import ResourceContents

        parts = list(_flatten(value))
        if parts and all(isinstance(part, ResourceContents) for part in parts):
            call.finish("result", {"contents": parts})
        else:
            call.finish("value", value)


def prompt(call: Call, value: Any) -> None:
    if not _sent_whole(call, value):
        call.finish("value", [_message(item) for item in _flatten(value)])


def _message(item: Any) -> Any:
    if not (isinstance(item, dict) and "role" in item and "content" in item):
        return {"role": "user", "content": _block(item)}
    return {**item, "content": _block(item["content"])} if isinstance(item["content"], str) else item


def completion(call: Call, value: Any) -> None:
    if _sent_whole(call, value):
        return
    if isinstance(value := adopt(value), dict):
        call.finish("result", {"completion": value})
    else:
        call.finish("value", list(value or ()))


def result(call: Call, value: Any) -> None:
    """For custom methods and middleware."""
    call.finish("result", {} if value is None else value)


def route(call: Call, value: Any) -> None:
    if isinstance(value, str):
        call.finish("text", value)
    elif hasattr(value, "status_code"):
        # Ours, or Starlette's.
        body = value.body if isinstance(value.body, str) else bytes(value.body).decode()
        headers = {name: text for name, text in value.headers.items() if name.lower() != "content-length"}
        call.finish("result", {"status": value.status_code, "headers": headers, "body": body})
    else:
        headers = {"content-type": "application/json"}
        call.finish("result", {"status": 200, "headers": headers, "body": _native.dumps(value, False)})
