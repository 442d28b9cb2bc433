import os

import pytest
from ferrule import OAuth, SyncClient
from sites import Authority, Protected, browse


@pytest.fixture(autouse=True)
def token_file(tmp_path, monkeypatch):
    """Keeps every test away from the user's own logins and proxies."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    path = tmp_path / "state/tokens.json"
    monkeypatch.setenv("FERRULE_TOKEN_FILE", str(path))
    return path


@pytest.fixture
def authority():
    with Authority() as site:
        yield site


@pytest.fixture
def protected(authority):
    with Protected(authority) as site:
        yield site


@pytest.fixture
def call(protected):
    """Calls a tool of `protected` from a new client, whose user approves each login."""

    def call(scope=None, **oauth):
        with SyncClient(protected.url, auth=OAuth(**{"on_authorize": browse, **oauth})) as client:
            return client.call_tool("work", {"scope": scope}).content[0].text

    return call
