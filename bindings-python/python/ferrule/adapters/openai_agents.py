"""For OpenAI Agents: `Agent(mcp_servers=[FerruleServer(client)])`."""

from __future__ import annotations

from typing import Any

from agents.mcp import MCPServer
from mcp import types

from .._model import given
from ..client import Client
from ..host import Host
from ._refusal import or_refusal


class FerruleServer(MCPServer):
    """`options` are those of `agents.mcp.MCPServer`, such as `require_approval`."""

    def __init__(self, source: Client | Host, name: str = "ferrule", **options: Any) -> None:
        super().__init__(**options)
        self._source, self._name = source, name

    @property
    def name(self) -> str:
        return self._name

    async def connect(self) -> None:
        await self._source._ready()

    async def cleanup(self) -> None:
        """The client is only borrowed."""

    async def list_tools(self, run_context: Any = None, agent: Any = None) -> list[types.Tool]:
        return [types.Tool.model_validate(tool) for tool in (await self._source.list_tools()).tools]

    async def call_tool(
        self, tool_name: str, arguments: dict[str, Any] | None, meta: dict[str, Any] | None = None
    ) -> types.CallToolResult:
        result = await or_refusal(self._source.call_tool(tool_name, arguments, **given(meta=meta)))
        return types.CallToolResult.model_validate(result)

    async def list_prompts(self) -> types.ListPromptsResult:
        return types.ListPromptsResult.model_validate(await self._source.list_prompts())

    async def get_prompt(self, name: str, arguments: dict[str, Any] | None = None) -> types.GetPromptResult:
        return types.GetPromptResult.model_validate(await self._source.get_prompt(name, arguments))

    async def list_resources(self, cursor: str | None = None) -> types.ListResourcesResult:
        return types.ListResourcesResult.model_validate(await self._source.list_resources())

    async def list_resource_templates(self, cursor: str | None = None) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult.model_validate(await self._source.list_resource_templates())

    async def read_resource(self, uri: str) -> types.ReadResourceResult:
        return types.ReadResourceResult.model_validate(await self._source.read_resource(uri))
