"""The audit log and the metrics record what happened on the wire."""

import json
import re

import pytest
from support import eventually
from support.client import ACCEPT
from support.wire import LEGACY, MODERN, TASKS, Exchange, text_of


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def test_each_logical_call_leaves_one_audit_line_with_no_values(peers, route, tmp_path):
    path = tmp_path / "audit.jsonl"
    peer = peers.raw(*route, private=True, audit=str(path))
    peer.call("echo", text="private-value" * 100)
    peer.call_answering(ACCEPT, "ask", key="k")
    peer.call_answering(ACCEPT, "ask_replay", key="k")
    peer.call("fail", kind="tool")
    peer.call("add", a="private-value")
    peer.call_answering({"action": "decline"}, "count_confirmed", key="k")
    for _ in range(4):
        peer.call("count_limited", key="k")
    peer.call("nothing")
    cancelled = peer.start_call("sleep", key="sleeping", seconds=100)
    eventually(lambda: peer.counter("sleeping"), "the handler to start")
    peer.cancel(cancelled)
    peer.call("block_timed", seconds=0.4)
    assert peer.server.terminate() == 0

    lines = [record for record in records(path) if record["tool"] != "counter"]
    assert sorted((record["tool"], record["outcome"]) for record in lines) == [
        ("add", "refused"),
        ("ask", "ok"),
        ("ask_replay", "ok"),
        ("block_timed", "timeout"),
        ("count_confirmed", "refused"),
        *[("count_limited", "ok")] * 3,
        ("count_limited", "refused"),
        ("echo", "ok"),
        ("fail", "error"),
        ("nothing", "refused"),
        ("sleep", "cancelled"),
    ]
    assert lines[0]["duration"] >= 0 and lines[0]["arguments_size"] > 1300 and lines[0]["result_size"] > 1300
    assert "private-value" not in path.read_text() and "Ada" not in path.read_text()


def test_a_task_leaves_one_audit_line_when_it_ends(peers, tmp_path):
    path = tmp_path / "audit.jsonl"
    peer = peers.raw("stdio", capabilities=TASKS, private=True, audit=str(path))
    task = {"taskId": peer.call("sleep_task", key="k", seconds=0.2)["result"]["taskId"]}
    eventually(lambda: peer.request("tasks/get", task)["result"]["status"] == "completed", "the task to end")
    assert peer.finish() == 0
    (record,) = records(path)
    assert (record["tool"], record["outcome"]) == ("sleep_task", "ok") and record["duration"] >= 0.19


def test_the_audit_log_names_the_caller_is_appended_to_and_keeps_text_as_text(peers, tmp_path):
    path = tmp_path / "audit.jsonl"
    path.write_text('{"earlier":true}\n')
    options = {"audit": str(path), "audit_arguments": True, "auth": {"tokens": {"marked-token": "ada"}}}
    peer = peers.raw("http", LEGACY, headers={"authorization": "Bearer marked-token"}, private=True, **options)
    forged = '"}\n{"tool":"forged"}\u2028'
    peer.call("echo", text=forged)
    peer.call(forged)
    assert peer.server.terminate() == 0
    earlier, echoed, unknown = records(path)
    assert earlier == {"earlier": True}
    assert (echoed["caller"], echoed["arguments"], unknown["tool"]) == ("ada", {"text": forged}, forged)
    assert "marked-token" not in path.read_text()


def test_a_server_that_cannot_write_its_audit_log_does_not_start(peers, tmp_path):
    with pytest.raises(AssertionError, match="exited with 1:(.|\n)*no-such-folder"):
        peers.server(private=True, audit=str(tmp_path / "no-such-folder/audit.jsonl"))


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_metrics_count_calls_by_tool_in_code_and_for_prometheus(peers, version):
    peer = peers.raw("http", version, private=True, metrics_path="/metrics")
    odd = 'a"b\\'
    text_of(peer.define(odd, "echo"))
    peer.post(peer.message("tools/call", {"name": odd, "arguments": {"text": "x"}}), {"mcp-name": odd}).reply()
    for n in range(3):
        peer.call("add", a=n, b=n)
        peer.call(f"made-up-{n}")
    peer.call("fail", kind="tool")
    peer.call_answering(ACCEPT, "ask", key="k")

    tools = peer.call("metrics")["result"]["structuredContent"]["tools"]
    assert [(tools[name]["calls"], tools[name]["errors"]) for name in ("add", "fail", "ask")] == [
        (3, 0),
        (1, 1),
        (1, 0),
    ]

    page = Exchange(peer.url.replace("/mcp", "/metrics"), "GET")
    assert page.header("content-type").startswith("text/plain")
    text = page.text()
    label = r'\w+="(?:[^"\\\n]|\\[\\"n])*"'
    for line in text.splitlines():
        assert re.fullmatch(rf"# .*|\w+(\{{{label}(,{label})*\}})? [-+.\de]+", line), line
    assert re.search(r'^\w+_count\{tool="add"\} 3$', text, re.MULTILINE)
    assert re.search(r'^\w+_bucket\{tool="add",le="\+Inf"\} 3$', text, re.MULTILINE)
    assert r'tool="a\"b\\"' in text
    # A caller must not be able to make the table grow by inventing names.
    assert "made-up" not in text and not any("made-up" in name for name in tools)


def test_metrics_are_not_served_unless_asked_for(peers):
    assert Exchange(peers.server().url.replace("/mcp", "/metrics"), "GET").status == 404
