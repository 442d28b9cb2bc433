"""Our clients use servers built on the official SDKs, and find out by themselves what each one speaks."""

import functools

import pytest
from support import PYTHON, TESTS
from support.servers import HttpServer
from support.wire import LEGACY, MODERN

OFFICIAL = TESTS / "interop/official"
COMMANDS = {
    "python": [str(PYTHON), str(OFFICIAL / "server.py")],
    "typescript-2": ["node", str(OFFICIAL / "server.mjs"), "2"],
    "typescript-1": ["node", str(OFFICIAL / "server.mjs"), "1"],
}
CASES = [
    (sdk, transport, protocol, version)
    for sdk in ("python", "typescript-2")
    for transport in ("stdio", "http")
    for protocol, version in (("auto", MODERN), ("legacy", LEGACY))
] + [("typescript-1", transport, "auto", LEGACY) for transport in ("stdio", "http", "sse")]


@pytest.fixture(scope="module")
def url_of():
    started = []

    @functools.cache
    def url_of(sdk):
        started.append(HttpServer(lambda port: [*COMMANDS[sdk], port]))
        return started[-1].url

    yield url_of
    for server in started:
        server.close()


@pytest.mark.parametrize("sdk, transport, protocol, version", CASES)
def test_our_client_uses_an_official_server(peers, url_of, sdk, transport, protocol, version):
    if transport == "stdio":
        target = {"command": [*COMMANDS[sdk], "stdio"]}
    else:
        target = {"url": url_of(sdk).replace("/mcp", "/sse" if transport == "sse" else "/mcp")}
    # On a loaded machine these servers can take longer to start than the default wait for the probe.
    client = peers.client(target, protocol=protocol, probe_timeout=60).connect()

    assert client.info["server_info"]["name"] == "official"
    assert client.info["protocol_version"] in ({version, "2024-11-05"} if transport == "sse" else {version})
    assert {tool["name"] for tool in client.run("list", kind="tools")["tools"]} == {"add", "fail", "progress"}
    assert client.call("add", a=1, b=2)["structuredContent"] == {"result": 3}
    assert client.call("fail")["isError"] is True
    call = client.start_call("progress", progress=True)
    client.result(call)
    assert [event["progress"] for event in client.events(call)] == [1, 2, 3]
    assert client.request("resources/read", uri="official://text")["contents"][0]["text"] == "hello"
    assert client.request("prompts/get", name="greet")["messages"][0]["content"]["text"] == "Hello!"
    assert client.finish() == 0
