"""The OAuth client against authorization servers that are unusual, broken or lying."""

import asyncio
import socket
import time
from urllib.parse import parse_qs, urlencode, urlsplit

import httpx
import pytest
from ferrule import AuthError, Client, FerruleError, OAuth, SyncClient
from mcp.shared.auth import InvalidScopeError, OAuthClientInformationFull
from sites import METADATA, RESOURCE_METADATA, Authority, Site, browse
from support import free_port


def test_calls_that_are_refused_together_share_one_login(authority, protected):
    async def main():
        async with Client(protected.url, auth=OAuth(on_authorize=lambda url: asyncio.to_thread(browse, url))) as client:
            authority.access.clear()
            authority.refresh.clear()
            return await asyncio.gather(*(client.call_tool("work", {}) for _ in range(20)))

    assert {result.content[0].text for result in asyncio.run(main())} == {"done"}
    assert (authority.logins, authority.refreshes, len(authority.requests("/registration"))) == (2, 1, 1)


def test_the_time_that_a_person_takes_counts_against_no_deadline(authority, protected):
    def slowly(url):
        time.sleep(3)
        browse(url)

    limits = {"timeout": 2, "connect_timeout": 2, "probe_timeout": 2}
    with SyncClient(protected.url, auth=OAuth(on_authorize=slowly), **limits) as client:
        assert client.call_tool("work", {"scope": "write"}).content[0].text == "done"
    assert authority.logins == 2


def test_without_a_way_to_ask_the_error_says_how_to_log_in(authority, protected, call, token_file):
    with pytest.raises(AuthError, match=f"ferrule login {protected.url}"):
        call(on_authorize=None)
    assert not authority.seen and not token_file.parent.exists()


def test_a_step_up_keeps_earlier_scopes_and_the_registration(authority, protected, call):
    protected.metadata["scopes_supported"] = ["read"]
    assert call(scope="write") == "done"
    assert [it.fields["scope"] for it in authority.requests("/authorization")] == ["read", "read write"]
    assert len(authority.requests("/registration")) == 1


def test_where_a_client_has_only_the_scopes_that_it_registered_it_registers_those_it_needs(authority, protected, call):
    clients = []

    def register(request):
        registered = {**request.fields, "client_id": str(len(clients))}
        clients.append(OAuthClientInformationFull(**registered))
        return 201, registered

    def authorize(request):
        try:
            clients[int(request.fields["client_id"])].validate_scope(request.fields["scope"])
        except InvalidScopeError:
            query = urlencode({"error": "invalid_scope", "state": request.fields["state"]})
            return 302, "", {"location": f"{request.fields['redirect_uri']}?{query}"}
        return authority.authorize(request)

    authority.routes.update({"/registration": register, "/authorization": authorize})
    protected.metadata["scopes_supported"] = ["read"]
    assert call(scope="write") == "done"
    assert [client.scope for client in clients] == ["read", "read write"]


def test_a_server_that_refuses_a_registration_with_scopes_gets_one_without(authority, call):
    register, refusal = authority.routes["/registration"], (400, {"error": "invalid_client_metadata"})
    authority.routes["/registration"] = lambda request: refusal if "scope" in request.fields else register(request)
    assert call(scopes=["read"]) == "done"


def test_a_metadata_document_needs_a_path(call):
    with pytest.raises(FerruleError, match="with a path"):
        call(client_metadata_url="https://app.test")


def test_a_scope_that_was_not_granted_is_not_asked_for_again(authority, protected):
    def grant_nothing(request):
        reply = authority.token(request)
        authority.access[reply["access_token"]] = []
        return reply

    authority.routes["/token"] = grant_nothing
    with SyncClient(protected.url, auth=OAuth(on_authorize=browse)) as client:
        for _ in range(3):
            with pytest.raises(AuthError, match="403"):
                client.call_tool("work", {"scope": "write"})
    assert authority.logins == 2


@pytest.mark.parametrize("override", [None, "api://notes"])
def test_the_resource_is_sent_exactly_as_it_was_written(authority, protected, call, override):
    protected.metadata["resource"] = protected.origin
    call(resource=override)
    sent = [it.fields["resource"] for path in ("/authorization", "/token") for it in authority.requests(path)]
    assert sent == [override or protected.origin] * 2


def test_metadata_for_a_sibling_path_is_refused(authority, protected, call):
    protected.metadata["resource"] = protected.origin + "/mc"
    with pytest.raises(AuthError, match="another resource"):
        call()
    assert not authority.seen


@pytest.mark.parametrize("first", [(200, "<html>"), (403, "no"), (502, "<html>")])
def test_discovery_goes_on_past_a_url_that_does_not_work(authority, protected, call, first):
    authority.metadata["issuer"] = protected.metadata["authorization_servers"][0] = authority.origin + "/tenant"
    authority.routes[METADATA + "/tenant"] = lambda _: first
    authority.routes["/tenant/.well-known/openid-configuration"] = authority.routes.pop(METADATA)
    assert call() == "done"


def test_failed_discovery_reports_each_url(authority, call):
    authority.routes[METADATA] = lambda _: (502, "")
    with pytest.raises(AuthError, match="oauth-authorization-server answered 502.*openid-configuration answered 404"):
        call()


@pytest.mark.parametrize(
    ("member", "value", "message"),
    [
        ("code_challenge_methods_supported", ["plain"], "PKCE"),
        ("registration_endpoint", None, "set `client_id`"),
        ("authorization_endpoint", "file:///x", "must use https"),
        ("authorization_endpoint", "javascript:1", "must use https"),
    ],
)
def test_unusable_metadata_is_refused_before_the_user_sees_a_page(authority, call, member, value, message):
    authority.metadata[member] = value
    shown = []
    with pytest.raises(AuthError, match=message):
        call(on_authorize=shown.append)
    assert not shown


def test_a_token_reply_may_be_201_with_a_lifetime_in_quotes(authority, call):
    authority.routes["/token"] = lambda request: (201, {**authority.token(request), "expires_in": "3600"})
    assert call() == "done"


@pytest.mark.parametrize(
    ("reply", "message"),
    [({"error": "bad_verification_code"}, "bad_verification_code"), ({}, "no access_token"), ("x" * 2**21, "bytes")],
    ids=["error", "empty", "huge"],
)
def test_a_token_reply_of_200_can_still_be_a_failure(authority, call, reply, message):
    authority.routes["/token"] = lambda _: reply
    with pytest.raises(AuthError, match=message):
        call()


def test_a_fresh_token_that_is_refused_does_not_start_another_login(authority, call):
    authority.routes["/token"] = lambda _: {"access_token": "unknown", "refresh_token": "too"}
    with pytest.raises(AuthError, match="401"):
        call()
    assert (authority.logins, authority.refreshes) == (1, 0)


def test_credentials_do_not_follow_a_redirect_to_another_origin(authority, call):
    with Site() as other:
        authority.routes["/token"] = lambda _: (307, "", {"location": other.origin})
        with pytest.raises(AuthError, match="307"):
            call()
        assert not other.seen


def test_headers_for_the_mcp_server_do_not_reach_the_authorization_server(authority, protected):
    with SyncClient(protected.url, auth=OAuth(on_authorize=browse), headers={"x-api-key": "k"}) as client:
        client.call_tool("work", {})
    assert all(it.headers["x-api-key"] == "k" for it in protected.requests("/mcp"))
    assert authority.seen and not any("x-api-key" in it.headers for it in authority.seen)


def test_each_hop_of_a_redirect_is_checked(protected, call):
    protected.routes[RESOURCE_METADATA] = lambda _: (302, "", {"location": "file:///x"})
    with pytest.raises(AuthError, match="must use https"):
        call()


def test_the_listener_ignores_strangers_and_idle_connections(call):
    statuses = []

    def meddle(url):
        redirect = parse_qs(urlsplit(url).query)["redirect_uri"][0]
        with socket.create_connection(("127.0.0.1", urlsplit(redirect).port)):
            statuses.append(browse(redirect + "?code=forged&state=guess").status_code)
            browse(url)

    assert call(on_authorize=meddle) == "done"
    assert statuses == [404]


def test_an_application_can_catch_the_redirect_itself(authority, call):
    with Site() as application:
        redirect_uri = application.origin + "/back"
        assert call(redirect_uri=redirect_uri, on_authorize=lambda url: str(browse(url).url)) == "done"
        with pytest.raises(AuthError, match="cannot listen at"):
            call(redirect_uri=redirect_uri, token_store="memory")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"state": "other", "code": "c"}, "`state`"),
        ({"error": "access_denied"}, "access_denied"),
        ({"error": "planted", "iss": "other"}, '^(?!.*planted).*issuer "other"'),
    ],
)
def test_a_redirect_that_is_not_an_approval_of_ours_redeems_nothing(authority, call, answer, message):
    def answer_with(url):
        asked = httpx.URL(url).params
        return f"{asked['redirect_uri']}?{urlencode({'state': asked['state'], **answer})}"

    with pytest.raises(AuthError, match=message):
        call(on_authorize=answer_with, redirect_uri=f"http://127.0.0.1:{free_port()}/back")
    assert not authority.requests("/token")


@pytest.mark.parametrize(
    "credentials",
    [
        {"client_id": "ours", "client_secret": "s"},
        {"client_id": "ours", "client_secret": "s", "client_credentials": {}},
        {"workload": {"assertion": "a.b.c"}},
    ],
)
def test_a_secret_goes_only_to_an_issuer_that_the_user_has_named(authority, call, credentials):
    with pytest.raises(AuthError, match=f"{authority.origin}.*set `issuer`"):
        call(**credentials)
    assert [it.path for it in authority.seen] == [METADATA]
    assert call(**credentials, issuer=authority.origin) == "done"


def test_a_registered_client_is_not_taken_to_another_issuer(authority, protected, call):
    call(client_id="ours", client_secret="s", issuer="any")
    with Authority() as other:
        protected.authority, protected.metadata["authorization_servers"] = other, [other.origin]
        with pytest.raises(AuthError, match="set `issuer`"):
            call(client_id="ours", client_secret="s")
        with pytest.raises(AuthError, match="these credentials are for"):
            call(client_id="ours", client_secret="s", issuer=authority.origin, client_credentials={})
        assert [it.path for it in other.seen] == [METADATA]
        assert call(client_id="ours", client_secret="s", issuer=other.origin) == "done"


def test_a_client_that_acts_as_itself_declares_that_extension(authority, protected, call):
    call(client_id="ours", client_secret="s", issuer=authority.origin, client_credentials={})
    capabilities = protected.seen[-1].fields["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]
    assert "io.modelcontextprotocol/oauth-client-credentials" in capabilities["extensions"]


def test_a_workload_reads_its_file_again_when_its_token_is_due(authority, protected, tmp_path, token_file):
    authority.lifetime = 0.001
    path = tmp_path / "jwt"
    path.write_text("first\n")
    auth = OAuth(issuer=authority.origin, workload={"assertion_file": str(path)})
    with SyncClient(protected.url, auth=auth) as client:
        path.write_text("\ufeffsecond\r\n", encoding="utf-8")
        time.sleep(0.01)
        client.call_tool("work", {})
    assertions = [it.fields["assertion"] for it in authority.requests("/token")]
    assert (assertions[0], assertions[-1]) == ("first", "second")
    assert not token_file.exists()


def test_a_token_callback_gets_one_chance_to_replace_a_refused_token(authority, protected):
    authority.access["good"] = []
    with SyncClient(protected.url, auth=lambda rejected: "good\n" if rejected else "stale") as client:
        assert client.call_tool("work", {}).content[0].text == "done"
        authority.access.clear()
        protected.seen.clear()
        with pytest.raises(AuthError, match="401"):
            client.call_tool("work", {})
    assert len(protected.seen) == 2


def test_a_token_cannot_add_a_header(protected):
    with pytest.raises(FerruleError, match="control character"), SyncClient(protected.url, auth="a\r\nx-admin: 1"):
        pass
    assert not protected.seen
