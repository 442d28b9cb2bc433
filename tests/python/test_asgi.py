"""A server mounted in a web application, under uvicorn."""

import asyncio
import contextlib
import contextvars

import pytest
import uvicorn
from ferrule import Client, Context, ElicitResult, FerruleError, Server
from starlette.applications import Starlette
from starlette.routing import Mount
from support import PATIENCE, free_port

tenant = contextvars.ContextVar("tenant", default="none")


@contextlib.asynccontextmanager
async def serving(app, **config):
    port = free_port()
    web = uvicorn.Server(uvicorn.Config(app, port=port, log_level="warning", **config))
    task = asyncio.create_task(web.serve())
    while not web.started:
        assert not task.done()
        await asyncio.sleep(0.005)
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        web.should_exit = True
        await task


def mounted(server):
    return Starlette(routes=[Mount("/api", routes=[Mount("/agent", server.asgi_app())])])


@pytest.mark.parametrize("options", [{"protocol": "modern"}, {"protocol": "legacy"}, {"transport": "sse"}], ids=str)
async def test_a_mounted_server_streams_and_asks_with_no_wiring(options):
    starts, steps = [], []

    @contextlib.asynccontextmanager
    async def lifespan(server):
        starts.append(1)
        yield "ready"

    server = Server(lifespan=lifespan)

    @server.tool
    async def chat(ctx: Context):
        await ctx.report_progress(1)
        return f"{ctx.lifespan_context} {(await ctx.elicit('?', {'type': 'object', 'properties': {}})).action}"

    async with serving(mounted(server)) as base:
        url = f"{base}/api/agent/{'sse' if 'transport' in options else 'mcp'}"
        for _ in range(2):
            async with Client(url, elicitation_callback=lambda _: ElicitResult(action="decline"), **options) as client:
                result = await client.call_tool("chat", progress_callback=lambda *step: steps.append(step[0]))
                assert result.text == "ready decline"
    assert (starts, steps) == ([1], [1, 1])


async def test_each_handler_sees_the_context_variables_of_its_own_request(server):
    async def on_loop():
        return tenant.get()

    server.add_tool(on_loop)
    server.add_tool(lambda: tenant.get(), "on_thread")
    inner = server.asgi_app()

    async def app(scope, receive, send):
        tenant.set(dict(scope.get("headers", ())).get(b"x-tenant", b"").decode())
        await inner(scope, receive, send)

    async with serving(app) as base, Client(f"{base}/mcp") as client:
        calls = [(tool, str(n)) for n in range(20) for tool in ("on_loop", "on_thread")]
        results = await asyncio.gather(*(client.call_tool(tool, headers={"x-tenant": n}) for tool, n in calls))
        assert [result.text for result in results] == [n for _, n in calls]


async def test_a_client_that_goes_away_cancels_its_call(server):
    started, ended = asyncio.Event(), asyncio.Event()

    @server.tool
    async def wait():
        started.set()
        try:
            await asyncio.sleep(600)
        finally:
            ended.set()

    async with serving(mounted(server)) as base, Client(f"{base}/api/agent/mcp") as client:
        call = asyncio.create_task(client.call_tool("wait"))
        await started.wait()
        call.cancel()
        await asyncio.wait_for(ended.wait(), PATIENCE)


async def test_a_mounted_server_refuses_large_bodies_and_anonymous_forwarded_requests():
    server = Server(max_message_size=10_000)
    server.add_tool(lambda text="": "served", "echo")
    async with serving(mounted(server)) as base, Client(f"{base}/api/agent/mcp") as client:
        with pytest.raises(FerruleError, match="max_message_size"):
            await client.call_tool("echo", {"text": "x" * 20_000})
        with pytest.raises(FerruleError, match="allow_anonymous"):
            await client.call_tool("echo", headers={"X-Forwarded-For": "203.0.113.9"})
        assert (await client.call_tool("echo")).text == "served"
