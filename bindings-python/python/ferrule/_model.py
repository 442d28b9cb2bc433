"""The base of the protocol's types: a dict in the specification's spelling, with typed snake-case attributes.

Nothing is converted until it is read, and members that we do not know survive.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


M = TypeVar("M", bound="Model")

READERS: dict[str, Callable[[dict[str, Any]], Any]] = {}
"""How to read a nested object, by the name that an annotation gives its type."""

_REQUIRED: Any = object()
_REPR_LIMIT = 200


def wire_name(name: str) -> str:
    first, *rest = name.split("_")
    return "_meta" if name == "meta" else first + "".join(map(str.title, rest))


def given(**members: Any) -> dict[str, Any]:
    """The members that have a value, since an absent one is never written as null."""
    return {name: value for name, value in members.items() if value is not None}


class _Field:
    __slots__ = ("default", "type_name", "wire")

    def __init__(self, wire: str, annotation: str, default: Any) -> None:
        self.wire = wire
        self.type_name = annotation.removeprefix("list[").partition(" ")[0].rstrip("]")
        self.default = default

    def __get__(self, model: Model | None, owner: type) -> Any:
        if model is None:
            return self
        value = model.get(self.wire)
        if value is None:
            return None if self.default is _REQUIRED else self.default
        if read := READERS.get(self.type_name):
            if type(value) is dict:
                value = model[self.wire] = read(value)
            elif type(value) is list and value and type(value[0]) is dict:
                value = model[self.wire] = [read(item) for item in value]
        return value

    def __set__(self, model: Model, value: Any) -> None:
        if value is None:
            model.pop(self.wire, None)
        else:
            model[self.wire] = value


@dataclass_transform(kw_only_default=True, eq_default=False)
class Model(dict[str, Any]):
    """`model.is_error` and `model["isError"]` are the same member, and `json.dumps(model)` is its wire form."""

    _fields: ClassVar[dict[str, _Field]] = {}
    _wire_names: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        cls._fields = {name: field for base in cls.__bases__ for name, field in getattr(base, "_fields", {}).items()}
        for name, annotation in cls.__annotations__.items():
            wire = cls._wire_names.get(name) or wire_name(name)
            cls._fields[name] = _Field(wire, str(annotation), vars(cls).get(name, _REQUIRED))
            setattr(cls, name, cls._fields[name])
        READERS.setdefault(cls.__name__, cls.from_wire)

    def __init__(self, **members: Any) -> None:
        for name, field in self._fields.items():
            value = members.pop(name, members.pop(field.wire, field.default))
            if value is _REQUIRED:
                raise TypeError(f"{type(self).__name__}() needs the argument {name!r}")
            field.__set__(self, value)
        self.update(members)

    @classmethod
    def from_wire(cls: type[M], members: dict[str, Any]) -> M:
        model = dict.__new__(cls)
        dict.update(model, members)
        return model

    def __repr__(self) -> str:
        names = {field.wire: name for name, field in self._fields.items()}
        shown = []
        for wire in list(self):
            text = repr(getattr(self, names[wire]) if wire in names else self[wire])
            if isinstance(self[wire], str) and len(text) > _REPR_LIMIT:
                text = f"{text[:_REPR_LIMIT]}… ({len(self[wire])} characters)"
            shown.append(f"{names.get(wire, wire)}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"
