"""The official Python SDK's server: WORK [MODE PORT]."""

import anyio
import work
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve

server = MCPServer("mcp", log_level="ERROR")
work.register(server, Context)

if work.WORK == "image":
    picture = work.image()

    @server.tool()
    async def image() -> Image:
        return Image(data=picture, format="png")

elif work.WORK == "ask":
    from typing import Annotated

    from models import Answer

    async def question() -> Elicit[Answer]:
        return Elicit("And b?", Answer)

    @server.tool()
    async def ask(a: int, answer: Annotated[Answer, Resolve(question)]) -> int:
        return a + answer.b

elif work.WORK == "touch":
    # Only the low-level server lets the cap on listeners be raised.
    from mcp.server.lowlevel import Server
    from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
    from mcp.types import CallToolResult, TextContent

    async def touch(_, params):
        await bus.publish(ResourceUpdated("note://n0"))
        total = params.arguments["a"] + params.arguments["b"]
        return CallToolResult(content=[TextContent(text=str(total))], structured_content={"result": total})

    bus = InMemorySubscriptionBus()
    server = Server("mcp", on_call_tool=touch, on_subscriptions_listen=ListenHandler(bus, max_subscriptions=20_000))

if work.MODE == "stdio":
    anyio.run(server.run_stdio_async, backend_options={"use_uvloop": True})
else:
    app = server.streamable_http_app(json_response=work.WORK != "progress")
    work.serve(work.in_fastapi(app, lambda _: server.session_manager.run()) if work.MODE == "mounted" else app)
