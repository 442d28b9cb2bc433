"""A server whose schemas and results are legal MCP, and awkward for LLM APIs."""

import asyncio
from typing import Any

from ferrule import Server

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
BLOCKS = [
    {"type": "text", "text": "a chart"},
    {"type": "text", "text": " "},
    {"type": "text", "text": "for the user only", "annotations": {"audience": ["user"]}},
    {"type": "image", "mimeType": "image/png", "data": PNG},
    {"type": "image", "mimeType": "image/svg+xml", "data": "PHN2Zy8+"},
    {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="},
    {"type": "resource", "resource": {"uri": "a://b", "mimeType": "application/pdf", "blob": "JVBERg=="}},
    {"type": "resource", "resource": {"uri": "a://c", "text": "embedded"}},
    {"type": "resource_link", "uri": "a://d", "name": "d"},
]
UNION = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "anyOf": [{"properties": {"$top": {"type": "integer"}}}, {"properties": {"ids": {"type": "array"}}}],
}

server = Server("awkward")
arrived: list[asyncio.Event] = []


@server.tool
def chart() -> Any:
    """Draw a chart of sales."""
    from ferrule.types import CallToolResult

    return CallToolResult.from_wire({"content": BLOCKS})


@server.tool(name="odata.query", input_schema=UNION)
def query(**arguments: Any) -> str:
    return repr(arguments)


@server.tool
async def meet() -> str:
    """Wait for a second call of this tool."""
    if arrived:
        arrived.pop().set()
    else:
        arrived.append(asyncio.Event())
        await arrived[0].wait()
    return "met"


if __name__ == "__main__":
    server.run()
