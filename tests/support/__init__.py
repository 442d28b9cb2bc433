"""Helpers that the suites share. This module has the small ones; servers, wire peers and the client have their own."""

import asyncio
import os
import re
import shutil
import socket
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests"
PYTHON = ROOT / "build/venv/bin/python"
LANGUAGES = ("python", "node", "c")

# How long to wait for something that should happen at once. It is only ever spent by a test that fails.
PATIENCE = 20


def free_port():
    """It is left in TIME_WAIT, so that the kernel gives it to nobody else before a server has bound it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def eventually(condition, what, timeout=PATIENCE):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


async def soon(condition):
    """As `eventually`, while the running loop goes on."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited {PATIENCE} s"
        await asyncio.sleep(0.01)


def missing(reason):
    """Skips the test for want of a program, except in CI, where everything must run."""
    import pytest

    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(name, how_to_get):
    """The path of a program that the test needs."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or missing(f"{name} is missing: {how_to_get}")


def fenced_blocks(page, *languages):
    """The text of each fenced block on a Markdown page (a path from the root) that is marked as one of `languages`."""
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```(\S*)[^\n]*\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    found = [body for language, body in blocks if language in languages]
    assert found, f"{page} has no block marked {' or '.join(languages)}"
    return found
