"""Our servers through handshakes, cancellations, stray output and endings."""

import os
import subprocess

import pytest
from support import PATIENCE, eventually
from support.servers import Process, fixture_command
from support.wire import (
    ACKNOWLEDGED,
    LEGACY,
    MODERN,
    PREFIX,
    HttpPeer,
    Message,
    SsePeer,
    StdioPeer,
    encode,
    refusal_of,
    text_of,
)

both_eras = pytest.mark.parametrize("version", [MODERN, LEGACY])


def sleeping(peer, key, id=None, seconds=100):
    id = peer.start("tools/call", {"name": "sleep", "arguments": {"key": key, "seconds": seconds}}, id)
    eventually(lambda: peer.counter(key), "the handler to start")
    return id


def unopened(peers, transport, version=LEGACY):
    if transport == "stdio":
        return peers.keep(StdioPeer(fixture_command(peers.language), version))
    return peers.keep(HttpPeer(peers.server().url, version))


@pytest.mark.parametrize("id", [0, "", "0"], ids=repr)
def test_a_cancelled_call_stops_and_is_not_answered(peers, route, key, id):
    peer = peers.raw(*route)
    peer.cancel(sleeping(peer, key, id))
    eventually(lambda: peer.counter(f"{key}:cancelled"), "the handler to stop")
    assert peer.inbox.items == []


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_number_and_a_string_are_different_ids(peers, transport, key):
    peer = peers.raw(transport, LEGACY)
    sleeping(peer, f"{key}-number", 1)
    sleeping(peer, f"{key}-string", "1", seconds=0.3)
    peer.cancel(1)
    assert text_of(peer.wait("1")) == f"{key}-string"
    eventually(lambda: peer.counter(f"{key}-number:cancelled"), "the handler to stop")


def test_a_cancellation_that_races_the_reply_leaves_at_most_one_reply(peers):
    peer = peers.raw("stdio", private=True)
    for id in range(500):
        peer.start("tools/call", {"name": "sleep", "arguments": {"key": "race", "seconds": id % 3 / 1000}}, id)
        peer.cancel(id - id % 4)
    eventually(lambda: peer.stats()["calls"] == 1, "every call to end")
    assert peer.finish() == 0
    answered = [reply["id"] for reply in peer.inbox.items]
    assert len(answered) == len(set(answered))
    assert set(answered) >= {id for id in range(500) if id % 4}


def test_a_legacy_call_outlives_its_connection(peers, key):
    peer = peers.raw("http", LEGACY)
    peer.hang_up(sleeping(peer, key, seconds=0.5))
    assert text_of(peer.call("sleep", key="longer", seconds=0.6)) == "longer"
    assert peer.counter(f"{key}:cancelled") == 0


@both_eras
def test_clients_that_use_the_same_id_get_their_own_replies(peers, version, key):
    clients = [peers.raw("http", version) for _ in range(8)]
    for n, client in enumerate(clients):
        client.start("tools/call", {"name": "sleep", "arguments": {"key": f"{key}-{n}", "seconds": 0.2}}, 0)
    peers.raw("http", version).notify("notifications/cancelled", {"requestId": 0})
    assert [text_of(client.wait(0)) for client in clients] == [f"{key}-{n}" for n in range(8)]


@pytest.mark.parametrize("token", [0, "", "0", 2**53 + 1], ids=repr)
def test_progress_comes_in_order_under_the_clients_token_before_the_result(peers, route, token):
    peer = peers.raw(*route)
    params = {"name": "progress", "arguments": {"steps": 20, "seconds": 0}}
    id = peer.start("tools/call", params, meta={"progressToken": token})
    reports = [peer.inbox.take(lambda _: True, "progress").get("params") for _ in range(20)]
    assert [(repr(r["progressToken"]), r["progress"]) for r in reports] == [(repr(token), n) for n in range(1, 21)]
    assert text_of(peer.wait(id)) == "done"


def test_no_progress_is_sent_without_a_token(peers, route):
    peer = peers.raw(*route)
    assert text_of(peer.call("progress", steps=3, seconds=0)) == "done"
    assert peer.inbox.items == []


@both_eras
def test_each_request_has_its_own_headers_and_principal(peers, version):
    auth = {"tokens": {"first": {"subject": "ada"}, "second": {"subject": "ada" if version == LEGACY else "bob"}}}
    peer = peers.raw("http", version, headers={"authorization": "Bearer first", "x-mark": "one"}, auth=auth)
    for token, mark in (("first", "one"), ("second", "two"), ("first", None)):
        peer.headers = {"authorization": f"Bearer {token}", "x-mark": mark}
        seen = peer.call("whoami")["result"]["structuredContent"]
        assert (seen["subject"], seen["mark"]) == (auth["tokens"][token]["subject"], mark)
    peer.headers = {}
    assert peer.post(peer.message("tools/list")).status == 401


def test_a_modern_request_inherits_no_capability_from_an_earlier_one(peers, key):
    peer = peers.raw("stdio")
    assert peer.call("ask_replay", key=key)["result"]["resultType"] == "input_required"
    params = {"name": "ask_replay", "arguments": {"key": key}}
    assert peer.request("tools/call", params, {PREFIX + "clientCapabilities": {}})["error"]["code"] == -32021


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_loose_handshake_is_accepted(peers, transport):
    peer = unopened(peers, transport)
    assert (
        "error" in peer.request("tools/list") if transport == "stdio" else peer.post(peer.message("ping")).status < 500
    )
    if transport == "stdio":
        assert peer.request("ping")["result"] == {}
    offer = peer.request("initialize", {**peer.hello(), "protocolVersion": "2099-01-01"})
    assert offer["result"]["protocolVersion"] == LEGACY
    assert peer.request("tools/list")["result"]["tools"]


def test_a_new_sse_stream_is_a_new_session_that_must_shake_hands(peers):
    earlier = peers.raw("sse", LEGACY)
    earlier.close()
    peer = peers.keep(SsePeer(earlier.server.url, LEGACY))
    assert "initialize" in refusal_of(peer.call("add", a=1, b=2))
    assert text_of(peer.open().call("add", a=1, b=2)) == "3"


def test_a_failed_probe_does_not_spoil_a_later_handshake(peers):
    peer = unopened(peers, "stdio")
    meta = {PREFIX + "protocolVersion": "2099-01-01", PREFIX + "clientCapabilities": {}}
    refusal = peer.request("server/discover", meta=meta)["error"]
    assert refusal["code"] == -32022 and MODERN in refusal["data"]["supported"]
    assert text_of(peer.open().call("add", a=1, b=2)) == "3"


def test_requests_sent_along_with_the_handshake_are_served(peers):
    peer = unopened(peers, "stdio")
    messages = [peer.message("initialize", peer.hello(), 1), peer.message("tools/list", id=2)]
    peer.write(b"".join(encode(message) + b"\n" for message in messages))
    assert peer.wait(2)["result"]["tools"]


def test_nothing_is_left_of_finished_calls_and_closed_or_refused_sessions(peers):
    server = peers.server(private=True)
    watcher = HttpPeer(server.url)
    before = watcher.stats()
    for _ in range(10):
        with HttpPeer(server.url, LEGACY).open() as legacy, HttpPeer(server.url) as modern:
            legacy.request("resources/subscribe", {"uri": "fixture://text"})
            legacy.start_call("ask", key="abandoned")
            legacy.expect("elicitation/create")
            modern.start("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
            modern.expect(ACKNOWLEDGED)
        assert "error" in HttpPeer(server.url, LEGACY).request("initialize", {"protocolVersion": 5})
    eventually(lambda: watcher.stats() == before, "the counts to return to where they began")


@both_eras
def test_prints_and_child_processes_cannot_touch_the_wire(peers, version):
    peer = peers.raw("stdio", version, private=True)
    noise = peer.start_call("noise")
    sums = [peer.start_call("add", a=n, b=0) for n in range(50)]
    assert text_of(peer.wait(noise)) == "done"
    assert [text_of(peer.wait(id)) for id in sums] == [str(n) for n in range(50)]
    assert peer.finish() == 0
    assert peer.inbox.items == []
    assert "x" in peer.server.log() and "child" in peer.server.log()


def test_requests_accepted_before_the_end_of_input_are_answered(peers):
    peer = unopened(peers, "stdio", MODERN)
    ids = [peer.start_call("sleep", key=str(n), seconds=0.1) for n in range(3)] + [peer.start_call("big", size=1 << 20)]
    assert peer.finish() == 0
    assert [text_of(peer.wait(id)) for id in ids] == ["0", "1", "2", "x" * (1 << 20)]


def test_regular_files_serve_as_stdin_and_stdout(peers, tmp_path):
    request = HttpPeer("").message("tools/call", {"name": "add", "arguments": {"a": 40, "b": 2}})
    # The last line of a file often has no newline.
    (tmp_path / "in").write_bytes(encode(request))
    with open(tmp_path / "in") as stdin, open(tmp_path / "out", "w") as stdout:
        subprocess.run(fixture_command(peers.language), stdin=stdin, stdout=stdout, timeout=PATIENCE, check=True)
    assert '"42"' in (tmp_path / "out").read_text()


@pytest.mark.parametrize("blocking", [True, False], ids=["blocking", "non-blocking"])
def test_pipes_serve_in_either_mode_and_are_left_in_it(peers, blocking):
    (stdin, requests), (replies, stdout) = os.pipe(), os.pipe()
    with open(stdin, "rb"), open(stdout, "wb"), open(replies, "rb") as reader:
        os.set_blocking(stdin, blocking)
        os.set_blocking(stdout, blocking)
        server = peers.keep(Process(fixture_command(peers.language), stdin=stdin, stdout=stdout))
        with open(requests, "wb", buffering=0) as writer:
            writer.write(encode(HttpPeer("").message("tools/call", {"name": "big", "arguments": {"size": 1 << 20}})))
            writer.write(b"\n")
            assert text_of(Message(reader.readline())) == "x" * (1 << 20)
        assert server.wait() == 0
        assert (os.get_blocking(stdin), os.get_blocking(stdout)) == (blocking, blocking)


@pytest.mark.parametrize("tool", ["sleep", "block", "ask", "ask_blocking"])
def test_a_handler_that_never_ends_does_not_keep_the_server_alive(peers, tool):
    if (peers.language, tool) == ("node", "block"):
        pytest.skip("nothing can interrupt a blocked JavaScript thread")
    peer = peers.raw("stdio", LEGACY, private=True, drain_timeout=0.3)
    arguments = {"sleep": {"key": "k", "seconds": 1000}, "block": {"seconds": 1000}}.get(tool, {"key": "k"})
    peer.start_call(tool, **arguments)
    assert text_of(peer.call("add", a=1, b=2)) == "3"
    assert peer.finish() == 0


def test_a_server_whose_reader_has_gone_exits_without_a_signal(peers):
    peer = peers.keep(StdioPeer(fixture_command(peers.language), read=False))
    peer.server.child.stdout.close()
    peer.start_call("add", a=1, b=2)
    peer.server.child.stdin.close()
    assert peer.server.wait() >= 0


def test_sigterm_finishes_calls_and_ends_listeners(peers, route, key):
    peer = peers.raw(*route, private=True)
    if peer.modern:
        listener = peer.start("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        peer.expect(ACKNOWLEDGED)
    elif route[0] == "http":
        stream = peer.get()
        assert stream.status == 200
    call = sleeping(peer, key, seconds=0.5)
    assert peer.server.terminate() == 0
    assert text_of(peer.wait(call)) == key
    if peer.modern:
        assert peer.wait(listener)["result"]["_meta"][PREFIX + "subscriptionId"] == listener
