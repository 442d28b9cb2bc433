"""FastAPI under gunicorn with preloading and uvloop, OpenTelemetry, and the manual's examples."""

import sys

import pytest
from ferrule import ElicitResult, MCPError, SyncClient
from support import fenced_blocks
from support.servers import HttpServer
from support.wire import LEGACY, HttpPeer, refusal_of

APP = """
import asyncio, os
from fastapi import FastAPI
from ferrule import Context, Server

server = Server()
server.add_tool(lambda: os.getpid(), "pid")

@server.tool
async def ask(ctx: Context):
    return [type(asyncio.get_running_loop()).__module__, await ctx.confirm("Sure?")]

app = FastAPI()
app.mount("/agent", server.asgi_app())
"""


@pytest.fixture
def gunicorn(script, tmp_path):
    script(APP, "web.py")
    options = ["--preload", "--chdir", tmp_path, "--worker-class", "uvicorn_worker.UvicornWorker", "web:app"]
    with HttpServer(
        lambda port: [sys.executable, "-m", "gunicorn", "--bind", f"127.0.0.1:{port}", *options]
    ) as process:
        process.url = process.url.replace("/mcp", "/agent/mcp")
        yield process


def test_a_preloaded_app_serves_from_its_forked_worker_on_uvloop(gunicorn):
    with SyncClient(gunicorn.url, elicitation_callback=lambda params: ElicitResult(action="decline")) as client:
        assert int(client.call_tool("pid").text) != gunicorn.pid
        assert client.call_tool("ask").text == "uvloop\nfalse"
    assert gunicorn.terminate() == 0


def test_state_that_another_worker_holds_is_refused_with_a_pointer_to_the_store(gunicorn):
    with HttpPeer(gunicorn.url, LEGACY, headers={"Mcp-Session-Id": "of-another-worker"}) as peer:
        assert "store" in refusal_of(peer.post(peer.message("tools/list", id=1)).reply())
    with SyncClient(gunicorn.url) as client, pytest.raises(MCPError, match="store"):
        client.request("tools/call", {"name": "ask", "requestState": "b2YtYW5vdGhlci13b3JrZXI"})


def test_spans_of_client_and_server_join_into_one_trace(run):
    source = """
        from ferrule import Server, SyncClient, ToolError
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        import time

        finished, provider = InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(finished))
        trace.set_tracer_provider(provider)
        server = Server()

        @server.tool
        def work():
            with trace.get_tracer("app").start_as_current_span("inner"):
                pass
            raise ToolError("secret")

        with SyncClient(server) as client:
            client.call_tool("work")
        while len(finished.get_finished_spans()) < 3:
            time.sleep(0.01)
        spans = {span.kind.name: span for span in finished.get_finished_spans()}
        assert spans["INTERNAL"].parent.span_id == spans["SERVER"].context.span_id
        assert spans["SERVER"].parent.span_id == spans["CLIENT"].context.span_id
        assert "secret" not in spans["SERVER"].to_json()
        print(spans["SERVER"].name, spans["SERVER"].attributes["error.type"], spans["CLIENT"].status.status_code.name)
    """
    assert run(source) == "tools/call work ToolError ERROR\n"


def test_the_manuals_examples_run(script, run, tmp_path, monkeypatch):
    blocks = fenced_blocks("docs/python.md", "python")
    script(blocks[0], "notes.py")
    script("\n".join(blocks), "manual.py")
    monkeypatch.chdir(tmp_path)
    assert run("import manual; print(manual.tools[0]['name'])") == "notes__add\n"
