"""The options that put `ferrule gateway` on a network: TLS, signed tokens, a store and an audit log."""

import http.server
import json
import subprocess
import time

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from hosting import FERRULE, ferrule, fixture, write_config
from support import eventually, program
from support.servers import HttpServer
from support.wire import LEGACY, Exchange, HttpPeer, in_background, text_of


def gateway(*options, env=None):
    return HttpServer(lambda port: [FERRULE, "gateway", "--port", port, *options, "--", *fixture()], env=env)


def test_it_serves_https_to_a_host_that_trusts_its_certificate(tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -days 1"
    names = "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    openssl = program("openssl", "install OpenSSL")
    subprocess.run([openssl, *request.split(), *names.split()], cwd=tmp_path, check=True, capture_output=True)
    with gateway("--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem") as server:
        url = server.url.replace("http:", "https:")
        path = write_config(tmp_path, a={"url": url, "ferrule": {"ca_files": ["cert.pem"]}})
        assert ferrule("call", "a__add", "a=1", "b=2", "--config", path).stdout == "3\n"
        (report,) = json.loads(ferrule("doctor", "--json", url, status=1).stdout)["servers"]
        assert report["findings"][0]["code"] == "certificate"


def test_it_takes_an_issuers_tokens_for_its_audience_and_records_who_called(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())

    class Keys(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"keys": [%s]}' % jwt.algorithms.ECAlgorithm.to_jwk(key.public_key()).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Keys) as keys:
        in_background(keys.serve_forever)
        issuer, audit = f"http://127.0.0.1:{keys.server_port}", tmp_path / "audit.jsonl"
        with gateway("--jwt-issuer", issuer, "--jwks-url", issuer, "--jwt-audience", "us", "--audit", audit) as server:
            for audience, status in [("them", 5), ("us", 0)]:
                claims = {"iss": issuer, "aud": audience, "sub": "ada", "exp": time.time() + 600}
                header = f"Authorization: Bearer {jwt.encode(claims, key, 'ES256')}"
                ferrule("call", server.url, "add", "a=1", "b=2", "-H", header, status=status)
        keys.shutdown()
    record = json.loads(audit.read_text())
    assert (record["caller"], record["tool"], record["outcome"]) == ("ada", "add", "ok")


def test_with_a_store_a_legacy_session_works_at_either_replica():
    redis = program("redis-server", "apt-get install redis-server, or brew install redis")
    with HttpServer(lambda port: [redis, "--bind", "127.0.0.1", "--port", port, "--save", ""]) as store:
        url = f"redis://127.0.0.1:{store.port}"
        with gateway("--store", url) as first, gateway(env={"FERRULE_STORE": url}) as second:
            for replica in (first, second):
                ready = replica.url.replace("/mcp", "/readyz")
                eventually(lambda ready=ready: Exchange(ready, "GET").status == 200, "the store to be reached")
            with HttpPeer(first.url, LEGACY).open() as peer:
                peer.url = second.url
                assert text_of(peer.call("count", key="k")) == "1"
            assert ferrule("call", second.url, "counter", "key=k").stdout == "1\n"


def test_its_files_may_have_comments_and_a_faulty_one_is_named(tmp_path):
    tokens, policy = tmp_path / "tokens.json", tmp_path / "policy.json"
    tokens.write_bytes(b'\xef\xbb\xbf{\r\n// staff\r\n"of-ada": "ada",\r\n}')
    policy.write_text('{"rules": [{"action": "deny", "tool": "exit"} /* too risky */,]}')
    with gateway("--tokens", tokens, "--policy", policy) as server:
        listed = ferrule("list", server.url, "-H", "Authorization: Bearer of-ada").stdout
        assert "add(" in listed and "exit(" not in listed
    for flag, text, cause in [("--tokens", '{"s3cret": null}', "needs a subject"), ("--auth", "null", "JSON object")]:
        tokens.write_text(text)
        said = ferrule("gateway", "--port", 0, flag, tokens, "--", *fixture(), status=2).stderr
        assert "tokens.json" in said and cause in said and "s3cret" not in said
