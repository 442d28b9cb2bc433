"""What the native serialiser does with values that are not JSON-shaped, and the official SDK's objects as ours."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ._model import READERS


def is_official(cls: type) -> bool:
    """Whether this is one of `mcp.types`, which a ported server may go on using."""
    return cls.__module__.startswith(("mcp_types", "mcp.types"))


def adopt(value: Any) -> Any:
    """Our counterpart of an `mcp.types` object. Anything else comes back as it is."""
    if not is_official(type(value)):
        return value
    from . import types

    name = type(value).__name__
    read: Any = READERS.get(name, types.Result.from_wire if name.endswith("Result") else dict)
    return read(simplify(value))


def simplify(value: Any) -> Any:
    """A JSON-shaped stand-in for `value`."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if is_official(type(value)):
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)

    import pydantic_core

    try:
        return pydantic_core.to_jsonable_python(value)
    except pydantic_core.PydanticSerializationError as error:
        raise TypeError(f"a {type(value).__name__} cannot be sent as JSON: {error}") from None
