"""Drives one language's fixture client, or any program that takes the same commands."""

import contextlib
import itertools
import json
import subprocess

from . import PATIENCE, TESTS
from .servers import Process
from .wire import Inbox, Message, encode, in_background

ACCEPT = {"action": "accept", "content": {"name": "Ada"}}


class Client:
    def __init__(self, program, target, options=None, answers=None, env=None):
        """`program` is a language, or the start of a command."""
        start = [TESTS / "fixtures/client", program] if isinstance(program, str) else program
        arguments = [json.dumps(part or {}) for part in (target, options, answers)]
        self.process = Process([*start, *arguments], env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.inbox = Inbox()
        self._ids = itertools.count(1)
        in_background(self._read)

    def _read(self):
        with self.process.child.stdout as lines:
            for line in lines:
                self.inbox.put(Message(line))
        self.inbox.end("the client closed stdout")

    def start(self, op, args=None, **more):
        id = next(self._ids)
        self.process.child.stdin.write(encode({"id": id, "op": op, "args": args or {}, **more}) + b"\n")
        self.process.child.stdin.flush()
        return id

    def start_call(self, name, arguments=None, progress=False, **options):
        args = {"name": name, "arguments": arguments or {}, **({"options": options} if options else {})}
        return self.start("call_tool", args, **({"progress": True} if progress else {}))

    def outcome(self, id, timeout=PATIENCE):
        return self.inbox.take(lambda line: line.get("id") == id and "event" not in line, f"end of {id}", timeout)

    def result(self, id, timeout=PATIENCE):
        outcome = self.outcome(id, timeout)
        assert "result" in outcome, outcome
        return outcome["result"]

    def error(self, id):
        outcome = self.outcome(id)
        assert "error" in outcome, outcome
        return outcome["error"]

    def event(self, id=None, method=None):
        """The next event of a command, or with no `id` the next other notification."""

        def wanted(line):
            return line.get("id") == id and "event" in line and method in (None, line["event"].get("method"))

        return self.inbox.take(wanted, method or "event")["event"]

    def events(self, id):
        """The events of a command that have arrived."""
        return [line["event"] for line in self.inbox.items if line.get("id") == id and "event" in line]

    def run(self, op, **args):
        return self.result(self.start(op, args))

    def connect(self):
        self.info = self.result(self.start("connect"), 3 * PATIENCE)
        return self

    def call(self, tool, /, **arguments):
        return self.result(self.start_call(tool, arguments))

    def text(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def request(self, method, **params):
        return self.run("request", method=method, params=params)

    def cancel(self, id):
        self.start("cancel", {"id": id})

    def finish(self):
        """Closes stdin and returns the exit status."""
        with contextlib.suppress(BrokenPipeError):
            self.process.child.stdin.close()
        return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        # A client that is killed cannot end its children, so it gets the chance to leave by itself.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.finish()
        self.process.__exit__(*failure)
