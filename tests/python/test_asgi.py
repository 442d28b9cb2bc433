"""A server mounted in a web application, under uvicorn."""

import asyncio
import contextlib
import contextvars
import gc
import threading
import weakref

import pytest
import uvicorn
from ferrule import Client, Context, ElicitResult, FerruleError, Server
from starlette.applications import Starlette
from starlette.routing import Mount
from support import PATIENCE, free_port, soon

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


@pytest.mark.parametrize("case", ["sse", "task"])
async def test_a_handler_that_starts_after_its_request_was_answered_still_has_its_context_variables(case):
    server, busy, release = Server(max_threads=1), threading.Event(), threading.Event()
    server.add_tool(lambda: busy.set() or release.wait(PATIENCE), "occupy")
    server.add_tool(lambda: tenant.get(), "whose", task="optional")
    inner, answered = server.asgi_app(), asyncio.Event()

    async def app(scope, receive, send):
        tenant.set(dict(scope.get("headers", ())).get(b"x-tenant", b"").decode())
        await inner(scope, receive, send)
        if tenant.get():
            answered.set()

    path, options = ("sse", {"transport": "sse"}) if case == "sse" else ("mcp", {})
    async with serving(app) as base, Client(f"{base}/{path}", **options) as client:
        occupied = asyncio.create_task(client.call_tool("occupy"))
        await asyncio.to_thread(busy.wait, PATIENCE)
        queued = asyncio.create_task(client.call_tool("whose", headers={"x-tenant": "ann"}))
        await answered.wait()
        release.set()
        assert (await queued).text == "ann" and await occupied


async def test_the_context_variables_of_a_request_are_let_go_with_it(server):
    class Session:
        pass

    sessions, inner = weakref.WeakSet(), server.asgi_app()
    server.add_tool(lambda: "", "nothing")

    async def app(scope, receive, send):
        sessions.add(session := Session())
        tenant.set(session)
        await inner(scope, receive, send)

    async with serving(app, lifespan="off") as base:
        for era in ("modern", "legacy"):
            async with Client(f"{base}/mcp", protocol=era) as client:
                await client.call_tool("nothing")
    async with Client(server) as keeps_the_loop_at_work:
        await soon(lambda: gc.collect() is not None and not sessions)
        assert await keeps_the_loop_at_work.list_tools()


async def test_the_web_server_is_told_of_a_failed_shutdown_and_of_a_scope_that_is_not_served():
    @contextlib.asynccontextmanager
    async def lifespan(server):
        yield
        raise OSError("the pool would not close")

    app, received, sent = Server(lifespan=lifespan).asgi_app(), asyncio.Queue(), asyncio.Queue()
    for step in ("startup", "shutdown"):
        received.put_nowait({"type": f"lifespan.{step}"})
    with pytest.raises(OSError, match="would not close"):
        await app({"type": "lifespan"}, received.get, sent.put)
    told = [sent.get_nowait()["type"] for _ in range(sent.qsize())]
    assert told == ["lifespan.startup.complete", "lifespan.shutdown.failed"]
    with pytest.raises(ValueError, match="telepathy"):
        await app({"type": "telepathy"}, received.get, sent.put)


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
