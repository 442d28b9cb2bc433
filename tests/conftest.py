"""What every suite under tests/ shares: the `language` parameter, and fixtures that reach that language's programs."""

import contextlib
import json
import uuid

import pytest

pytest.register_assert_rewrite("support")

from support import LANGUAGES  # noqa: E402
from support.client import Client  # noqa: E402
from support.mock import HttpMock, StdioMock  # noqa: E402
from support.servers import fixture_command, fixture_server  # noqa: E402
from support.wire import LEGACY, MODERN, HttpPeer, SsePeer, StdioPeer  # noqa: E402

ROUTES = {
    "stdio-modern": ("stdio", MODERN),
    "stdio-legacy": ("stdio", LEGACY),
    "http-modern": ("http", MODERN),
    "http-legacy": ("http", LEGACY),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With `--dist loadgroup`, a file's tests for one language run in one worker, where they can share servers."""
    for item in items:
        if "language" in item.fixturenames and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{item.callspec.params['language']}"))


@pytest.fixture(scope="session", params=LANGUAGES)
def language(request):
    """Runs the test once for each binding."""
    return request.param


@pytest.fixture(params=ROUTES.values(), ids=ROUTES)
def route(request):
    """Runs the test over each transport in each era: `(transport, version)`."""
    return request.param


@pytest.fixture
def key():
    """A name that no other test uses, for a counter or a tool on a shared server."""
    return f"k{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def shared_processes():
    running = {}
    yield running
    for thing in running.values():
        thing.close()


class Peers:
    """Starts a language's fixture servers and clients. A server is shared between tests unless it is `private`."""

    def __init__(self, language, shared, stack):
        self.language, self._shared, self._stack = language, shared, stack
        self.processes = []

    def keep(self, thing):
        """Closes `thing` when the test ends."""
        return self._stack.enter_context(thing)

    def _share(self, identity, start, process_of):
        identity = json.dumps([self.language, identity], sort_keys=True)
        if identity not in self._shared or process_of(self._shared[identity]).child.poll() is not None:
            self._shared[identity] = start()
        return self._shared[identity]

    def server(self, private=False, **options):
        def start():
            return fixture_server(self.language, **options)

        server = self.keep(start()) if private else self._share(options, start, lambda server: server)
        self.processes.append(server)
        return server

    def raw(self, transport="http", version=MODERN, capabilities=None, headers=None, private=False, **options):
        """A raw client that has shaken hands with a server that has these options. The process is its `server`."""
        if transport != "stdio":
            server = self.server(private, **options)
            peer = self.keep({"http": HttpPeer, "sse": SsePeer}[transport](server.url, version, capabilities, headers))
            peer.server = server
            return peer.open()

        def start():
            return StdioPeer(fixture_command(self.language, **options), version, capabilities).open()

        identity = [version, capabilities, options]
        peer = self.keep(start()) if private else self._share(identity, start, lambda peer: peer.server)
        peer.inbox.drain()
        self.processes.append(peer.server)
        return peer

    def mock(self, transport, version=MODERN):
        return self.keep({"stdio": StdioMock, "http": HttpMock}[transport](version))

    def client(self, target, answers=None, env=None, **options):
        """The fixture client, not yet connected."""
        client = self.keep(Client(self.language, target, options, answers, env))
        self.processes.append(client.process)
        return client

    def client_of_fixture(self, transport, version=MODERN, answers=None, server_options=None, **options):
        """The fixture client, connected to the fixture server."""
        server_options = server_options or {}
        if transport == "stdio":
            target = {"command": fixture_command(self.language, **server_options)}
        else:
            target = {"url": self.server(**server_options).url}
        return self.client(target, answers, protocol=version, **options).connect()


@pytest.fixture
def peers(language, shared_processes):
    with contextlib.ExitStack() as stack:
        peers = Peers(language, shared_processes, stack)
        yield peers
        # Shown only if the test failed.
        for process in peers.processes:
            with contextlib.suppress(ValueError):
                print(f"--- stderr of {' '.join(process.command)[:200]}\n{process.log()[-1500:]}")
