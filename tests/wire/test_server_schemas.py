"""The schemas that our servers publish, and how they check values against them."""

import json
import select
import socket

import pytest
from support.wire import LEGACY, MODERN, refusal_of, text_of

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def holding(schema, **more):
    return {"type": "object", "properties": {"value": schema}, **more}


# A schema, a value that passes, and a value that fails.
CHECKED = {
    "boolean subschemas": (holding({"properties": {"a": True, "b": False}}), {"a": 1}, {"b": 1}),
    "the default dialect": (holding({"prefixItems": [{"type": "integer"}]}), [1, "x"], [[]]),
    "draft 7": (holding({"items": [{"type": "integer"}]}, **{"$schema": DRAFT_7}), [1, "x"], [[]]),
    "a local reference": (holding({"$ref": "#/$defs/n"}, **{"$defs": {"n": {"minimum": 2}}}), 2, 1),
    "a recursive reference": (holding({"type": "array", "items": {"$ref": "#/properties/value"}}), [[[]]], [[1]]),
    "a union with null": (holding({"type": ["string", "null"]}), None, 1),
    "a pattern": (holding({"pattern": "^[a-z]+$"}), "abc", "abc\n"),
    "length in characters": (holding({"maxLength": 1}), "😀", "ab"),
}


def listed(peer):
    return {tool["name"]: tool for tool in peer.request("tools/list")["result"]["tools"]}


@pytest.mark.parametrize("case", CHECKED)
def test_a_hand_written_schema_is_published_unchanged_and_enforced(peers, key, case):
    schema, good, bad = CHECKED[case]
    peer = peers.raw()
    text_of(peer.define(key, "mirror", schema))
    assert json.dumps(listed(peer)[key]["inputSchema"]) == json.dumps(schema)
    assert peer.call(key, value=good)["result"]["structuredContent"] == {"value": good}
    assert "value" in refusal_of(peer.call(key, value=bad))


def test_generated_schemas_have_the_plain_form_that_hosts_accept(peers):
    for tool in listed(peers.raw("stdio", strict_arguments=True)).values():
        schema = tool["inputSchema"]
        assert schema["type"] == "object" and "properties" in schema, tool
        assert not any(word in json.dumps(schema) for word in ("$ref", "$schema", "$defs")), tool


@pytest.mark.parametrize(
    "schema",
    [holding({"pattern": "("}), holding({"type": 5}), holding({}, **{"$schema": "urn:no-such-dialect"})],
    ids=["bad pattern", "bad type", "unknown dialect"],
)
def test_a_schema_that_cannot_be_used_fails_only_its_own_tool(peers, key, schema):
    peer = peers.raw()
    defined = peer.define(key, "count", schema)
    assert key in refusal_of(defined if defined["result"].get("isError") else peer.call(key, key=key, value="x"))
    assert peer.counter(key) == 0
    assert "add" in listed(peer)
    peer.call("undefine", name=key)


def test_a_reference_to_a_url_is_never_fetched(peers, key):
    peer = peers.raw()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        peer.define(key, "mirror", holding({"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema"}))
        assert refusal_of(peer.call(key, value=1))
        assert select.select([listener], [], [], 0)[0] == []
    peer.call("undefine", name=key)


def test_a_declared_output_schema_is_enforced_except_on_errors(peers, key):
    peer = peers.raw()
    output = holding({"type": "integer"}, required=["value"])
    peer.define(key, "mirror", outputSchema=output)
    assert peer.call(key, value=1)["result"]["structuredContent"] == {"value": 1}
    assert "value" in refusal_of(peer.call(key, value="one"))
    peer.define(f"{key}-fail", "fail", outputSchema=output)
    assert refusal_of(peer.call(f"{key}-fail", kind="tool")) == "refused"


def test_an_output_schema_that_is_no_object_is_wrapped_for_legacy_clients_only(peers, key):
    modern, legacy = peers.raw("http", MODERN), peers.raw("http", LEGACY)
    text_of(modern.define(key, "echo", outputSchema={"type": "string"}))
    assert listed(modern)[key]["outputSchema"] == {"type": "string"}
    assert modern.call(key, text="a")["result"]["structuredContent"] == "a"
    assert listed(legacy)[key]["outputSchema"]["properties"] == {"result": {"type": "string"}}
    assert legacy.call(key, text="a")["result"]["structuredContent"] == {"result": "a"}


def test_names_and_forms_that_hosts_refuse_draw_a_warning(peers):
    unportable = {
        "with.a.dot": holding({}),
        "union_at_the_root": holding({}, anyOf=[{"required": ["value"]}]),
        "array_without_items": holding({"type": "array"}),
    }
    peer = peers.raw("stdio", private=True)
    for name, schema in {**unportable, "harmless": holding({"type": "string"})}.items():
        text_of(peer.define(name, "echo", schema))
    assert peer.finish() == 0
    assert [name for name in [*unportable, "harmless"] if name in peer.server.log()] == list(unportable)


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_pages_cover_a_list_once_and_the_last_has_no_cursor(peers, version):
    peer = peers.raw("http", version, page_size=4)
    pages = [peer.request("tools/list")["result"]]
    while "nextCursor" in pages[-1]:
        pages.append(peer.request("tools/list", {"cursor": pages[-1]["nextCursor"]})["result"])
    assert all(1 <= len(page["tools"]) <= 4 for page in pages)
    names = [tool["name"] for page in pages for tool in page["tools"]]
    assert names == list(listed(peers.raw("stdio", strict_arguments=True)))
    client = peers.client({"url": peer.url}, protocol=version).connect()
    assert [tool["name"] for tool in client.run("list", kind="tools")["tools"]] == names
