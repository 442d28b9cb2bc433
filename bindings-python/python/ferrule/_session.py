"""Turns a client's callback options into the core's, for a `Client` and for all of a host's."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._callbacks import call_with, then
from ._values import adopt
from .errors import MCPError
from .types import (
    CreateMessageRequestParams,
    CreateMessageResult,
    ElicitRequestParams,
    LoggingMessageNotificationParams,
    Notification,
    TextContent,
)

if TYPE_CHECKING:
    from ._peer import Peer


def roots_of(roots: Iterable[Any]) -> list[Any]:
    """Roots from `Root` objects, URIs or paths."""
    from pathlib import Path

    def root(given: Any) -> Any:
        if not isinstance(given, str | os.PathLike):
            return given
        return {"uri": given if "://" in str(given) else Path(given).absolute().as_uri()}

    return [root(given) for given in roots]


def _result(value: Any) -> Any:
    """The official SDK's callbacks refuse by returning an `ErrorData`."""
    if type(value).__name__ == "ErrorData":
        raise MCPError(value.code, value.message, value.data)
    return adopt(value)


def _sampled(value: Any) -> Any:
    return (
        CreateMessageResult(content=TextContent(text=value), model="unknown") if type(value) is str else _result(value)
    )


def _listed(value: Any) -> Any:
    return value if isinstance(value := _result(value), Mapping) else {"roots": roots_of(value)}


def session_options(peer: Peer, options: Mapping[str, Any]) -> dict[str, Any]:
    """The official SDK gives its callbacks a context before their params. One that expects that gets None there."""
    settings = dict(options)
    if elicit := settings.pop("elicitation_callback", None):
        settings["on_elicit"] = peer._hook(
            elicit, lambda params: then(call_with(elicit, None, ElicitRequestParams.from_wire(params)), _result)
        )
    if sample := settings.pop("sampling_callback", None):
        settings["on_sample"] = peer._hook(
            sample, lambda params: then(call_with(sample, None, CreateMessageRequestParams.from_wire(params)), _sampled)
        )
    if list_roots := settings.pop("list_roots_callback", None):
        settings["on_roots"] = peer._hook(list_roots, lambda _: then(call_with(list_roots, None), _listed))
    if "roots" in settings:
        settings["roots"] = roots_of(settings["roots"])

    on_log, on_message = settings.pop("logging_callback", None), settings.pop("message_handler", None)

    def notified(notification: dict[str, Any]) -> Any:
        if on_log and notification["method"] == "notifications/message":
            return on_log(LoggingMessageNotificationParams.from_wire(notification["params"]))
        return on_message and on_message(Notification.from_wire(notification))

    if on_log:
        settings.setdefault("log_level", "info")
    if on_log or on_message:
        settings["on_notification"] = peer._notice(notified)
    return settings
