"""Our HTTP servers facing the headers, paths and browsers of the field."""

import base64

import pytest
from support import eventually
from support.servers import fixture_server
from support.wire import LEGACY, MODERN, Exchange, HttpPeer, text_of

both_eras = pytest.mark.parametrize("version", [MODERN, LEGACY])
JSON, STREAM = "application/json", "text/event-stream"
APP = "https://app.example"
BEHIND_A_PROXY = {
    "allowed_origins": [APP],
    "allowed_hosts": ["mcp.example", "127.0.0.1"],
    "auth": {"tokens": {"t": "ada"}},
}

# Headers that replace the usual ones, the status, and the media types of a success or a word of the refusal.
HEADERS = {
    "accepts anything": ({"accept": "*/*"}, 200, {JSON, STREAM}),
    "says nothing of what it accepts": ({"accept": None}, 200, {JSON, STREAM}),
    "accepts only JSON": ({"accept": JSON}, 200, {JSON}),
    "accepts only a stream": ({"accept": STREAM}, 200, {STREAM}),
    "accepts any application type": ({"accept": "application/*"}, 200, {JSON}),
    "accepts with case and weights": ({"accept": "Application/JSON;q=0.9 , text/html"}, 200, {JSON}),
    "gives JSON no weight": ({"accept": f"{JSON};q=0, {STREAM}"}, 200, {STREAM}),
    "accepts neither": ({"accept": "text/html"}, 406, JSON),
    "accepts a longer type": ({"accept": "application/json-seq"}, 406, JSON),
    "sends a charset": ({"content-type": "Application/JSON; charset=utf-8"}, 200, {JSON, STREAM}),
    "names JSON in a parameter": ({"content-type": f"text/plain; x={JSON}"}, 415, JSON),
    "sends a form": ({"content-type": "application/x-www-form-urlencoded"}, 415, JSON),
    "sends no type": ({"content-type": None}, 415, JSON),
    "comes from a local page": ({"origin": "http://localhost:5173"}, 200, {JSON, STREAM}),
    "comes from another site": ({"origin": "http://other.example"}, 403, "allowed_origins"),
    "comes from a site named like loopback": ({"origin": "http://127.0.0.1.other.example"}, 403, "allowed_origins"),
    "comes from an opaque origin": ({"origin": "null"}, 403, "allowed_origins"),
    "calls the server localhost": ({"host": "LocalHost:8000"}, 200, {JSON, STREAM}),
    "calls the server by its IPv6 name": ({"host": "[::1]:8000"}, 200, {JSON, STREAM}),
    "calls the server by another name": ({"host": "mcp.example"}, 403, "allowed_hosts"),
    "calls the server by a name like localhost": ({"host": "localhost.other.example"}, 403, "allowed_hosts"),
}

MISMATCHES = {
    "another name": {"mcp-name": "counter"},
    "a name in another case": {"mcp-name": "Count"},
    "no name": {"mcp-name": None},
    "another name, encoded": {"mcp-name": f"=?base64?{base64.b64encode(b'counter').decode()}?="},
    "a broken encoding": {"mcp-name": "=?base64?*?="},
    "a second name": {"Mcp-Name": "counter"},
    "another method": {"mcp-method": "tools/list"},
    "no method": {"mcp-method": None},
    "another version": {"mcp-protocol-version": LEGACY},
    "no version": {"mcp-protocol-version": None},
}


@pytest.fixture(scope="module", autouse=True)
def quiet_call(language):
    """Begun before this file's tests and checked by its last, so that little of the long wait is spent idle."""
    with fixture_server(language) as server:
        peer = HttpPeer(server.url)
        yield peer.post(peer.message("tools/call", {"name": "sleep", "arguments": {"key": "k", "seconds": 1000}}))


def counting(peer, key):
    return peer.message("tools/call", {"name": "count", "arguments": {"key": key}})


@both_eras
@pytest.mark.parametrize("case", HEADERS)
def test_headers_are_parsed_and_checked_before_anything_runs(peers, version, key, case):
    headers, status, expected = HEADERS[case]
    peer = peers.raw("http", version)
    exchange = peer.post(counting(peer, key), headers)
    assert exchange.status == status
    if status == 200:
        assert exchange.header("content-type").split(";")[0] in expected
        assert text_of(exchange.reply()) == "1"
    else:
        assert expected in exchange.text()
        assert peer.counter(key) == 0


@pytest.mark.parametrize("case", MISMATCHES)
def test_routing_headers_that_disagree_with_the_body_run_nothing(peers, key, case):
    peer = peers.raw()
    exchange = peer.post(counting(peer, key), MISMATCHES[case])
    assert (exchange.status, exchange.reply()["error"]["code"]) == (400, -32020)
    assert peer.counter(key) == 0


def test_our_client_and_server_agree_on_parameter_headers(peers, key):
    peers.raw().define(key, "echo", {"type": "object", "properties": {"text": {"type": "string", "x-mcp-header": "T"}}})
    client = peers.client_of_fixture("http")
    for text in ("plain", "", " padded ", "a\r\nX-Injected: 1", "世界", "=?base64?literal?="):
        assert client.text(key, text=text) == text


@pytest.mark.parametrize("path, method", [("/sse", "GET"), ("/messages", "POST"), ("/mcp", "GET"), ("/mcp", "DELETE")])
def test_every_endpoint_checks_origin_and_host(peers, path, method):
    url = peers.server().url.replace("/mcp", path)
    for headers in ({"origin": "http://other.example"}, {"host": "other.example"}):
        assert Exchange(url, method, {"accept": STREAM, **headers}).status == 403


@pytest.mark.parametrize("suffix", ["/", "?a=1", "/?a=1"])
def test_each_spelling_of_the_path_is_served_without_a_redirect(peers, key, suffix):
    peer = peers.raw()
    assert text_of(peer.post(counting(peer, key), url=peer.url + suffix).reply()) == "1"


def test_other_paths_and_methods_are_refused_plainly(peers):
    url = peers.server().url
    assert Exchange(url + "x", "POST").status == 404
    put = Exchange(url, "PUT")
    assert put.status == 405 and "POST" in put.header("allow")
    assert Exchange(url, "GET", {"accept": STREAM}).status in (400, 405)


def test_a_chunked_body_is_read(peers, key):
    peer = peers.raw("http", LEGACY)
    parts = [
        b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo",',
        b'"arguments":{"text":"\xe4',
        b'\xb8\xad"}}}',
    ]
    assert text_of(Exchange(peer.url, "POST", peer.base_headers(), iter(parts)).reply()) == "中"


def test_the_sse_endpoint_is_advertised_under_the_public_url(peers):
    server = peers.server(private=True, public_url="http://127.0.0.1:1/api/mcp")
    stream = Exchange(server.url.replace("/mcp", "/sse"), "GET", {"accept": STREAM})
    endpoint = next(event for event in stream.events() if "data" in event)["data"].decode()
    assert endpoint.removeprefix("http://127.0.0.1:1").startswith("/api/messages")


@both_eras
def test_a_stream_tells_proxies_not_to_hold_it_back(peers, version):
    peer = peers.raw("http", version)
    params = {"name": "progress", "arguments": {"steps": 1000, "seconds": 0.05}}
    message = peer.message("tools/call", params, meta={"progressToken": 1})
    exchange = peer.post(message)
    assert exchange.header("x-accel-buffering") == "no"
    assert "no-" in exchange.header("cache-control")
    assert next(exchange.messages())["params"]["progress"] == 1
    exchange.hang_up()
    peer.notify("notifications/cancelled", {"requestId": message["id"]})


def test_a_client_that_takes_only_json_gets_no_stream_and_no_question_it_cannot_see(peers, key):
    peer = peers.raw("http", LEGACY, headers={"accept": JSON})
    params = {"name": "progress", "arguments": {"steps": 2, "seconds": 0}}
    assert text_of(peer.request("tools/call", params, {"progressToken": 1})) == "done"
    reply = peer.call("ask", key=key)
    assert "error" in reply or reply["result"]["isError"]


def test_a_second_get_never_strands_the_first(peers, key):
    peer = peers.raw("http", LEGACY)
    first = peer.get()
    assert first.status == 200
    second = peer.get()
    if second.status == 200:
        list(first.events())
    else:
        assert second.status == 409
    peer.define(key, "echo")
    assert next((second if second.status == 200 else first).messages())["method"] == "notifications/tools/list_changed"


def test_a_client_can_come_back_for_its_get_stream(peers):
    peer = peers.raw("http", LEGACY)
    first = peer.get()
    assert first.status == 200
    first.hang_up()
    eventually(lambda: peer.get().status == 200, "a new stream")


@both_eras
def test_a_notification_is_accepted_with_no_body(peers, version):
    exchange = peers.raw("http", version).post({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"})
    assert (exchange.status, exchange.text()) == (202, "")


def names_in(header):
    return {name.strip().lower() for name in header.split(",")}


def test_an_allowed_page_passes_preflight_without_a_token(peers):
    wanted = "authorization, content-type, mcp-protocol-version, mcp-session-id, mcp-method, mcp-name, mcp-param-region"
    headers = {"origin": APP, "access-control-request-method": "POST", "access-control-request-headers": wanted}
    url = peers.server(**BEHIND_A_PROXY).url
    preflight = Exchange(url, "OPTIONS", headers)
    assert preflight.status in (200, 204)
    assert preflight.header("access-control-allow-origin") == APP
    assert names_in(preflight.header("access-control-allow-headers")) >= names_in(wanted)
    assert names_in(preflight.header("access-control-allow-methods")) >= {"get", "post", "delete"}
    assert Exchange(url, "OPTIONS", {**headers, "origin": APP + ".other"}).header("access-control-allow-origin") == ""


@pytest.mark.parametrize(
    "authorization, status", [("Bearer t", 200), ("bearer t", 200), ("Bearer u", 401), (None, 401)]
)
def test_an_allowed_page_can_read_the_headers_it_needs_also_on_errors(peers, key, authorization, status):
    peer = peers.raw(**BEHIND_A_PROXY)
    exchange = peer.post(counting(peer, key), {"origin": APP, "host": "mcp.example", "authorization": authorization})
    assert exchange.status == status
    assert exchange.header("access-control-allow-origin") == APP
    assert "origin" in names_in(exchange.header("vary"))
    assert names_in(exchange.header("access-control-expose-headers")) >= {"mcp-session-id", "www-authenticate"}


def test_a_silent_call_is_kept_alive_with_comments(quiet_call):
    assert quiet_call.header("x-accel-buffering") == "no"
    assert quiet_call.response.readline().startswith(b":")
