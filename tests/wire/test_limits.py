"""Input just past each limit gets a refusal that names the setting, and the next request is served."""

import contextlib
import http.client
import socket

import psutil
import pytest
from support import PATIENCE, eventually
from support.client import ACCEPT
from support.mock import JSON
from support.servers import fixture_command
from support.wire import (
    ACKNOWLEDGED,
    LEGACY,
    MODERN,
    TASKS,
    HttpPeer,
    StdioPeer,
    encode,
    in_background,
    refusal_of,
    retry,
    text_of,
)

MIB = 1 << 20
SMALL = {"max_message_size": 50_000, "max_depth": 20, "read_timeout": 1}
LISTEN = {"notifications": {"toolsListChanged": True}}


def still_serves(peer):
    assert text_of(peer.call("add", a=1, b=2)) == "3"


def memory(process):
    return psutil.Process(process.pid).memory_info().rss


def nested(depth):
    return [nested(depth - 1)] if depth > 1 else []


def sized(peer, size):
    """An `echo` call that is exactly `size` bytes long."""
    empty = encode(peer.message("tools/call", {"name": "echo", "arguments": {"text": ""}}, id=7))
    return empty.replace(b'"text":""', b'"text":"%s"' % (b"x" * (size - len(empty))))


@pytest.fixture(
    params=[("stdio", MODERN), ("stdio", LEGACY), ("http", MODERN), ("http", LEGACY), ("sse", LEGACY)], ids=str
)
def small(peers, request):
    return peers.raw(*request.param, **SMALL)


def test_a_message_may_be_as_large_as_the_limit_and_no_larger(small):
    small.send(sized(small, 50_000))
    assert text_of(small.wait(7))
    small.send(sized(small, 50_001))
    refusal = small.inbox.take(lambda _: True, "refusal")
    assert b"max_message_size" in refusal.raw
    assert refusal.status in (None, 413)
    # On a pipe, the id is all that tells the sender which call failed.
    assert refusal.status or refusal.get("id") == 7
    still_serves(small)


def test_a_message_may_be_as_deep_as_the_limit_and_no_deeper(small):
    # The message, its params and its arguments are three levels.
    assert "result" in small.call("mirror", value=nested(17))
    assert text_of(small.call("echo", text="[" * 100))
    assert "max_depth" in refusal_of(small.call("mirror", value=nested(18)))
    still_serves(small)


def test_the_default_limits_are_the_documented_ones(peers):
    peer = peers.raw("stdio", private=True)
    assert peer.call("mirror", value=nested(120))["result"]["structuredContent"] == {"value": nested(120)}
    assert "max_depth" in refusal_of(peer.call("mirror", value=nested(126)))
    peer.send(sized(peer, 64 * MIB + 1))
    assert "max_message_size" in refusal_of(peer.wait(7))
    still_serves(peer)


def test_a_line_that_never_ends_is_not_kept(peers):
    peer = peers.raw("stdio", **SMALL)
    still_serves(peer)
    before = memory(peer.server)
    for _ in range(100):
        peer.write(b"x" * MIB)
    assert memory(peer.server) - before < 20 * MIB
    peer.write(b"\n")
    still_serves(peer)


@contextlib.contextmanager
def posting(peer, *headers):
    """A connection on which the head of a POST has been sent."""
    with socket.create_connection(("127.0.0.1", peer.server.port), PATIENCE) as connection:
        lines = ["POST /mcp HTTP/1.1", "host: 127.0.0.1", "content-type: application/json", *headers]
        connection.sendall("".join(f"{line}\r\n" for line in lines).encode())
        yield connection


def test_a_body_that_is_declared_too_large_is_refused_before_it_is_sent(peers):
    with posting(peers.raw(**SMALL), f"content-length: {1 << 40}", "") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_body_that_never_ends_is_cut_off(peers):
    peer = peers.raw(**SMALL)
    with posting(peer, "transfer-encoding: chunked", "") as connection, pytest.raises(ConnectionError):
        for _ in range(200):
            connection.sendall(b"%x\r\n%s\r\n" % (MIB, b" " * MIB))
    still_serves(peer)


def test_slow_senders_are_dropped_and_hold_up_nobody(peers):
    peer = peers.raw(**SMALL)
    with posting(peer, "x-unfinished: head") as in_head, posting(peer, "content-length: 40000", "") as in_body:
        still_serves(peer)
        in_body.settimeout(0.1)

        def drip():
            with contextlib.suppress(TimeoutError):
                return in_body.recv(1000)
            in_body.send(b" ")

        refusal = eventually(drip, "the sender that drips its body to be refused")
        assert refusal.startswith(b"HTTP/1.1 408") and b"read_timeout" in refusal
        assert in_head.makefile("rb").read()[:12] in (b"", b"HTTP/1.1 408")


def test_a_peer_that_does_not_read_is_slowed_down_and_loses_nothing(peers):
    peer = peers.keep(StdioPeer(fixture_command(peers.language, max_buffered=MIB), read=False))
    sent = []
    sender = in_background(lambda: [sent.append(peer.start_call("echo", text="x" * 50_000)) for _ in range(150)])

    def stalled():
        before = len(sent)
        sender.join(0.5)
        return len(sent) == before > 3

    eventually(stalled, "the server to stop reading")
    assert len(sent) < 150
    peer.begin_reading()
    sender.join(3 * PATIENCE)
    assert [len(text_of(peer.wait(id))) for id in sent] == [50_000] * 150


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_a_listener_that_does_not_read_stalls_only_itself(peers, version):
    peer = peers.raw("http", version, private=True, max_buffered=200_000, drain_timeout=2)
    uri = "fixture://item/" + "x" * 50_000
    if peer.modern:
        stream = peer.post(peer.message("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}}))
    else:
        peer.request("resources/subscribe", {"uri": uri})
        stream = peer.get()
    assert stream.status == 200
    other = HttpPeer(peer.url)
    # This is well over what the kernel holds for a socket.
    for _ in range(160):
        assert text_of(other.call("touch", uri=uri)) == "done"
    peer.server.child.terminate()
    kept = []
    with contextlib.suppress(http.client.IncompleteRead, ConnectionError):
        kept.extend(stream.messages())
    assert 0 < len(kept) < 150


def test_calls_past_the_limit_are_refused_and_a_cancellation_still_gets_through(peers, route):
    peer = peers.raw(*route, private=True, max_calls=3)
    calls = [peer.start_call("sleep", key="held", seconds=100) for _ in range(4)]
    refused = peer.inbox.take(lambda _: True, "refusal")
    assert "max_calls" in refusal_of(refused)
    peer.cancel(next(call for call in calls if call != refused["id"]))
    eventually(lambda: b"max_calls" not in peer.call("add", a=1, b=2).raw, "a free slot")


def test_a_flood_of_sessions_evicts_the_idle_and_spares_the_busy(peers, key):
    busy = peers.raw("http", LEGACY, private=True, max_sessions=5)
    watcher = HttpPeer(busy.url)
    busy.start_call("sleep", key=key, seconds=100)
    eventually(lambda: watcher.counter(key), "the call to start")
    flood = [HttpPeer(busy.url, LEGACY).open() for _ in range(100)]
    assert watcher.stats()["sessions"] == 5
    assert flood[0].post(flood[0].message("ping")).status == 404
    assert "result" in busy.request("ping")

    for peer in flood[-4:]:
        peers.keep(peer).start_call("sleep", key=key, seconds=100)
    eventually(lambda: watcher.counter(key) == 5, "every session to be busy")
    late = HttpPeer(busy.url, LEGACY)
    assert "max_sessions" in late.post(late.message("initialize", late.hello())).text()


def test_an_idle_session_expires(peers):
    peer = peers.raw("http", LEGACY, private=True, session_timeout=1)
    eventually(lambda: HttpPeer(peer.url).stats()["sessions"] == 0, "the session to expire")
    assert peer.post(peer.message("ping")).status == 404


def test_questions_past_the_limit_are_refused(peers):
    peer = peers.raw("stdio", private=True, max_parked=2)
    params = {"name": "ask", "arguments": {"key": "k"}}
    asked = [peer.request("tools/call", params) for _ in range(3)]
    assert "max_parked" in refusal_of(asked[2])
    assert text_of(peer.request("tools/call", retry(params, asked[0], ACCEPT))) == "Ada"
    assert text_of(peer.call_answering(ACCEPT, "ask", key="k")) == "Ada"


def test_listeners_past_the_limit_are_refused(peers):
    peer = peers.raw("stdio", private=True, max_subscriptions=2)
    listeners = [peer.start("subscriptions/listen", LISTEN) for _ in range(3)]
    assert "max_subscriptions" in refusal_of(peer.wait(listeners[2]))
    peer.cancel(listeners[0])
    peer.start("subscriptions/listen", LISTEN)
    assert all(peer.expect(ACKNOWLEDGED) for _ in range(3))


def test_legacy_subscriptions_past_the_limit_are_refused(peers):
    peer = peers.raw("stdio", LEGACY, private=True, max_subscriptions=2)
    replies = [peer.request("resources/subscribe", {"uri": f"fixture://item/{n}"}) for n in range(3)]
    assert "result" in replies[0] and "max_subscriptions" in refusal_of(replies[2])


def test_tasks_past_the_limit_are_refused_and_old_ones_expire(peers):
    peer = peers.raw("stdio", capabilities=TASKS, private=True, max_tasks=2, task_ttl=1.5)
    replies = [peer.wait(id) for id in [peer.start_call("sleep_task", key="k", seconds=1) for _ in range(3)]]
    (refused,) = [reply for reply in replies if "taskId" not in reply.get("result", {})]
    assert "max_tasks" in refusal_of(refused)
    eventually(lambda: peer.stats()["tasks"] == 0, "the tasks to expire")
    assert peer.call("sleep_task", key="k", seconds=0)["result"]["resultType"] == "task"


def doubling(levels):
    """A schema in which each level refers to the next twice."""
    steps = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": {**steps, str(levels): {"type": "integer"}}, "properties": {"value": {"$ref": "#/$defs/0"}}}


def of_value(schema):
    return {"properties": {"value": schema}}


BRANCH = {"type": "array", "items": {"$ref": "#/properties/value"}, "minItems": 1}
COSTLY = {
    "a pattern that backtracks": (of_value({"pattern": "^(a+)+$"}), "a" * 5000 + "!"),
    "a pattern that backtracks and looks ahead": (of_value({"pattern": "^(?=(a|aa)+$)\\1"}), "a" * 200 + "!"),
    "a pattern that is huge when compiled": (of_value({"pattern": "((a{1000}){1000}){1000}"}), "b"),
    "references that double at each level": (doubling(60), "text"),
    "a union that doubles with the depth of the value": (of_value({"anyOf": [BRANCH, BRANCH]}), nested(60)),
    "a reference to itself": (of_value({"$ref": "#/properties/value", "type": "integer"}), "text"),
    "unique items among many": (of_value({"uniqueItems": True}), [[n] for n in range(50_000)] + [[49_999]]),
    "a number with a huge exponent": (of_value({"multipleOf": 0.7, "maximum": 1}), b"1e999999999"),
}


@pytest.mark.parametrize("case", COSTLY)
def test_a_schema_that_is_costly_to_check_ends_in_a_refusal(peers, case):
    schema, value = COSTLY[case]
    peer = peers.raw("stdio", private=True)
    psutil.Process(peer.server.pid).rlimit(psutil.RLIMIT_DATA, (2048 * MIB,) * 2)
    reply = peer.define("costly", "mirror", {"type": "object", **schema})
    if not reply["result"].get("isError"):
        message = encode(peer.message("tools/call", {"name": "costly", "arguments": {"value": "$"}}, id=7))
        peer.send(message.replace(b'"$"', encode(value)))
        reply = peer.wait(7)
    assert 0 < len(refusal_of(reply)) < 10_000
    still_serves(peer)


@pytest.mark.parametrize("form", ["line", "event", "body", "endless event", "endless body"])
def test_our_client_fails_only_the_call_whose_reply_is_too_large(peers, form):
    mock = peers.mock("stdio" if form == "line" else "http")
    client = peers.client(mock.target, max_message_size=50_000).connect()
    call, request = client.start_call("tool"), mock.expect()
    if form == "endless event":
        request.write(b"data: " + b"x" * 60_000)
    elif form == "endless body":
        request.write(b" " * 60_000, JSON["content-type"])
    else:
        if form == "event":
            request.write(b"")
        request.reply_text("x" * 50_000)
    error = client.error(call)
    assert error["kind"] == "limit" and "max_message_size" in error["message"]

    call = client.start_call("tool")
    mock.expect().reply_text("x" * 49_000)
    assert client.result(call)
    assert mock.count("tools/call") == 2


def test_our_client_gives_up_on_a_server_that_does_not_read(peers):
    mock = peers.mock("stdio")
    client = peers.client(mock.target, max_buffered=MIB, timeout=1).connect()
    mock.reading.clear()
    errors = [client.error(call) for call in [client.start_call("tool", {"text": "x" * 200_000}) for _ in range(20)]]
    assert {error["kind"] for error in errors} <= {"timeout", "limit"}
    assert any(error.get("delivery") == "not_sent" for error in errors)
    client.run("close")


ROOTS = {"again": {"method": "roots/list"}}
ENDLESS = {
    "pages": ("prompts/list", lambda request: {"prompts": [], "nextCursor": str(request["id"])}),
    "questions": ("prompts/get", lambda request: {"resultType": "input_required", "inputRequests": ROOTS}),
}


@pytest.mark.parametrize("case", ENDLESS)
def test_our_client_gives_up_on_a_server_that_never_finishes(peers, case):
    method, result = ENDLESS[case]
    mock = peers.mock("stdio")
    mock.automatic[method] = lambda request: request.reply(result(request))
    client = peers.client(mock.target, roots=[]).connect()
    command = (
        ("list", {"kind": "prompts"}) if case == "pages" else ("request", {"method": method, "params": {"name": "p"}})
    )
    assert client.error(client.start(*command))["kind"] == "limit"


@pytest.mark.parametrize("options", [{"max_message_sise": 1}, {"max_calls": -1}, {"read_timeout": "soon"}], ids=str)
def test_a_bad_setting_stops_the_server_with_its_name(peers, options):
    peer = peers.keep(StdioPeer(fixture_command(peers.language, **options)))
    assert peer.server.wait() == 1
    (name,) = options
    assert name.replace("_", "") in peer.server.log().replace("_", "").lower()
