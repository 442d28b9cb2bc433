"""Ferrule's Python server: WORK [MODE PORT]."""

import os

import work
from ferrule import Context, Server

limits = {"task_ttl": 1, "max_tasks": 1_000_000} if work.WORK == "task" else {}
server = Server("python", **limits)
work.register(server, Context, blocking=os.environ.get("BENCH_CONTENDER") == "python-def")

if work.WORK == "image":
    from ferrule import Image

    picture = work.image()

    @server.tool
    async def image() -> Image:
        return Image(data=picture, format="png")

elif work.WORK == "ask":
    from models import Answer

    @server.tool
    async def ask(a: int, ctx: Context) -> int:
        return a + (await ctx.elicit("And b?", Answer)).data.b

elif work.WORK == "task":

    @server.tool(task="required")
    async def task(a: int, b: int) -> int:
        return a + b

elif work.WORK == "touch":
    server.resource("note://n0", name="n0")(work.constant("note 0"))

    @server.tool
    async def touch(a: int, b: int) -> int:
        server.notify_resource_updated("note://n0")
        return a + b


if work.MODE == "stdio":
    server.run()
elif work.MODE == "mounted":
    work.serve(work.in_fastapi(server.asgi_app()))
elif work.MODE == "https":
    server.run("http", port=work.PORT, tls={"cert_file": "cert.pem", "key_file": "key.pem"})
else:
    server.run("http", port=work.PORT)
