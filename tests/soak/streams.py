"""Holds many `subscriptions/listen` streams open on one server, and checks that each gets its own notification."""

import resource

from support import eventually
from support.servers import fixture_server
from support.wire import ACKNOWLEDGED, PREFIX, HttpPeer, text_of

from .usage import returns_to, usage_of

URI = "fixture://text"


def hold(peer, server, count):
    streams = []
    for id in range(count):
        exchange = peer.post(
            peer.message("subscriptions/listen", {"notifications": {"resourceSubscriptions": [URI]}}, id)
        )
        messages = exchange.messages()
        assert next(messages)["method"] == ACKNOWLEDGED
        streams.append((exchange, messages))
    assert peer.stats()["listeners"] == count
    assert text_of(peer.call("touch", uri=URI)) == "done"
    held = usage_of(server)
    for id, (exchange, messages) in enumerate(streams):
        assert next(messages)["params"] == {"uri": URI, "_meta": {PREFIX + "subscriptionId": id}}
        exchange.hang_up()
    eventually(lambda: peer.stats()["listeners"] == 0, "the listeners to be dropped")
    return held


def soak(language, count):
    # The server inherits the raised limit.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(count + 1000, most), most))
    with fixture_server(language, max_subscriptions=2 * count) as server:
        peer = HttpPeer(server.url)
        hold(peer, server, 1)
        fresh = usage_of(server)
        held = hold(peer, server, count)
        print(f"  {count} streams, each notified: {fresh.mib} -> {held.mib} MiB, {held.threads} threads", flush=True)
        # Memory is judged on a second round, which must fit in what the allocator kept from the first.
        before = fresh._replace(mib=usage_of(server).mib)
        hold(peer, server, count)
        return returns_to(before, server, "server")
