"""Runs `async def` tests, and gives tests the usual ways to reach a server."""

import asyncio
import inspect
import subprocess
import sys
import textwrap

import pytest
from ferrule import Server, SyncClient
from support import PATIENCE, TESTS


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if inspect.iscoroutinefunction(pyfuncitem.obj):
        names = inspect.signature(pyfuncitem.obj).parameters
        asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
        return True


@pytest.fixture
def server():
    return Server("test")


@pytest.fixture
def client(server):
    """A blocking client of `server`, which connects when it is first used."""
    client = SyncClient(server)
    yield client
    client.close()


@pytest.fixture(params=["modern", "legacy"])
def era(request):
    return request.param


@pytest.fixture
def command():
    """Starts the fixture server on stdio, with the interpreter under test."""
    return [sys.executable, str(TESTS / "fixtures/python/server.py"), "stdio", "{}"]


@pytest.fixture
def script(tmp_path):
    """Saves a program, and gives the command that runs it."""

    def save(source, name="script.py"):
        (tmp_path / name).write_text(textwrap.dedent(source), encoding="utf-8")
        return [sys.executable, str(tmp_path / name)]

    return save


@pytest.fixture
def run(script):
    """Runs a program, which must end well and quietly, and gives its output."""

    def run(source, *arguments, timeout=3 * PATIENCE):
        done = subprocess.run([*script(source), *arguments], capture_output=True, text=True, timeout=timeout)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
