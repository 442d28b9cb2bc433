"""The gateway, driven by raw clients of both eras so that each message can be seen."""

import asyncio
import json
import os
import signal

import pytest
from ferrule import Client, Host, Server
from hosting import (
    FERRULE,
    LEGACY_ONLY,
    MODERN_ONLY,
    config,
    ferrule,
    fixture,
    is_running,
    npm_server,
    tools_only,
    write_config,
)
from support import eventually
from support.mock import HttpMock, StdioMock
from support.servers import HttpServer, fixture_server
from support.wire import ACKNOWLEDGED, LEGACY, MODERN, PREFIX, HttpPeer, StdioPeer, refusal_of, text_of

ADA = {"action": "accept", "content": {"name": "Ada"}}
ERAS = pytest.mark.parametrize(
    ("version", "upstream"), [(LEGACY, MODERN_ONLY), (MODERN, LEGACY_ONLY)], ids=["legacy-client", "modern-client"]
)


def on_stdio(*arguments, version=MODERN, **peer):
    return StdioPeer([FERRULE, "gateway", *arguments], version, **peer).open()


def on_http(*arguments):
    return HttpServer(lambda port: [FERRULE, "gateway", "--port", port, *arguments])


def names(peer):
    return [tool["name"] for tool in peer.request("tools/list")["result"]["tools"]]


def subscribe(peer, uri):
    if peer.modern:
        peer.start(
            "subscriptions/listen", {"notifications": {"toolsListChanged": True, "resourceSubscriptions": [uri]}}
        )
        peer.expect(ACKNOWLEDGED)
    else:
        assert "result" in peer.request("resources/subscribe", {"uri": uri})


@ERAS
@pytest.mark.parametrize("front", ["stdio", "http"])
@pytest.mark.parametrize("back", ["stdio", "http"])
def test_a_question_crosses_between_the_eras_and_the_tool_runs_once(version, upstream, front, back, request):
    def keep(thing):
        request.addfinalizer(thing.close)
        return thing

    target = ["--", *fixture(**upstream)] if back == "stdio" else [keep(fixture_server("c", **upstream)).url]
    peer = (
        on_stdio(*target, version=version) if front == "stdio" else HttpPeer(keep(on_http(*target)).url, version).open()
    )
    assert text_of(keep(peer).call_answering(ADA, "ask", key="k")) == "Ada"
    assert text_of(peer.call_answering({"action": "decline"}, "ask", key="k")) == "decline"
    assert peer.counter("k") == 2


@ERAS
def test_everything_else_crosses_between_the_eras(version, upstream):
    with on_stdio("--", *fixture(**upstream), version=version) as peer:
        assert peer.request("resources/read", {"uri": "fixture://item/a%20b"})["result"]["contents"][0]["text"] == "a b"
        prompt = peer.request("prompts/get", {"name": "greet", "arguments": {"name": "Ada"}})["result"]
        assert prompt["messages"][0]["content"]["text"] == "Hello, Ada!"
        assert ("resultType" in prompt) == peer.modern
        assert peer.request("resources/read", {"uri": "x://y"})["error"]["code"] == (-32602 if peer.modern else -32002)
        assert peer.call("fail", kind="rpc")["error"]["code"] == 1234
        assert peer.call("fail", kind="tool")["result"]["isError"]

        peer.request(
            "tools/call", {"name": "progress", "arguments": {"steps": 2, "seconds": 0}}, {"progressToken": "p"}
        )
        progress = [peer.expect("notifications/progress")["params"] for _ in range(2)]
        assert [(it["progressToken"], it["progress"]) for it in progress] == [("p", 1), ("p", 2)]

        sleeping = peer.start_call("sleep", key="k", seconds=600)
        eventually(lambda: peer.counter("k"), "the call to begin")
        peer.cancel(sleeping)
        eventually(lambda: peer.counter("k:cancelled"), "the cancellation to arrive")

        subscribe(peer, "fixture://text")
        text_of(peer.define("added", "echo"))
        peer.expect("notifications/tools/list_changed")
        assert "added" in names(peer)
        text_of(peer.call("touch", uri="fixture://text"))
        assert peer.expect("notifications/resources/updated")["params"]["uri"] == "fixture://text"
        text_of(peer.call("undefine", name="added"))
        eventually(lambda: "added" not in names(peer), "the tool to go")
        assert peer.finish() == 0


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_a_tool_that_runs_only_as_a_task_gives_a_plain_result(version):
    with on_stdio("--", *fixture(**MODERN_ONLY), version=version) as peer:
        text_of(peer.define("slow", "ask", options={"task": "required"}))
        eventually(lambda: "slow" in names(peer), "the tool to come")
        assert text_of(peer.call_answering(ADA, "slow", key="k")) == "Ada"


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_the_lists_of_a_server_that_tells_of_no_changes_stay_current(version):
    def prompts():
        return [prompt["name"] for prompt in peer.request("prompts/list")["result"]["prompts"]]

    with tools_only(HttpMock()) as server:
        server.automatic["prompts/list"] = lambda request: request.reply(server.cacheable(prompts=[{"name": "new"}]))
        with on_stdio(server.url, version=version) as peer:
            assert (names(peer), prompts()) == ([], ["new"])
            server.tools = [{"name": "t", "inputSchema": {"type": "object"}}]
            server.automatic["prompts/list"] = lambda request: request.reply(server.cacheable(prompts=[]))
            eventually(lambda: (names(peer), prompts()) == (["t"], []), "the changes to show")
            call = peer.start_call("t")
            server.expect().reply_text("ran")
            assert text_of(peer.wait(call)) == "ran"


def test_a_subscription_that_was_made_while_its_server_was_away_begins_later():
    uri, away = "notes://a", [True]

    def listen(request):
        if not request["params"]["notifications"].get("resourceSubscriptions"):
            request.fail(-32601)
        elif away and away.pop():
            request.respond(502)
        else:
            meta = {"_meta": {PREFIX + "subscriptionId": request["id"]}}
            request.send(
                {"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": uri, **meta}}
            )

    with tools_only(HttpMock()) as server:
        server.automatic["subscriptions/listen"] = listen
        with on_stdio(server.url) as peer:
            subscribe(peer, uri)
            assert peer.expect("notifications/resources/updated")["params"]["uri"] == uri


def test_payloads_pass_byte_for_byte():
    payload = b'{"z":123456789012345678901234567890,"a":1.10,"s":"\\u00e9"}'
    with tools_only(StdioMock()) as server:
        server.tools = [{"name": "t", "inputSchema": {"type": "object"}, "x-vendor": 1}]
        with on_stdio("--", *server.target["command"], version=LEGACY) as peer:
            assert peer.request("tools/list")["result"]["tools"] == server.tools
            params = b'{"name":"t","arguments":%s,"_meta":{"traceparent":"00-1-2-01"}}' % payload
            peer.send(b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":%s}' % params)
            call = server.expect()
            assert payload in call.raw and call["params"]["_meta"]["traceparent"] == "00-1-2-01"
            call.send(call.fill(b'{"jsonrpc":"2.0","id":$ID,"result":{"content":[],"structuredContent":%s}}' % payload))
            assert payload in peer.wait(1).raw


def test_a_parentless_question_is_refused_while_another_caller_has_a_call_pending():
    with on_http("--", *fixture(**LEGACY_ONLY)) as gateway:
        with HttpPeer(gateway.url, LEGACY).open() as alice, HttpPeer(gateway.url, LEGACY).open() as bob:
            bob.start_call("sleep", key="bob", seconds=600)
            eventually(lambda: bob.counter("bob"), "the other call to begin")
            assert refusal_of(alice.call("ask", key="k"))
            assert not [message for peer in (alice, bob) for message in peer.inbox.drain() if "method" in message]
            assert text_of(bob.call_answering(ADA, "ask", key="k")) == "Ada"


def test_with_a_process_for_each_caller_they_share_nothing_and_can_all_be_asked(tmp_path):
    tokens = tmp_path / "tokens.json"
    tokens.write_text(json.dumps({"token-a": "alice", "token-b": "bob"}))
    with on_http("--per-caller", "--tokens", tokens, "--", *fixture(**LEGACY_ONLY)) as gateway:
        alice, bob = (HttpPeer(gateway.url, headers={"authorization": f"Bearer token-{it}"}) for it in "ab")
        with alice, bob:
            bob.start_call("sleep", key="k", seconds=600)
            eventually(lambda: bob.counter("k"), "the other call to begin")
            assert alice.counter("k") == 0
            assert text_of(alice.call_answering(ADA, "ask", key="k")) == "Ada"
        ferrule("list", gateway.url, status=5)


def test_an_anonymous_request_gets_a_process_that_ends_with_it(tmp_path):
    command = ["sh", "-c", f'echo $$ >> {tmp_path}/pids; exec "$@"', "sh", *fixture()]
    with on_http("--per-caller", "--", *command) as gateway, HttpPeer(gateway.url) as peer:
        assert [text_of(peer.call("count", key="k")) for _ in range(2)] == ["1", "1"]
        pids = (tmp_path / "pids").read_text().split()
        eventually(lambda: [is_running(pid) for pid in pids] == [True, False, False], "only the shared one to be left")


def test_callers_processes_are_capped_and_end_when_idle():
    async def main():
        server = Server("gateway")
        async with Host.from_config(config(a=fixture()), per_caller=True, max_callers=1, caller_timeout=0.2) as host:
            await server.mount(host)
            async with Client(server) as alice, Client(server) as bob:
                begun = asyncio.Event()
                busy = alice.call_tool(
                    "a__progress", {"steps": 9999, "seconds": 0.05}, progress_callback=lambda *_: begun.set()
                )
                busy = asyncio.create_task(busy)
                await begun.wait()
                await asyncio.sleep(0.4)
                assert "max_callers" in (await bob.call_tool("a__echo", {"text": "hi"})).content[0].text
                busy.cancel()
                while (result := await bob.call_tool("a__echo", {"text": "hi"})).is_error:
                    await asyncio.sleep(0.05)
                return result

    assert asyncio.run(main()).content[0].text == "hi"


def test_a_legacy_servers_log_messages_reach_the_caller():
    with on_stdio("--", *fixture(**LEGACY_ONLY)) as peer:
        peer.request("tools/call", {"name": "log", "arguments": {"text": "hello"}}, {f"{PREFIX}logLevel": "info"})
        assert peer.expect("notifications/message")["params"]["data"] == "hello"


def test_the_official_everything_server_works_through_the_gateway():
    with on_stdio("--", *npm_server("everything")) as peer:
        assert "Everything" in peer.request("server/discover")["result"]["instructions"]
        answer = {"action": "accept", "content": {"name": "Ada"}}
        assert "Ada" in json.dumps(peer.call_answering(answer, "trigger-elicitation-request")["result"])
        reference = {"type": "ref/prompt", "name": "completable-prompt"}
        completed = peer.request(
            "completion/complete", {"ref": reference, "argument": {"name": "department", "value": "E"}}
        )
        assert completed["result"]["completion"]["values"] == ["Engineering"]


def test_a_callers_token_and_a_servers_stderr_stay_on_their_own_sides(tmp_path):
    with (
        fixture_server("c") as remote,
        on_http("-c", write_config(tmp_path, a=fixture(), b={"url": remote.url})) as gateway,
    ):
        with HttpPeer(gateway.url, headers={"x-mark": "private"}) as peer:
            assert peer.call("b__whoami")["result"]["structuredContent"]["mark"] is None
            refusal = refusal_of(peer.call("a__exit", status=1))
            assert "may have run" in refusal and "fixture is exiting" not in refusal
            eventually(lambda: "fixture is exiting" in gateway.log(), "the cause to be logged")
            assert text_of(peer.call("a__echo", text="back")) == "back"


def test_a_policy_asks_the_callers_user_and_refuses_a_caller_who_has_none(tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"rules": [{"action": "ask", "tool": "count"}, {"action": "deny", "tool": "exit"}]}))
    with on_http("--policy", policy, "--", *fixture()) as gateway:
        with HttpPeer(gateway.url) as peer, HttpPeer(gateway.url, capabilities={}) as robot:
            assert "exit" not in names(peer)
            assert "not run" in refusal_of(robot.call("count", key="k"))
            assert "not run" in refusal_of(peer.call_answering({"action": "decline"}, "count", key="k"))
            assert text_of(peer.call_answering({"action": "accept", "content": {}}, "count", key="k")) == "1"


def test_search_mode_serves_two_tools(tmp_path):
    with on_stdio("--search", "--config", write_config(tmp_path, a=fixture())) as peer:
        assert names(peer) == ["search_tools", "call_tool"]
        found = peer.call("search_tools", query="add")["result"]["structuredContent"]["tools"][0]
        assert text_of(peer.call("call_tool", name=found["name"], arguments={"a": 1, "b": 2})) == "3"
        assert "longer than 2000" in refusal_of(peer.call("search_tools", query="add " * 501))


def test_a_silent_server_does_not_keep_the_gateway_from_serving_the_others(tmp_path):
    path = write_config(tmp_path, good=fixture(), silent=["sleep", "600"])
    with on_stdio("--startup-timeout", "600", "--config", path) as peer:
        assert text_of(peer.call("good__echo", text="hi")) == "hi"
        assert peer.request("resources/read", {"uri": "fixture://text"})["result"]["contents"][0]["text"] == "hello"


def test_sigterm_lets_a_call_finish_and_leaves_no_process(tmp_path):
    command = ["sh", "-c", f'echo $$ > {tmp_path}/pid; exec "$@"', "sh", *fixture()]
    with on_http("--", *command) as gateway, HttpPeer(gateway.url) as peer:
        sleeping = peer.start_call("sleep", key="k", seconds=1.5)
        eventually(lambda: peer.counter("k"), "the call to begin")
        os.kill(gateway.pid, signal.SIGTERM)
        assert text_of(peer.wait(sleeping)) == "k"
        assert gateway.wait() == 0
        assert not is_running((tmp_path / "pid").read_text().strip())


def test_a_server_mounts_a_host_and_another_server_beside_its_own_tools():
    outer, inner = Server("outer"), Server("inner")

    @outer.tool
    def own() -> str:
        return "own"

    @inner.tool
    def double(number: int) -> int:
        return 2 * number

    def answer(_):
        return ADA

    async def main():
        async with Host.from_config(config(a=fixture(**LEGACY_ONLY))) as host, Client(inner) as second:
            await outer.mount(host)
            await outer.mount(second, prefix="math")
            async with Client(outer, elicitation_callback=answer) as client:
                calls = [("own", {}), ("math__double", {"number": 4}), ("a__ask", {"key": "k"})]
                assert [(await client.call_tool(*call)).content[0].text for call in calls] == ["own", "8", "Ada"]
                assert (await client.read_resource("fixture://text")).contents[0].text == "hello"

    asyncio.run(main())
