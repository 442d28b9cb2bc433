"""Read-only SQL over one SQLite file, a page at a time, with the schema as a resource.

python sqlite_server.py shop.db
"""

import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict

from ferrule import Server, ToolError

MAX_ROWS = 500
MAX_SECONDS = 10
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, 33}  # 33 is SQLITE_RECURSIVE.

if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
    sys.exit("usage: sqlite_server.py FILE, where FILE is an SQLite database")

database = Path(sys.argv[1]).resolve()
server = Server("sqlite", version="1.0.0", instructions="Read sqlite://schema before you write a query.")


class Page(TypedDict):
    columns: list[str]
    rows: list[list[Any]]
    next_offset: int | None


@contextmanager
def connect() -> Iterator[sqlite3.Connection]:
    """A connection for one call, so that calls run side by side."""
    deadline = time.monotonic() + MAX_SECONDS
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
            # A read-only connection could still attach other files and write to those.
            connection.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY
            )
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            yield connection
    except (sqlite3.Error, sqlite3.Warning) as error:
        raise ToolError(f"SQLite says: {error}. Send one SELECT that ends within {MAX_SECONDS} s.") from None


@server.tool(annotations={"read_only_hint": True})
def query(sql: str, parameters: list[str | float | int | None] | None = None, offset: int = 0, limit: int = 50) -> Page:
    """Run one SELECT and return a page of its rows.

    Args:
        sql: The statement, with ? for each parameter. Order it, so that pages do not overlap.
        parameters: The values for the question marks.
        offset: The `next_offset` of the page before.
        limit: Rows in a page, 500 at most.
    """
    if offset < 0 or not 1 <= limit <= MAX_ROWS:
        raise ToolError(f"offset cannot be negative, and limit must be from 1 to {MAX_ROWS}")
    with connect() as connection:
        cursor = connection.execute(sql, parameters or [])
        rows = list(islice(cursor, offset, offset + limit + 1))
        return {
            "columns": [column[0] for column in cursor.description or ()],
            "rows": [[value.hex() if isinstance(value, bytes) else value for value in row] for row in rows[:limit]],
            "next_offset": offset + limit if len(rows) > limit else None,
        }


@server.resource("sqlite://schema", mime_type="application/sql")
def schema() -> str:
    """The statements that made the tables, views and indexes."""
    with connect() as connection:
        return "\n".join(f"{sql};" for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL"))


server.run()
