"""The exceptions, and their translation to and from the core's errors."""

from __future__ import annotations

from typing import Any, ClassVar, Literal


class FerruleError(Exception):
    """The base of every error that Ferrule raises."""

    kind: ClassVar[str] = "internal"

    delivery: Literal["not_sent", "refused", "unknown"] | None = None
    """What became of a failed call. Only with `"unknown"` may it have run."""

    status: int | None = None
    headers: Any = None
    body: str | None = None
    """With `status` and `headers`, the HTTP response that carried the failure, if there was one."""

    _wire: dict[str, Any] | None = None
    # An error of a call's own operation goes back to that call's caller as the core made it.
    _passes_on = False

    @property
    def message(self) -> str:
        return str(self)


class MCPError(FerruleError):
    """A JSON-RPC error: the peer sent it, or a handler raises it to send one."""

    kind = "protocol"

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.data = data

    def __str__(self) -> str:
        return str(self.args[1])


class ToolError(FerruleError):
    """A failure whose message is meant for the model."""

    kind = "tool"


class ResourceError(ToolError):
    """A resource could not be read, for a reason that the caller may see."""


class ResourceNotFoundError(ResourceError):
    """The URI fits a template, but names nothing."""


class RequestTimeout(FerruleError, TimeoutError):
    """Our own deadline passed. The peer has been told to cancel."""

    kind = "timeout"


class RequestCancelled(FerruleError):
    """The request, or the task behind it, was cancelled by someone other than the code that awaits it."""

    kind = "cancelled"


class ConnectionFailed(FerruleError, ConnectionError):
    """The peer could not be started or reached, or went away."""

    kind = "connection"


class HTTPError(FerruleError):
    """An HTTP response that was no MCP answer. See `status`, `headers` and `body`."""

    kind = "http"


class AuthError(FerruleError):
    """Credentials are missing, were refused or could not be had."""

    kind = "auth"


class InvalidError(FerruleError, ValueError):
    """An option, a definition or a peer's message is not acceptable."""

    kind = "invalid"


class LimitError(FerruleError):
    """A limit was reached. The message names the setting."""

    kind = "limit"


class ClosedError(FerruleError):
    """The client, host or server has been closed."""

    kind = "closed"


class CallEnded(BaseException):
    """Unwinds a handler that waits for an answer when its call has ended.

    Like `asyncio.CancelledError` it passes `except Exception`, so the code after the question cannot run unanswered.
    """


class Suspended(CallEnded):
    """Unwinds an inline handler that is to be run again when its question has been answered."""


# The core renumbers it for the revisions that use another code.
_RESOURCE_NOT_FOUND = -32002

_BY_KIND = {cls.kind: cls for cls in FerruleError.__subclasses__()}


def from_core(wire: dict[str, Any]) -> FerruleError:
    cls = _BY_KIND.get(wire["kind"], FerruleError)
    message = wire["message"]
    error = MCPError(wire.get("code", -32603), message, wire.get("data")) if cls is MCPError else cls(message)
    error._wire, error.delivery = wire, wire.get("delivery")
    if http := wire.get("http"):
        error.status, error.headers, error.body = http.get("status"), dict(http.get("headers", ())), http.get("body")
    return error


def to_core(error: BaseException) -> dict[str, Any] | None:
    """The error as the peer should get it, or None if its message was not written for the peer."""
    if isinstance(error, FerruleError) and error._passes_on:
        return error._wire
    if isinstance(error, MCPError):
        data = {} if error.data is None else {"data": error.data}
        return {"kind": "protocol", "code": error.code, "message": str(error), **data}
    if isinstance(error, ResourceNotFoundError):
        return {"kind": "protocol", "code": _RESOURCE_NOT_FOUND, "message": str(error)}
    if isinstance(error, ToolError):
        return {"kind": "tool", "message": str(error)}
    return None
