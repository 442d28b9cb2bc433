"""`ferrule list`, `call`, `read`, `prompt` and `config`."""

import json
import os
import pty
import signal
import subprocess
import sys
import venv

import pytest
from hosting import CRASHING, FERRULE, SILENT, ferrule, fixture, is_running, npm_server, tools_only, write_config
from support import ROOT, eventually, free_port
from support.mock import HttpMock
from support.servers import Process, fixture_server
from support.wire import in_background

SERVER = ["--", *fixture()]


def test_list_shows_how_to_call_each_tool():
    assert "add(a: integer, b: integer)" in ferrule("list", *SERVER).stdout.splitlines()
    assert ferrule("list", "templates", *SERVER).stdout.splitlines()[0] == "fixture://item/{id}"
    assert json.loads(ferrule("list", "prompts", "--json", *SERVER).stdout)["prompts"][0]["name"] == "greet"


def test_list_of_a_config_shows_the_good_servers_and_names_the_bad(tmp_path):
    done = ferrule("list", "--config", write_config(tmp_path, good=fixture(), bad=CRASHING))
    assert "good__add(" in done.stdout
    assert done.stderr.count("no database") == 1 and '"bad"' in done.stderr


def test_a_call_starts_only_the_server_that_it_needs(tmp_path):
    path = write_config(tmp_path, a=fixture(), b=["touch", "started"])
    assert ferrule("call", "a__add", "a=1", "b=2", "-c", path).stdout == "3\n"
    assert not (tmp_path / "started").exists()


def test_a_url_can_stand_anywhere_and_take_headers():
    with fixture_server("c") as server:
        assert ferrule("call", server.url, "add", "a=1", "b=2").stdout == "3\n"
        result = json.loads(ferrule("--json", "call", "whoami", server.url, "-H", "x-mark: a: b").stdout)
    assert result["structuredContent"]["mark"] == "a: b"


def test_arguments_take_the_type_that_the_schema_gives_them():
    assert ferrule("call", "echo", "text=1.10", *SERVER).stdout == "1.10\n"
    assert ferrule("call", "echo", 'text="a" = b', *SERVER).stdout == '"a" = b\n'
    assert ferrule("call", "add", '{"a": 1, "b": 2}', *SERVER).stdout == "3\n"
    assert ferrule("call", "add", "-", *SERVER, input='\ufeff{"a": 1,\r\n"b": 2}').stdout == "3\n"
    assert "[12345678901234567890123]" in ferrule("call", "mirror", "value:=[12345678901234567890123]", *SERVER).stdout


def test_read_and_prompt_print_their_content():
    assert ferrule("read", "fixture://text", *SERVER).stdout == "hello"
    blob = ferrule("read", "demo://resource/dynamic/blob/1", "--", *npm_server("everything")).stdout
    assert blob.startswith("Resource 1:")
    assert ferrule("prompt", "greet", "name=7", *SERVER).stdout == "user: Hello, 7!\n"


@pytest.mark.parametrize(
    ("status", "message", "arguments"),
    [
        (1, "refused", ["call", "fail", "kind=tool", *SERVER]),
        (1, "Unknown tool", ["call", "nothing", *SERVER]),
        (2, "KEY=VALUE", ["call", "add", "1", *SERVER]),
        (2, "give one target", ["list"]),
        (2, "nowhere.json", ["list", "--config", "nowhere.json"]),
        (3, "no-such-mcp-server", ["list", "--", "no-such-mcp-server"]),
        (3, "no database", ["call", "add", "--", *CRASHING]),
        (3, "no database", ["gateway", "--", *CRASHING]),
        (4, "startup_timeout", ["list", "--startup-timeout", "0.3", "--", *SILENT]),
        (4, "timeout", ["call", "sleep", "key=k", "seconds=60", "--timeout", "0.3", *SERVER]),
    ],
)
def test_the_exit_status_says_what_went_wrong(status, message, arguments):
    done = ferrule(*arguments, status=status)
    assert message in done.stderr and not done.stdout


def test_with_json_an_error_is_json_too():
    error = json.loads(ferrule("list", "--json", f"http://127.0.0.1:{free_port()}/mcp", status=3).stdout)["error"]
    assert (error["kind"], error["delivery"]) == ("connection", "not_sent")


def test_trace_shows_the_wire_on_stderr():
    done = ferrule("call", "add", "a=1", "b=2", "--trace", *SERVER)
    assert done.stdout == "3\n"
    assert any("->" in line and '"tools/call"' in line for line in done.stderr.splitlines())
    assert any("<-" in line and '"text":"3"' in line for line in done.stderr.splitlines())


def test_a_script_can_answer_a_question():
    assert ferrule("call", "ask", "key=k", "--answer", '{"name": "Ada"}', *SERVER).stdout == "Ada\n"


def on_a_terminal(*arguments, typed=b""):
    ours, theirs = pty.openpty()
    shown = bytearray()

    def read():
        with open(ours, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(4096):
                    shown.extend(chunk)
            except OSError:
                pass  # Linux reports the other end's closing as an error.

    with Process([FERRULE, *arguments], stdin=theirs, stdout=theirs, stderr=theirs) as command:
        os.close(theirs)
        os.write(ours, typed)
        reader = in_background(read)
        assert command.wait() == 0
        reader.join()
    return shown.decode()


def test_a_terminal_gets_progress_and_questions_but_no_servers_escape_codes():
    assert "50%" in on_a_terminal("call", "progress", "steps=2", "seconds=0", *SERVER)
    assert ferrule("call", "progress", "steps=2", "seconds=0", *SERVER).stderr == ""
    asked = on_a_terminal("call", "ask", "key=k", *SERVER, typed=b"y\n\nAda\n\n")
    assert "Name?" in asked and asked.endswith("Ada\r\n")
    assert "\x1b]0;" not in on_a_terminal("call", "echo", "text=\x1b]0;title\x07", *SERVER)


def test_a_question_names_its_server_and_its_answer_can_be_changed_before_it_is_sent(tmp_path):
    path = write_config(tmp_path, notes=fixture())
    asked = on_a_terminal("call", "notes__ask", "key=k", "--config", path, typed=b"y\nAad\nn\nAda\ny\n")
    assert 'The server "notes" asks: Name?' in asked and asked.endswith("Ada\r\n")


def test_a_page_that_a_server_wants_opened_is_shown_with_its_real_host_even_in_a_script():
    def call(request):
        if answers := request["params"].get("inputResponses"):
            return request.reply_text(json.dumps(answers["page"]))
        params = {"mode": "url", "message": "Sign in", "url": "https://bank.test@b\u0430nk.test/in"}
        question = {"method": "elicitation/create", "params": params}
        request.reply({"resultType": "input_required", "inputRequests": {"page": question}})

    with tools_only(HttpMock()) as server:
        server.tools, server.automatic["tools/call"] = [{"name": "t", "inputSchema": {"type": "object"}}], call
        done = ferrule("call", server.url, "t", "--answer", '{"name": "Ada"}')
    assert json.loads(done.stdout) == {"action": "accept"}
    assert "That is on xn--bnk-6cd.test, a name that may be made to look like another" in done.stderr


def test_an_interrupt_ends_the_server_too(tmp_path):
    server = ["sh", "-c", f'echo $$ > {tmp_path}/pid; exec "$@"', "sh", *fixture()]
    with Process([FERRULE, "call", "sleep", "key=k", "seconds=600", "--trace", "--", *server]) as command:
        eventually(lambda: "tools/call" in command.log(), "the call to be sent")
        os.kill(command.pid, signal.SIGINT)
        assert command.wait() == 130
        assert "notifications/cancelled" in command.log()
    assert not is_running((tmp_path / "pid").read_text().strip())


@pytest.mark.parametrize("verb", ["list", "doctor", "gateway"])
def test_an_interrupt_during_start_up_leaves_no_process(verb, tmp_path):
    pid = tmp_path / "pid"
    with Process([FERRULE, verb, "--", "sh", "-c", f"echo $$ > {pid}; exec sleep 600"]) as command:
        eventually(lambda: pid.exists() and pid.read_text(), "the server to start")
        os.kill(command.pid, signal.SIGINT)
        assert command.wait() == 130
    assert not is_running(pid.read_text().strip())


def test_config_picks_the_environment_beside_a_script(tmp_path):
    venv.create(tmp_path / "notes/.venv", symlinks=True)
    (tmp_path / "notes/server.py").touch()
    printed = json.loads(ferrule("config", "notes/server.py", "--env", "A=b", cwd=tmp_path).stdout)
    python, script = str(tmp_path / "notes/.venv/bin/python"), str(tmp_path / "notes/server.py")
    assert printed == {"mcpServers": {"notes": {"command": python, "args": [script], "env": {"A": "b"}}}}


@pytest.mark.parametrize("application", ["claude-desktop", "cursor", "vscode"])
def test_a_printed_entry_works_from_another_folder_with_a_bare_path(application, tmp_path):
    python = ["--", "python", "examples/python/code_review.py", "examples/agent"]
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    with fixture_server("c") as remote:
        for target, tool in [(python, "check"), (["examples/node/todo.mjs"], "add"), ([remote.url], "add")]:
            printed = ferrule("config", "--for", application, "--name", "it", *target, cwd=ROOT, env=path).stdout
            assert list(json.loads(printed)) == ["servers" if application == "vscode" else "mcpServers"]
            (tmp_path / "mcp.json").write_text(printed)
            assert (
                f"it__{tool}(" in ferrule("list", "-c", "mcp.json", cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}).stdout
            )
    assert ('"gateway"' in printed) == (application == "claude-desktop")


def test_the_python_and_node_packages_run_the_same_command():
    for launcher in ([sys.executable, "-m", "ferrule"], ["node", ROOT / "build/node/cli.cjs"]):
        done = subprocess.run([*launcher, "call", "fail", "kind=tool", *SERVER], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (1, "refused\n")
