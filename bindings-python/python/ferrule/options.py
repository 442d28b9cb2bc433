"""The keyword options of each constructor, for type checkers and editors. Times are seconds, and sizes are bytes.

The core checks them and has their defaults; an unknown one is an `InvalidError`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    from .auth import OAuth, ServerAuth
    from .types import ApprovalRequest, Icon, LoggingLevel, Notification

Path = str | os.PathLike[str]
Audit = Path | Callable[[dict[str, Any]], Any]


class RateLimit(TypedDict):
    calls: int
    per: float


class CacheHint(TypedDict, total=False):
    ttl: float
    scope: Literal["public", "private"]


class Guards(TypedDict, total=False):
    timeout: float
    rate_limit: RateLimit
    max_concurrency: int
    max_result_size: int


class MessageLimits(TypedDict, total=False):
    max_message_size: int
    max_depth: int
    max_buffered: int


class ServerOptions(Guards, MessageLimits, total=False):
    version: str
    title: str
    description: str
    website_url: str
    icons: Sequence[Icon]
    instructions: str
    capabilities: Mapping[str, Any]
    versions: Sequence[str]
    page_size: int
    list_cache: CacheHint
    show_errors: bool | Sequence[type[BaseException] | str]
    strict_arguments: bool
    auth: ServerAuth | Callable[[str], Any] | Mapping[str, Any]
    allowed_origins: Sequence[str]
    allowed_hosts: Sequence[str]
    allow_anonymous: bool
    public_url: str
    metrics_path: str
    audit: Audit
    audit_arguments: bool
    store: str
    store_prefix: str
    state_keys: Sequence[str]
    max_calls: int
    max_sessions: int
    max_parked: int
    max_subscriptions: int
    max_tasks: int
    session_timeout: float
    question_timeout: float
    task_ttl: float
    read_timeout: float
    drain_timeout: float


class EntryOptions(Guards, total=False):
    """For tools, resources and prompts alike."""

    title: str
    description: str
    icons: Sequence[Icon]
    meta: Mapping[str, Any]
    annotations: Mapping[str, Any]
    inline: bool
    replace: bool
    replay: bool
    scopes: Sequence[str]


class ToolOptions(EntryOptions, total=False):
    structured_output: bool
    input_schema: Mapping[str, Any]
    output_schema: Mapping[str, Any]
    task: Literal["optional", "required"]
    task_start: Literal["immediate", "manual"]
    confirm: bool | str
    cache_ttl: float


class ResourceOptions(EntryOptions, total=False):
    name: str
    mime_type: str
    size: int
    cache: CacheHint


class TLS(TypedDict, total=False):
    cert_file: Path
    key_file: Path
    client_ca_file: Path


class HttpOptions(TypedDict, total=False):
    host: str
    port: int
    path: str
    tls: TLS


class ProtectedResource(TypedDict, total=False):
    resource: str
    authorization_servers: Sequence[str]
    scopes_supported: Sequence[str]
    required_scopes: Sequence[str]
    implied_scopes: Mapping[str, Sequence[str]]
    cache_ttl: float


class SessionOptions(MessageLimits, total=False):
    """What a client does, whatever it is connected to."""

    name: str
    version: str
    capabilities: Mapping[str, Any]
    protocol: str
    timeout: float
    max_timeout: float
    connect_timeout: float
    probe_timeout: float
    elicitation_callback: Callable[..., Any]
    sampling_callback: Callable[..., Any]
    list_roots_callback: Callable[..., Any]
    roots: Sequence[Mapping[str, Any] | Path]
    logging_callback: Callable[..., Any]
    message_handler: Callable[[Notification], Any]
    log_level: LoggingLevel
    reconnect: bool
    cache: bool
    check_output: bool


class ClientOptions(SessionOptions, total=False):
    env: Mapping[str, str]
    cwd: Path
    inherit_env: bool
    on_stderr: Callable[[str], Any]
    transport: Literal["auto", "http", "sse"]
    headers: Mapping[str, str]
    auth: str | Callable[..., Any] | OAuth | Mapping[str, Any]
    proxy: str
    ca_files: Sequence[Path]
    cert_file: Path
    key_file: Path
    http_client: Any
    """An `AsyncClient` of httpx or httpx2, to send every request with."""


class CallOptions(TypedDict, total=False):
    timeout: float
    max_timeout: float
    progress_callback: Callable[[float, float | None, str | None], Any]
    meta: Mapping[str, Any]
    headers: Mapping[str, str]


class HostOptions(TypedDict, total=False):
    base_dir: Path
    variables: Mapping[str, str]
    inputs: Mapping[str, str]
    startup_timeout: float
    lazy: bool
    restart: bool
    per_caller: bool
    max_callers: int
    caller_timeout: float
    trusted: Sequence[str]
    policy: Mapping[str, Any]
    on_approve: Callable[[ApprovalRequest], Any]
    on_traffic: Callable[[dict[str, str]], Any]
    search: bool
    audit: Audit
    audit_arguments: bool
    client: SessionOptions
