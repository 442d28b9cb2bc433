"""A protected server: which tokens it takes, and what it tells those whom it turns away."""

import asyncio
import base64
import contextlib
import json
import time

import jwt
import pytest
from ferrule import AuthError, Client, Context, FerruleError, Server
from sites import RESOURCE_METADATA, Authority
from support.servers import fixture_server
from support.wire import LEGACY, MODERN, TASKS, Exchange, HttpPeer, SsePeer, refusal_of, retry, text_of

PEOPLE = {"tokens": {"of-ada": "ada", "of-bob": "bob"}}


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda auth, **options: stack.enter_context(fixture_server("c", auth=auth, **options))


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def knock(server, token=None, headers=None):
    peer = HttpPeer(server.url, headers={**(bearer(token) if token else {}), **(headers or {})})
    return peer.post(peer.message("tools/call", {"name": "whoami", "arguments": {}}))


def subject(server, token):
    return knock(server, token).reply()["result"]["structuredContent"]["subject"]


def by_jwt(authority, **more):
    return {"jwt": {"issuer": authority.origin, "audience": "notes"}, **more}


def test_a_challenge_leads_to_metadata_that_needs_no_token(serve, authority):
    server = serve(by_jwt(authority, required_scopes=["read"]))
    origin, refused = server.url.removesuffix("/mcp"), knock(server)
    assert refused.status == 401
    assert refused.header("www-authenticate") == (
        f'Bearer realm="mcp", scope="read", resource_metadata="{origin}{RESOURCE_METADATA}"'
    )
    for path in (RESOURCE_METADATA, RESOURCE_METADATA.removesuffix("/mcp")):
        assert json.loads(Exchange(origin + path, "GET").text()) == {
            "resource": server.url,
            "authorization_servers": [authority.origin],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["read"],
        }


def test_behind_a_proxy_the_challenge_names_the_public_address(serve, authority):
    server = serve({"jwt": {"issuer": authority.origin}, "resource": "https://notes.test/mcp"})
    assert f'"https://notes.test{RESOURCE_METADATA}"' in knock(server).header("www-authenticate")
    token = authority.signed(aud="https://notes.test/mcp")
    assert knock(server, token, {"host": "notes.test"}).status == 200


def test_an_audience_may_have_its_scheme_and_host_in_capitals_but_not_its_path(serve, authority):
    server = serve({"jwt": {"issuer": authority.origin, "audience": ["https://notes.test/mcp", "notes"]}})
    audiences = ["HTTPS://Notes.TEST/mcp/", "https://notes.test/MCP", "NOTES"]
    assert [knock(server, authority.signed(aud=audience)).status for audience in audiences] == [200, 401, 401]


def test_only_a_jwt_that_is_right_in_every_way_is_taken(serve, authority):
    server, now = serve(by_jwt(authority)), int(time.time())
    claims = jwt.decode(authority.signed(), options={"verify_signature": False})
    with Authority() as stranger:
        forged = stranger.signed(iss=authority.origin)
    wrong = [
        (authority.signed(aud="mail"), "another audience"),
        (authority.signed(aud="mail notes"), "another audience"),
        (authority.signed(aud=None), "another audience"),
        (authority.signed(iss=authority.origin + "/other"), "another issuer"),
        (authority.signed(exp=now - 60), "expired"),
        (authority.signed(exp=None), "no expiry"),
        (authority.signed(nbf=now + 600), "not valid yet"),
        (authority.signed(sub=None), "no subject"),
        (authority.signed(cnf={"jkt": "k"}), "bound to a key"),
        (forged, "not signed by a key"),
        (jwt.encode(claims, None, "none"), "not a signed JWT"),
        (jwt.encode(claims, "k" * 32, "HS256", {"kid": "first"}), "algorithm"),
        ("x" * 17000, "longer than"),
    ]
    for token, why in wrong:
        refused = knock(server, token)
        assert refused.status == 401, why
        assert 'error="invalid_token"' in refused.header("www-authenticate")
        assert why in refused.header("www-authenticate")
    assert subject(server, authority.signed(aud=["mail", "notes"])) == "ada"
    assert subject(server, authority.signed(sub=None, client_id="robot")) == "robot"


def test_a_cached_jwt_still_expires(serve, authority):
    server = serve({"jwt": {"issuer": authority.origin, "audience": "notes", "leeway": 0, "jwks": authority.jwks()}})
    token = authority.signed(exp=(expiry := int(time.time()) + 3))
    assert subject(server, token) == "ada"
    time.sleep(max(0, expiry - time.time()) + 0.05)
    assert knock(server, token).status == 401


def test_a_new_key_is_fetched_at_once_and_unknown_keys_cause_no_flood(serve, authority):
    server = serve(by_jwt(authority))
    assert [subject(server, authority.signed(sub=name)) for name in "ab"] == ["a", "b"]
    assert len(authority.requests("/jwks")) == 1
    authority.add_key("second")
    assert subject(server, authority.signed("second")) == "ada"
    with Authority() as stranger:
        for index in range(20):
            stranger.add_key(f"unknown{index}")
            assert knock(server, stranger.signed(f"unknown{index}")).status == 401
    assert len(authority.requests("/jwks")) <= 3


def test_keys_of_unknown_kinds_are_skipped_and_an_outage_is_not_a_refusal(serve, authority):
    authority.routes["/jwks"] = lambda _: (502, "")
    server = serve(by_jwt(authority))
    unavailable = knock(server, authority.signed())
    assert (unavailable.status, unavailable.header("www-authenticate")) == (503, "")
    authority.routes["/jwks"] = lambda _: {"keys": [{"kty": "future"}, *authority.jwks()["keys"]]}
    time.sleep(1.1)
    assert subject(server, authority.signed()) == "ada"
    assert "/jwks answered 502" in server.log()


def test_a_broad_scope_stands_for_the_narrow_ones_that_it_implies(serve, authority):
    implied = {"admin": ["write"], "write": ["read", "admin"]}
    server = serve(by_jwt(authority, required_scopes=["read"], implied_scopes=implied))
    assert subject(server, authority.signed(scp=["admin"])) == "ada"
    refused = knock(server, authority.signed(scope="other reader"))
    assert refused.status == 403
    assert 'error="insufficient_scope"' in refused.header("www-authenticate")
    assert 'scope="read"' in refused.header("www-authenticate")


@pytest.mark.parametrize(("cache_ttl", "after_revocation"), [(None, 401), (60, 200)])
def test_introspection_is_asked_each_time_unless_told_otherwise(serve, authority, cache_ttl, after_revocation):
    known = {"good": {"active": True, "sub": "ada", "aud": "notes"}, "mail": {"active": True, "sub": "a", "aud": "x"}}
    authority.routes["/ask"] = lambda request: known.get(request.fields["token"], {"active": False})
    endpoint = {"url": authority.origin + "/ask", "client_id": "a:b", "client_secret": "c", "audience": "notes"}
    server = serve({"introspection": endpoint, "cache_ttl": cache_ttl})
    assert subject(server, "good") == "ada" and knock(server, "mail").status == 401
    assert authority.seen[0].headers["authorization"] == "Basic " + base64.b64encode(b"a%3Ab:c").decode()
    known.clear()
    assert knock(server, "good").status == after_revocation


def test_a_password_in_the_introspection_url_is_sent_as_basic_credentials(serve, authority):
    authority.routes["/ask"] = lambda _: {"active": True, "sub": "ada", "aud": "notes"}
    server = serve({"introspection": {"url": authority.origin.replace("//", "//a:b@") + "/ask", "audience": "notes"}})
    assert subject(server, "good") == "ada"
    assert authority.seen[0].headers["authorization"] == "Basic " + base64.b64encode(b"a:b").decode()


def test_a_callback_decides_and_the_handler_sees_what_it_said():
    def verify(token):
        return {"subject": "ada", "scopes": ["read"], "claims": {"team": 7}} if token == "good" else None

    server = Server("notes", auth=verify)

    @server.tool
    def team(ctx: Context) -> str:
        return f"{ctx.principal.subject} {ctx.principal.claims['team']}"

    async def main():
        async with server.listen(port=0) as url:
            with pytest.raises(AuthError, match="401"):
                async with Client(url, auth="bad"):
                    pass
            async with Client(url, auth="good") as client:
                return (await client.call_tool("team", {})).content[0].text

    assert asyncio.run(main()) == "ada 7"


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ({"required_scopes": ["read"]}, "exactly one"),
        ({"tokens": {"": "ada"}}, "empty token"),
        ({"jwt": {"issuer": "https://login.test"}}, "`audience`"),
        ({"jwt": {"issuer": "http://login.test", "audience": "a"}}, "https"),
        ({"jwt": {"issuer": "https://login.test", "audience": "a", "algorithms": ["HS256"]}}, "`jwks`"),
        ({"jwt": {"issuer": "https://login.test", "audiences": "a"}}, "unknown field"),
    ],
)
def test_options_that_would_leave_a_hole_are_refused(auth, message):
    with pytest.raises(FerruleError, match=message):
        Server("notes", auth=auth)


def test_a_token_counts_only_as_a_bearer_token_in_the_header(serve):
    server = serve(PEOPLE)
    assert knock(server, headers={"authorization": "bEARER  of-ada"}).status == 200
    assert knock(server, headers={"authorization": "Basic of-ada"}).status == 401
    origin = server.url.removesuffix("/mcp")
    for method, path in [("POST", "/mcp?access_token=of-ada"), ("GET", "/mcp"), ("DELETE", "/mcp"), ("GET", "/sse")]:
        assert Exchange(origin + path, method).status == 401
    assert Exchange(origin + RESOURCE_METADATA, "GET").status == 404


def test_a_session_is_of_no_use_to_another_caller(serve):
    server = serve(PEOPLE)
    with HttpPeer(server.url, LEGACY, headers=bearer("of-ada")).open() as ada:
        bob = HttpPeer(server.url, LEGACY, headers=bearer("of-bob"))
        bob.session = ada.session
        assert {it.status for it in (bob.post(bob.message("tools/list")), bob.get(), bob.delete())} == {404}
        assert text_of(ada.call("echo", text="still here")) == "still here"
    with SsePeer(server.url, headers=bearer("of-ada")).open() as ada:
        ada.headers = bearer("of-bob")
        assert ada.post(ada.message("tools/list")).status == 404


def test_a_task_or_a_question_is_of_no_use_to_another_caller(serve):
    server, capabilities = serve(PEOPLE), {**TASKS, "elicitation": {"form": {}}}
    ada, bob = (HttpPeer(server.url, MODERN, capabilities, bearer(token)) for token in PEOPLE["tokens"])
    task = {"taskId": ada.call("sleep_task", key="k", seconds=30)["result"]["taskId"]}
    assert all("error" in bob.request(method, task) for method in ("tasks/get", "tasks/cancel"))
    assert ada.request("tasks/get", task)["result"]["status"] == "working"

    params = {"name": "ask", "arguments": {"key": "k"}}
    answer = retry(params, ada.request("tools/call", params), {"action": "accept", "content": {"name": "Ada"}})
    assert refusal_of(bob.request("tools/call", answer))
    assert text_of(ada.request("tools/call", answer)) == "Ada"
