"""Names, pages and mounts: who gets as far as the token check."""

import asyncio

import httpx
import pytest
from ferrule import FerruleError, JWTVerifier, Server
from sites import RESOURCE_METADATA
from starlette.applications import Starlette
from starlette.routing import Mount
from support.servers import fixture_server
from support.wire import HttpPeer


def test_patterns_match_whole_labels_and_ports():
    hosts = {"a.wild.test": 200, "A.Wild.test:8": 200, "one.test:8": 200}
    hosts |= {"wild.test": 403, "awild.test": 403, "one.test:9": 403, "a.wild.test.other": 403}
    origins = {"https://app.test": 200, "https://a.pages.test": 200, "http://dev.test:5": 200}
    origins |= {"https://app.test:8": 403, "http://app.test": 403, "https://apages.test": 403, "null": 403}
    allowed_origins = ["https://APP.test:443/", "https://*.pages.test", "http://dev.test:*"]
    with fixture_server("c", allowed_hosts=["*.wild.test", "one.test:8"], allowed_origins=allowed_origins) as server:
        peer = HttpPeer(server.url)
        for header, expected in (("host", hosts), ("origin", origins)):
            assert {it: peer.post(peer.message("tools/list"), {header: it}).status for it in expected} == expected


def test_a_local_page_that_is_not_listed_cannot_read_answers():
    with fixture_server("c") as server:
        peer = HttpPeer(server.url)
        answer = peer.post(peer.message("tools/list"), {"origin": "http://localhost:5173"})
        assert (answer.status, answer.header("access-control-allow-origin")) == (200, "")


@pytest.mark.parametrize(
    "options", [{"allowed_origins": ["app.test"]}, {"allowed_hosts": ["https://a.test"]}, {"public_url": "/mcp"}]
)
def test_a_setting_that_could_never_match_is_refused(options):
    async def main():
        async with Server("notes", **options).listen(port=0):
            pass

    with pytest.raises(FerruleError, match=next(iter(options))):
        asyncio.run(main())


def mounted(server, method, path, **headers):
    """One request from another machine, handed to the application with no socket."""

    async def main():
        app = Starlette(routes=[Mount("/agent", server.asgi_app())])
        transport = httpx.ASGITransport(app, client=("203.0.113.9", 1))
        async with httpx.AsyncClient(transport=transport, base_url="https://notes.test") as client:
            return await client.request(method, path, headers=headers)

    return asyncio.run(main())


def test_a_mount_serves_other_machines_only_when_told_to():
    refused = mounted(Server("notes"), "GET", "/agent/mcp", host="localhost")
    assert refused.status_code == 403 and "allow_anonymous" in refused.text
    open_server = Server("notes", allow_anonymous=True)
    assert mounted(open_server, "GET", "/agent/mcp").status_code == 405
    assert mounted(open_server, "GET", "/agent/mcp", origin="http://localhost").status_code == 403


def test_a_mount_points_to_metadata_under_its_own_prefix(authority):
    server = Server("notes", auth=JWTVerifier(authority.origin, "notes"))
    url = f"https://notes.test/agent{RESOURCE_METADATA}"
    assert f'resource_metadata="{url}"' in mounted(server, "POST", "/agent/mcp").headers["www-authenticate"]
    assert mounted(server, "GET", url).json()["resource"] == "https://notes.test/agent/mcp"
