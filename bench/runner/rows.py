"""The benchmark's rows and their targets.

A contender is named by its program, and `name+variant` is that program run in another way.
"""

from dataclasses import dataclass, field, replace

# Each of Ferrule's interfaces, and the peers whose best figure it is held against.
RMCP = ("rmcp", "rmcp-mt")
PEERS = {"python": ("mcp",), "python-def": ("mcp",), "node": ("ts",), "c": RMCP, "c+loop": RMCP, "rust": RMCP}
ALL = ("python", "python-def", "node", "c", "rust")
LANGUAGES = ("python", "node", "c", "rust")
FLOOR = ("floor",)


@dataclass(frozen=True)
class Target:
    """At least `factor` times as good as the best of `versus`; with no `versus`, a figure of at most `factor`."""

    versus: tuple[str, ...]
    factor: float | None


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    # For each of Ferrule's contenders, targets of which it must meet one.
    targets: dict[str, list[Target]]
    work: str = "add"
    mode: str = "stdio"
    width: int = 1
    # Contenders that no target names.
    beside: tuple[str, ...] = ()
    # `calls` or `cold` for a server, `client`, `host` or `sync` for a client, `sessions` or `idle`.
    kind: str = "calls"
    metric: str = "rate"
    # A call takes long and can use every core: at most three rounds, and no pinning.
    heavy: bool = False
    # The target allows a difference of a few percent: three times the rounds.
    fine: bool = False
    # The cases to send, where they are not the work's own.
    sends: str = ""
    # Another row whose measurement this one reads.
    reads: str = ""
    # Contenders whose `work` or `sends` is not the row's.
    special: dict[str, dict] = field(default_factory=dict)

    @property
    def contenders(self):
        versus = (name for targets in self.targets.values() for target in targets for name in target.versus)
        return list(dict.fromkeys((*self.beside, *versus, *self.targets)))

    def of(self, contender):
        return replace(self, **self.special.get(contender, {}))


def floor(share):
    return Target(FLOOR, share)


def goals(python, node, native, blocking=1.0, names=ALL):
    """Factors against each language's peer. `def` tools get `blocking` times Python's."""
    scaled = python if isinstance(python, Target) else python * blocking
    wanted = {"python": python, "python-def": scaled, "node": node, "c": native, "c+loop": native, "rust": native}
    return {n: [wanted[n] if isinstance(wanted[n], Target) else Target(PEERS[n], wanted[n])] for n in names}


def main(name, title, targets, **settings):
    return Row(name, title, targets, **{"beside": ("floor", "fastmcp", "mcp", "ts", *RMCP), **settings})


def wide(name, title, names=LANGUAGES, floored=True, alone=(), **settings):
    """Twice the peer, or within 20% of the floor. The peers of those in `alone` cannot do the work."""
    near = [floor(0.8)] if floored else []
    return Row(name, title, {n: near if n in alone else [Target(PEERS[n], 2), *near] for n in names}, **settings)


def legacy(name, title, **settings):
    targets = {f"{n}+legacy": [Target((n,), 0.9)] for n in LANGUAGES}
    return Row(name, title, targets, beside=("mcp+legacy", "ts+legacy", "rmcp+legacy"), **settings)


def client(name, title, python, node, native, **settings):
    return Row(name, title, goals(python, node, native, names=LANGUAGES), kind="client", width=64, **settings)


X32 = {"mode": "http", "width": 32}
COLD = {"kind": "cold", "metric": "p50", "sends": "started:1"}
PROXY = {"fastmcp": {"work": "gateway:1-floor.json"}, "gateway": {"work": "1-floor.json"}}

HEADLINE = [
    main("add-stdio-1", "`add` stdio ×1", goals(floor(0.75), floor(0.8), floor(0.9))),
    main("add-stdio-64", "`add` stdio ×64", goals(100, 10, 3, 0.5, PEERS), width=64),
    main("add-http-1", "`add` HTTP ×1", goals(3, 3, floor(0.9)), mode="http"),
    main("add-http-32", "`add` HTTP ×32", goals(15, 15, 2, 0.5, PEERS), **X32),
    main("order", "`order` HTTP ×1", goals(2.5, 3, 1.5), work="order", mode="http"),
    main("rows", "`rows` HTTP ×1", goals(2, 2, 2), work="rows", mode="http"),
    main("echo", "`echo` HTTP ×1", goals(3, 3, 2), work="echo", mode="http"),
    main("list", "`list` stdio ×1", goals(50, 40, 2, names=LANGUAGES), work="tools:200"),
    client("client-stdio", "Client, `add` stdio ×64", 20, 4, 3),
    client("client-http", "Client, `add` HTTP ×64", 20, 10, 2, mode="http"),
    main("cold-typed", "`cold`, typed tools", goals(3, 1.7, 1), work="order", **COLD),
    main("cold-plain", "`cold`, plain annotations or JSON Schema", goals(8, 2.5, 1), work="plain", **COLD),
    main("memory", "Peak memory on `add` stdio ×64", goals(2, 2, 1, names=PEERS), metric="peak", reads="add-stdio-64"),
    Row(
        "sessions",
        "Idle legacy session",
        {name: [Target((), 2048)] for name in LANGUAGES},
        beside=("mcp", "ts", "rmcp"),
        mode="legacy",
        kind="sessions",
        metric="session",
    ),
    legacy("legacy-stdio", "Legacy `add` stdio ×64", width=64),
    legacy("legacy-http", "Legacy `add` HTTP ×32", **X32),
]

WIDE = [
    wide("sync-client", "`SyncClient`, `add` stdio ×1", ("python",), floored=False, kind="sync"),
    wide("mounted", "In FastAPI or Express, `add` ×32", ("python", "node"), floored=False, mode="mounted", width=32),
    wide("progress", "SSE reply with 10 progress events ×1", work="progress", mode="http"),
    wide("https", "`add` HTTPS ×32", mode="https", width=32),
    wide("resources", "Read one of 1,000 resources, stdio ×64", work="resources:1000", width=64),
    wide("catalog", "List 1,000 resources, stdio ×1", work="resources:1000", sends="catalog:1000"),
    wide("templates", "Read through 1,000 templates, stdio ×64", work="templates:1000", width=64),
    wide("prompt", "Get a prompt, stdio ×64", work="prompt", width=64),
    wide("image", "20 MB image, HTTP ×1", work="image:20000000", mode="http", heavy=True),
    wide("text", "50 MB text, HTTP ×1", work="text:50000000", mode="http", heavy=True),
    wide("tools-5000", "List 5,000 tools, stdio ×1", work="tools:5000"),
    wide("question", "A question to the user, stdio ×64", floored=False, work="ask", width=64, beside=("c+threads",)),
    wide(
        "task", "A task, polled to its end, stdio ×64", floored=False, alone=("python", "node"), work="task", width=64
    ),
    wide("listeners", "One change to 10,000 HTTP listeners", work="touch", mode="http", heavy=True),
    wide("wait", "Tools that wait 10 ms, stdio ×1,000", work="wait", width=1000),
    wide(
        "busy",
        "`add` beside a CPU-bound tool, stdio ×1",
        ("python", "python-def"),
        floored=False,
        work="busy",
        heavy=True,
    ),
    wide("host", "Host, `add` stdio ×64", floored=False, alone=("node", "c", "rust"), kind="host", width=64),
    Row(
        "host-start",
        "Start 20 servers",
        {"gateway": [Target(("ts+20",), 1 / 1.3)]},
        work="plain",
        heavy=True,
        special={"gateway": {"work": "20-ts.json", "sends": "started:20"}},
        **COLD,
    ),
    Row(
        "gateway",
        "Gateway, `add` HTTP ×32 to stdio",
        {"gateway": [Target(("fastmcp",), 10)]},
        special={**PROXY, "gateway": {**PROXY["gateway"], "sends": "through"}},
        sends="add",
        **X32,
    ),
    Row(
        "command", "The command's start-up, as a gateway", {"gateway": [Target(("fastmcp",), 2)]}, special=PROXY, **COLD
    ),
    Row(
        "guards",
        "Guards, `add` HTTP ×32",
        {"c+guards-elsewhere": [Target(("c",), 0.95)], "c+jwt-audit": [Target(("c",), 0.7)]},
        fine=True,
        **X32,
    ),
    Row(
        "store",
        "With Redis, `add` HTTP ×32",
        {"c+redis": [Target(("c",), 0.95)], "c+redis+legacy": [Target(("c+legacy",), None)]},
        fine=True,
        **X32,
    ),
    Row("idle", "Wake-ups of an idle server", {n: [Target((), 0)] for n in ALL}, kind="idle", metric="wakeups"),
]

ROWS = {row.name: row for row in HEADLINE + WIDE}
