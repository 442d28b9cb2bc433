"""One change on the server reaches modern listeners and legacy subscribers alike."""

import pytest
from support import eventually
from support.wire import ACKNOWLEDGED, LEGACY, MODERN, PREFIX, text_of

UPDATED = "notifications/resources/updated"
TOOLS_CHANGED = "notifications/tools/list_changed"


def subscribe(peer, uri):
    """Asks for updates to `uri` and to the tools in this era's way. Returns a function that unsubscribes."""
    if peer.modern:
        wanted = {"toolsListChanged": True, "resourceSubscriptions": [uri]}
        id = peer.start("subscriptions/listen", {"notifications": wanted})
        assert peer.expect(ACKNOWLEDGED)["params"] == {
            "notifications": wanted,
            "_meta": {PREFIX + "subscriptionId": id},
        }
        return lambda: peer.cancel(id)
    if hasattr(peer, "session"):
        stream = peer.get()
        assert stream.status == 200
        peer.follow(stream)
    assert "result" in peer.request("resources/subscribe", {"uri": uri})
    return lambda: peer.request("resources/unsubscribe", {"uri": uri})


def check_changes_reach(listeners, actor, key):
    uri = f"fixture://item/{key}"
    endings = [subscribe(listener, uri) for listener in listeners]
    actor.call("touch", uri="fixture://item/other")
    actor.call("touch", uri=uri)
    for listener in listeners:
        assert listener.expect(UPDATED)["params"]["uri"] == uri

    for change, listed in (
        (lambda: actor.define(key, "echo"), True),
        (lambda: actor.call("undefine", name=key), False),
    ):
        text_of(change())
        for listener in listeners:
            listener.expect(TOOLS_CHANGED)
            assert (key in [tool["name"] for tool in listener.request("tools/list")["result"]["tools"]]) == listed
    for end in endings:
        end()


def test_one_change_reaches_every_kind_of_http_listener(peers, key):
    listeners = [peers.raw("http", MODERN), peers.raw("http", LEGACY), peers.raw("sse", "2024-11-05")]
    check_changes_reach(listeners, peers.raw(), key)


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_changes_reach_a_listener_on_stdio(peers, version, key):
    peer = peers.raw("stdio", version)
    check_changes_reach([peer], peer, key)


def test_updates_stop_after_unsubscribing(peers, route, key):
    peer = peers.raw(*route)
    subscribe(peer, f"fixture://item/{key}")()
    end = subscribe(peer, "fixture://text")
    peer.call("touch", uri=f"fixture://item/{key}")
    peer.call("touch", uri="fixture://text")
    assert peer.expect(UPDATED)["params"]["uri"] == "fixture://text"
    end()


def test_a_modern_listener_gets_only_what_it_asked_for(peers, key):
    peer = peers.raw()
    peer.start("subscriptions/listen", {"notifications": {"resourceSubscriptions": ["fixture://text"]}})
    peer.expect(ACKNOWLEDGED)
    peer.define(key, "echo")
    peer.call("touch", uri="fixture://text")
    peer.expect(UPDATED)
    assert peer.inbox.items == []


def listening(client):
    id = client.start("listen", {"filter": {"toolsListChanged": True, "resourceSubscriptions": ["fixture://text"]}})
    assert client.event(id)["method"] == ACKNOWLEDGED
    return id


def test_our_client_has_one_listen_for_both_eras(peers, route, key):
    client = peers.client_of_fixture(*route)
    listener = listening(client)
    client.text("touch", uri="fixture://text")
    assert client.event(listener, UPDATED)["params"]["uri"] == "fixture://text"
    client.text("define", like="echo", definition={"name": key, "inputSchema": {"type": "object"}}, options={})
    client.event(listener, TOOLS_CHANGED)
    client.cancel(listener)
    assert client.error(listener)["kind"] == "cancelled"


def test_our_client_listens_again_after_the_server_restarts(peers, route):
    transport, version = route
    if transport == "stdio":
        client = peers.client_of_fixture(transport, version)
        listener = listening(client)
        client.error(client.start_call("exit", {"status": 1}))
    else:
        server = peers.server(private=True)
        client = peers.client({"url": server.url}, protocol=version).connect()
        listener = listening(client)
        server.close()
        peers.server(private=True, port=server.port)

    def updated():
        client.text("touch", uri="fixture://text")
        return UPDATED in [event["method"] for event in client.events(listener)]

    eventually(updated, "an update from the new server")


def test_log_messages_go_only_to_a_client_that_wants_that_level(peers, route, key):
    peer = peers.raw(*route)
    for level in ("error", "info"):
        meta = {PREFIX + "logLevel": level} if peer.modern else None
        if not peer.modern:
            peer.request("logging/setLevel", {"level": level})
        text_of(peer.request("tools/call", {"name": "log", "arguments": {"text": f"{key} at {level}"}}, meta))
    assert peer.expect("notifications/message")["params"]["data"] == f"{key} at info"


def test_our_client_asks_for_log_messages_in_both_eras(peers, route, key):
    client = peers.client_of_fixture(*route, log_level="info")
    client.text("log", text=key)
    assert client.event(method="notifications/message")["params"]["data"] == key
