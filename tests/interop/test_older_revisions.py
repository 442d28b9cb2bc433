"""What a handler writes for today's revision reaches an older client in a form that it knows, and loses nothing."""

import asyncio
import contextlib
import json
from urllib.parse import quote

import pytest
from ferrule import Context, Server
from ferrule.types import CallToolResult, ReadResourceResult
from support.wire import MODERN, HttpPeer, refusal_of

SIZES = {"type": "string", "oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]}
TEXT, AUDIO = {"type": "text", "text": "Hear this"}, {"type": "audio", "data": "AA==", "mimeType": "audio/wav"}

server = Server("questions")


@server.tool
async def ask(method: str, params: dict, ctx: Context) -> str:
    return json.dumps(await ctx.ask({"it": {"method": method, "params": params}}))


@server.tool(structured_output=False)
def only_structured():
    return CallToolResult(content=[], structured_content={"mean": 2})


@server.resource("notes://{hints}", cache={"ttl": 60, "scope": "public"})
def note(hints: str):
    return ReadResourceResult(contents=[{"uri": "notes://a", "text": "a"}], **json.loads(hints))


def visiting(version, visit):
    def as_peer(url):
        capabilities = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}
        with contextlib.closing(HttpPeer(url, version, capabilities).open()) as peer:
            return visit(peer)

    async def main():
        async with server.listen(port=0) as url:
            return await asyncio.to_thread(as_peer, url)

    return asyncio.run(main())


def as_received(version, method, params):
    def visit(peer):
        call = peer.start_call("ask", method=method, params=params)
        question = peer.expect(method)
        peer.send({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -1, "message": "no"}})
        peer.wait(call)
        return question["params"]

    return visiting(version, visit)


@pytest.mark.parametrize(
    ("version", "expected"),
    [("2025-11-25", SIZES), ("2025-06-18", {"type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"]})],
)
def test_choices_keep_their_titles(version, expected):
    form = {"message": "Size?", "requestedSchema": {"type": "object", "properties": {"size": SIZES}}}
    assert as_received(version, "elicitation/create", form)["requestedSchema"]["properties"] == {"size": expected}


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("2025-11-25", [[TEXT, AUDIO]]),
        ("2025-06-18", [TEXT, AUDIO]),
        ("2024-11-05", [TEXT, {"type": "text", "text": "[audio (audio/wav), which this client cannot receive]"}]),
    ],
)
def test_a_message_to_sample_has_only_blocks_that_the_client_knows(version, expected):
    params = {"messages": [{"role": "user", "content": [TEXT, AUDIO]}], "maxTokens": 9}
    messages = [{"role": "user", "content": content} for content in expected]
    assert as_received(version, "sampling/createMessage", params) == {"messages": messages, "maxTokens": 9}


def test_a_page_without_a_whole_url_is_never_sent():
    params = {"mode": "url", "message": "Sign in", "url": "/connect?at=12:00"}
    assert refusal_of(visiting(MODERN, lambda peer: peer.call("ask", method="elicitation/create", params=params)))


def test_a_result_with_only_structured_content_reaches_a_client_that_knows_none():
    (block,) = visiting("2025-03-26", lambda peer: peer.call("only_structured"))["result"]["content"]
    assert json.loads(block["text"]) == {"mean": 2}


def test_a_resources_own_hints_can_make_it_private_and_are_always_valid():
    def read(**hints):
        uri = "notes://" + quote(json.dumps(hints))
        result = visiting(MODERN, lambda peer: peer.request("resources/read", {"uri": uri}))["result"]
        return result["ttlMs"], result["cacheScope"]

    assert read() == (60_000, "public")
    assert read(cache_scope="private")[1] == "private"
    assert read(ttl_ms=-5)[0] >= 0
