"""Starting and stopping a standalone server, and running one that has no async handlers without asyncio."""

from __future__ import annotations

import contextlib
import io
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._hub import LOOP, Event, next_key
from ._log import logger
from ._model import given
from ._native import Lane, Operation
from .errors import from_core

if TYPE_CHECKING:
    from .server import Server

# The official SDK must be told these; we decide for each request.
_DECIDED_PER_REQUEST = ("json_response", "stateless_http")


def claim_stdio(server: Server) -> None:
    server._core.command("claim_stdio", None)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # This flushes: what was printed earlier and is still in the buffer goes to stderr, as all will from now on.
        sys.stdout.reconfigure(line_buffering=True)


def listen(server: Server, options: dict[str, Any]) -> str:
    options = {name: value for name, value in options.items() if name not in _DECIDED_PER_REQUEST}
    options = {"port": 8000, **given(path=options.pop("streamable_http_path", None)), **options}
    url: str = server._core.command("listen", options)["url"]
    if "logging" in sys.modules:
        logger().info("Serving %s at %s", server.name, url)
    return url


def begin(server: Server, transport: str, options: dict[str, Any], lane: Lane, op: int) -> Operation:
    """Opens the transport, as an operation that ends when serving does."""
    if transport in ("http", "streamable-http", "sse"):
        listen(server, options)
    elif transport != "stdio":
        raise ValueError(f'unknown transport {transport!r}: use "stdio" or "http"')
    elif options:
        raise TypeError(f'{", ".join(options)}: only for run("http", ...)')
    else:
        claim_stdio(server)
    operation = server._core.start("serve_stdio" if transport == "stdio" else "stopped", None, lane, op)
    if server._terminated:
        # The signal came while we were starting, when there was nothing to shut down yet.
        begin_shutdown(server, None)
    return operation


def begin_shutdown(server: Server, timeout: float | None) -> None:
    server._core.start("shutdown", given(timeout=timeout), server._hub.lanes[LOOP], next_key())


@contextlib.contextmanager
def draining_on_sigterm(server: Server) -> Iterator[None]:
    import signal

    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def terminate(*_: object) -> None:
        server._terminated = True
        begin_shutdown(server, None)

    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if previous is None else previous)
        server._terminated = False


def run_without_loop(server: Server, transport: str, options: dict[str, Any]) -> None:
    """This thread runs inline tools and signal handlers; worker threads do the rest."""
    import selectors

    hub, op = server._hub, next_key()
    lane = hub.lanes[LOOP]
    ends: list[Event] = []
    hub.pending[op] = ends.append
    try:
        hub.start_threads()
        begin(server, transport, options, lane, op)
        with selectors.DefaultSelector() as selector:
            selector.register(lane, selectors.EVENT_READ)
            while not ends:
                # On Windows, Ctrl-C does not interrupt a wait.
                selector.select(0.2 if sys.platform == "win32" else None)
                events = lane.drain()
                events.reverse()
                while events:
                    hub.dispatch(events.pop())
    except BaseException:
        begin_shutdown(server, 0)
        raise
    finally:
        hub.pending.pop(op, None)
    if ends[0][3] is not None:
        raise from_core(ends[0][3])
