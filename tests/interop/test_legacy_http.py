"""The HTTP transports of the revisions before 2026-07-28: sessions, resumption, batches and HTTP+SSE."""

import json

import pytest
from support import eventually
from support.client import ACCEPT
from support.wire import LEGACY, Exchange, Message, text_of

REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY]


def call(peer, tool, meta=None, **arguments):
    return peer.message("tools/call", {"name": tool, "arguments": arguments}, meta=meta)


@pytest.mark.parametrize("transport", ["http", "sse"])
@pytest.mark.parametrize("version", REVISIONS)
def test_each_revision_is_sent_only_what_it_understands(peers, transport, version):
    peer = peers.raw(transport, version, capabilities={})
    result = peer.call("mirror", value=1)["result"]
    assert json.loads(result["content"][0]["text"]) == {"value": 1}
    assert ("structuredContent" in result) == (version >= "2025-06-18")
    listing = peer.request("tools/list")["result"]
    assert not {"resultType", "ttlMs", "cacheScope"} & {*result, *listing}
    assert version >= "2025-06-18" or not any("outputSchema" in tool for tool in listing["tools"])


def test_deleting_a_session_ends_its_stream_and_its_calls(peers, key):
    peer, other = peers.raw("http", LEGACY), peers.raw()
    stream = peer.get()
    assert stream.header("content-type").startswith("text/event-stream")
    peer.start_call("sleep", key=key, seconds=100)
    eventually(lambda: other.counter(key), "the handler to start")
    assert peer.delete().status in (200, 204)
    list(stream.events())
    eventually(lambda: other.counter(f"{key}:cancelled"), "the handler to stop")
    assert [peer.post(peer.message("ping")).status, peer.get().status, peer.delete().status] == [404] * 3


def test_a_request_without_its_session_is_a_bad_request(peers):
    peer = peers.raw("http", LEGACY)
    assert peer.post(peer.message("tools/list"), {"mcp-session-id": None}).status == 400


def test_an_unknown_version_header_is_a_bad_request(peers):
    peer = peers.raw("http", LEGACY)
    assert peer.post(peer.message("tools/list"), {"mcp-protocol-version": "1999-01-01"}).status == 400


def test_a_session_belongs_to_the_caller_who_opened_it(peers):
    auth = {"tokens": {"ada-token": "ada", "bob-token": "bob"}}
    peer = peers.raw("http", LEGACY, headers={"authorization": "Bearer ada-token"}, auth=auth)
    bob = {"authorization": "Bearer bob-token"}
    assert {peer.post(peer.message("ping"), bob).status, peer.get(bob).status} <= {403, 404}
    assert "result" in peer.request("ping")


def test_a_stream_that_the_handler_closes_is_resumed(peers, key):
    peer = peers.raw("http", LEGACY)
    events = list(peer.post(call(peer, "resume", text=key)).events())
    assert not any(event.get("data") for event in events)
    assert any("retry" in event for event in events)
    last = [event["id"] for event in events if "id" in event][-1]
    assert text_of(peer.get({"last-event-id": last}).reply()) == key


def test_a_broken_stream_resumes_with_nothing_lost_repeated_or_taken_from_another(peers):
    peer = peers.raw("http", LEGACY)
    first = peer.post(call(peer, "progress", {"progressToken": "mine"}, steps=6, seconds=0.02))
    seen = next(event for event in first.events() if event.get("data"))
    first.hang_up()
    peer.post(call(peer, "progress", {"progressToken": "other"}, steps=2, seconds=0)).reply()

    *reports, reply = [Message(seen["data"]), *peer.get({"last-event-id": seen["id"]}).messages()]
    assert [(m["params"]["progressToken"], m["params"]["progress"]) for m in reports] == [
        ("mine", n) for n in range(1, 7)
    ]
    assert text_of(reply) == "done"


def test_an_event_id_opens_nothing_in_another_session(peers, key):
    peer, other = peers.raw("http", LEGACY), peers.raw("http", LEGACY)
    last = [event["id"] for event in peer.post(call(peer, "resume", text=key)).events() if "id" in event][-1]
    stream = other.get({"last-event-id": last})
    stream.status  # noqa: B018 - waits until the server has taken the request
    assert text_of(peer.get({"last-event-id": last}).reply()) == key
    other.delete().text()
    assert key not in stream.text()


def test_an_older_client_gets_no_empty_event_and_no_early_close(peers, key):
    peer = peers.raw("http", "2025-06-18")
    events = list(peer.post(call(peer, "progress", {"progressToken": 1}, steps=1, seconds=0)).events())
    assert all(event["data"] for event in events if set(event) != {""})
    assert text_of(peer.call("resume", text=key)) == key


def test_our_client_comes_back_for_the_rest_of_a_stream(peers, key):
    assert peers.client_of_fixture("http", LEGACY).text("resume", text=key) == key


def replies_in(messages):
    """Replies to a batch may come as one array or one by one."""
    parsed = [json.loads(message.raw) for message in messages]
    return [reply for part in parsed for reply in (part if isinstance(part, list) else [part])]


def test_a_batch_is_served_under_the_revision_that_has_batches(peers):
    peer = peers.raw("http", "2025-03-26", capabilities={})
    notice = {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}
    batch = [call(peer, "add", a=1, b=2), notice, peer.message("no/such"), call(peer, "echo", text="x")]
    replies = {reply["id"]: reply for reply in replies_in(peer.post(batch).messages())}
    assert len(replies) == 3
    assert [text_of(replies[batch[0]["id"]]), text_of(replies[batch[3]["id"]])] == ["3", "x"]
    assert replies[batch[2]["id"]]["error"]["code"] == -32601
    assert peer.post([notice, notice]).status == 202
    assert peer.post([]).reply()["error"]["code"] == -32600


def test_a_batch_on_stdio_is_answered_with_an_array(peers):
    peer = peers.raw("stdio", "2025-03-26", capabilities={})
    peer.send([call(peer, "add", a=1, b=2), call(peer, "add", a=3, b=4)])
    replies = json.loads(peer.inbox.take(lambda message: True, "reply").raw)
    assert sorted(map(text_of, replies)) == ["3", "7"]


def test_a_batch_is_refused_under_later_revisions(peers, key):
    peer = peers.raw("http", LEGACY)
    exchange = peer.post([call(peer, "count", key=key)])
    assert (exchange.status, exchange.reply()["error"]["code"]) == (400, -32600)
    assert peer.counter(key) == 0


def test_an_sse_session_ends_with_its_stream(peers):
    peer = peers.raw("sse", "2024-11-05")
    assert peer.post(peer.message("ping")).status == 202
    peer.stream.hang_up()
    eventually(lambda: peer.post(peer.message("ping")).status == 404, "the session to end")
    unknown = Exchange(peer.endpoint + "0", "POST", {"content-type": "application/json"}, b"{}")
    assert unknown.status == 404


@pytest.mark.parametrize("transport", ["auto", "sse"])
def test_our_client_speaks_http_with_sse(peers, key, transport):
    target = {"url": peers.server().url.replace("/mcp", "/sse"), "transport": transport}
    client = peers.client(target, {"elicit": ACCEPT}).connect()
    assert client.text("add", a=1, b=2) == "3"
    assert client.text("ask", key=key) == "Ada"


@pytest.mark.parametrize("version", REVISIONS)
def test_our_client_settles_on_the_one_revision_that_a_server_has(peers, version):
    client = peers.client({"url": peers.server(private=True, versions=[version]).url}).connect()
    assert client.info["protocol_version"] == version
    assert client.text("add", a=1, b=2) == "3"


def test_our_client_replaces_a_session_that_expired(peers, key):
    server = peers.server(private=True)
    client = peers.client({"url": server.url}, protocol="legacy").connect()
    client.text("count", key=key)
    assert server.terminate() == 0
    peers.server(private=True, port=server.port)
    assert client.text("count", key=key) == "1"
