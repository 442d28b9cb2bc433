"""The programs in examples/c, and those in the manual."""

import json

import pytest
from programs import BIN, LINK, build, run
from support import fenced_blocks
from support.servers import fixture_command
from support.wire import StdioPeer, refusal_of, text_of


@pytest.fixture
def files(tmp_path):
    root = tmp_path / "data"
    (root / "notes").mkdir(parents=True)
    (root / "notes/plan.txt").write_bytes('first\r\nbuy "café" beans\r\n'.encode())
    (root / "picture.bin").write_bytes(b"\xff\xfe beans")
    (tmp_path / "data-old").mkdir()
    (tmp_path / "data-old/secret.txt").write_text("secret beans")
    (root / "link").symlink_to(tmp_path / "data-old")
    with StdioPeer([BIN / "files", root]).open() as peer:
        yield peer


def test_the_file_server_lists_reads_and_searches(files):
    entries = files.call("list_folder")["result"]["structuredContent"]["entries"]
    assert {entry["name"]: entry["kind"] for entry in entries} == {
        "link": "other",
        "notes": "folder",
        "picture.bin": "file",
    }
    assert text_of(files.call("read_file", path="notes/plan.txt")) == 'first\r\nbuy "café" beans\r\n'
    assert "UTF-8" in refusal_of(files.call("read_file", path="picture.bin"))
    matches = [{"path": "notes/plan.txt", "line": 2, "text": 'buy "café" beans'}]
    assert files.call("search", text="beans")["result"]["structuredContent"] == {"matches": matches, "truncated": False}


def test_the_file_server_stays_in_its_folder(files, tmp_path):
    for path in ("../data-old/secret.txt", "link/secret.txt", f"{tmp_path}/data-old/secret.txt", "notes/plan.txt\0"):
        assert "beans" not in refusal_of(files.call("read_file", path=path))
    assert refusal_of(files.call("search", text="beans", path="link"))


def test_the_poll_loop_answers_a_short_timer_while_a_long_one_runs():
    with StdioPeer([BIN / "kitchen-timer"]).open() as peer:
        long = peer.start_call("wait", seconds=3000)
        assert text_of(peer.call("wait", seconds=0.05)) == "Ring!"
        peer.cancel(long)
        assert peer.finish() == 0


def test_the_client_prints_a_result_its_progress_and_why_a_server_died():
    done = run(BIN / "call-tool", "progress", '{"steps": 2, "seconds": 0}', *fixture_command("c"))
    assert done.stdout == "done\n" and "progress: 1\nprogress: 2\n" in done.stderr
    died = run(BIN / "call-tool", "exit", '{"status": 3}', *fixture_command("c"), status=1)
    assert "fixture is exiting" in died.stderr


def test_the_code_review_server_has_a_tool_a_resource_and_a_prompt():
    with StdioPeer([BIN / "code-review"]).open() as peer:
        result = peer.call("check_style", code="ééé\r\nlonger\nx \n", max_line_length=3)["result"]["structuredContent"]
        assert result["findings"] == [
            {"line": 2, "problem": "the line is too long"},
            {"line": 3, "problem": "trailing whitespace"},
        ]
        rules = peer.request("resources/read", {"uri": "review://guidelines"})["result"]["contents"][0]["text"]
        prompt = peer.request("prompts/get", {"name": "review", "arguments": {"code": "int x;"}})["result"]
        assert prompt["messages"][0]["content"]["text"].endswith(f"{rules}\nint x;")


def test_the_programs_in_the_c_manual_work_together(tmp_path):
    server, client, host = fenced_blocks("docs/c.md", "c")
    build(tmp_path, server, *LINK).rename(tmp_path / "server")
    assert run(build(tmp_path, client, *LINK), cwd=tmp_path).stdout == "Hello, Ada!\n"
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"greeter": {"command": str(tmp_path / "server")}}}))
    assert "Hello, Ada!" in run(build(tmp_path, host, *LINK), cwd=tmp_path).stdout


def test_the_program_in_the_cpp_manual_runs(tmp_path):
    (source,) = fenced_blocks("docs/cpp.md", "cpp")
    assert run(build(tmp_path, source, *LINK, language="cpp")).stdout == "3\nHello, Ada!\n"
