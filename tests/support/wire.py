"""Raw MCP clients that send exactly the bytes a test gives them, over stdio, Streamable HTTP and HTTP+SSE."""

import contextlib
import http.client
import itertools
import json
import re
import socket
import subprocess
import threading
from urllib.parse import urljoin, urlsplit

from . import PATIENCE
from .servers import Process

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
PREFIX = "io.modelcontextprotocol/"
TASKS = {"extensions": {PREFIX + "tasks": {}}}
ELICITATION = {"elicitation": {"form": {}}}
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


def encode(message):
    return message if isinstance(message, bytes) else json.dumps(message, separators=(",", ":")).encode()


def text_of(reply):
    """The text of a successful tool call."""
    assert "result" in reply and not reply["result"].get("isError"), reply
    return reply["result"]["content"][0]["text"]


def refusal_of(reply):
    """The message of a call that failed, whether as a JSON-RPC error or as a tool error."""
    if "error" in reply:
        return reply["error"]["message"]
    assert reply["result"].get("isError"), reply
    return reply["result"]["content"][0]["text"]


def _refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


class Message(dict):
    """A parsed message that keeps its bytes. Anything but a JSON object in UTF-8 has the one member `garbage`."""

    def __init__(self, raw, status=None):
        self.raw, self.status = raw, status
        try:
            parsed = json.loads(raw.decode(), parse_constant=_refuse_constant)
        except ValueError:
            parsed = None
        super().__init__(parsed if isinstance(parsed, dict) else {"garbage": raw})


class Inbox:
    """What has arrived from other threads and has not been taken yet, in order."""

    def __init__(self):
        self.items = []
        self._changed = threading.Condition()
        self._ended = None

    def put(self, item):
        with self._changed:
            self.items.append(item)
            self._changed.notify_all()

    def end(self, reason):
        with self._changed:
            self._ended = reason
            self._changed.notify_all()

    def take(self, wanted, what, timeout=PATIENCE):
        def find():
            return next(([index] for index, item in enumerate(self.items) if wanted(item)), None)

        with self._changed:
            self._changed.wait_for(lambda: find() or self._ended, timeout)
            found = find()
            assert found, f"no {what} ({self._ended or f'waited {timeout} s'}); got {str(self.items)[:1500]}"
            return self.items.pop(found[0])

    def drain(self):
        with self._changed:
            items, self.items = self.items, []
        return items


def in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


class Exchange:
    """One HTTP request on a connection of its own. A header given as None is left out."""

    def __init__(self, url, method="POST", headers=None, body=None):
        parts = urlsplit(url)
        self._connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=3 * PATIENCE)
        self._connection.connect()
        self._socket = self._connection.sock
        self._response = None
        headers = {name: value for name, value in (headers or {}).items() if value is not None}
        # A server may refuse a large body and close before all of it is sent.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            self._connection.request(method, parts._replace(scheme="", netloc="").geturl(), body, headers)

    @property
    def response(self):
        self._response = self._response or self._connection.getresponse()
        return self._response

    @property
    def status(self):
        return self.response.status

    def header(self, name):
        return self.response.getheader(name, "")

    def text(self):
        return self.response.read().decode()

    def events(self):
        """Each SSE event's fields, with `data` as bytes. A comment is the field with no name."""
        event = {}
        for line in self.response:
            if line := line.rstrip(b"\r\n"):
                name, _, value = line.partition(b":")
                value = value.removeprefix(b" ")
                if name == b"data":
                    event["data"] = event["data"] + b"\n" + value if "data" in event else value
                else:
                    event[name.decode()] = value.decode()
            elif event:
                yield event
                event = {}

    def messages(self):
        if self.header("content-type").startswith("text/event-stream"):
            yield from (Message(event["data"], self.status) for event in self.events() if event.get("data"))
        elif body := self.response.read():
            yield Message(body, self.status)

    def reply(self):
        return list(self.messages())[-1]

    def hang_up(self):
        """Disconnects, even while another thread is reading."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def __del__(self):
        self._connection.close()


class Peer:
    """The part of a raw client that is the same on every transport. `open` does the handshake, if there is one."""

    def __init__(self, version, capabilities):
        self.version, self.modern = version, version >= MODERN
        self.capabilities = {**ELICITATION} if capabilities is None else capabilities
        self.inbox = Inbox()
        self._ids = itertools.count(1000)

    def open(self):
        if not self.modern:
            self.initialized = self.wait(self.start("initialize", self.hello()))["result"]
            assert self.initialized["protocolVersion"] == self.version
            self.notify("notifications/initialized")
        return self

    def hello(self):
        info = {"name": "raw", "version": "1"}
        return {"protocolVersion": self.version, "capabilities": self.capabilities, "clientInfo": info}

    def meta(self):
        fields = {PREFIX + "protocolVersion": self.version, PREFIX + "clientCapabilities": self.capabilities}
        return fields if self.modern else {}

    def message(self, method, params=None, id=None, meta=None):
        meta = {**self.meta(), **(meta or {})}
        params = {**(params or {}), **({"_meta": meta} if meta else {})}
        return {"jsonrpc": "2.0", "id": next(self._ids) if id is None else id, "method": method, "params": params}

    def start(self, method, params=None, id=None, meta=None):
        message = self.message(method, params, id, meta)
        self.send(message)
        return message["id"]

    def start_call(self, name, **arguments):
        return self.start("tools/call", {"name": name, "arguments": arguments})

    def notify(self, method, params=None):
        self.send({"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})})

    def cancel(self, id):
        self.notify("notifications/cancelled", {"requestId": id})

    def wait(self, id, timeout=PATIENCE):
        def answers(message):
            return "method" not in message and message.get("id") == id and type(message.get("id")) is type(id)

        return self.inbox.take(answers, f"reply to {id!r}", timeout)

    def expect(self, method):
        return self.inbox.take(lambda message: message.get("method") == method, method)

    def request(self, method, params=None, meta=None):
        return self.wait(self.start(method, params, meta=meta))

    def call(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def counter(self, key):
        return int(text_of(self.call("counter", key=key)))

    def stats(self):
        return self.call("stats")["result"]["structuredContent"]

    def define(self, name, like, schema=None, options=None, **definition):
        definition = {"name": name, "inputSchema": schema or {"type": "object"}, **definition}
        return self.call("define", like=like, definition=definition, options=options or {})

    def call_answering(self, answer, tool, /, **arguments):
        """Calls a tool that asks one question, and answers it in this era's way."""
        params = {"name": tool, "arguments": arguments}
        if self.modern:
            return self.request("tools/call", retry(params, self.request("tools/call", params), answer))
        id = self.start("tools/call", params)
        self.send({"jsonrpc": "2.0", "id": self.expect("elicitation/create")["id"], "result": answer})
        return self.wait(id)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def retry(params, asked, answer):
    """The params with which a modern client answers the one question in the reply `asked`."""
    assert asked.get("result", {}).get("resultType") == "input_required", asked
    (key,) = asked["result"]["inputRequests"]
    state = {"requestState": asked["result"]["requestState"]} if "requestState" in asked["result"] else {}
    return {**params, "inputResponses": {key: answer}, **state}


class StdioPeer(Peer):
    def __init__(self, command, version=MODERN, capabilities=None, read=True):
        super().__init__(version, capabilities)
        self.server = Process(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._reader = None
        if read:
            self.begin_reading()

    def begin_reading(self):
        self._reader = in_background(self._read)

    def _read(self):
        with self.server.child.stdout as lines:
            for line in lines:
                self.inbox.put(Message(line))
        self.inbox.end("the server closed stdout")

    def write(self, data):
        self.server.child.stdin.write(data)
        self.server.child.stdin.flush()

    def send(self, message):
        self.write(encode(message) + b"\n")

    def finish(self):
        """Closes stdin, reads all that is left, and returns the exit status."""
        self.server.child.stdin.close()
        status = self.server.wait()
        self._reader.join(PATIENCE)
        return status

    def close(self):
        self.server.close()
        with contextlib.suppress(BrokenPipeError):
            self.server.child.stdin.close()


class HttpPeer(Peer):
    def __init__(self, url, version=MODERN, capabilities=None, headers=None):
        super().__init__(version, capabilities)
        self.url, self.headers, self.session = url, dict(headers or {}), None
        self._open = {}

    def base_headers(self):
        return {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
            "mcp-protocol-version": self.version if self.modern or self.session else None,
            "mcp-session-id": self.session,
            **self.headers,
        }

    def routing_headers(self, body):
        """Read from the bytes, so that a malformed message still gets the headers that its sender would give it."""
        patterns = {
            "mcp-method": rb'"method":"([!#-~]+)"',
            "mcp-name": rb'"params":\{"(?:name|uri|taskId)":"([!#-~]+)"',
        }
        found = {name: re.search(pattern, body[:2000]) for name, pattern in patterns.items() if self.modern}
        return {name: match.group(1).decode() for name, match in found.items() if match}

    def post(self, message, headers=None, url=None):
        """Sends one message and leaves the response to the caller."""
        body = encode(message)
        headers = {**self.base_headers(), **self.routing_headers(body), **(headers or {})}
        return Exchange(url or self.url, "POST", headers, body)

    def get(self, headers=None):
        return Exchange(self.url, "GET", {**self.base_headers(), "content-type": None, **(headers or {})})

    def delete(self):
        return Exchange(self.url, "DELETE", {**self.base_headers(), "content-type": None})

    def send(self, message):
        exchange = self.post(message)
        if isinstance(message, dict) and "id" in message and "method" in message:
            self.follow(exchange, message["id"])
        else:
            self._collect(exchange)

    def follow(self, exchange, key=None):
        """Feeds the inbox from a response, in the background."""
        self._open[key] = exchange
        in_background(self._collect, exchange, key)

    def _collect(self, exchange, key=None):
        with contextlib.suppress(OSError, http.client.HTTPException):
            self.session = self.session or exchange.header("mcp-session-id") or None
            for message in exchange.messages():
                self.inbox.put(message)
        if key is not None and self._open.get(key) is exchange:
            del self._open[key]

    def hang_up(self, id):
        self._open[id].hang_up()

    def cancel(self, id):
        self.hang_up(id) if self.modern else super().cancel(id)

    def close(self):
        for exchange in list(self._open.values()):
            exchange.hang_up()
        if self.session:
            with contextlib.suppress(OSError):
                self.delete().text()


class SsePeer(Peer):
    """The HTTP+SSE transport of 2024-11-05, beside the endpoint `url`."""

    def __init__(self, url, version="2024-11-05", capabilities=None, headers=None):
        super().__init__(version, capabilities)
        self.headers = dict(headers or {})
        self.stream = Exchange(urljoin(url, "sse"), "GET", {"accept": "text/event-stream", **self.headers})
        assert self.stream.status == 200
        events = (event for event in self.stream.events() if "data" in event)
        first = next(events)
        assert first["event"] == "endpoint"
        self.endpoint = urljoin(url, first["data"].decode())
        in_background(self._read, events)

    def _read(self, events):
        with contextlib.suppress(OSError, http.client.HTTPException):
            for event in events:
                self.inbox.put(Message(event["data"]))
        self.inbox.end("the event stream ended")

    def post(self, message):
        return Exchange(self.endpoint, "POST", {"content-type": "application/json", **self.headers}, encode(message))

    def send(self, message):
        exchange = self.post(message)
        if exchange.status >= 400:
            for refusal in exchange.messages():
                self.inbox.put(refusal)

    def close(self):
        self.stream.hang_up()
