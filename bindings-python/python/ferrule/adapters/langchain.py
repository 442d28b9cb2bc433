"""For LangChain and LangGraph: `create_agent(model, await load_tools(client))`."""

from __future__ import annotations

from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from .. import _native
from .._blocking import finish
from .._peer import Peer
from ..client import Client, SyncClient
from ..host import Host, SyncHost
from ..types import AudioContent, ContentBlock, EmbeddedResource, ImageContent, TextContent, Tool
from ._refusal import or_refusal


def _block(block: ContentBlock) -> dict[str, Any]:
    if isinstance(block, ImageContent | AudioContent):
        return {"type": block.type, "base64": block.data, "mime_type": block.mime_type}
    if isinstance(block, EmbeddedResource):
        if block.resource.text is None:
            return {"type": "file", "base64": block.resource.blob, "mime_type": block.resource.mime_type}
        return {"type": "text", "text": block.resource.text}
    return {"type": "text", "text": block.text if isinstance(block, TextContent) else _native.dumps(block, False)}


def _tool(source: Peer, tool: Tool) -> BaseTool:
    async def call(**arguments: Any) -> tuple[list[dict[str, Any]], Any]:
        result = await or_refusal(source.call_tool(tool.name, arguments))
        if result.is_error:
            raise ToolException(result.text)
        return [_block(block) for block in result.content or ()], result.structured_content

    return StructuredTool(
        name=tool.name,
        description=tool.description or "",
        args_schema=tool.input_schema,
        response_format="content_and_artifact",
        handle_tool_error=True,
        metadata=tool.annotations,
        func=(lambda **arguments: finish(call(**arguments))) if source._blocks else None,
        coroutine=None if source._blocks else call,
    )


async def load_tools(source: Client | Host) -> list[BaseTool]:
    """Tools for `ainvoke`. A result's structured content is the message's artifact."""
    return [_tool(source, tool) for tool in (await source.list_tools()).tools]


def load_tools_sync(source: SyncClient | SyncHost) -> list[BaseTool]:
    """Tools for `invoke` as well."""
    return [_tool(source._inner, tool) for tool in source.list_tools().tools]
