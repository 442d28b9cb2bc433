"""Mixed calls from a fixture client to a fixture server, with cancellations, cut connections and crashing children."""

import collections
import contextlib
import random
import sys
import time
from pathlib import Path

from support import eventually
from support.client import ACCEPT, Client
from support.servers import HttpServer, fixture_command, fixture_server
from support.wire import HttpPeer

from .usage import returns_to, usage_of

WINDOW = 32
CALLS_BETWEEN_CRASHES = 5000
# A question whose answer was cut off stays parked until it expires.
SERVER_OPTIONS = {"question_timeout": 15}
MIX = {"echo": 50, "add": 30, "progress": 5, "ask": 3, "ask_blocking": 1, "fail": 3, "cancel": 6, "timeout": 2}


class Traffic:
    """Keeps a window of calls in flight, and checks each outcome against the call that it belongs to."""

    def __init__(self, client, seed, crashes):
        self.client, self.crashes = client, crashes
        self.dice = random.Random(seed)
        self.counts = collections.Counter()
        self.problems = []
        self.sent = 0
        self._pending = {}
        self._progress = collections.defaultdict(list)
        # On a pipe, only a call that overlapped a crash may fail for want of a connection.
        self._disturbed = set()

    def run(self, total):
        while self.sent < total or self._pending:
            while self.sent < total and len(self._pending) < WINDOW:
                self._start()
            self._receive(self.client.inbox.take(lambda _: True, f"end of {self._pending}", timeout=120))

    def revive(self):
        """Restarts the child if the last call crashed it, so that like is compared with like."""
        if self.crashes:
            self.client.text("add", a=1, b=1)

    def _start(self):
        self.sent += 1
        n = self.sent
        (kind,) = self.dice.choices(list(MIX), MIX.values())
        if self.crashes and n % CALLS_BETWEEN_CRASHES == CALLS_BETWEEN_CRASHES // 2:
            kind = "crash"
        text = f"{n}é" * (1 + n % 40)
        tool, arguments, options, expected = {
            "echo": ("echo", {"text": text}, {}, text),
            "add": ("add", {"a": n, "b": n}, {}, str(2 * n)),
            "progress": ("progress", {"steps": 3, "seconds": 0}, {"progress": True}, "done"),
            "ask": ("ask", {"key": "k"}, {}, "Ada"),
            "ask_blocking": ("ask_blocking", {"key": "k"}, {}, "Ada"),
            "fail": ("fail", {"kind": "tool"}, {}, "refused"),
            "cancel": ("sleep", {"key": "k", "seconds": n % 3 / 1000}, {}, "k"),
            "timeout": ("sleep", {"key": "k", "seconds": 10}, {"timeout": 0.01}, None),
            "crash": ("exit", {"status": 1}, {}, None),
        }[kind]
        id = self.client.start_call(tool, arguments, **options)
        self._pending[id] = kind, expected
        if kind == "cancel":
            self.client.cancel(id)
        if any(kind == "crash" for kind, _ in self._pending.values()):
            self._disturbed.update(self._pending)

    def _receive(self, line):
        id = line.get("id")
        if id is None:
            return
        if id not in self._pending:
            return self._complain("came after its call had ended", line)
        if "event" in line:
            return self._progress[id].append(line["event"]["progress"])
        kind, expected = self._pending.pop(id)
        progress = self._progress.pop(id, [])
        disturbed = not self.crashes or id in self._disturbed
        self._disturbed.discard(id)
        if "result" in line:
            if line["result"]["content"][0]["text"] != expected or progress != (
                [1, 2, 3] if kind == "progress" else []
            ):
                return self._complain(f"is the wrong answer to {kind} (progress {progress})", line)
            self.counts["answered"] += 1
        elif (kind, line["error"]["kind"]) in (("cancel", "cancelled"), ("timeout", "timeout")):
            self.counts[line["error"]["kind"]] += 1
        elif line["error"]["kind"] == "connection" and disturbed:
            self.counts["crashes" if kind == "crash" else "told of a lost connection"] += 1
        else:
            self._complain(f"is the wrong end for {kind}", line)

    def _complain(self, what, line):
        self.counts["WRONG"] += 1
        if len(self.problems) < 5:
            self.problems.append(f"{line.raw[:400]} {what}")


def soak(language, transport, version, total, seed):
    with contextlib.ExitStack() as stack:
        if transport == "stdio":
            target = {"command": fixture_command(language, **SERVER_OPTIONS)}
        else:
            server = stack.enter_context(fixture_server(language, **SERVER_OPTIONS))
            script = Path(__file__).with_name("relay.py")
            relay = stack.enter_context(HttpServer(lambda port: [sys.executable, script, port, server.port, seed]))
            target = {"url": relay.url}
        client = stack.enter_context(Client(language, target, {"protocol": version}, {"elicit": ACCEPT})).connect()
        traffic = Traffic(client, seed, crashes=transport == "stdio")

        began = time.monotonic()
        traffic.run(total // 5)
        traffic.revive()
        client_before = usage_of(client.process)
        server_before = transport == "http" and usage_of(server)
        traffic.run(total)
        traffic.revive()
        if transport == "http":
            traffic.counts["connections cut"] = relay.log().count("cut\n")
        counts = ", ".join(f"{count} {name}" for name, count in traffic.counts.most_common())
        print(f"  {total} calls in {time.monotonic() - began:.0f} s: {counts}", flush=True)

        # A client keeps as many idle connections as it last had calls in flight.
        pooled = WINDOW if transport == "http" else 0
        problems = traffic.problems + returns_to(client_before, client.process, "client", pooled)
        if (status := client.finish()) != 0:
            problems.append(f"the client exited with {status}")
        if transport == "http":
            watcher = HttpPeer(server.url)
            idle = {"calls": 1, "parked": 0, "listeners": 0, "tasks": 0}
            eventually(lambda: watcher.stats().items() >= idle.items(), "the server to be idle", timeout=60)
            problems += returns_to(server_before, server, "server")
        return [f"{language}, {transport}, {version}: {problem}" for problem in problems]
