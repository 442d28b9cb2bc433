"""The workloads, for every Python server: Ferrule and both peers share the decorators. Imports wait until needed."""

import sys

WORK, _, SIZE = sys.argv[1].partition(":")
MODE, PORT = (sys.argv[2], int(sys.argv[3])) if len(sys.argv) > 3 else ("stdio", 0)


def register(server, Context, blocking=False, text_only=None):
    """Adds what the work needs. Handlers are `async def`, or `def` if `blocking`."""

    def handler(function):
        if blocking:
            return function
        import functools

        @functools.wraps(function)
        async def asynchronous(*args, **kwargs):
            return function(*args, **kwargs)

        return asynchronous

    if blocking:

        def add(a: int, b: int) -> int:
            """Add two integers."""
            return a + b
    else:

        async def add(a: int, b: int) -> int:
            """Add two integers."""
            return a + b

    match WORK:
        case "add" | "plain":
            server.tool()(add)
        case "tools":
            for n in range(int(SIZE)):
                server.tool(name=f"add{n:04}")(add)
        case "order":
            from models import Customer, Item

            @server.tool()
            @handler
            def order(customer: Customer, items: list[Item]) -> int:
                return sum(item.quantity * item.cents for item in items)
        case "rows":
            from models import Rows, record

            @server.tool()
            @handler
            def rows(a: int) -> Rows:
                return Rows(rows=[record(key) for key in range(a, a + 200)])
        case "echo":

            @server.tool(**text_only or {"structured_output": False})
            @handler
            def echo(text: str) -> str:
                return text
        case "resources":
            for n in range(int(SIZE)):
                server.resource(f"note://n{n}", name=f"n{n}")(handler(constant(f"note {n}")))
        case "templates":
            for n in range(int(SIZE)):
                server.resource(f"note://n{n}/{{text}}", name=f"n{n}")(handler(prefixed(f"note {n} ")))
        case "text":
            server.resource("note://big", name="big")(handler(constant("123456789\n" * (int(SIZE) // 10))))
        case "prompt":
            server.prompt(name="review")(handler(prefixed("Review ")))
        case "wait":
            import asyncio

            @server.tool()
            async def wait(a: int, b: int) -> int:
                await asyncio.sleep(0.01)
                return a + b
        case "progress":

            @server.tool()
            async def progress(a: int, b: int, ctx: Context) -> int:
                for step in range(1, 11):
                    await ctx.report_progress(step, 10)
                return a + b
        case "busy":
            server.tool()(add)

            @server.tool()
            def spin(a: int) -> int:
                return sum(n % 7 for n in range(a))


def constant(text):
    def read() -> str:
        return text

    return read


def prefixed(prefix):
    def read(text: str) -> str:
        return prefix + text

    return read


def image():
    return bytes(range(256)) * (int(SIZE) // 256)


def serve(app):
    import uvicorn

    tls = {"ssl_certfile": "cert.pem", "ssl_keyfile": "key.pem"} if MODE == "https" else {}
    uvicorn.run(app, port=PORT, loop="uvloop", http="httptools", log_level="error", timeout_keep_alive=600, **tls)


def in_fastapi(app, lifespan=None):
    from fastapi import FastAPI

    outer = FastAPI(lifespan=lifespan)
    outer.mount("/", app)
    return outer
