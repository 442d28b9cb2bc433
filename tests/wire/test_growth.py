"""At ten times the size, a server's processor time and memory grow in proportion.

Processor time, unlike the clock, hardly depends on what else the machine is doing. Growth by the square would be a
factor of 100, so the bound of 30 and a fixed allowance tell the two apart without measuring speed.
"""

import psutil
import pytest
from support.wire import ACKNOWLEDGED, text_of


def long_text(peer, size):
    assert len(text_of(peer.call("echo", text="é\n" * size))) == 2 * size


def many_members(peer, size):
    value = {str(n): [n] for n in range(size)}
    assert peer.call("mirror", value=value)["result"]["structuredContent"] == {"value": value}


def many_tools(peer, size):
    names = {f"t{size}_{n}" for n in range(size)}
    for name in names:
        text_of(peer.define(name, "echo"))
    assert names <= {tool["name"] for tool in peer.request("tools/list")["result"]["tools"]}


def many_listeners(peer, size):
    uri = f"fixture://item/{size}"
    ids = [peer.start("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri]}}) for _ in range(size)]
    for _ in ids:
        peer.expect(ACKNOWLEDGED)
    peer.start_call("touch", uri=uri)
    for id in ids:
        peer.expect("notifications/resources/updated")
        peer.cancel(id)


def many_calls_in_flight(peer, size):
    for id in [peer.start_call("sleep", key="held", seconds=100) for _ in range(size)]:
        peer.cancel(id)
    text_of(peer.call("add", a=1, b=2))


LOADS = [
    (long_text, 30_000),
    (many_members, 5000),
    (many_tools, 200),
    (many_listeners, 400),
    (many_calls_in_flight, 400),
]


@pytest.mark.parametrize("load, size", LOADS, ids=[load.__name__ for load, _ in LOADS])
def test_cost_grows_in_proportion(peers, load, size):
    peer = peers.raw("stdio", private=True, max_calls=10_000, max_subscriptions=10_000)
    process = psutil.Process(peer.server.pid)

    def cost_of(size):
        time, memory = sum(process.cpu_times()[:2]), process.memory_info().rss
        load(peer, size)
        return sum(process.cpu_times()[:2]) - time, max(0, process.memory_info().rss - memory)

    load(peer, 1)
    (usual_time, usual_memory), (time, memory) = cost_of(size), cost_of(10 * size)
    assert time < 30 * usual_time + 0.5
    assert memory < 30 * usual_memory + (48 << 20)
