"""The forms that `Context.elicit` shows, and the answers that it gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from . import _plain
from ._plain import Schema

T = TypeVar("T")


@dataclass
class AcceptedElicitation(Generic[T]):
    data: T
    action: Literal["accept"] = "accept"


@dataclass
class DeclinedElicitation:
    data: None = None
    action: Literal["decline"] = "decline"


@dataclass
class CancelledElicitation:
    data: None = None
    action: Literal["cancel"] = "cancel"


ElicitationResult = AcceptedElicitation[T] | DeclinedElicitation | CancelledElicitation


def _field(schema: Schema) -> Schema:
    """A form has no null: an optional field is one that may be left out."""
    arms = [arm for arm in schema.get("anyOf", ()) if arm != {"type": "null"}]
    if len(arms) == 1:
        schema = arms[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    if "const" in schema:
        schema = {"enum": [schema["const"]]} | {key: value for key, value in schema.items() if key != "const"}
    return {key: value for key, value in schema.items() if value is not None}


def form_of(schema: Any) -> tuple[Schema, Callable[[Any], Any]]:
    """The JSON Schema of a form given as one or as a class, and how its content becomes the answer's `data`."""
    if isinstance(schema, dict):
        return schema, dict
    read: Callable[[Any], Any]
    try:
        form, read = _plain.describe(schema)[0], dict
    except _plain.NotPlain:
        from . import _pydantic

        form, read = _pydantic.form(schema)
    if "properties" not in form:
        raise TypeError(f"a form is a model, a dataclass, a TypedDict or a JSON Schema, not {schema!r}")
    return form | {"properties": {name: _field(field) for name, field in form["properties"].items()}}, read


def answer_of(result: dict[str, Any], read: Callable[[Any], T]) -> ElicitationResult[T]:
    if result["action"] == "accept":
        return AcceptedElicitation(read(result.get("content") or {}))
    return DeclinedElicitation() if result["action"] == "decline" else CancelledElicitation()
