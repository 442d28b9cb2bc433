"""Marked secrets go down every path, and must come out in no log, error, audit line or debug print."""

import asyncio
import json
import logging
import traceback
from pathlib import Path

import pytest
from ferrule import BearerTokens, Client, Context, FerruleError, Introspection, JWTVerifier, OAuth, Server
from sites import MARK, Site, browse, secret
from support import free_port
from support.client import Client as FixtureClient
from support.servers import Process, fixture_server
from support.wire import LEGACY, MODERN, HttpPeer


def echo(request):
    """A refusal that repeats every secret of the request, as careless servers do."""
    said = " ".join(value for value in request.fields.values() if isinstance(value, str) and MARK in value)
    return 400, {"error": "invalid_request", "error_description": f"bad: {said}"}


def test_a_server_shows_no_token_header_or_argument(language, authority, tmp_path):
    good, audit, said = secret(), tmp_path / "audit.jsonl", []
    verdicts = {good: {"active": True, "sub": "ada", "aud": "notes", "token": good}}
    authority.routes["/ask"] = lambda request: verdicts.get(request.fields["token"]) or echo(request)
    introspection = {"url": f"{authority.origin}/ask?key={secret()}", "client_id": "a", "client_secret": secret()}
    signed = authority.signed(note=secret())
    for auth, token in [
        ({"tokens": {good: "ada"}}, good),
        ({"introspection": {**introspection, "audience": "notes"}}, good),
        ({"jwt": {"issuer": authority.origin, "audience": "notes"}}, signed),
    ]:
        with fixture_server(language, auth=auth, audit=str(audit), metrics_path="/metrics") as server:
            for version in (MODERN, LEGACY):
                headers = {"authorization": f"Bearer {token}", "x-api-key": secret(), "cookie": secret()}
                with HttpPeer(f"{server.url}?key={secret()}", version, headers=headers).open() as peer:
                    assert "result" in peer.call("echo", text=secret())
                    said += [peer.call("fail", kind="exception"), peer.call("missing"), peer.call("metrics")]
                    refused = peer.post(peer.message("tools/list"), {"authorization": f"Bearer {secret()}"})
                    assert refused.status in (401, 503)
                    said += [refused.response.getheaders(), refused.text()]
            server.terminate()
            said.append(server.log())
    assert audit.read_text().count('"echo"') == 6
    everything = repr(said) + audit.read_text()
    assert MARK not in everything and signed.rpartition(".")[2] not in everything


def test_a_client_shows_no_credential_when_it_fails(language, authority, protected):
    authority.routes["/token"] = echo
    closed, issuer = f"127.0.0.1:{free_port()}", {"issuer": authority.origin}
    client = {"client_id": "ours", "client_secret": secret(), **issuer}
    enterprise = {"idp_token_endpoint": f"{authority.origin}/token?key={secret()}", "id_token": secret()}
    with Site() as parrot:
        parrot.routes["/mcp"] = lambda request: (
            401,
            f"bad {request.headers['authorization']} or {request.headers['x-api-key']}",
            {"set-cookie": secret(), "x-seen": request.headers["x-api-key"]},
        )
        parrot.routes["/away"] = lambda _: (307, "", {"location": f"http://{closed}/?key={secret()}"})
        targets = [
            {"url": f"http://user:{secret()}@{closed}/mcp?key={secret()}"},
            {"url": f"{protected.url}?key={secret()}", "auth": {"oauth": {}}},
            {"url": protected.url, "proxy": f"http://user:{secret()}@{closed}"},
            {"url": parrot.origin + "/mcp", "auth": {"token": secret()}, "headers": {"x-api-key": secret()}},
            {"url": parrot.origin + "/away"},
            {"url": protected.url, "auth": {"oauth": {**client, "client_credentials": {}}}},
            {"url": protected.url, "auth": {"oauth": {**client, "enterprise": enterprise}}},
            {"url": protected.url, "auth": {"oauth": {**issuer, "workload": {"assertion": secret()}}}},
        ]
        for target in targets:
            with FixtureClient(language, target) as fixture:
                error = fixture.error(fixture.start("connect"))
                fixture.finish()
                assert MARK not in json.dumps(error) + fixture.process.log(), target
    assert len(authority.requests("/token")) == 3


@pytest.fixture
def output(caplog, capfd):
    """Everything logged, at any level, or written to stdout and stderr."""
    caplog.set_level(logging.DEBUG, "ferrule")
    return lambda: caplog.text + repr(capfd.readouterr())


def shown(error):
    return repr(error) + repr(vars(error)) + "".join(traceback.format_exception(type(error), error, None))


def test_a_login_and_a_refresh_that_fail_show_no_code_or_token(authority, call, token_file, output):
    call()
    authority.access.clear()
    authority.routes["/token"] = echo
    errors = []
    for options in ({}, {"token_store": "memory"}):
        with pytest.raises(FerruleError, match="bad: <redacted>") as failed:
            call(**options)
        errors.append(shown(failed.value))
    token_file.write_text(token_file.read_text().replace('"bound_to_key": false', f'"bound_to_key": "{MARK}"'))
    with pytest.raises(FerruleError, match="damaged") as failed:
        call()
    assert MARK not in f"{errors} {shown(failed.value)} {output()}"


def test_options_of_the_wrong_shape_are_refused_without_being_quoted(protected):
    async def connect(**options):
        async with Client(protected.url, **options):
            pass

    attempts = [
        lambda: Server("s", auth={"tokens": secret()}),
        lambda: Server("s", auth={"jwt": {"issuer": "i", "audience": "a", "jwks": secret()}}),
        lambda: asyncio.run(connect(auth={"oauth": secret()})),
        lambda: asyncio.run(connect(headers={"x-api-key": secret() + "\n."})),
        lambda: asyncio.run(connect(proxy=f"http://user:{secret()}@[")),
        lambda: asyncio.run(connect(auth=OAuth(client_id="c", client_credentials={"private_key": secret()}))),
    ]
    for attempt in attempts:
        with pytest.raises(FerruleError) as failed:
            attempt()
        assert MARK not in shown(failed.value)


def test_objects_and_failing_callbacks_show_no_secret(output):
    token, said = secret(), []

    def verify(presented):
        return {token: {"subject": "ada"}}[presented]

    server = Server("notes", auth=verify)

    @server.tool
    def look(ctx: Context) -> str:
        return f"{ctx!r} {ctx.principal!r}"

    async def main():
        async with server.listen(port=0) as url:
            async with Client(f"{url}?key={secret()}", auth=token, headers={"x-api-key": secret()}) as client:
                said.extend([client, server, await client.call_tool("look", {})])
            with pytest.raises(FerruleError, match="503") as failed:
                async with Client(url, auth=secret()):
                    pass
            said.append(shown(failed.value))

    asyncio.run(main())
    said += [BearerTokens({token: "ada"}), JWTVerifier("i", jwks={"k": token}), Introspection("u", client_secret=token)]
    said += [OAuth(client_secret=token, on_authorize=browse)]
    logged = output()
    assert "cannot check a token" in logged
    assert MARK not in repr(said) + logged


def test_node_objects_and_failing_callbacks_show_no_secret():
    with Process(["node", Path(__file__).with_name("leaky.mjs"), secret(), secret()]) as script:
        assert script.wait() == 0
        assert "cannot check a token" in script.log() and MARK not in script.log()
