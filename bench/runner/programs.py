"""Starts contenders, and reads what the kernel knows about them."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import cases

BENCH = Path(__file__).resolve().parents[1]
HOME = BENCH.parent / "build/bench"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", BENCH.parent / "target"))
# Ferrule as it was last built. Peers and the generator are always release builds.
OURS, THEIRS = HOME / "ferrule", TARGET / "release"
RUN = HOME / "run"
PATIENCE = 120

SERVERS = {
    "floor": [THEIRS / "floor"],
    "rmcp": [THEIRS / "bench-rmcp", "single", "server"],
    "rmcp-mt": [THEIRS / "bench-rmcp", "multi", "server"],
    "mcp": [sys.executable, BENCH / "peers/mcp_server.py"],
    "fastmcp": [sys.executable, BENCH / "peers/fastmcp_server.py"],
    "ts": ["node", OURS / "peers/ts-server.js"],
    "python": [sys.executable, BENCH / "ferrule/server.py"],
    "python-def": [sys.executable, BENCH / "ferrule/server.py"],
    "node": ["node", OURS / "ferrule/server.js"],
    "c": [OURS / "server-c"],
    "rust": [OURS / "bench-ferrule", "server"],
    "gateway": [OURS / "command", "gateway", "--config"],
}
CLIENTS = {
    "rmcp": [THEIRS / "bench-rmcp", "single", "client"],
    "rmcp-mt": [THEIRS / "bench-rmcp", "multi", "client"],
    "mcp": [sys.executable, BENCH / "peers/mcp_client.py"],
    "ts": ["node", OURS / "peers/ts-client.js"],
    "python": [sys.executable, BENCH / "ferrule/client.py"],
    "node": ["node", OURS / "ferrule/client.js"],
    "c": [OURS / "client-c"],
    "rust": [OURS / "bench-ferrule", "client"],
}


class Failed(Exception):
    pass


def save(name, value):
    (RUN / name).write_text(json.dumps(value, ensure_ascii=False, default=str), encoding="utf-8")
    return name


def prepare():
    """Writes the files that contenders find in their working folder."""
    RUN.mkdir(exist_ok=True)
    floor = [*SERVERS["floor"], RUN / save("for-clients.json", cases.canned_for_clients())]
    for name, count, (command, *args) in (("floor", 1, floor), ("ts", 20, [*SERVERS["ts"], "plain"])):
        servers = {f"s{n}": {"command": command, "args": args} for n in range(count)}
        save(f"{count}-{name}.json", {"mcpServers": servers})
    certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost -days 1"
    extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    subprocess.run(f"openssl {certificate} {extensions}".split(), cwd=RUN, check=True, capture_output=True)


def free_port():
    """It is left in TIME_WAIT, so that the kernel gives it to nobody else before a server has bound it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def signed_token(audience):
    """A server's JWT options, and a token that they accept."""
    import jwt

    key = jwt.algorithms.RSAAlgorithm(jwt.algorithms.RSAAlgorithm.SHA256).prepare_key((RUN / "key.pem").read_text())
    public = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)
    issuer = "https://issuer.example"
    token = jwt.encode({"iss": issuer, "aud": audience, "sub": "load", "exp": int(time.time()) + 3600}, key, "RS256")
    return {"jwt": {"issuer": issuer, "audience": audience, "jwks": {"keys": [public]}}}, token


class Contender(ExitStack):
    """One contender in one row: its processes, and the one among them that runs rounds."""

    def __init__(self, name, row):
        super().__init__()
        self.name, self.row = name, row.of(name)
        self.program, *self.variants = name.split("+")
        self.log = self.enter_context((RUN / f"{name}.log").open("w+", errors="replace"))
        self.env = {
            **os.environ,
            "PYTHONPATH": str(BENCH / "shared"),
            "BENCH_CONTENDER": name,
            "FASTMCP_CHECK_FOR_UPDATES": "off",
        }
        self.env.pop("RUST_BACKTRACE", None)
        self.port = self.pid = self.driver = None

    def spawn(self, command, stdout=None):
        streams = {"stdin": subprocess.PIPE, "stdout": stdout or self.log, "stderr": self.log}
        child = subprocess.Popen(list(map(str, command)), cwd=RUN, env=self.env, preexec_fn=os.setpgrp, **streams)
        self.enter_context(child)
        self.callback(kill, child)
        return child

    def listen(self, command, port):
        child, deadline = self.spawn(command), time.monotonic() + PATIENCE
        while child.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return child.pid
            time.sleep(0.01)
        raise self.failure("it did not listen")

    def start(self):
        if self.row.kind in ("client", "host", "sync"):
            self.start_client()
        else:
            self.start_server()
        if self.driver:
            self.pid = self.answer()["pid"] or self.pid

    def start_client(self):
        target = [*SERVERS["floor"], "for-clients.json"]
        if self.row.mode == "http":
            port = free_port()
            self.listen([*target, "http", port], port)
            target = [f"http://127.0.0.1:{port}/mcp"]
        self.driver = self.spawn([*CLIENTS[self.program], self.row.kind, self.row.width, *target], subprocess.PIPE)

    def start_server(self):
        row, legacy, floor = self.row, "legacy" in self.variants, self.program == "floor"
        sends = row.sends or row.work
        plan = {**cases.plan(sends, legacy, floor), "width": row.width, "tls": row.mode == "https"}
        command = [*SERVERS[self.program], save("canned.json", cases.canned(sends)) if floor else row.work]
        if row.mode == "stdio":
            copies = next((int(variant) for variant in self.variants if variant.isdigit()), 1)
            plan.update(command=command, cold=copies if row.kind == "cold" else 0)
        else:
            self.port = free_port()
            headers = {**self.headers(legacy), **self.configure()}
            plan.update(port=self.port, headers="".join(f"{name}: {value}\r\n" for name, value in headers.items()))
            mode = "--port" if self.program == "gateway" else "legacy" if legacy else row.mode
            self.pid = self.listen([*command, mode, self.port], self.port)
        if row.kind != "sessions":
            self.driver = self.spawn([THEIRS / "load", save(f"{self.name}.json", plan)], subprocess.PIPE)

    def headers(self, legacy):
        return {
            "host": f"127.0.0.1:{self.port}",
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": cases.LEGACY if legacy else cases.MODERN,
        }

    def configure(self):
        """Turns variants into the C server's options, and gives the headers that its callers then need."""
        options, headers = {}, {}
        if "redis" in self.variants:
            port = free_port()
            self.listen(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], port)
            options["store"] = f"redis://127.0.0.1:{port}"
        if "jwt-audit" in self.variants:
            options["auth"], token = signed_token(f"http://127.0.0.1:{self.port}/mcp")
            options["audit"], headers["authorization"] = "audit.jsonl", f"Bearer {token}"
            self.callback((RUN / "audit.jsonl").unlink, missing_ok=True)
        if options:
            self.env["BENCH_OPTIONS"] = json.dumps({"name": "c", **options})
        return headers

    def keep_apart(self):
        """Gives the generator one core and the server the rest.

        With one call at a time, the scheduler may or may not put both on one core, where a call takes a
        fraction of the time. Left to chance, that outweighs any difference between fast servers.
        """
        first, *rest = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(self.driver.pid, [first])
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), rest or [first])

    def ask(self, seconds):
        with suppress(BrokenPipeError):
            os.write(self.driver.stdin.fileno(), f"{seconds}\n".encode())

    def answer(self):
        if not select.select([self.driver.stdout], [], [], PATIENCE)[0]:
            raise self.failure("it did not answer")
        if not (line := self.driver.stdout.readline()):
            raise self.failure("it stopped")
        return json.loads(line)

    def failure(self, what):
        return Failed(f"{what}: {Path(self.log.name).read_text(errors='replace').strip()[-1500:]}")

    def cpu(self):
        """Seconds of CPU that the process has used, from the clock that clock_getcpuclockid(3) names."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def status(self, key, thread=None):
        lines = (thread or Path(f"/proc/{self.pid}")).joinpath("status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))

    def wakeups(self):
        return sum(self.status("voluntary_ctxt_switches", task) for task in Path(f"/proc/{self.pid}/task").iterdir())


def kill(child):
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
