"""A host's policy refuses a call by raising, which would end an agent's run. The model should read it instead."""

from __future__ import annotations

from collections.abc import Awaitable

from ..errors import ToolError
from ..types import CallToolResult, TextContent


async def or_refusal(call: Awaitable[CallToolResult]) -> CallToolResult:
    try:
        return await call
    except ToolError as refusal:
        return CallToolResult(content=[TextContent(text=str(refusal))], is_error=True)
