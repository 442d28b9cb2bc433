"""For Pydantic AI: `Agent(model, toolsets=[FerruleToolset(client)])`."""

from __future__ import annotations

from base64 import b64decode
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import BinaryContent, ModelRetry, RunContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from .. import _native
from ..client import Client
from ..host import Host
from ..types import AudioContent, ContentBlock, EmbeddedResource, ImageContent, TextContent
from ._refusal import or_refusal

# The server checks arguments against its own schema.
_ANY_OBJECT: Any = TypeAdapter(dict[str, Any]).validator


def _part(block: ContentBlock) -> str | BinaryContent:
    if isinstance(block, TextContent):
        return block.text
    if isinstance(block, ImageContent | AudioContent):
        return BinaryContent(b64decode(block.data), media_type=block.mime_type)
    if isinstance(block, EmbeddedResource):
        content, media_type = block.resource.content, block.resource.mime_type or "application/octet-stream"
        return content if isinstance(content, str) else BinaryContent(content, media_type=media_type)
    return _native.dumps(block, False)


class FerruleToolset(AbstractToolset[Any]):
    """A tool's error goes back to the model, which may try that tool again `max_retries` times."""

    def __init__(self, source: Client | Host, id: str | None = None, max_retries: int = 1) -> None:
        self._source, self._id, self._max_retries = source, id, max_retries

    @property
    def id(self) -> str | None:
        return self._id

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        definitions = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.input_schema,
                metadata={"meta": tool.meta, "annotations": tool.annotations},
            )
            for tool in (await self._source.list_tools()).tools
        ]
        return {
            tool.name: ToolsetTool(
                toolset=self, tool_def=tool, max_retries=self._max_retries, args_validator=_ANY_OBJECT
            )
            for tool in definitions
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        result = await or_refusal(self._source.call_tool(name, tool_args))
        if result.is_error:
            raise ModelRetry(result.text)
        parts = [_part(block) for block in result.content or ()]
        if not parts:
            return result.structured_content
        return parts[0] if len(parts) == 1 else parts
