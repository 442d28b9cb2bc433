"""Our clients facing the HTTP servers, proxies and failures of the field, as played by a mock."""

import time

import pytest
from support import eventually, free_port
from support.client import Client
from support.mock import JSON, HttpMock
from support.wire import LEGACY, MODERN, encode

HTML = {"content-type": "text/html"}
NULL_ID_ERROR = b'{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"bad request"}}'


def respond(*response):
    return lambda request: request.respond(*response)


def cut_short(request):
    request.write(b'data: {"jsonrpc"')
    request.drop()


# What the server does with a call, and what the caller's error must have.
FAILURES = {
    "a gateway error page": (respond(502, HTML, b"<h1>Bad gateway</h1>"), {"status": 502, "body": "Bad gateway"}),
    "forbidden": (respond(403, {"x-reason": "policy"}), {"status": 403, "header": "x-reason"}),
    "too many requests": (respond(429, {"retry-after": "3600"}), {"status": 429, "header": "retry-after"}),
    "a huge error page": (respond(500, HTML, b"x" * (4 << 20)), {"status": 500}),
    "an error with a null id": (respond(400, JSON, NULL_ID_ERROR), {"status": 400, "code": -32600}),
    "an error with a null id and status 200": (respond(200, JSON, NULL_ID_ERROR), {"code": -32600}),
    "a login page": (respond(200, HTML, b"<form>"), {"status": 200}),
    "an empty body": (respond(200, JSON), {}),
    "accepted and forgotten": (respond(202), {}),
    "broken JSON": (respond(200, JSON, b'{"jsonrpc":'), {}),
    "another call's reply": (respond(200, JSON, b'{"jsonrpc":"2.0","id":987654,"result":{"content":[]}}'), {}),
    "a dropped connection": (lambda request: request.drop(), {"delivery": "unknown"}),
    "a stream with no result": (lambda request: request.end(), {"delivery": "unknown"}),
    "a stream cut in an event": (cut_short, {"delivery": "unknown"}),
    "a redirect that would turn POST into GET": (respond(302, {"location": "/other"}), {"status": 302}),
}


@pytest.fixture(scope="module", params=[MODERN, LEGACY])
def pair(language, request):
    with HttpMock(request.param) as mock, Client(language, mock.target) as client:
        yield mock, client.connect()


def call_succeeds(mock, client):
    call = client.start_call("tool")
    request = mock.expect()
    request.reply_text("ok")
    assert client.result(call)["content"][0]["text"] == "ok"
    return request


@pytest.mark.parametrize("case", FAILURES)
def test_a_failure_reaches_its_caller_alone_and_the_call_is_not_repeated(pair, case):
    mock, client = pair
    act, expected = FAILURES[case]
    before = mock.count("tools/call")
    bystander, waiting = client.start_call("bystander"), mock.expect()
    call = client.start_call("tool")
    act(mock.expect())
    outcome = client.outcome(call)
    error, http = outcome["error"], outcome["error"].get("http", {})
    waiting.reply_text("ok")
    client.result(bystander)

    assert error["kind"] != "timeout" and len(outcome.raw) < 200_000
    found = {"status": http.get("status"), "code": error.get("code"), "delivery": error.get("delivery")}
    assert {name: found[name] for name in found.keys() & expected} == {n: expected[n] for n in found.keys() & expected}
    assert expected.get("body", "") in http.get("body", "")
    assert expected.get("header", "") in str(http.get("headers"))
    assert mock.count("tools/call") == before + 2


def test_media_types_are_parsed(pair):
    mock, client = pair
    for content_type, frame in [
        ("Application/JSON; charset=UTF-8", b"\xef\xbb\xbf%s\r\n"),
        ("Text/Event-Stream;charset=utf-8", b"data: %s\n\n"),
    ]:
        call, request = client.start_call("tool"), mock.expect()
        reply = encode({"jsonrpc": "2.0", "id": request["id"], "result": {"content": []}})
        request.respond(200, {"content-type": content_type}, frame % reply)
        assert client.result(call)["content"] == []


@pytest.mark.parametrize("streamed", [False, True])
def test_connections_are_reused(pair, streamed):
    mock, client = pair
    earlier = {request.port for request in mock.seen}
    ports = set()
    for _ in range(30):
        call, request = client.start_call("tool"), mock.expect()
        if streamed:
            request.write(b"")
        request.reply_text("ok")
        client.result(call)
        ports.add(request.port)
    assert len(ports - earlier) < 10


def test_headers_given_for_one_call_go_with_that_call_only(pair):
    mock, client = pair
    call, request = client.start_call("tool", headers={"x-mark": "one"}), mock.expect()
    request.reply_text("ok")
    client.result(call)
    assert request.headers["x-mark"] == "one"
    assert "x-mark" not in call_succeeds(mock, client).headers
    refused = client.error(client.start_call("tool", headers={"x-mark": "one\r\nx-injected: 1"}))
    assert refused["kind"] == "invalid"


def test_a_password_in_the_url_is_sent_as_basic_credentials(peers):
    mock = peers.mock("http")
    client = peers.client({**mock.target, "url": mock.url.replace("//", "//a%40b:c%3Ad@")}).connect()
    request = call_succeeds(mock, client)
    assert request.headers["authorization"] == "Basic YUBiOmM6ZA==" and "@" not in request.headers["host"]


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_within_the_origin_is_followed(pair, status):
    mock, client = pair
    call = client.start_call("tool")
    mock.expect().respond(status, {"location": "/mcp/"})
    moved = mock.expect()
    moved.reply_text("ok")
    assert moved.path == "/mcp/" and client.result(call)


def test_a_redirect_to_another_origin_or_in_a_circle_is_refused(peers):
    mock, other = peers.mock("http"), peers.mock("http")
    client = peers.client({**mock.target, "headers": {"x-api-key": "secret"}}).connect()
    for location in (other.url, mock.url):
        mock.automatic["tools/call"] = respond(307, {"location": location})
        assert "redirect" in client.error(client.start_call("tool"))["message"]
    assert other.seen == [] and mock.count("tools/call") < 25


def test_an_sse_endpoint_on_another_origin_is_refused(peers):
    mock, other = peers.mock("http", LEGACY), peers.mock("http", LEGACY)
    mock.automatic["GET"] = lambda request: request.write(b"event: endpoint\ndata: %s\n\n" % other.url.encode())
    client = peers.client({**mock.target, "transport": "sse"})
    assert "origin" in client.error(client.start("connect"))["message"]
    assert other.seen == []


def test_a_server_that_is_not_there_was_not_sent_anything(peers):
    port = free_port()
    client = peers.client({"url": f"http://127.0.0.1:{port}/mcp"})
    error = client.error(client.start("connect"))
    assert (error["kind"], error["delivery"]) == ("connection", "not_sent")
    assert str(port) in error["message"]


def test_loopback_is_reached_directly_whatever_the_proxy_variables_say(peers):
    mock, proxy = peers.mock("http"), peers.mock("http")
    address = proxy.url.removesuffix("/mcp")
    env = {name: address for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY")} | {"NO_PROXY": "", "no_proxy": ""}
    call_succeeds(mock, peers.client(mock.target, env=env).connect())
    assert proxy.seen == []


PROBES = {
    "demands a session": respond(
        400, JSON, b'{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No session"}}'
    ),
    "says 400 and no more": respond(400),
    "says 400 in text": respond(400, HTML, b"Missing session ID"),
    "says 404": respond(404),
    "does not know the method": lambda request: request.fail(-32601),
    "answers with an empty result": lambda request: request.reply({}),
}


@pytest.mark.parametrize("case", PROBES)
def test_a_legacy_server_is_recognised_however_it_takes_the_probe(peers, case):
    mock = peers.mock("http", "2025-06-18")
    mock.automatic["server/discover"] = PROBES[case]
    headers = call_succeeds(mock, peers.client(mock.target).connect()).headers
    assert (headers["mcp-protocol-version"], headers["mcp-session-id"]) == ("2025-06-18", "session-1")


def test_a_modern_server_that_is_slow_to_answer_the_probe_is_still_reached(peers):
    mock = peers.mock("http")
    del mock.automatic["server/discover"]
    refusal = {"code": -32020, "message": "Missing MCP-Protocol-Version header"}
    mock.automatic["initialize"] = lambda request: request.respond(
        400, JSON, encode({"jsonrpc": "2.0", "id": request["id"], "error": refusal})
    )
    client = peers.client(mock.target, probe_timeout=0.05)
    connecting, probe = client.start("connect"), mock.expect("server/discover")
    time.sleep(0.5)
    mock.discover(probe)
    assert client.result(connecting)["protocol_version"] == MODERN


def test_an_answer_whose_connection_drops_is_sent_again(peers):
    mock = peers.mock("http", LEGACY)
    mock.answers_to_drop = 1
    peers.client(mock.target).connect().start_call("ask", {})
    mock.expect().send({"jsonrpc": "2.0", "id": "question", "method": "ping"})
    assert mock.inbox.take(lambda request: "result" in request, "the answer")["id"] == "question"
    assert mock.answers_to_drop == 0


def test_a_probe_whose_connection_drops_is_sent_again(peers):
    mock = peers.mock("http")
    mock.automatic["server/discover"] = lambda request: (
        request.drop() if mock.count("server/discover") == 1 else mock.discover(request)
    )
    assert peers.client(mock.target).connect().info["protocol_version"] == MODERN


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_probe_says_nothing_about_the_era(peers, status):
    mock = peers.mock("http")
    mock.automatic["server/discover"] = respond(status)
    client = peers.client(mock.target)
    assert client.error(client.start("connect"))["http"]["status"] == status
    assert mock.count("initialize") == 0


@pytest.mark.parametrize("status", [200, 204])
def test_harmless_deviations_in_the_handshake_are_accepted(peers, status):
    mock = peers.mock("http", LEGACY)
    mock.accept_status = status
    mock.automatic["DELETE"] = respond(204)

    def initialize(request):
        request.write(b"id: 1\ndata: \n\n")
        request.send({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "hi"}})
        mock.initialize(request)

    mock.automatic["initialize"] = initialize
    client = peers.client(mock.target).connect()
    assert "mcp-session-id" not in call_succeeds(mock, client).headers
    assert client.finish() == 0


GETS = {
    "not allowed": (respond(405), 1),
    "an empty stream": (lambda request: request.end(), 8),
    "plain text": (respond(200, {"content-type": "text/plain"}, b"ok"), 8),
    "a server error": (respond(500), 8),
    "no answer": (lambda request: None, 1),
}


@pytest.mark.parametrize("case", GETS)
def test_a_useless_get_stream_causes_no_storm_and_holds_up_no_call(peers, case):
    mock = peers.mock("http", LEGACY)
    mock.automatic["GET"], most = GETS[case]
    client = peers.client(mock.target).connect()
    client.start("listen", {"filter": {"toolsListChanged": True}})
    eventually(lambda: mock.count("GET"), "the first GET")
    began = time.monotonic()
    time.sleep(0.5)
    call_succeeds(mock, client)
    assert mock.count("GET") <= most * (1 + int(time.monotonic() - began))


def test_calls_that_find_their_session_gone_share_one_new_one(peers):
    mock = peers.mock("http", LEGACY)
    mock.automatic["resources/subscribe"] = lambda request: request.reply({})
    mock.automatic["GET"] = lambda request: request.write(b"")
    client = peers.client(mock.target).connect()
    client.event(client.start("listen", {"filter": {"resourceSubscriptions": ["a:b"]}}))
    calls = [client.start_call("tool") for _ in range(5)]
    for request in [mock.expect() for _ in calls]:
        request.respond(404)
    for request in [mock.expect() for _ in calls]:
        assert request.headers["mcp-session-id"] == "session-2"
        request.reply_text("ok")
    assert all(client.result(call) for call in calls)

    handshakes = [request for request in mock.seen if request.get("method") == "initialize"]
    assert ["mcp-session-id" in request.headers for request in handshakes] == [False, False]
    eventually(lambda: mock.count("resources/subscribe") == 2, "the subscription to be restored")
    client.event(method="ferrule/reconnected")


def test_a_call_is_resent_to_a_new_session_only_once(peers):
    mock = peers.mock("http", LEGACY)
    mock.automatic["tools/call"] = respond(404)
    client = peers.client(mock.target).connect()
    assert client.error(client.start_call("tool"))["http"]["status"] == 404
    assert mock.count("tools/call") == 2


def test_closing_ends_even_if_the_server_never_answers(peers):
    mock = peers.mock("http", LEGACY)
    mock.automatic["GET"] = lambda request: request.write(b"")
    del mock.automatic["DELETE"]
    client = peers.client(mock.target).connect()
    call, _ = client.start_call("tool"), mock.expect()
    client.run("close")
    assert mock.expect("DELETE").headers["mcp-session-id"] == "session-1"
    assert client.error(call)["kind"] == "closed"
