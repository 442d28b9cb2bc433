"""Our clients use every feature of the reference server, `@modelcontextprotocol/server-everything`.

It is run over stdio only, since its HTTP modes listen on every interface.
"""

import base64
import gzip
import json

import pytest
from support import TESTS, eventually
from support.client import ACCEPT, Client

PROGRAM = TESTS / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
SAMPLE = {"role": "assistant", "model": "scripted", "content": {"type": "text", "text": "a scripted reply"}}
DOCUMENT = "demo://resource/static/document/features.md"
# The server offers two of its tools only to a client that says this. Such a client may still answer at once.
CLIENT_TASKS = {"tasks": {"requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}}}

# Tool, arguments, and something that its result must contain.
CALLS = [
    ("echo", {"message": "héllo"}, "héllo"),
    ("get-sum", {"a": 2, "b": 3.5}, "5.5"),
    ("get-env", {}, "given-by-the-client"),
    ("get-annotated-message", {"messageType": "error", "includeImage": True}, '"audience"'),
    ("get-resource-links", {"count": 2}, '"resource_link"'),
    ("get-resource-reference", {"resourceType": "Blob", "resourceId": 2}, '"blob"'),
    ("get-structured-content", {"location": "Chicago"}, '"structuredContent"'),
    ("get-tiny-image", {}, "image/png"),
    ("get-roots-list", {}, "file:///project"),
    ("trigger-elicitation-request", {}, "Ada"),
    ("trigger-elicitation-request-async", {}, "Ada"),
    ("trigger-url-elicitation", {"url": "http://127.0.0.1/consent"}, "completed the URL elicitation"),
    ("trigger-sampling-request", {"prompt": "Hi"}, "a scripted reply"),
    ("trigger-sampling-request-async", {"prompt": "Hi"}, "a scripted reply"),
]
TESTED_APART = {
    "gzip-file-as-resource",
    "simulate-research-query",
    "toggle-simulated-logging",
    "toggle-subscriber-updates",
    "trigger-long-running-operation",
}


@pytest.fixture(scope="module")
def client(language):
    target = {"command": ["node", str(PROGRAM), "stdio"], "env": {"MARK": "given-by-the-client"}}
    options = {"roots": [{"uri": "file:///project", "name": "project"}], "capabilities": CLIENT_TASKS}
    with Client(language, target, options, {"elicit": ACCEPT, "sample": SAMPLE}) as client:
        client.connect()
        # The tools that depend on the client's capabilities are added after the handshake.
        eventually(lambda: "get-roots-list" in names(client, "tools"), "the last tools")
        yield client


def names(client, kind):
    return {entry["name"] for entry in client.run("list", kind=kind)[kind]}


def test_no_tool_is_left_out_of_this_file(client):
    assert names(client, "tools") == {name for name, _, _ in CALLS} | TESTED_APART


@pytest.mark.parametrize("tool, arguments, mark", CALLS, ids=[name for name, _, _ in CALLS])
def test_a_tool_gives_its_result(client, tool, arguments, mark):
    result = client.call(tool, **arguments)
    assert not result.get("isError")
    assert mark in json.dumps(result, ensure_ascii=False)


def test_a_demand_for_url_elicitation_reaches_the_caller(client):
    arguments = {"url": "http://127.0.0.1/consent", "errorPath": True}
    error = client.error(client.start_call("trigger-url-elicitation", arguments))
    assert error["code"] == -32042
    assert error["data"]["elicitations"][0]["mode"] == "url"


def test_progress_is_reported(client):
    call = client.start_call("trigger-long-running-operation", {"duration": 0.1, "steps": 4}, progress=True)
    client.result(call)
    assert [(event["progress"], event["total"]) for event in client.events(call)] == [(n, 4) for n in (1, 2, 3, 4)]


def test_a_tool_that_must_be_a_task_is_awaited_by_an_ordinary_call(client):
    assert "ferrules" in client.text("simulate-research-query", topic="ferrules")


def test_a_resource_made_by_a_tool_is_announced_and_can_be_read(client):
    listener = client.start("listen", {"filter": {"resourcesListChanged": True}})
    client.event(listener)
    link = client.call("gzip-file-as-resource", name="a.gz", data="data:text/plain,hello")["content"][0]
    client.event(listener, "notifications/resources/list_changed")
    blob = client.request("resources/read", uri=link["uri"])["contents"][0]["blob"]
    assert gzip.decompress(base64.b64decode(blob)) == b"hello"


def test_resources_and_templates_are_read(client):
    assert DOCUMENT in [resource["uri"] for resource in client.run("list", kind="resources")["resources"]]
    assert "Features" in client.request("resources/read", uri=DOCUMENT)["contents"][0]["text"]
    assert len(client.run("list", kind="templates")["resourceTemplates"]) == 2
    assert "7" in client.request("resources/read", uri="demo://resource/dynamic/text/7")["contents"][0]["text"]
    assert client.request("resources/read", uri="demo://resource/dynamic/blob/7")["contents"][0]["blob"]


def test_a_subscription_gets_updates(client):
    listener = client.start("listen", {"filter": {"resourceSubscriptions": [DOCUMENT]}})
    client.event(listener)
    client.text("toggle-subscriber-updates")
    assert client.event(listener, "notifications/resources/updated")["params"]["uri"] == DOCUMENT
    client.text("toggle-subscriber-updates")


def test_log_messages_arrive(client):
    client.run("set_log_level", level="debug")
    client.inbox.drain()
    client.text("toggle-simulated-logging")
    assert "message" in client.event(method="notifications/message")["params"]["data"]
    client.text("toggle-simulated-logging")


def test_every_prompt_is_rendered(client):
    prompts = {
        "simple-prompt": ({}, "simple"),
        "args-prompt": ({"city": "Oslo"}, "Oslo"),
        "completable-prompt": ({"department": "Sales", "name": "Eve"}, "Eve"),
        "resource-prompt": ({"resourceType": "Text", "resourceId": "3"}, "demo://resource/dynamic/text/3"),
    }
    assert names(client, "prompts") == set(prompts)
    for name, (arguments, mark) in prompts.items():
        assert mark in json.dumps(client.request("prompts/get", name=name, arguments=arguments)["messages"])


def test_arguments_are_completed_in_context(client):
    result = client.request(
        "completion/complete",
        ref={"type": "ref/prompt", "name": "completable-prompt"},
        argument={"name": "name", "value": "E"},
        context={"arguments": {"department": "Sales"}},
    )
    assert result["completion"]["values"] == ["Eve"]
