"""A server for the official SDK. The porting test changes the first import below, and nothing else."""

from mcp.server.mcpserver import AssistantMessage, Context, Image, MCPServer, UserMessage  # isort: skip

from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal, TypedDict

from mcp.types import CallToolResult, Completion, TextContent, ToolAnnotations
from pydantic import BaseModel, Field


@asynccontextmanager
async def lifespan(server):
    yield {"database": "open"}


mcp = MCPServer("ported", instructions="Be kind.", version="1.2.3", lifespan=lifespan)


class Weather(BaseModel):
    """The weather somewhere."""

    celsius: float = Field(description="In the shade")
    sky: Literal["clear", "cloudy"] = "clear"


class Place(TypedDict):
    name: str
    height: int


@dataclass
class Stay:
    arrive: date
    nights: int


class Answer(BaseModel):
    go: bool


@mcp.tool()
def add(a: int, b: int = 2) -> int:
    """Add two integers."""
    return a + b


@mcp.tool(name="halve", title="Halve", annotations=ToolAnnotations(read_only_hint=True), meta={"a/b": 1})
async def divide(x: float, exact: bool | None = None) -> float:
    """Halve a number."""
    return x / 2


@mcp.tool()
def shout(text: Annotated[str, Field(min_length=1, description="What to say")], times: int = Field(1, ge=1)) -> str:
    """Shout."""
    return text.upper() * times


@mcp.tool()
def words(text: str) -> list[str]:
    """Split."""
    return text.split()


@mcp.tool()
def forecast(days: int) -> list[Weather]:
    """Several models."""
    return [Weather(celsius=day) for day in range(days)]


@mcp.tool()
def weather() -> Weather:
    """One model."""
    return Weather(celsius=21.5)


@mcp.tool()
def place() -> Place:
    """A TypedDict."""
    return {"name": "Zürich", "height": 408}


@mcp.tool()
def extend(stay: Stay) -> Stay:
    """A dataclass."""
    return Stay(stay.arrive, stay.nights + 1)


@mcp.tool()
def tally(counts: dict[str, int]) -> dict[str, Any]:
    """A mapping."""
    return {"total": sum(counts.values())}


@mcp.tool()
def maybe(found: bool) -> str | None:
    """An option."""
    return "here" if found else None


@mcp.tool()
def nothing() -> None:
    """No value."""


@mcp.tool()
def untyped(n: int):
    """No return annotation."""
    return [n, True, "text", None, [1.5]]


@mcp.tool(structured_output=False)
def prose() -> dict[str, int]:
    """Text only."""
    return {"a": 1}


@mcp.tool()
def picture() -> list[Image | TextContent]:
    """Content."""
    return [Image(data=b"GIF89a", format="gif"), TextContent(type="text", text="A dot.")]


@mcp.tool()
def whole() -> CallToolResult:
    """A whole result."""
    return CallToolResult(content=[TextContent(type="text", text="No.")], is_error=True)


@mcp.tool()
async def busy(ctx: Context[Any, Any]) -> str:
    """Uses its context."""
    await ctx.report_progress(1, 2, "half")
    [motto] = await ctx.read_resource("app://motto")
    return f"{ctx.request_context.lifespan_context['database']} {motto.content}"


@mcp.tool()
async def ask(ctx: Context) -> str:
    """Asks."""
    answer = await ctx.elicit("Go?", Answer)
    return f"{answer.action} {answer.data.go}"


@mcp.resource("app://motto")
def motto() -> str:
    """Text."""
    return "Onward"


@mcp.resource("app://logo", mime_type="image/gif")
def logo() -> bytes:
    """Bytes."""
    return b"GIF89a"


@mcp.resource("app://users/{id}", mime_type="application/json")
async def user(id: int) -> dict[str, int]:
    """A template."""
    return {"next": id + 1}


@mcp.prompt()
def review(code: str, style: str = "kind") -> str:
    """Review code."""
    return f"Be {style}: {code}"


@mcp.prompt(title="Debug")
def debug(error: str) -> list[UserMessage | AssistantMessage]:
    """Debug an error."""
    return [UserMessage(error), AssistantMessage("What have you tried?")]


@mcp.completion()
async def complete(ref, argument, context):
    return Completion(values=[ref.name + argument.value], total=1, has_more=False)


if __name__ == "__main__":
    mcp.run(transport="stdio")
