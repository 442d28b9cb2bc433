"""Ferrule: a Model Context Protocol server, client and host on a Rust core.

Each name is imported when it is first used, so that a small server starts quickly.
"""

# Not typing's, whose import would cost the `ferrule` command a third of its start-up.
TYPE_CHECKING = False

_HOMES = {
    "auth": "BearerTokens Introspection JWTVerifier OAuth TokenStore TokenVerifier",
    "client": "Client SyncClient",
    "content": "AssistantMessage Audio Image Message UserMessage",
    "context": "Context SyncContext",
    "elicitation": "AcceptedElicitation CancelledElicitation DeclinedElicitation ElicitationResult",
    "errors": "AuthError CallEnded ClosedError ConnectionFailed FerruleError HTTPError InvalidError LimitError "
    "MCPError RequestCancelled RequestTimeout ResourceError ResourceNotFoundError ToolError",
    "host": "Host SyncHost",
    "paths": "confine",
    "routes": "Request Response",
    "server": "MCPServer Server",
    "types": "CallToolResult ElicitResult Icon InputRequiredResult Principal TextContent ToolAnnotations",
}

if TYPE_CHECKING:
    from .auth import BearerTokens, Introspection, JWTVerifier, OAuth, TokenStore, TokenVerifier
    from .client import Client, SyncClient
    from .content import AssistantMessage, Audio, Image, Message, UserMessage
    from .context import Context, SyncContext
    from .elicitation import AcceptedElicitation, CancelledElicitation, DeclinedElicitation, ElicitationResult
    from .errors import (
        AuthError,
        CallEnded,
        ClosedError,
        ConnectionFailed,
        FerruleError,
        HTTPError,
        InvalidError,
        LimitError,
        MCPError,
        RequestCancelled,
        RequestTimeout,
        ResourceError,
        ResourceNotFoundError,
        ToolError,
    )
    from .host import Host, SyncHost
    from .paths import confine
    from .routes import Request, Response
    from .server import MCPServer, Server
    from .types import CallToolResult, ElicitResult, Icon, InputRequiredResult, Principal, TextContent, ToolAnnotations

    __version__: str
else:

    def __getattr__(name):
        from importlib import import_module

        if name == "__version__":
            return import_module("._native", __name__).command("version", None)
        if name in _HOMES:
            return import_module(f".{name}", __name__)
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f".{home}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module 'ferrule' has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "AcceptedElicitation",
    "AssistantMessage",
    "Audio",
    "AuthError",
    "BearerTokens",
    "CallEnded",
    "CallToolResult",
    "CancelledElicitation",
    "Client",
    "ClosedError",
    "ConnectionFailed",
    "Context",
    "DeclinedElicitation",
    "ElicitResult",
    "ElicitationResult",
    "FerruleError",
    "HTTPError",
    "Host",
    "Icon",
    "Image",
    "InputRequiredResult",
    "Introspection",
    "InvalidError",
    "JWTVerifier",
    "LimitError",
    "MCPError",
    "MCPServer",
    "Message",
    "OAuth",
    "Principal",
    "Request",
    "RequestCancelled",
    "RequestTimeout",
    "ResourceError",
    "ResourceNotFoundError",
    "Response",
    "Server",
    "SyncClient",
    "SyncContext",
    "SyncHost",
    "TextContent",
    "TokenStore",
    "TokenVerifier",
    "ToolAnnotations",
    "ToolError",
    "UserMessage",
    "confine",
]
