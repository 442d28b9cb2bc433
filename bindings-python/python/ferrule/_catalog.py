"""Registration: from a function and its options to a definition in the core and a handler in the hub."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

from . import _native, _replies
from ._handler import Handler
from ._hub import LOOP, POOL, Hub, next_key
from ._model import READERS, given, wire_name
from ._native import Call
from ._signature import Signature
from ._values import adopt
from .context import SyncContext

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import EntryOptions, ResourceOptions, ToolOptions
    from .server import Server

F = TypeVar("F", bound=Callable[..., Any])

_DESCRIBING = ("name", "title", "description", "icons", "meta", "annotations", "mime_type", "size")


def _definition(signature: Signature, options: dict[str, Any]) -> dict[str, Any]:
    """Moves the options that describe an entry into its definition."""
    definition = given(name=signature.name, description=signature.doc or None)
    definition |= {wire_name(name): options.pop(name) for name in _DESCRIBING if name in options}
    if definition["name"] == "<lambda>":
        raise ValueError("a lambda has no name of its own: give one with `name=`")
    if type(annotations := adopt(definition.get("annotations"))) is dict:
        # Hints in Python's spelling would otherwise be sent, and mean nothing to anyone.
        definition["annotations"] = {wire_name(name): value for name, value in annotations.items()}
    return definition


def _wrapped(schema: dict[str, Any]) -> dict[str, Any]:
    inner = dict(schema)
    shared = given(**{"$defs": inner.pop("$defs", None)})
    return {"type": "object", "properties": {"result": inner}, "required": ["result"], **shared}


class Catalog:
    """The part of a `Server` that says what it offers. Entries can be added and removed while it runs."""

    _core: _native.Object
    _hub: Hub

    def __init__(self, strict_arguments: bool, nan_as_null: bool) -> None:
        self._strict, self._nan_as_null = strict_arguments, nan_as_null
        self._keys: dict[tuple[str, str], int] = {}
        self._changing = threading.RLock()

    def _handler(self, *args: Any) -> Handler:
        return Handler(cast("Server", self), *args)

    def _add(self, kind: str, name: str, definition: Any, handler: Handler, options: dict[str, Any]) -> None:
        inline = options.pop("inline", False)
        if inline and handler.context_type is SyncContext:
            from ._inline import InlineContext, ReplayingContext

            handler.context_type = ReplayingContext if options.get("replay") else InlineContext
        lane = LOOP if inline or handler.is_async else POOL
        with self._changing:
            # A replacement keeps the key, so that calls already queued still find a handler.
            key = self._keys.get((kind, name)) or next_key()
            self._hub.handlers.setdefault(key, handler)
            try:
                entry = given(kind=kind, definition=definition, handler=self._hub.address(key, lane))
                self._core.command("add", entry | options)
            except BaseException:
                if (kind, name) not in self._keys:
                    del self._hub.handlers[key]
                raise
            self._keys[kind, name] = key
            self._hub.handlers[key] = handler

    def _remove(self, kind: str, name: str) -> bool:
        with self._changing:
            removed = bool(self._core.command("remove", {"kind": kind, "name": name}))
            self._hub.handlers.pop(self._keys.pop((kind, name), 0), None)
        return removed

    @staticmethod
    def _decorator(add: Callable[..., None], first: Any, options: Any) -> Any:
        """Serves `@server.x`, `@server.x()` and `@server.x("name")`."""

        def register(fn: F) -> F:
            add(fn, **options, **({"name": first} if isinstance(first, str) else {}))
            return fn

        return register(first) if callable(first) else register

    @overload
    def tool(self, name: F, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, name: str | None = None, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, name: Any = None, **options: Unpack[ToolOptions]) -> Any:
        """Makes a function a tool. Its annotations and docstring give the schemas, and it stays callable."""
        return self._decorator(self.add_tool, name, options)

    def add_tool(self, fn: Callable[..., Any], name: str | None = None, **options: Unpack[ToolOptions]) -> None:
        signature, entry = Signature(fn), given(name=name, **options)
        definition = _definition(signature, entry)

        if "input_schema" in entry:
            definition["inputSchema"], bind = entry.pop("input_schema"), signature.unchecked_arguments()
        else:
            definition["inputSchema"], bind, entry["host_checks_input"] = signature.arguments(strict=self._strict)

        structured, convert = entry.pop("structured_output", None), None
        if "output_schema" in entry:
            definition["outputSchema"] = entry.pop("output_schema")
        elif structured is not False and (output := signature.output(demanded=bool(structured))):
            convert = output.convert
            entry["host_checks_output"] = convert is not None
            entry["wrap_output"] = output.schema.get("type") != "object"
            definition["outputSchema"] = _wrapped(output.schema) if entry["wrap_output"] else output.schema
        elif structured:
            raise TypeError(f"{signature.name}: `structured_output` needs a return annotation that has a JSON Schema")

        if "outputSchema" in definition:
            structure = _native.STRUCTURE_ALWAYS
        else:
            structure = _native.STRUCTURE_NEVER if structured is False else _native.STRUCTURE_DICTS
        reply = _replies.tool(structure, convert, self._nan_as_null)
        handler = self._handler(fn, bind, reply, signature.context, "tools/call")
        self._add("tool", definition["name"], definition, handler, entry)

    def remove_tool(self, name: str) -> bool:
        """Whether there was such a tool."""
        return self._remove("tool", name)

    def resource(self, uri: str, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Makes a function a resource. The variables of a URI template such as `note://{id}` are its arguments."""
        if not isinstance(uri, str):
            raise TypeError('a resource needs a URI: write @server.resource("scheme://name")')

        def register(fn: F) -> F:
            self.add_resource(uri, fn, **options)
            return fn

        return register

    def add_resource(self, uri: str, fn: Callable[..., Any], **options: Unpack[ResourceOptions]) -> None:
        signature, entry = Signature(fn), given(**options)
        definition = _definition(signature, entry)
        variables = set(_native.command("template_variables", {"template": uri}))
        schema, bind, _ = signature.arguments(as_text=True)
        unused = set() if signature.open_ended else variables - schema["properties"].keys()
        if mismatch := unused | set(schema.get("required", ())) - variables:
            raise ValueError(f"{uri} and the parameters of {signature.name} differ in {', '.join(sorted(mismatch))}")
        if signature.returns is not bytes:
            definition.setdefault("mimeType", "text/plain")
        definition["uriTemplate" if variables else "uri"] = uri
        handler = self._handler(fn, bind, _replies.resource, signature.context, "resources/read")
        self._add("resource", uri, definition, handler, entry)

    def remove_resource(self, uri: str) -> bool:
        """Removes the resource or the template that was added as `uri`."""
        return self._remove("resource", uri)

    @overload
    def prompt(self, name: F, **options: Unpack[EntryOptions]) -> F: ...
    @overload
    def prompt(self, name: str | None = None, **options: Unpack[EntryOptions]) -> Callable[[F], F]: ...
    def prompt(self, name: Any = None, **options: Unpack[EntryOptions]) -> Any:
        """Makes a function a prompt. It returns text, content or messages, or a list of them."""
        return self._decorator(self.add_prompt, name, options)

    def add_prompt(self, fn: Callable[..., Any], name: str | None = None, **options: Unpack[EntryOptions]) -> None:
        signature, entry = Signature(fn), given(name=name, **options)
        definition = _definition(signature, entry)
        schema, bind, _ = signature.arguments(as_text=True)
        definition["arguments"] = [
            given(name=name, description=member.get("description"), required=name in schema.get("required", ()))
            for name, member in schema["properties"].items()
        ]
        handler = self._handler(fn, bind, _replies.prompt, signature.context, "prompts/get")
        self._add("prompt", definition["name"], definition, handler, entry)

    def remove_prompt(self, name: str) -> bool:
        return self._remove("prompt", name)

    @overload
    def completion(self, fn: F) -> F: ...
    @overload
    def completion(self) -> Callable[[F], F]: ...
    def completion(self, fn: Any = None) -> Any:
        """Completes arguments: `fn(ref, argument, context)` gives strings, a `Completion` or None."""

        def add(fn: Callable[..., Any]) -> None:
            from .types import CompletionArgument, CompletionContext

            def read(params: Any) -> list[Any]:
                reference = "PromptReference" if "name" in params["ref"] else "ResourceTemplateReference"
                context = CompletionContext.from_wire(params["context"]) if params.get("context") else None
                return [READERS[reference](params["ref"]), CompletionArgument.from_wire(params["argument"]), context]

            self._add("completion", "", None, self._positional(fn, read, _replies.completion), {})

        return self._decorator(add, fn, {})

    def method(self, name: str, **options: Any) -> Callable[[F], F]:
        """Handles a custom request or notification, or takes over a built-in request: `fn(params)` gives the result."""

        def register(fn: F) -> F:
            handler = self._positional(fn, lambda params: [params], _replies.result, name)
            self._add("method", name, {"name": name}, handler, dict(options))
            return fn

        return register

    def custom_route(self, path: str, methods: Sequence[str] = ("GET",)) -> Callable[[F], F]:
        """Serves plain HTTP, outside `auth`: `fn(request)` gives text, a JSON value or a `Response`."""
        from .routes import Request

        def register(fn: F) -> F:
            handler = self._positional(fn, lambda request: [Request(**given(**request))], _replies.route)
            self._add("route", path, {"path": path, "methods": methods}, handler, {})
            return fn

        return register

    @overload
    def middleware(self, fn: F) -> F: ...
    @overload
    def middleware(self, *, methods: Sequence[str] | None = None) -> Callable[[F], F]: ...
    def middleware(self, fn: Any = None, *, methods: Sequence[str] | None = None) -> Any:
        """Wraps each request, or those of `methods`: `fn(ctx, call_next)` gives the result, as `call_next()` does."""

        def add(fn: Callable[..., Any]) -> None:
            signature = Signature(fn, typed=False)
            context, call_next = signature.names[:2]

            def bind(call: Call) -> dict[str, Any]:
                ctx = handler.context_type(cast("Server", self), call)
                return {context: ctx, call_next: ctx._next}

            handler = self._handler(fn, bind, _replies.result)
            name = f"{signature.name}#{next_key()}"
            self._add("middleware", name, given(name=name, methods=methods), handler, {})

        return self._decorator(add, fn, {})

    def _positional(
        self, fn: Callable[..., Any], read: Callable[[Any], list[Any]], reply: Any, method: str | None = None
    ) -> Handler:
        """A handler whose parameters, but for a context, are filled in order from what `read` makes of the call."""
        signature = Signature(fn, typed=False)
        names = [parameter.name for parameter in signature.parameters]

        def bind(call: Call) -> dict[str, Any]:
            return dict(zip(names, read(call.arguments()), strict=False))

        return self._handler(fn, bind, reply, signature.context, method)
