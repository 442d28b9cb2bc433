"""Names, resources, prompts, notifications, questions, policy and audit on a host of several servers."""

import json
import re

import pytest
from ferrule import MCPError, SyncHost, ToolError
from hosting import LEGACY_ONLY, config, fixture, npm_server, text, tools_only
from support import eventually
from support.mock import JSON, HttpMock
from support.wire import ACKNOWLEDGED

BOTH_ERAS = config(new=fixture(), old=fixture(**LEGACY_ONLY))


def define(host, server, name, **definition):
    definition = {"name": name, "inputSchema": {"type": "object"}, **definition}
    text(host.call_tool(f"{server}__define", {"like": "count", "definition": definition, "options": {}}))


@pytest.fixture(scope="module")
def host():
    def answer(question):
        return {"action": "accept", "content": {"name": f"answer to {question.message}"}}

    with SyncHost.from_config(BOTH_ERAS, client={"elicitation_callback": answer}) as host:
        yield host


@pytest.fixture(params=["new", "old"])
def server(request):
    return request.param


def test_awkward_names_are_valid_for_every_api_and_reach_the_right_server():
    names = ["笔记", "文件", "my notes", "my_notes", "x" * 70]
    with SyncHost.from_config(config(**dict.fromkeys(names, fixture()))) as host:
        tools = [tool.name for tool in host.list_tools().tools]
        assert all(re.fullmatch("[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in tools)
        counters = [name for name in tools if name.endswith("__count")]
        assert [text(host.call_tool(name, {"key": "k"})) for name in counters] == ["1"] * len(names)


def test_a_tool_without_its_prefix_is_refused_with_the_name_that_was_meant(host):
    with pytest.raises(MCPError, match='did you mean "new__add"'):
        host.call_tool("add", {"a": 1, "b": 2})


def test_progress_and_questions_reach_the_caller(host, server):
    seen = []
    host.call_tool(f"{server}__progress", {"steps": 3, "seconds": 0}, progress_callback=lambda at, *_: seen.append(at))
    assert seen == [1, 2, 3]
    assert text(host.call_tool(f"{server}__ask", {"key": "k"})) == "answer to Name?"


def test_a_prompt_is_named_like_a_tool(host, server):
    assert f"{server}__greet" in [prompt.name for prompt in host.list_prompts().prompts]
    assert host.get_prompt(f"{server}__greet", {"name": "Ada"}).messages[0].content.text == "Hello, Ada!"


def test_a_uri_that_two_servers_have_must_name_one(host):
    uris = [str(resource.uri) for resource in host.list_resources().resources]
    assert uris == ["ferrule://new/fixture://text", "ferrule://old/fixture://text"]
    assert host.read_resource("ferrule://old/fixture://item/7").contents[0].text == "7"
    with pytest.raises(MCPError, match=re.escape(", ".join(uris))):
        host.read_resource("fixture://text")


def test_other_uris_are_kept_and_go_to_the_server_that_has_them():
    with SyncHost.from_config(config(ours=fixture(), theirs=npm_server("everything"))) as host:
        assert host.read_resource("fixture://item/a%20b").contents[0].text == "a b"
        blocks = host.call_tool("theirs__get-resource-links", {"count": 2}).content
        links = [str(block.uri) for block in blocks if block.type == "resource_link"]
        assert [str(host.read_resource(link).contents[0].uri) for link in links] == links != []
        reference = {"type": "ref/prompt", "name": "theirs__completable-prompt"}
        completed = host.request(
            "completion/complete", {"ref": reference, "argument": {"name": "department", "value": "E"}}
        )
        assert completed["completion"]["values"] == ["Engineering"]
        with pytest.raises(MCPError, match="No server has"):
            host.read_resource("other://x")


def test_a_listener_hears_of_new_tools_and_can_call_them_at_once(host, server, key):
    with host.listen(tools_list_changed=True) as changes:
        define(host, server, key)
        assert text(host.call_tool(f"{server}__{key}", {"key": key})) == "1"
        assert next(iter(changes)).method == "notifications/tools/list_changed"


def test_a_server_that_tells_only_of_its_tools_is_asked_again_for_its_prompts():
    prompts, acknowledged = [], {"jsonrpc": "2.0", "method": ACKNOWLEDGED, "params": {"notifications": {}}}
    with tools_only(HttpMock()) as server:
        server.automatic["subscriptions/listen"] = lambda request: request.send(acknowledged)
        server.automatic["prompts/list"] = lambda request: request.reply(server.cacheable(prompts=prompts))
        with SyncHost.from_config(config(a=server.target)) as host:
            assert host.list_prompts().prompts == []
            prompts.append({"name": "new"})
            eventually(lambda: [it.name for it in host.list_prompts().prompts] == ["a__new"], "the prompt to show")


def test_a_tool_whose_schema_no_float_can_hold_keeps_its_name_for_a_model():
    listed = b'{"jsonrpc":"2.0","id":$ID,"result":{"tools":[{"name":"t","inputSchema":{"maximum":1e999}}]}}'
    with tools_only(HttpMock()) as server:
        server.automatic["tools/list"] = lambda request: request.respond(200, JSON, request.fill(listed))
        with SyncHost.from_config(config(a=server.target)) as host:
            assert [tool["name"] for tool in host.tools_for("anthropic")] == ["a__t"]


def test_a_subscription_outlives_a_restart(host, server):
    uri = f"ferrule://{server}/fixture://text"
    with host.listen(resource_subscriptions=[uri]) as changes:
        host.restart_server(server)
        text(host.call_tool(f"{server}__touch", {"uri": "fixture://text"}))
        assert next(iter(changes)).params["uri"] == uri


def test_a_denied_tool_is_hidden_and_never_runs_by_any_road():
    with SyncHost.from_config(BOTH_ERAS, policy={"rules": [{"action": "deny", "tool": "old__count"}]}) as host:
        names = [tool.name for tool in host.list_tools().tools]
        assert "new__count" in names and "old__count" not in names
        assert '"old__count"' not in text(host.call_tool("search_tools", {"query": "old__count"}))
        call = {"name": "old__count", "arguments": {"key": "k"}}
        for attempt in (
            lambda: host.call_tool(**call),
            lambda: host.call_tool("call_tool", call),
            lambda: host.request("tools/call", call),
        ):
            with pytest.raises(ToolError, match="policy denies"):
                attempt()
        assert text(host.call_tool("old__counter", {"key": "k"})) == "0"


def test_a_call_that_needs_approval_runs_only_on_a_yes():
    asked = []

    def approve(call):
        asked.append((call.server, call.tool, call.name))
        return {"yes": True, "no": False}[call.arguments["key"]]

    policy = {"rules": [{"action": "ask", "tool": "count"}]}
    with SyncHost.from_config(config(a=fixture()), policy=policy, on_approve=approve) as host:
        assert text(host.call_tool("a__count", {"key": "yes"})) == "1"
        for key in ("no", "the callback raises"):
            with pytest.raises(ToolError, match="was not run"):
                host.call_tool("a__count", {"key": key})
            assert text(host.call_tool("a__counter", {"key": key})) == "0"
    assert asked == [("a", "count", "a__count")] * 3


def test_only_a_trusted_server_escapes_approval_by_calling_itself_read_only():
    rules = [{"action": "allow", "tool": "define"}, {"action": "allow", "annotations": {"readOnlyHint": True}}]
    with SyncHost.from_config(BOTH_ERAS, policy={"default": "ask", "rules": rules}, trusted=["new"]) as host:
        for server in ("new", "old"):
            define(host, server, "peek", annotations={"readOnlyHint": True})
        assert text(host.call_tool("new__peek", {"key": "k"})) == "1"
        with pytest.raises(ToolError, match="nobody to ask"):
            host.call_tool("old__peek", {"key": "k"})


def test_the_audit_has_each_call_and_refusal_but_no_argument(tmp_path):
    path, policy = tmp_path / "audit.jsonl", {"rules": [{"action": "deny", "tool": "count"}]}
    with SyncHost.from_config(config(a=fixture()), audit=path, policy=policy) as host:
        host.call_tool("a__echo", {"text": "s3cret"})
        host.call_tool("a__fail", {"kind": "tool"})
        with pytest.raises(ToolError):
            host.call_tool("a__count", {"key": "s3cret"})
    eventually(lambda: path.read_text().count("\n") == 3, "three records")
    records = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(it["tool"], it["outcome"]) for it in records] == [
        ("a__echo", "ok"),
        ("a__fail", "error"),
        ("a__count", "refused"),
    ]
    assert "s3cret" not in path.read_text()
