"""What each workload sends and what it must get back, as the load generator's plan and the floor's canned replies."""

import base64
import json
from functools import lru_cache

MODERN, LEGACY = "2026-07-28", "2025-11-25"
CLIENT = {"name": "load", "version": "1"}
ADD_SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
CAPABILITIES = {"ask": {"elicitation": {"form": {}}}, "task": {"extensions": {"io.modelcontextprotocol/tasks": {}}}}
UPDATED = "notifications/resources/updated"


def dumps(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def case(method, params, expect):
    return {"method": method, "params": params, "expect": expect}


def call(name, arguments, *content, **more):
    return case("tools/call", {"name": name, "arguments": arguments}, {"content": content, **more})


def text(value):
    return {"type": "text", "text": value}


def total(name, arguments, value):
    return call(name, arguments, text(str(value)), structuredContent={"result": value})


def sums(name):
    return [total(name, {"a": n * 7919, "b": n}, n * 7920) for n in range(1024)]


def order(n):
    items = [{"sku": f"SKU-{n}-{line}", "quantity": line + 1, "cents": 199 + n * line} for line in range(20)]
    customer = {"name": f"Customer {n}", "email": f"customer{n}@example.com", "vip": n % 2 == 0}
    return total("order", {"customer": customer, "items": items}, sum(i["quantity"] * i["cents"] for i in items))


def rows(start):
    fields = ("key", "name", "email", "score", "active", "group")
    values = ((n, f"user {n}", f"user{n}@example.com", n + 0.5, n % 2 == 0, n % 7) for n in range(start, start + 200))
    value = {"rows": [dict(zip(fields, record, strict=True)) for record in values]}
    return call("rows", {"a": start}, text(dumps(value)), structuredContent=value)


def echo(n):
    line = f'Line {n} says "hello", and then 你好，世界 before it runs on in plain words.\n'
    value = line * (256 * 1024 // len(line.encode()))
    return call("echo", {"text": value}, text(value))


def read(uri, value):
    return case("resources/read", {"uri": uri}, {"contents": [{"uri": uri, "text": value}]})


def review(n):
    messages = [{"role": "user", "content": text(f"Review patch {n}")}]
    return case("prompts/get", {"name": "review", "arguments": {"text": f"patch {n}"}}, {"messages": messages})


def image(size):
    data = base64.b64encode(bytes(range(256)) * (size // 256)).decode()
    return call("image", {}, {"type": "image", "mimeType": "image/png", "data": data})


def listing(tools):
    return [case("tools/list", {}, {"tools": tools})]


def adder(name):
    return {"name": name, "description": "Add two integers.", "inputSchema": ADD_SCHEMA}


def spin(count):
    return total("spin", {"a": count}, sum(n % 7 for n in range(count)))


# From a workload's size to its cases.
CASES = {
    **{name: lambda _, name=name: sums(name) for name in ("add", "wait", "progress", "touch")},
    "order": lambda _: [order(n) for n in range(32)],
    "rows": lambda _: [rows(n * 1000) for n in range(8)],
    "echo": lambda _: [echo(n) for n in range(8)],
    "tools": lambda size: listing([adder(f"add{n:04}") for n in range(size)]),
    "started": lambda size: listing([{"inputSchema": {"type": "object"}}] * size),
    "resources": lambda size: [read(f"note://n{n * 7 % size}", f"note {n * 7 % size}") for n in range(size)],
    "catalog": lambda size: [case("resources/list", {}, {"resources": [{"uri": f"note://n{n}"} for n in range(size)]})],
    "templates": lambda size: [read(f"note://n{n * 7 % size}/x{n}", f"note {n * 7 % size} x{n}") for n in range(size)],
    "prompt": lambda _: [review(n) for n in range(1024)],
    "image": lambda size: [image(size)],
    "text": lambda size: [read("note://big", "123456789\n" * (size // 10))],
    "ask": lambda _: [total("ask", {"a": n}, 2 * n) for n in range(1024)],
    "task": lambda _: [{**c, "expect": {"status": "completed", "result": c["expect"]}} for c in sums("task")],
    "busy": lambda _: [*sums("add"), spin(500_000)],
    "through": lambda _: sums("s0__add"),
}


@lru_cache(1)
def cases(work):
    name, _, size = work.partition(":")
    return CASES[name](int(size or 0))


def plan(work, legacy, canned):
    """The part of a plan that follows from the work. The floor gives every request the first case's reply."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientInfo": CLIENT,
        "io.modelcontextprotocol/clientCapabilities": CAPABILITIES.get(work, {}),
    }
    extra = {} if legacy else {"_meta": {**meta, "progressToken": "p"} if work == "progress" else meta}
    fixed = {"expect": cases(work)[0]["expect"]} if canned else {}
    listen = {"notifications": {"resourceSubscriptions": ["note://n0"]}, **extra}
    notices = {
        "progress": {"notice": "notifications/progress", "notices": 10},
        "touch": {"notice": UPDATED, "notices": 10_000, "listeners": 10_000, "listen": listen},
    }
    return {
        "cases": [{**each, "params": {**each["params"], **extra}, **fixed} for each in cases(work)],
        "legacy": legacy,
        "beside": work == "busy",
        **notices.get(work, {}),
    }


def notice(method, **params):
    return dumps({"jsonrpc": "2.0", "method": method, "params": params})


def reply(method, result, notices=(), broadcast="", wait=0):
    parts = dumps(result).replace('"=SUM"', "SUM").split("SUM") if result else []
    return {"method": f'"{method}"', "result": parts, "notices": notices, "broadcast": broadcast, "wait": wait}


def canned(work):
    """The floor's replies to the load generator."""
    first = cases(work)[0]
    if work == "touch":
        meta = {"io.modelcontextprotocol/subscriptionId": 1}
        listen = reply("subscriptions/listen", None, [notice("notifications/subscriptions/acknowledged", _meta=meta)])
        change = f"data: {notice(UPDATED, uri='note://n0', _meta=meta)}\n\n"
        return [listen, reply("tools/call", first["expect"], broadcast=change)]
    steps = range(1, 11) if work == "progress" else ()
    notices = [notice("notifications/progress", progressToken="p", progress=step, total=10) for step in steps]
    return [reply(first["method"], first["expect"], notices, wait=0.01 if work == "wait" else 0)]


def canned_for_clients():
    """Enough of a server for real clients to connect, list `add` and call it."""
    common = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    hello = {"capabilities": {"tools": {}}, "serverInfo": {"name": "floor", "version": "1"}}
    return [
        reply(
            "tools/call", {"resultType": "complete", "content": [text("SUM")], "structuredContent": {"result": "=SUM"}}
        ),
        reply("server/discover", {**common, **hello, "supportedVersions": [MODERN]}),
        reply("initialize", {**hello, "protocolVersion": LEGACY}),
        reply(
            "tools/list", {**common, "tools": [adder("add")], "prompts": [], "resources": [], "resourceTemplates": []}
        ),
    ]
