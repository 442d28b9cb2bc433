"""A client whose requests the user's own httpx client carries."""

import asyncio

import httpx
import httpx2
import pytest
from ferrule import Client, ConnectionFailed, Context, HTTPError, InvalidError, SyncClient
from support import PATIENCE, free_port
from support.mock import HttpMock

TEXT = "é中😀\n" * 50_000


@pytest.mark.parametrize("library", [httpx, httpx2])
async def test_it_carries_streams_and_questions_past_its_own_read_timeout(server, era, library):
    @server.tool
    async def ask(ctx: Context) -> str:
        await ctx.report_progress(1)
        await asyncio.sleep(0.2)
        return TEXT if await ctx.confirm("Go on?") else "no"

    responses, steps = [], []

    async def note(response):
        responses.append(response)

    own = library.AsyncClient(timeout=library.Timeout(PATIENCE, read=0.05), event_hooks={"response": [note]})
    options = {
        "protocol": era,
        "http_client": own,
        "elicitation_callback": lambda _: {"action": "accept", "content": {}},
    }
    async with own, server.listen(port=0) as url:
        async with Client(url, **options) as client:
            assert (await client.call_tool("ask", progress_callback=lambda *step: steps.append(step))).text == TEXT
        assert len(steps) == 1 and len(responses) >= 3
        assert all(response.is_closed for response in responses) and not own.is_closed


async def test_a_call_that_is_given_up_is_cancelled_at_the_server(server, era):
    started, cancelled = asyncio.Event(), asyncio.Event()

    @server.tool
    async def wait():
        started.set()
        try:
            await asyncio.sleep(2 * PATIENCE)
        finally:
            cancelled.set()

    async with (
        httpx.AsyncClient() as own,
        server.listen(port=0) as url,
        Client(url, protocol=era, http_client=own) as client,
    ):
        call = asyncio.create_task(client.call_tool("wait"))
        await started.wait()
        call.cancel()
        await asyncio.wait_for(cancelled.wait(), PATIENCE)


def test_a_blocking_client_can_reach_an_app_with_no_socket(server):
    server.add_tool(lambda: "hi", "hello")
    own = httpx.AsyncClient(transport=httpx.ASGITransport(server.asgi_app()))
    with SyncClient("http://localhost/mcp", http_client=own) as client:
        assert client.call_tool("hello").text == "hi"


def test_a_redirect_to_another_origin_is_refused_whatever_the_client_would_do():
    with HttpMock() as mock, HttpMock() as other:
        mock.automatic["tools/call"] = lambda request: request.respond(307, {"location": other.url})
        with SyncClient(mock.url, http_client=httpx.AsyncClient(follow_redirects=True)) as client:
            pytest.raises(HTTPError, client.call_tool, "tool").match("another origin")
        assert other.seen == []


def test_its_failure_and_options_that_it_would_ignore_are_named():
    url = f"http://127.0.0.1:{free_port()}/mcp"
    pytest.raises(ConnectionFailed, SyncClient(url, http_client=httpx.AsyncClient()).connect).match("ConnectError")
    pytest.raises(InvalidError, SyncClient(url, http_client=httpx.AsyncClient(), proxy=url).connect).match("proxy")
    pytest.raises(TypeError, SyncClient(url, http_client=httpx.Client()).connect).match("AsyncClient")
