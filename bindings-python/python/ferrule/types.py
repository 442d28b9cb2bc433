"""The protocol's objects. Each is a dict in the specification's spelling, with typed snake-case attributes."""

from __future__ import annotations

from binascii import a2b_base64
from typing import Any, Literal

from ._model import READERS, Model

Role = Literal["user", "assistant"]
LoggingLevel = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


class Icon(Model):
    src: str
    mime_type: str | None = None
    sizes: list[str] | None = None
    theme: Literal["light", "dark"] | None = None


class Annotations(Model):
    audience: list[Role] | None = None
    priority: float | None = None
    last_modified: str | None = None


class ToolAnnotations(Model):
    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class _Named(Model):
    name: str
    title: str | None = None
    description: str | None = None
    icons: list[Icon] | None = None
    meta: dict[str, Any] | None = None


class Implementation(_Named):
    version: str
    website_url: str | None = None


class Tool(_Named):
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = None
    annotations: ToolAnnotations | None = None


class Resource(_Named):
    uri: str
    mime_type: str | None = None
    size: int | None = None
    annotations: Annotations | None = None


class ResourceTemplate(_Named):
    uri_template: str
    mime_type: str | None = None
    annotations: Annotations | None = None


class PromptArgument(_Named):
    required: bool = False


class Prompt(_Named):
    arguments: list[PromptArgument] | None = None


class ResourceContents(Model):
    """One of `text` and `blob` is set."""

    uri: str
    mime_type: str | None = None
    text: str | None = None
    blob: str | None = None
    meta: dict[str, Any] | None = None

    @property
    def content(self) -> str | bytes:
        """The text, or the decoded bytes."""
        return a2b_base64(self.blob or "") if self.text is None else self.text


class TextResourceContents(ResourceContents):
    text: str


class BlobResourceContents(ResourceContents):
    blob: str


class ContentBlock(Model):
    """The base of the content types, and the class of a block of any other type."""

    type: str
    annotations: Annotations | None = None
    meta: dict[str, Any] | None = None


class TextContent(ContentBlock):
    type: Literal["text"] = "text"
    text: str


class ImageContent(ContentBlock):
    type: Literal["image"] = "image"
    data: str
    mime_type: str


class AudioContent(ContentBlock):
    type: Literal["audio"] = "audio"
    data: str
    mime_type: str


class ResourceLink(ContentBlock, Resource):
    type: Literal["resource_link"] = "resource_link"


class EmbeddedResource(ContentBlock):
    type: Literal["resource"] = "resource"
    resource: ResourceContents


class Result(Model):
    """The base of whole results. A handler that returns one has it sent as it is."""

    meta: dict[str, Any] | None = None


class CallToolResult(Result):
    content: list[ContentBlock]
    structured_content: Any = None
    is_error: bool = False

    @property
    def text(self) -> str:
        """The text blocks, one on a line."""
        return "\n".join(block["text"] for block in self.get("content") or () if block.get("type") == "text")

    @property
    def cause(self) -> BaseException | None:
        """The exception that the tool raised, if its server is in this process."""
        return vars(self).get("_cause")


class InputRequiredResult(Result):
    """Questions for the client, from a handler that keeps its own state between rounds."""

    result_type: Literal["input_required"] = "input_required"
    input_requests: dict[str, Any] | None = None
    request_state: str | None = None


class _Cacheable(Result):
    ttl_ms: int | None = None
    cache_scope: Literal["public", "private"] | None = None


class ListToolsResult(_Cacheable):
    tools: list[Tool]


class ListResourcesResult(_Cacheable):
    resources: list[Resource]


class ListResourceTemplatesResult(_Cacheable):
    resource_templates: list[ResourceTemplate]


class ListPromptsResult(_Cacheable):
    prompts: list[Prompt]


class ReadResourceResult(_Cacheable):
    contents: list[ResourceContents]


class PromptMessage(Model):
    role: Role
    content: ContentBlock


class GetPromptResult(Result):
    messages: list[PromptMessage]
    description: str | None = None


class PromptReference(Model):
    type: Literal["ref/prompt"] = "ref/prompt"
    name: str


class ResourceTemplateReference(Model):
    type: Literal["ref/resource"] = "ref/resource"
    uri: str


class CompletionArgument(Model):
    name: str
    value: str


class CompletionContext(Model):
    arguments: dict[str, str] | None = None


class Completion(Model):
    values: list[str]  # type: ignore[assignment]  # The protocol's name hides dict.values.
    total: int | None = None
    has_more: bool | None = None


class CompleteResult(Result):
    completion: Completion


class ElicitRequestParams(Model):
    message: str
    mode: Literal["form", "url"] = "form"
    requested_schema: dict[str, Any] | None = None
    url: str | None = None
    meta: dict[str, Any] | None = None


class ElicitResult(Result):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Any] | None = None


class SamplingMessage(Model):
    role: Role
    content: ContentBlock | list[ContentBlock]


class CreateMessageRequestParams(Model):
    messages: list[SamplingMessage]
    max_tokens: int
    system_prompt: str | None = None
    temperature: float | None = None
    stop_sequences: list[str] | None = None
    model_preferences: dict[str, Any] | None = None
    tools: list[Tool] | None = None
    tool_choice: dict[str, Any] | None = None
    meta: dict[str, Any] | None = None


class CreateMessageResult(Result):
    role: Role = "assistant"
    content: ContentBlock | list[ContentBlock]
    model: str
    stop_reason: str | None = None


class Root(Model):
    uri: str
    name: str | None = None


class ListRootsResult(Result):
    roots: list[Root]


class LoggingMessageNotificationParams(Model):
    level: LoggingLevel
    data: Any
    logger: str | None = None


class Notification(Model):
    method: str
    params: dict[str, Any] | None = None

    @property
    def uri(self) -> str | None:
        """The resource that changed, if that is what this is about."""
        return (self.params or {}).get("uri")


class Task(Result):
    task_id: str
    status: Literal["working", "input_required", "completed", "failed", "cancelled"]
    status_message: str | None = None
    created_at: str | None = None
    last_updated_at: str | None = None
    result: CallToolResult | None = None
    error: dict[str, Any] | None = None


class Principal(Model):
    """Who is calling, as the server's `auth` found."""

    subject: str
    scopes: list[str] | None = None
    claims: dict[str, Any] | None = None


class ServerStatus(Model):
    """The state of one of a host's servers."""

    _wire_names = {"protocol_version": "protocol_version", "exit_status": "exit_status"}

    name: str
    state: str
    era: Literal["modern", "legacy"] | None = None
    protocol_version: str | None = None
    tools: int = 0
    restarts: int = 0
    pid: int | None = None
    error: str | None = None
    exit_status: Any = None
    stderr: str | None = None


class ApprovalRequest(Model):
    """A call that a host's policy wants a person to allow. `name` is the host's name for the server's `tool`."""

    server: str
    tool: str
    name: str
    arguments: dict[str, Any] | None = None
    annotations: ToolAnnotations | None = None


_BLOCKS: dict[Any, type[ContentBlock]] = {
    "text": TextContent,
    "image": ImageContent,
    "audio": AudioContent,
    "resource_link": ResourceLink,
    "resource": EmbeddedResource,
}
READERS["ContentBlock"] = lambda block: _BLOCKS.get(block.get("type"), ContentBlock).from_wire(block)
READERS["ResourceContents"] = lambda contents: (
    BlobResourceContents if "blob" in contents else TextResourceContents
).from_wire(contents)
