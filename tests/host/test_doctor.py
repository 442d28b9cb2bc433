"""`ferrule doctor`, on servers that are really broken in each way that it knows."""

import json
import sys
import venv

from hosting import CRASHING, HERE, SILENT, entry, ferrule, fixture, write_config
from support import ROOT, free_port
from support.servers import fixture_server

LARGE = """
from ferrule import Server
server = Server("large")
for number in range(50):
    server.add_tool(lambda: 1, name=f"tool{number}", description="word " * 200)
server.run()
"""


def test_each_fault_is_named_with_what_to_do(tmp_path):
    def file(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
        return f"./{name}"

    venv.create(tmp_path / "app/.venv", symlinks=True)
    (next(tmp_path.glob("app/.venv/lib/*/site-packages")) / "only_in_the_venv.py").touch()
    python = sys.executable
    with fixture_server("c", auth={"tokens": {"t": "someone"}}) as locked, fixture_server("c") as unlocked:
        cases = [
            ("command_not_found", "Install it", ["no-such-mcp-server"]),
            ("command_not_found", '"args"', ["node server.js"]),
            ("folder_not_found", "cwd", entry(["node"], cwd="nowhere")),
            ("script_not_found", str(tmp_path), ["node", "nowhere.js"]),
            ("wrong_interpreter", "ferrule config", ["node", file("a.py", "import os\n")]),
            ("wrong_interpreter", "app/.venv/bin/python", [python, file("app/a.py", "import only_in_the_venv")]),
            ("wrong_interpreter", "create it again", [file("moved", "#!/nowhere/python\n")]),
            ("wrong_interpreter", "LF", [file("windows", "#!/bin/sh\r\n")]),
            ("missing_module", "pip install", [python, file("b.py", "import no_such_module")]),
            ("missing_module", "npm install", ["node", file("b.mjs", "import 'no-such-package';")]),
            ("exited", "run()", ["true"]),
            ("crashed", "stderr", CRASHING),
            ("no_answer", "stdio", entry(SILENT, startup_timeout_sec=1)),
            ("stdout_noise", "stderr", ["sh", "-c", 'echo Server ready; exec "$@"', "sh", *fixture()]),
            (
                "auth_needed",
                f"ferrule login {locked.url}",
                {"url": locked.url.replace("//", "//ada:s3cret@") + "?key=s3cret"},
            ),
            ("not_mcp", "/mcp", {"url": unlocked.url.replace("/mcp", "/other")}),
            ("unreachable", "Start the server", {"url": f"http://127.0.0.1:{free_port()}/mcp"}),
            ("config", "Correct", {"command": "${FERRULE_UNSET}"}),
            ("tool_name", "64", [python, HERE / "llm_server.py"]),
            ("tool_schema", "plain object", [python, HERE / "llm_server.py"]),
            ("tool_description", "what each does", [python, HERE / "llm_server.py"]),
            ("context_size", "--search", [python, file("large.py", LARGE)]),
        ]
        path = write_config(tmp_path, **{f"s{index}": server for index, (_, _, server) in enumerate(cases)})
        env = {"FERRULE_TOKEN_FILE": str(tmp_path / "tokens")}
        reports = json.loads(ferrule("doctor", "--json", "--config", path, status=1, env=env).stdout)["servers"]

    for (code, fix, _), report in zip(cases, reports, strict=True):
        assert any(found["code"] == code and fix in found["fix"] for found in report["findings"]), (code, report)


def test_a_healthy_server_passes_with_the_size_of_its_tool_list():
    (line,) = ferrule("doctor", "--strict", "--", "node", ROOT / "examples/node/weather.mjs").stdout.splitlines()
    assert line.startswith("server: works; protocol 2026-07-28, 1 tool, about ")


def test_warnings_fail_only_a_strict_check():
    command = ["--", sys.executable, HERE / "llm_server.py"]
    assert '"odata.query"' in ferrule("doctor", *command).stdout
    ferrule("doctor", "--strict", *command, status=1)
