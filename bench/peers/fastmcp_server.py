"""FastMCP's server: WORK [MODE PORT]. The work `gateway:CONFIG` is its proxy."""

import anyio
import work
from fastmcp import Context, FastMCP

if work.WORK == "gateway":
    import json
    from pathlib import Path

    from fastmcp.server import create_proxy

    server = create_proxy(json.loads(Path(work.SIZE).read_text()))
else:
    server = FastMCP("fastmcp")
    work.register(server, Context, text_only={"output_schema": None})

if work.MODE == "stdio":
    anyio.run(lambda: server.run_stdio_async(False, "ERROR"), backend_options={"use_uvloop": True})
else:
    work.serve(server.http_app(json_response=True))
