"""Reads a handler's signature: its schemas, how arguments reach it, and where its `Context` goes."""

from __future__ import annotations

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin

from . import _native, _plain
from ._docstring import parameter_docs
from ._model import Model
from ._plain import Schema
from ._values import is_official

Bind = Callable[[_native.Call], dict[str, Any]]

_EMPTY = inspect.Parameter.empty


class BadArguments(Exception):
    """A call's arguments failed a check that the binding makes."""


class Injected:
    """The base of the context types. A parameter of such a type is filled by us, and left out of the schema."""

    __slots__ = ()

    def __class_getitem__(cls, _: Any) -> type:
        # The official SDK's Context takes type arguments, which ported code may still give.
        return cls


class Output:
    """A tool's output schema. With `convert` the binding checks each result; without, the core does."""

    def __init__(self, schema: Schema, convert: Callable[[Any], Any] | None = None) -> None:
        self.schema = schema
        self.convert = convert


def is_async(fn: Any) -> bool:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def _arms(annotation: Any) -> tuple[Any, ...]:
    """The types that an annotation allows, through unions and `Annotated`."""
    if get_origin(annotation) is Annotated:
        return _arms(get_args(annotation)[0])
    if _plain.is_union(annotation):
        return tuple(arm for member in get_args(annotation) for arm in _arms(member))
    return (annotation,)


def _is_class(annotation: Any) -> bool:
    return isinstance(annotation, type) and get_origin(annotation) is None


def _is_protocol_type(annotation: Any) -> bool:
    """Whether it names content or a whole result, which is what the model reads and not data with a schema."""
    if get_origin(annotation) in (list, tuple, Sequence):
        return any(_is_protocol_type(arm) for item in get_args(annotation) for arm in _arms(item))
    return _is_class(annotation) and (issubclass(annotation, Model) or is_official(annotation))


def _caller_names() -> dict[str, Any]:
    """The local names of the code that is registering a handler, which its postponed annotations may use."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return dict(frame.f_locals)


class Signature:
    def __init__(self, fn: Callable[..., Any], typed: bool = True) -> None:
        """Unless it is `typed`, annotations only mark the context, and those that cannot be resolved are let be."""
        self._typed = typed
        inner: Any = fn
        while isinstance(inner := inspect.unwrap(inner), functools.partial):
            inner = inner.func
        self.name: str = getattr(fn, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
        self.doc = inspect.cleandoc((inner if isinstance(fn, functools.partial) else fn).__doc__ or "")
        self._globals = getattr(inner if inspect.isroutine(inner) else type(inner).__call__, "__globals__", {})

        signature = inspect.signature(fn)
        self.returns = _EMPTY if signature.return_annotation is _EMPTY else self._resolve(signature.return_annotation)
        self.names = list(signature.parameters)
        self.context: str | None = None
        self.open_ended = False
        self.parameters: list[inspect.Parameter] = []
        bound = fn.keywords if isinstance(fn, functools.partial) else {}
        for parameter in signature.parameters.values():
            annotation = Any if parameter.annotation is _EMPTY else self._resolve(parameter.annotation)
            if parameter.kind is parameter.VAR_KEYWORD:
                self.open_ended = True
            elif parameter.kind is parameter.POSITIONAL_ONLY:
                raise TypeError(f"{self.name}: arguments come by name, so {parameter.name!r} cannot be positional-only")
            elif any(_is_class(arm) and issubclass(arm, Injected) for arm in _arms(annotation)):
                self.context = parameter.name
            elif parameter.kind is not parameter.VAR_POSITIONAL and parameter.name not in bound:
                self.parameters.append(parameter.replace(annotation=annotation))

    def _resolve(self, annotation: Any) -> Any:
        if _is_class(annotation):
            return annotation
        holder = SimpleNamespace(__annotations__={"it": annotation})
        try:
            return typing.get_type_hints(holder, self._globals, None, include_extras=True)["it"]
        except NameError:
            names = _caller_names()
        try:
            return typing.get_type_hints(holder, self._globals, names, include_extras=True)["it"]
        except NameError as error:
            if not self._typed:
                return Any
            raise TypeError(f"{self.name}: {error}. The types in its annotations must exist at run time") from None

    def arguments(self, *, strict: bool = False, as_text: bool = False) -> tuple[Schema, Bind, bool]:
        """The input schema, how to get a call's keyword arguments, and whether doing so checks them.

        With `as_text` they arrive as strings whatever their type, as those of prompts and URI templates do.
        """
        try:
            schema, bind = self._plain_arguments(as_text)
            checks = False
        except _plain.NotPlain:
            from . import _pydantic

            schema, bind = _pydantic.arguments(self.parameters, self.open_ended, strict)
            checks = True
        properties = schema.setdefault("properties", {})
        for name, text in parameter_docs(self.doc, properties).items():
            properties[name].setdefault("description", text)
        return schema, bind, checks

    def _plain_arguments(self, as_text: bool) -> tuple[Schema, Bind]:
        members = {}
        for parameter in self.parameters:
            if as_text and not all(arm in (str, Any, type(None)) for arm in _arms(parameter.annotation)):
                raise _plain.NotPlain
            schema, shape = _plain.describe(parameter.annotation)
            if _plain.is_json(parameter.default):
                schema = {**schema, "default": parameter.default}
            elif type(parameter.default).__name__ == "FieldInfo":
                raise _plain.NotPlain
            members[parameter.name] = schema, shape
        required = [parameter.name for parameter in self.parameters if parameter.default is _EMPTY]
        schema, shape = _plain.describe_members(members, required)
        return schema, _native.Shape(None if self.open_ended else shape).bind

    def unchecked_arguments(self) -> Bind:
        """How to get keyword arguments that the core has checked against a hand-written schema."""
        names = dict.fromkeys(parameter.name for parameter in self.parameters)
        return _native.Shape(None if self.open_ended else names).bind

    def output(self, demanded: bool) -> Output | None:
        """What the return annotation says of structured results. A bare collection says nothing, unless `demanded`."""
        annotation, arms = self.returns, _arms(self.returns)
        if get_origin(annotation) is Annotated and _is_protocol_type(arms[0]):
            annotation = get_args(annotation)[1]
        elif (
            0 < len(data := [arm for arm in arms if getattr(arm, "__name__", "") != "InputRequiredResult"]) < len(arms)
        ):
            annotation = typing.Union[tuple(data)]  # noqa: UP007
        if annotation in (_EMPTY, Any, object) or any(map(_is_protocol_type, _arms(annotation))):
            return None
        if annotation in (dict, list, tuple, set, frozenset) and not demanded:
            return None
        try:
            return Output(_plain.describe(annotation)[0])
        except _plain.NotPlain:
            from . import _pydantic

            return _pydantic.output(annotation)
