"""Scripted MCP servers for testing clients, over stdio and HTTP.

A mock answers the handshake by itself. Every other message waits for the test to `expect` it and answer by hand.
"""

import contextlib
import http.server
import os
import select
import socket
import sys
import tempfile
import threading
from pathlib import Path

from . import PATIENCE
from .wire import LEGACY, MODERN, PREFIX, Inbox, Message, encode, in_background

INFO = {"name": "mock", "version": "1"}
CAPABILITIES = {"tools": {"listChanged": True}, "resources": {"subscribe": True}, "prompts": {}}
JSON = {"content-type": "application/json"}


class Request(Message):
    """A message from the client, with the means to answer it."""

    def reply(self, result):
        self.answer({"jsonrpc": "2.0", "id": self["id"], "result": result})

    def reply_text(self, text):
        self.reply({"resultType": "complete", "content": [{"type": "text", "text": text}]})

    def fail(self, code, message="refused", **more):
        self.answer({"jsonrpc": "2.0", "id": self["id"], "error": {"code": code, "message": message, **more}})

    def fill(self, template):
        """Puts this request's id in place of `$ID`."""
        return template.replace(b"$ID", encode(self["id"]))


class Mock:
    def __init__(self, version):
        self.version, self.modern = version, version >= MODERN
        self.inbox = Inbox()
        self.seen = []
        self.tools = []
        # Methods that are answered without the test. A test replaces or removes entries.
        self.automatic = {
            "server/discover": self.discover,
            "initialize": self.initialize,
            "tools/list": lambda request: request.reply(self.cacheable(tools=self.tools)),
        }

    def cacheable(self, **result):
        return {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", **result} if self.modern else result

    def discover(self, request):
        if not self.modern:
            return request.fail(-32601, "Method not found")
        meta = {PREFIX + "serverInfo": INFO}
        request.reply(self.cacheable(supportedVersions=[MODERN], capabilities=CAPABILITIES, _meta=meta))

    def initialize(self, request):
        version = LEGACY if self.modern else self.version
        request.reply({"protocolVersion": version, "capabilities": CAPABILITIES, "serverInfo": INFO})

    def dispatch(self, request):
        self.seen.append(request)
        self.automatic.get(request.get("method"), self.inbox.put)(request)

    def expect(self, method="tools/call"):
        return self.inbox.take(lambda request: request.get("method") == method, method)

    def count(self, method):
        return sum(request.get("method") == method for request in self.seen)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class StdioRequest(Request):
    def write(self, data):
        self.child.write(data)

    def send(self, message):
        self.write(encode(message) + b"\n")

    answer = send

    def end(self):
        """A pipe has no response to end."""


class Child:
    """One run of the child process, whose pipes the test holds."""

    def __init__(self, link):
        self._link = link
        self.stdin, self.stdout, self.stderr = map(os.fdopen, socket.recv_fds(link, 8, 3)[1], ["rb", "wb", "wb"])

    def write(self, data):
        with contextlib.suppress(BrokenPipeError, ValueError):
            self.stdout.write(data)
            self.stdout.flush()

    def exit(self, status=0, keep_pipes=False):
        """With `keep_pipes` the pipes outlive the process, as they do when a grandchild holds them."""
        with contextlib.suppress(OSError):
            self._link.send(b"%d" % status)
        self._link.close()
        for pipe in [] if keep_pipes else [self.stdout, self.stderr]:
            with contextlib.suppress(BrokenPipeError):
                pipe.close()


class StdioMock(Mock):
    def __init__(self, version=MODERN):
        super().__init__(version)
        self.children = []
        self.reading = threading.Event()
        self.reading.set()
        self._folder = tempfile.TemporaryDirectory()
        path = f"{self._folder.name}/socket"
        self._listener = socket.create_server(path, family=socket.AF_UNIX)
        self.target = {"command": [sys.executable, "-IS", str(Path(__file__).with_name("bridge.py")), path]}
        in_background(self._accept)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                self.children.append(Child(self._listener.accept()[0]))
                in_background(self._read, self.children[-1])

    def _read(self, child):
        with child.stdin:
            while self.reading.wait() and (line := child.stdin.readline()):
                request = StdioRequest(line)
                request.child = child
                self.dispatch(request)
        child.exit()

    def close(self):
        self.reading.set()
        _stop_listening(self._listener)
        for child in self.children:
            child.exit()
        self._folder.cleanup()


def _stop_listening(listener):
    # Closing alone does not wake a thread that is waiting to accept.
    with contextlib.suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)
    listener.close()


class HttpRequest(Request):
    """GET and DELETE appear as messages whose method is that word."""

    def __init__(self, handler):
        super().__init__(handler.rfile.read(int(handler.headers.get("content-length", 0))))
        if handler.command != "POST":
            self["method"] = handler.command
        self.headers, self.path, self.port = handler.headers, handler.path, handler.client_address[1]
        self.done, self.extra_headers = threading.Event(), {}
        self._socket, self._streaming = handler.connection, False

    def _raw(self, data):
        with contextlib.suppress(OSError):
            self._socket.sendall(data)

    def _head(self, status, headers):
        lines = "".join(f"{name}: {value}\r\n" for name, value in {**self.extra_headers, **headers}.items())
        return f"HTTP/1.1 {status} Mock\r\n{lines}\r\n".encode()

    def respond(self, status, headers=None, body=b""):
        self._raw(self._head(status, {**(headers or {}), "content-length": len(body)}) + body)
        self.done.set()

    def write(self, data, content_type="text/event-stream"):
        """Writes part of a streamed body."""
        if not self._streaming:
            self._streaming = True
            self._raw(self._head(200, {"content-type": content_type, "transfer-encoding": "chunked"}))
        if data:
            self._raw(b"%x\r\n%s\r\n" % (len(data), data))

    def send(self, message):
        self.write(b"data: " + encode(message) + b"\n\n")

    def answer(self, message):
        if self._streaming:
            self.send(message)
            self.end()
        else:
            self.respond(200, JSON, encode(message))

    def end(self):
        self.write(b"")
        self._raw(b"0\r\n\r\n")
        self.done.set()

    def drop(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.done.set()

    def client_hung_up(self):
        readable = select.select([self._socket], [], [], PATIENCE)[0]
        with contextlib.suppress(ConnectionResetError):
            return bool(readable) and not self._socket.recv(1, socket.MSG_PEEK)
        return True


class HttpMock(Mock):
    def __init__(self, version=MODERN):
        super().__init__(version)
        self.sessions = 0
        self.accept_status = 202
        self.answers_to_drop = 0
        self.automatic["GET"] = lambda request: request.respond(405)
        self.automatic["DELETE"] = lambda request: request.respond(200)
        mock = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                request = HttpRequest(self)
                if "result" in request and mock.answers_to_drop:
                    mock.answers_to_drop -= 1
                    return request.drop()
                if self.command == "POST" and not ("id" in request and "method" in request):
                    request.respond(mock.accept_status)
                mock.dispatch(request)
                request.done.wait()

            do_GET = do_POST = do_DELETE = serve

        self._handler = Handler
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/mcp"
        self.target = {"url": self.url}
        in_background(self._accept)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                in_background(self._serve, *self._listener.accept())

    def _serve(self, connection, address):
        with connection, contextlib.suppress(OSError):
            self._handler(connection, address, None)

    def initialize(self, request):
        self.sessions += 1
        request.extra_headers = {"mcp-session-id": f"session-{self.sessions}"}
        super().initialize(request)

    def close(self):
        _stop_listening(self._listener)
        for request in self.seen:
            request.drop()
