"""One client uses three servers, written in Python, Node and C. `make demo` builds them and runs this."""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from ferrule import SyncClient

ROOT = Path(__file__).resolve().parents[1]


def index_sources(database: Path) -> None:
    """Gives the SQLite server something real to answer: the size of each source file of the core."""
    sources = ROOT / "core/src"
    rows = [(path.parent.name, path.name, path.read_bytes().count(b"\n")) for path in sources.rglob("*.rs")]
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("CREATE TABLE files (folder TEXT, name TEXT, lines INTEGER)")
        connection.executemany("INSERT INTO files VALUES (?, ?, ?)", rows)


def show(language: str, command: list[str | Path], calls: list[tuple[str, dict[str, object]]]) -> None:
    with SyncClient([str(part) for part in command]) as client:
        tools = ", ".join(tool.name for tool in client.list_tools().tools)
        print(f"\n{language} server (MCP {client.protocol_version}) with the tools: {tools}")
        for name, arguments in calls:
            result = client.call_tool(name, arguments)
            print(f"  > {name} {json.dumps(arguments)}")
            print("    " + result.content[0].text.strip().replace("\n", "\n    "))
            if result.is_error:
                sys.exit(f"The {language} server failed.")


with tempfile.TemporaryDirectory() as folder:
    database = Path(folder, "sources.db")
    index_sources(database)
    largest = "SELECT folder, count(*) files, sum(lines) lines FROM files GROUP BY 1 ORDER BY 3 DESC LIMIT 3"
    show("Python", [sys.executable, ROOT / "examples/python/sqlite_server.py", database], [("query", {"sql": largest})])

show(
    "Node",
    ["node", ROOT / "examples/node/search.mjs", ROOT / "docs"],
    [("search", {"query": "deadline", "limit": 2})],
)
show(
    "C",
    [ROOT / "build/c/bin/files", ROOT],
    [("list_folder", {"path": "examples/c"}), ("read_file", {"path": "ruff.toml"})],
)
