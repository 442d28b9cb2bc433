"""Schemas, validation and serialisation for annotations that are not JSON-shaped. Only this module imports pydantic."""

from __future__ import annotations

import dataclasses
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Annotated, Any, Union, cast, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from typing_extensions import NotRequired, Required, TypedDict

from . import _native
from ._plain import Schema, is_typed_dict, is_union, typed_dict_members
from ._signature import BadArguments, Bind, Output
from .errors import ToolError

_SHOWN_PROBLEMS = 10


class _Untitled(GenerateJsonSchema):
    """Leaves out titles that only repeat a member's name, since they cost the model's context."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _readable(annotation: Any, within: tuple[Any, ...] = ()) -> Any:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so each is made again with `typing_extensions`."""
    if sys.version_info >= (3, 12) or annotation in within:
        return annotation
    if is_typed_dict(annotation) and type(annotation).__module__ == "typing":
        members = {
            name: cast(Any, Required if required else NotRequired)[_readable(hint, (*within, annotation))]
            for name, hint, required in typed_dict_members(annotation)
        }
        twin = cast(Any, TypedDict)(annotation.__name__, members)
        twin.__doc__, twin.__pydantic_config__ = annotation.__doc__, getattr(annotation, "__pydantic_config__", None)
        return twin
    args = get_args(annotation)
    readable = tuple(_readable(arg, within) for arg in args)
    if all(map(operator.is_, args, readable)):
        return annotation
    return cast(Any, Union if is_union(annotation) else get_origin(annotation))[readable]


def _schema(adapter: TypeAdapter[Any], mode: JsonSchemaMode = "validation") -> Schema:
    schema: Schema = _native.command("plain_schema", adapter.json_schema(schema_generator=_Untitled, mode=mode))
    return schema


def _problems(error: ValidationError, whole: str) -> str:
    """What is wrong and where, without the values."""
    problems = error.errors(include_url=False, include_input=False)[:_SHOWN_PROBLEMS]
    return "; ".join(f"{'.'.join(map(str, problem['loc'])) or whole}: {problem['msg']}" for problem in problems)


def arguments(parameters: list[inspect.Parameter], open_ended: bool, strict: bool) -> tuple[Schema, Bind]:
    # A TypedDict validates straight into keyword arguments, and has no attributes for their names to clash with.
    fields: dict[str, Any] = {}
    for parameter in parameters:
        annotation, default = _readable(parameter.annotation), parameter.default
        if notes := [note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)]:
            annotation = Annotated[annotation, Field(description=" ".join(notes))]
        if default is not parameter.empty:
            annotation = Annotated[annotation, default if isinstance(default, FieldInfo) else Field(default=default)]
        fields[parameter.name] = annotation
    keywords = cast(Any, TypedDict)("Arguments", fields)
    if open_ended:
        keywords.__pydantic_config__ = ConfigDict(extra="allow")
    adapter = TypeAdapter(keywords)
    schema = _schema(adapter)
    schema.pop("title", None)
    validate = adapter.validator.validate_json

    def bind(call: _native.Call) -> Any:
        try:
            return validate(call.arguments_json(), strict=strict or None)
        except ValidationError as error:
            problem = error
        if (repaired := call.repaired()) is not None:
            try:
                return validate(repaired)
            except ValidationError as error:
                problem = error
        raise BadArguments(_problems(problem, "arguments"))

    return schema, bind


def _model_of_attributes(cls: type) -> Any:
    """A model that reads the annotated attributes of an ordinary class, or None if it has none."""
    hints = {name: hint for name, hint in get_type_hints(cls).items() if not name.startswith("_")}
    fields: dict[str, Any] = {name: (hint, getattr(cls, name, ...)) for name, hint in hints.items()}
    return create_model(cls.__name__, __config__=ConfigDict(from_attributes=True), **fields) if fields else None


def output(annotation: Any) -> Output | None:
    """How results of this type are described and checked, or None if it has no JSON Schema."""
    is_class = isinstance(annotation, type) and not hasattr(annotation, "__origin__")
    try:
        if is_class and not (
            issubclass(annotation, BaseModel | tuple | set | frozenset | bytes)
            or dataclasses.is_dataclass(annotation)
            or is_typed_dict(annotation)
        ):
            annotation = _model_of_attributes(annotation)
            if annotation is None:
                return None
        adapter = TypeAdapter(_readable(annotation))
        schema = _schema(adapter, "serialization")
    except (PydanticUserError, NameError):
        return None
    validate, serializer = adapter.validator.validate_python, adapter.serializer

    def convert(value: Any) -> Any:
        try:
            value = validate(value, by_alias=True, by_name=True)
        except ValidationError as error:
            raise ToolError(f"The tool's result does not fit its output schema: {_problems(error, 'result')}") from None
        # Objects and not JSON text, where pydantic would write a NaN as null and hide it.
        return getattr(value, "__pydantic_serializer__", serializer).to_python(value, mode="json", by_alias=True)

    return Output(schema, convert)


def form(cls: type) -> tuple[Schema, Callable[[Any], Any]]:
    """The schema of a question, and how its answer becomes an instance."""
    adapter: TypeAdapter[Any] = TypeAdapter(_readable(cls))
    return _native.command("plain_schema", adapter.json_schema()), adapter.validate_python
