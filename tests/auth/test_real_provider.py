"""Our server and our client, the official clients and `ferrule login`, with oidc-provider giving the tokens."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from ferrule import AuthError, OAuth, SyncClient
from sites import Site, browse
from support import PATIENCE, ROOT, free_port
from support.servers import HttpServer, fixture_server

HERE = Path(__file__).parent
NODE = ROOT / "build/modern-node/node"
FERRULE = ROOT / "build/venv/bin/ferrule"
MACHINE = {"client_id": "machine", "client_secret": "s3cret: with/odd+signs"}

pytestmark = pytest.mark.xdist_group("provider")


@pytest.fixture(scope="module")
def issuer():
    with HttpServer(lambda port: [NODE, HERE / "provider.mjs", port]) as provider:
        yield f"http://127.0.0.1:{provider.port}"


@pytest.fixture(scope="module")
def url_of(issuer):
    """The URL of a language's fixture server, which takes the provider's JWTs."""
    urls = {}

    def start(language):
        if language not in urls:
            port = free_port()
            auth = {"jwt": {"issuer": issuer}, "resource": f"http://127.0.0.1:{port}/mcp", "required_scopes": ["read"]}
            urls[language] = stack.enter_context(fixture_server(language, port, auth=auth)).url
        return urls[language]

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def browser(tmp_path, monkeypatch):
    """A program that visits a page and prints where it ended up."""
    path = tmp_path / "browser"
    script = f"import sys; sys.path[:0] = [{str(HERE)!r}, {str(HERE.parent)!r}]; import sites"
    path.write_text(f"#!{sys.executable}\n{script}\nprint(sites.browse(sys.argv[1]).url)")
    path.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(path))
    return path


def run(*command, status=0):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def whoami(url, **oauth):
    with SyncClient(url, auth=OAuth(**oauth)) as client:
        return client.call_tool("whoami", {}).structured_content["subject"]


def stored(token_file):
    (login,) = json.loads(token_file.read_text())["logins"].values()
    return login


def test_the_official_python_client_logs_in(url_of, language):
    import httpx2
    from mcp import Client
    from mcp.client.oauth import BrowserAuth
    from mcp.client.streamable_http import streamable_http_client

    async def main():
        visits = []

        async def open_url(page):
            visits.append(asyncio.create_task(asyncio.to_thread(browse, page)))

        async with (
            httpx2.AsyncClient(auth=BrowserAuth("official", open_url=open_url)) as http,
            Client(streamable_http_client(url_of(language), http_client=http)) as client,
        ):
            return (await client.call_tool("whoami", {})).structured_content["subject"]

    assert asyncio.run(main()) == "ada"


def test_the_official_typescript_client_logs_in(url_of, language, browser):
    with Site() as application:
        assert run(NODE, HERE / "official.mjs", url_of(language), application.origin + "/back", browser) == "ada\n"


def test_a_login_by_the_command_is_used_refreshed_and_revoked(url_of, issuer, browser, token_file):
    url = url_of("python")
    assert "Logged in" in run(FERRULE, "login", url)
    assert whoami(url) == "ada"

    first = stored(token_file)["tokens"]
    token_file.write_text(token_file.read_text().replace(first["access_token"], "spoilt"))
    assert "ada" in run(FERRULE, "call", url, "whoami")
    login = stored(token_file)
    assert login["tokens"]["refresh_token"] != first["refresh_token"]

    assert "Logged out" in run(FERRULE, "login", "--logout", url)
    with pytest.raises(AuthError, match="ferrule login"):
        whoami(url)
    form = {"grant_type": "refresh_token", "refresh_token": login["tokens"]["refresh_token"]}
    reply = httpx.post(issuer + "/token", data={**form, "client_id": login["client"]["id"]})
    assert reply.json()["error"] == "invalid_grant"


def test_the_command_takes_a_pasted_address_when_the_browser_is_elsewhere(url_of):
    url = url_of("python")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([FERRULE, "login", "--no-browser", url], **pipes) as command, httpx.Client() as elsewhere:
        page = next(line.strip() for line in command.stderr if line.strip().startswith("http"))
        while "/callback?" not in page:
            page = str(elsewhere.get(page).next_request.url)
        command.communicate(page + os.linesep, PATIENCE)
    assert command.returncode == 0 and whoami(url) == "ada"


def test_the_command_shows_a_secret_only_to_the_issuer_that_it_is_given(authority, protected, browser):
    login = [FERRULE, "login", protected.url, "--client-id", "ours", "--client-secret", "s"]
    assert "`issuer`" in run(*login, status=5) and not authority.requests("/token")
    assert "Logged in" in run(*login, "--issuer", authority.origin)


def test_the_command_says_so_when_a_server_has_no_login(browser):
    with fixture_server("c") as server:
        assert "does not ask for a login" in run(FERRULE, "login", server.url, status=5)


def test_a_tool_that_needs_more_makes_the_client_step_up(url_of, key):
    pages = []
    auth = OAuth(on_authorize=lambda page: (pages.append(httpx.URL(page).params["scope"]), browse(page)))
    with SyncClient(url_of("python"), auth=auth) as client:
        definition = {"name": key, "inputSchema": {"type": "object"}}
        client.call_tool("define", {"like": "count", "definition": definition, "options": {"scopes": ["write"]}})
        assert key not in [tool.name for tool in client.list_tools().tools]
        assert client.call_tool(key, {"key": key}).content[0].text == "1"
        assert key in [tool.name for tool in client.list_tools().tools]
    assert pages == ["read offline_access", "read write offline_access"]


def test_a_machine_gets_an_opaque_token_that_the_server_introspects(issuer):
    port = free_port()
    url = f"http://localhost:{port}/mcp"
    introspection = {"url": issuer + "/token/introspection", "issuer": issuer, **MACHINE}
    with fixture_server("c", port, auth={"introspection": introspection, "resource": url, "required_scopes": ["read"]}):
        assert whoami(url, client_credentials={}, issuer=issuer, **MACHINE) == "machine"


def test_the_provider_binds_a_token_to_our_proof_and_it_is_then_no_bearer_token(url_of, token_file):
    with pytest.raises(AuthError, match="401"):
        whoami(url_of("python"), on_authorize=browse, dpop=True)
    tokens = stored(token_file)["tokens"]
    assert tokens["bound_to_key"]
    refused = httpx.post(url_of("python"), headers={"authorization": f"Bearer {tokens['access_token']}"})
    assert "bound to a key" in refused.headers["www-authenticate"]
