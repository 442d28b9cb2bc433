"""Each host's config dialect, as people save it, checked by what the server is really started with."""

import json
import sys

import pytest
from ferrule import InvalidError, SyncHost
from hosting import config, entry, fixture, state_of, text, tools_only
from support.mock import HttpMock

# Writes down how it was started, and becomes the fixture server.
RECORDER = """
import json, os, sys
json.dump({"args": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd()}, open(%r, "w"))
command = %r
os.execv(command[0], command)
"""

VS_CODE = """\ufeff{\r
  // Comments, a byte-order mark, CRLF and trailing commas.\r
  "inputs": [{"id": "key", "type": "promptString"}, {"id": "mode", "default": "fast"}],\r
  "servers": {\r
    "local": {"type": "stdio", "command": "${workspaceFolder}/bin/run", "args": ["${input:mode}",], /* why not */\r
              "envFile": "${workspaceFolder}/.env", "env": {"KEY": "${input:key}"}},\r
    "remote": {"type": "http", "url": "URL", "headers": {"Authorization": "Bearer ${env:TOKEN}"}},\r
  },\r
}"""

CODEX = """
model = "any"
[mcp_servers.local]
command = "bin/run"
args = ["fast"]
env_vars = ["KEY"]
enabled_tools = ["add", "echo", "exit"]
disabled_tools = ["exit"]
startup_timeout_sec = 40
[mcp_servers.remote]
url = "URL"
bearer_token_env_var = "TOKEN"
[mcp_servers.off]
command = "nothing"
enabled = false
"""


def pair(local, remote, **more):
    local = {"command": "./bin/run", "args": ["fast"], **local}
    return json.dumps({"theme": "dark", "mcpServers": {"local": local, "remote": remote, **more}})


DIALECTS = {
    ".mcp.json": pair(
        {"args": ["${FERRULE_UNSET:-fast}"], "env": {"KEY": "${KEY}"}},
        {"type": "http", "url": "URL", "headers": {"Authorization": "Bearer ${TOKEN}"}},
    ),
    ".cursor/mcp.json": pair(
        {"command": "${userHome}/bin/run", "env": {"KEY": "${env:KEY}"}},
        {"url": "URL", "headers": {"Authorization": "Bearer ${env:TOKEN}"}},
    ),
    ".vscode/mcp.json": VS_CODE,
    ".codex/config.toml": CODEX,
    "mcp_config.json": pair(
        {"env": {"KEY": "${file:key.txt}"}},
        {"serverUrl": "URL", "headers": {"Authorization": "Bearer ${env:TOKEN}"}},
        off={"command": "nothing", "disabled": True},
    ),
    ".gemini/settings.json": pair(
        {"env": {"KEY": "$KEY"}, "timeout": 30000, "includeTools": ["add", "e*"], "excludeTools": ["exit"]},
        {"httpUrl": "URL", "headers": {"Authorization": "Bearer $TOKEN"}},
    ),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_each_dialect_starts_its_servers_as_its_own_host_would(name, tmp_path, monkeypatch):
    for variable, value in {"KEY": "k 1", "TOKEN": "t0ken", "HOME": str(tmp_path)}.items():
        monkeypatch.setenv(variable, value)
    program, record, path = tmp_path / "bin/run", tmp_path / "record.json", tmp_path / name
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable}" + RECORDER % (str(record), fixture()))
    program.chmod(0o755)
    (tmp_path / "key.txt").write_text("k 1\n")
    (tmp_path / ".env").write_text("KEY=overridden\nFROM_FILE=yes\n")
    path.parent.mkdir(exist_ok=True)

    with tools_only(HttpMock()) as remote:
        path.write_bytes(DIALECTS[name].replace("URL", remote.target["url"]).encode())
        with SyncHost.from_config(path, inputs={"key": "k 1"}) as host:
            states = {server.name: server.state for server in host.status()}
            tools = [tool.name for tool in host.list_tools().tools]
            assert text(host.call_tool("local__add", {"a": 1, "b": 2})) == "3"

    assert states == {"local": "ready", "remote": "ready", **({"off": "disabled"} if "off" in DIALECTS[name] else {})}
    assert {request.headers["authorization"] for request in remote.seen} == {"Bearer t0ken"}
    started = json.loads(record.read_text())
    assert (started["args"], started["cwd"], started["env"]["KEY"]) == (["fast"], str(tmp_path), "k 1")
    assert "TOKEN" not in started["env"]
    assert ("FROM_FILE" in started["env"]) == ("envFile" in DIALECTS[name])
    assert (tools == ["local__add", "local__echo"]) == ("exit" in DIALECTS[name])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b'{"mcpServers": {\n"a": {"command": "x"}\n"b": {}}}', r"a\.json: line 2"),
        ("a.json", b'{"mcpServers": {"a": {"command": "C:\\Users\\x"}}}', "backslash"),
        ("a.toml", b"[mcp_servers.a]\ncommand = npx\n", r"a\.toml: line 2"),
        ("a.json", b'{"mcpServers": {}}', "no servers"),
        ("a.json", b'{"mcpservers": {"a": {"command": "x"}}}', "no servers"),
        ("a.json", b"", "no servers"),
        ("a.json", b'{"mcpServers": []}', "must be an object"),
        ("a.json", "{}".encode("utf-16"), "save it as UTF-8"),
        ("a.json", b'{"mcpServers": {"a": {"command": "${FERRULE_UNSET}"}}}', '"a": command: .*FERRULE_UNSET'),
        ("a.json", b"[" * 100_000, "line 1"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidError, match=message):
        SyncHost.from_config(tmp_path / name).start()


def test_an_unset_variable_costs_only_its_own_server():
    with SyncHost.from_config(config(good=fixture(), bad=entry(fixture(), env={"KEY": "${FERRULE_UNSET}"}))) as host:
        assert text(host.call_tool("good__echo", {"text": "hi"})) == "hi"
        assert state_of(host, "bad").state == "failed"
        assert "env.KEY: the variable FERRULE_UNSET is not set" in state_of(host, "bad").error
