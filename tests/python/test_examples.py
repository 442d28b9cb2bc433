"""The examples, and the `ferrule` command that the package installs."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from ferrule import MCPError, SyncClient
from support import ROOT

EXAMPLES = ROOT / "examples/python"


@pytest.fixture
def shop(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my shop?.db")) as database, database:
        database.execute("CREATE TABLE items (n INTEGER)")
        database.executemany("INSERT INTO items VALUES (?)", [(n,) for n in range(7)])
    return [sys.executable, EXAMPLES / "sqlite_server.py", tmp_path / "my shop?.db"]


def test_the_sqlite_example_pages_and_shows_its_schema(shop):
    with SyncClient(shop) as client:
        assert client.read_resource("sqlite://schema").contents[0].text == "CREATE TABLE items (n INTEGER);"
        query = {"sql": "SELECT n FROM items WHERE n > ? ORDER BY n", "parameters": [1], "limit": 3}
        first = client.call_tool("query", query).structured_content
        assert first == {"columns": ["n"], "rows": [[2], [3], [4]], "next_offset": 3}
        last = client.call_tool("query", {**query, "offset": 3}).structured_content
        assert (last["rows"], last["next_offset"]) == ([[5], [6]], None)


def test_the_sqlite_example_writes_nothing(shop, tmp_path):
    with SyncClient(shop) as client:
        for sql in ("DELETE FROM items", f"ATTACH '{tmp_path}/new.db' AS new", f"VACUUM INTO '{tmp_path}/new.db'"):
            assert client.call_tool("query", {"sql": sql}).is_error
        assert client.call_tool("query", {"sql": "SELECT count(*) FROM items"}).structured_content["rows"] == [[7]]
    assert not (tmp_path / "new.db").exists()


def test_the_review_example_checks_files_inside_its_folder_only(tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    (tmp_path / "project/src/app.py").write_text("def f(a=[]):\n    eval(a)\n")
    (tmp_path / "secret.py").write_text("KEY = 1")
    with SyncClient([sys.executable, EXAMPLES / "code_review.py", tmp_path / "project"]) as client:
        findings = client.call_tool("check", {"path": "src/app.py"}).structured_content["result"]
        assert [finding["line"] for finding in findings] == [1, 2]
        file, request = client.get_prompt("review", {"path": "src/app.py"}).messages
        assert file.content.resource.text == client.read_resource("source://src/app.py").contents[0].text
        assert "line 2: eval" in request.content.text
        assert client.call_tool("check", {"path": "../secret.py"}).is_error
        with pytest.raises(MCPError):
            client.read_resource("source://%2E%2E/secret.py")


def test_the_command_lists_a_servers_tools(shop):
    listed = subprocess.run([sys.executable, "-m", "ferrule", "list", "--", *shop], capture_output=True, text=True)
    assert listed.returncode == 0 and "query" in listed.stdout
    assert subprocess.run([sys.executable, "-m", "ferrule", "nonsense"], capture_output=True).returncode == 2
