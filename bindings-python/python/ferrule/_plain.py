"""JSON Schemas for JSON-shaped annotations, made without pydantic. The core checks values against them.

JSON has one kind of number and lets objects have extra members, so each schema comes with a *shape* for
`_native.Shape`, which makes a checked value fit its annotation: `int`, `float`, `[item]`, `(value,)` for a mapping,
`{name: shape}` for fixed members, or None to leave it alone.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

Schema = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly")


class NotPlain(Exception):
    """The annotation needs pydantic."""


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (Union, UnionType)


def is_typed_dict(annotation: Any) -> bool:
    return isinstance(annotation, type) and hasattr(annotation, "__required_keys__")


def is_json(value: Any) -> bool:
    if type(value) is list:
        return all(map(is_json, value))
    if type(value) is dict:
        return all(type(key) is str and is_json(item) for key, item in value.items())
    return type(value) in _SCALARS and (type(value) is not float or value - value == 0)


def describe(annotation: Any, within: tuple[type, ...] = ()) -> tuple[Schema, Any]:
    """The schema and the shape of `annotation`."""
    origin, args = get_origin(annotation) or annotation, get_args(annotation)
    if annotation is Any or annotation is object:
        return {}, None
    if annotation is None:
        return {"type": "null"}, None
    if origin is Annotated and all(isinstance(note, str) for note in args[1:]):
        schema, shape = describe(args[0], within)
        return {**schema, "description": " ".join(args[1:])}, shape
    if origin is Literal and all(map(is_json, args)):
        kinds = {type(choice) for choice in args}
        schema = {"enum": list(args)} if len(args) > 1 else {"const": args[0]}
        return schema | ({"type": _SCALARS[type(args[0])]} if len(kinds) == 1 else {}), int if int in kinds else None
    if is_union(annotation):
        arms = [describe(arm, within) for arm in args]
        shapes = [shape for _, shape in arms if shape is not None]
        if len(shapes) > 1 and any(shape not in (int, float) for shape in shapes):
            raise NotPlain
        return {"anyOf": [schema for schema, _ in arms]}, shapes[0] if len(shapes) == 1 else None
    if origin in (list, Sequence):
        schema, shape = describe(args[0] if args else Any, within)
        return {"type": "array", "items": schema}, shape and [shape]
    if origin in (dict, Mapping) and (not args or args[0] is str):
        schema, shape = describe(args[1] if args else Any, within)
        return {"type": "object", "additionalProperties": schema or True}, shape and (shape,)
    if is_typed_dict(annotation) and annotation not in within and not hasattr(annotation, "__pydantic_config__"):
        return _typed_dict(annotation, (*within, annotation))
    if isinstance(origin, type) and origin in _SCALARS:
        return {"type": _SCALARS[origin]}, origin if origin in (int, float) else None
    raise NotPlain


def typed_dict_members(cls: Any) -> Iterator[tuple[str, Any, bool]]:
    """The name and the type of each member, and whether it is required."""
    for name, hint in typing.get_type_hints(cls, include_extras=True).items():
        # With postponed annotations `__required_keys__` has not seen the qualifiers.
        qualifiers = set()
        while (qualifier := getattr(get_origin(hint), "_name", None)) in _QUALIFIERS:
            qualifiers.add(qualifier)
            hint = get_args(hint)[0]
        yield (
            name,
            hint,
            "Required" in qualifiers or (name in cls.__required_keys__ and "NotRequired" not in qualifiers),
        )


def _typed_dict(cls: Any, within: tuple[type, ...]) -> tuple[Schema, Any]:
    try:
        members = list(typed_dict_members(cls))
    except NameError:
        raise NotPlain from None
    described = {name: describe(hint, within) for name, hint, _ in members}
    schema, shape = describe_members(described, [name for name, _, required in members if required])
    if cls.__doc__:
        schema["description"] = inspect.cleandoc(cls.__doc__)
    return {**schema, "title": cls.__name__}, shape


def describe_members(members: dict[str, tuple[Schema, Any]], required: list[str]) -> tuple[Schema, Any]:
    schema: Schema = {"type": "object", "properties": {name: schema for name, (schema, _) in members.items()}}
    if required:
        schema["required"] = required
    return schema, {name: shape for name, (_, shape) in members.items()}
