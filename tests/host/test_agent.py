"""The example agent, run with the real `anthropic` and `openai` packages against a scripted model on loopback."""

import http.server
import json
import os
import subprocess

import pytest
from support import PYTHON, ROOT
from support.wire import in_background

TURNS = [
    [("review__check", {"path": "app.py"}), ("todo__add", {"title": "Remove eval"})],
    [("todo__finish", {"id": 1})],
    [("todo__delete", {"id": 1})],
    [],
]


def anthropic_reply(calls):
    blocks = [{"type": "tool_use", "id": id, "name": name, "input": input} for id, name, input in calls]
    usage = {"input_tokens": 1, "output_tokens": 1}
    content = blocks or [{"type": "text", "text": "All done."}]
    return {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": content, "usage": usage}


def openai_reply(calls):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(input)}}
        for id, name, input in calls
    ]
    message = {"role": "assistant", **({"tool_calls": calls} if calls else {"content": "All done."})}
    choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop", "message": message}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def results_in(messages):
    blocks = [block for message in messages if isinstance(message.get("content"), list) for block in message["content"]]
    found = {block["tool_use_id"]: block["content"][0]["text"] for block in blocks if block["type"] == "tool_result"}
    return found | {message["tool_call_id"]: message["content"] for message in messages if message["role"] == "tool"}


@pytest.mark.parametrize(("vendor", "reply"), [("anthropic", anthropic_reply), ("openai", openai_reply)])
def test_the_agent_runs_to_its_end(vendor, reply, tmp_path):
    requests = []

    class Model(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            turn = len(requests)
            requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            body = json.dumps(reply([(f"id_{call[0]}", *call) for call in TURNS[turn]])).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    (tmp_path / "app.py").write_text("eval(input())\n")
    with http.server.HTTPServer(("127.0.0.1", 0), Model) as model:
        in_background(model.serve_forever)
        # Nothing of this machine's own keys or proxies reaches the agent.
        env = {
            "PATH": os.environ["PATH"],
            f"{vendor.upper()}_BASE_URL": f"http://127.0.0.1:{model.server_port}",
            f"{vendor.upper()}_API_KEY": "none",
        }
        command = [PYTHON, ROOT / "examples/agent/agent.py", vendor, "scripted", "Review app.py"]
        done = subprocess.run(command, cwd=tmp_path, env=env, input="n\ny\n", capture_output=True, text=True)
        model.shutdown()

    assert (done.returncode, done.stdout) == (0, "All done.\n"), done.stderr
    assert "weather__forecast" in json.dumps(requests[0]["tools"])
    results = results_in(requests[-1]["messages"])
    assert "eval runs text as code" in results["id_review__check"]
    assert "Remove eval" in results["id_todo__add"]
    assert "not approved" in results["id_todo__finish"]
    assert results["id_todo__delete"] == 'Deleted "Remove eval".'
