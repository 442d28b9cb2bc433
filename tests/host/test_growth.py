"""With ten times the servers, a gateway's processor time, memory and descriptors grow in proportion.

As in tests/wire/test_growth.py, processor time hardly depends on what else the machine is doing, and the bound only
tells proportion from growth by the square.
"""

import psutil
from hosting import FERRULE, fixture, write_config
from support import eventually
from support.wire import MODERN, StdioPeer, text_of

USUAL = 10


def cost_of(folder, count):
    """Starts `count` servers, calls each, reads a resource of each, and has each change its tools."""
    servers = [f"s{number}" for number in range(count)]
    path = write_config(folder, **dict.fromkeys(servers, fixture()))
    with StdioPeer([FERRULE, "gateway", "--startup-timeout", "120", "--config", path], MODERN).open() as peer:

        def all_have(tool):
            listed = {it["name"] for it in peer.request("tools/list")["result"]["tools"]}
            return all(f"{server}__{tool}" in listed for server in servers)

        eventually(lambda: all_have("add"), "every server to be up")
        added = {"like": "echo", "definition": {"name": "added", "inputSchema": {"type": "object"}}, "options": {}}
        for server in servers:
            assert text_of(peer.call(f"{server}__add", a=count, b=1)) == str(count + 1)
            read = peer.request("resources/read", {"uri": f"ferrule://{server}/fixture://item/{server}"})
            assert read["result"]["contents"][0]["text"] == server
            text_of(peer.call(f"{server}__define", **added))
        eventually(lambda: all_have("added"), "every change to show")
        (gateway,) = (it for it in psutil.Process().children() if str(path) in it.cmdline())
        return sum(gateway.cpu_times()[:2]), gateway.memory_info().rss, gateway.num_fds()


def test_cost_grows_in_proportion_to_the_servers(tmp_path):
    costs = [cost_of(tmp_path, count) for count in (USUAL, 10 * USUAL)]
    print("processor seconds, bytes and descriptors:", costs)
    (usual_time, usual_memory, usual_descriptors), (time, memory, descriptors) = costs
    assert time < 20 * usual_time + 0.5
    assert memory < 10 * usual_memory
    assert descriptors <= 10 * usual_descriptors
