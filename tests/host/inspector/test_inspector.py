"""The official Inspector lists and calls each example server, and the gateway."""

import http.server
import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from support import PYTHON, ROOT
from support.wire import in_background

NODE = ROOT / "build/modern-node/node"
INSPECTOR = Path(__file__).with_name("node_modules") / ".bin/mcp-inspector"
EXAMPLES, PROGRAMS = ROOT / "examples", ROOT / "build/c/bin"
TODO = [NODE, EXAMPLES / "node/todo.mjs"]

CASES = {
    "sqlite": ([PYTHON, EXAMPLES / "python/sqlite_server.py", "shop.db"], "query", "sql=SELECT * FROM fruit", "pear"),
    "review": ([PYTHON, EXAMPLES / "python/code_review.py", "."], "check", "path=app.py", "eval runs text"),
    "todo": (TODO, "add", "title=Buy milk", "Buy milk"),
    "search": ([NODE, EXAMPLES / "node/search.mjs", "."], "search", "query=eval", "app.py"),
    "weather": ([NODE, EXAMPLES / "node/weather.mjs"], "forecast", "city=Lisbon", "2030-01-01"),
    "files": ([PROGRAMS / "files", "."], "read_file", "path=app.py", "eval(input())"),
    "timer": ([PROGRAMS / "kitchen-timer"], "wait", "seconds=0.01", "Ring!"),
    "review-cpp": ([PROGRAMS / "code-review"], "check_style", "code=TODO", "an open TODO"),
    "gateway": ([PYTHON, "-m", "ferrule", "gateway", "--", *TODO], "add", "title=Buy milk", "Buy milk"),
}


class Weather(http.server.BaseHTTPRequestHandler):
    """One answer that serves as both the place and its forecast."""

    def do_GET(self):
        daily = dict.fromkeys(["temperature_2m_min", "temperature_2m_max", "precipitation_sum"], [9])
        body = {
            "results": [{"name": "Lisbon", "latitude": 1, "longitude": 2}],
            "daily": {"time": ["2030-01-01"], **daily},
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture(scope="module")
def weather():
    with http.server.HTTPServer(("127.0.0.1", 0), Weather) as server:
        in_background(server.serve_forever)
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.parametrize(("command", "tool", "argument", "expected"), CASES.values(), ids=CASES)
def test_the_inspector_lists_and_calls(command, tool, argument, expected, weather, tmp_path):
    (tmp_path / "app.py").write_text("eval(input())\n")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("CREATE TABLE fruit (name); INSERT INTO fruit VALUES ('pear');")
    program, *arguments = map(str, command)
    entry = {"command": program, "args": arguments, "env": {"WEATHER_API": weather, "GEOCODING_API": weather}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"it": entry}}))

    def inspect(method, *more):
        command = [NODE, INSPECTOR, "--cli", "--config", "mcp.json", "--server", "it", "--method", method, *more]
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    assert tool in [listed["name"] for listed in inspect("tools/list", "--strict")["tools"]]
    result = inspect("tools/call", "--tool-name", tool, "--tool-arg", argument)
    assert not result.get("isError") and expected in json.dumps(result["content"]), result
