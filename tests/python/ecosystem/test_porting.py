"""A server written for the official SDK sends the same on Ferrule, after a change to its import line."""

import contextlib
import sys
from pathlib import Path

import pytest
from support.wire import LEGACY, MODERN, StdioPeer

ORIGINAL = Path(__file__).with_name("ported_server.py")

CALLS = [
    ("add", {"a": 1}),
    ("add", {"a": "1", "b": 2.0, "extra": 0}),
    ("halve", {"x": 4}),
    ("shout", {"text": "é\n", "times": 2}),
    ("words", {"text": "a b"}),
    ("words", {"text": ""}),
    ("forecast", {"days": 2}),
    ("extend", {"stay": {"arrive": "2027-01-02", "nights": 1}}),
    ("tally", {"counts": '{"a": 1, "b": 2}'}),
    ("maybe", {"found": True}),
    ("maybe", {"found": False}),
    ("untyped", {"n": 1}),
    *((name, {}) for name in ("weather", "place", "nothing", "prose", "picture", "whole", "busy")),
]
REQUESTS = [
    *(("tools/call", {"name": name, "arguments": arguments}) for name, arguments in CALLS),
    *((f"{kind}/list", {}) for kind in ("tools", "resources", "resources/templates", "prompts")),
    *(("resources/read", {"uri": f"app://{path}"}) for path in ("motto", "logo", "users/7")),
    ("prompts/get", {"name": "review", "arguments": {"code": "pass"}}),
    ("prompts/get", {"name": "debug", "arguments": {"error": "Oops"}}),
    (
        "completion/complete",
        {"ref": {"type": "ref/prompt", "name": "review"}, "argument": {"name": "code", "value": "x"}},
    ),
]


def meaning(value, definitions=None):
    """Leaves out what means the same whether it is written or not, and inlines references as Ferrule does."""
    if isinstance(value, list):
        return [meaning(item, definitions) for item in value]
    if not isinstance(value, dict):
        return value
    definitions = value.get("$defs", definitions)
    if "$ref" in value:
        return meaning(definitions[value["$ref"].rpartition("/")[2]], definitions)
    kept = {key: item for key, item in value.items() if key != "$defs" and (key, item) != ("isError", False)}
    return {key: meaning(item, definitions) for key, item in kept.items()}


@pytest.fixture
def both(script):
    source = ORIGINAL.read_text(encoding="utf-8")
    ported = script(source.replace("from mcp.server.mcpserver import", "from ferrule import"))
    with contextlib.ExitStack() as stack:
        yield lambda version: [
            stack.enter_context(StdioPeer(command, version, {"elicitation": {}}).open())
            for command in ([sys.executable, str(ORIGINAL)], ported)
        ]


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_both_send_the_same_results(both, version):
    peers = both(version)
    theirs, ours = ([meaning(peer.request(*request)["result"]) for request in REQUESTS] for peer in peers)
    for request, expected, actual in zip(REQUESTS, theirs, ours, strict=True):
        assert actual == expected, request
    for peer in peers:
        assert peer.call("shout", text="")["result"]["isError"]
    if version == LEGACY:
        answer = {"action": "accept", "content": {"go": True}}
        theirs, ours = (meaning(peer.call_answering(answer, "ask")["result"]) for peer in peers)
        assert ours == theirs
