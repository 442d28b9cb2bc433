import contextlib

import pytest
from fleet import Fleet, Redis, nginx
from support import fenced_blocks


@pytest.fixture
def closing():
    """Closes what it is given when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture(scope="module")
def redis():
    with contextlib.closing(Redis()) as redis:
        yield redis


@pytest.fixture(scope="module")
def fleet(redis):
    with contextlib.closing(Fleet(store=redis.url)) as fleet:
        yield fleet


@pytest.fixture
def balance(tmp_path, closing):
    """Puts nginx, set up as the manual says, in front of a fleet, and gives its URL."""
    (location,) = fenced_blocks("docs/deployment.md", "nginx")
    return lambda fleet: closing(nginx(tmp_path, fleet, location)).url
