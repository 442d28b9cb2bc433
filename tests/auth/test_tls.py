"""TLS, mutual TLS, private authorities and proxies."""

import asyncio
import datetime
import socket
import ssl
import urllib.parse

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from ferrule import Client, FerruleError, OAuth, Server, SyncClient
from sites import METADATA, RESOURCE_METADATA, Site, browse
from support import PATIENCE


class Certificate:
    def __init__(self, folder, name, issuer=None, days=1):
        """With no issuer it signs itself and is an authority, like those that `openssl req -x509` makes."""
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        now, signer = datetime.datetime.now(datetime.timezone.utc), issuer or self
        certificate = (
            x509.CertificateBuilder(signer.name, self.name, self.key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=2))
            .not_valid_after(now + datetime.timedelta(days=days))
            .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
            .sign(signer.key, hashes.SHA256())
        )
        pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        self.path, key_path = folder / f"{name}.pem", folder / f"{name}.key"
        self.path.write_bytes(certificate.public_bytes(pem))
        key_path.write_bytes(self.key.private_bytes(pem, pkcs8, serialization.NoEncryption()))
        self.files = {"cert_file": str(self.path), "key_file": str(key_path)}


@pytest.fixture
def ca(tmp_path):
    return Certificate(tmp_path, "authority")


@pytest.fixture
def tls(tmp_path, ca):
    return Certificate(tmp_path, "server", ca).files


def serving(tls, visit):
    """Runs `visit(url)` on a thread while a server listens with these TLS options."""
    server = Server("notes")
    server.tool(name="hello")(lambda: "hi")

    async def main():
        async with server.listen(port=0, tls=tls) as url:
            assert url.startswith("https://")
            return await asyncio.to_thread(visit, url.replace("127.0.0.1", "localhost"))

    return asyncio.run(main())


def hello(url, **options):
    async def main():
        async with Client(url, **options) as client:
            return (await client.call_tool("hello", {})).content[0].text

    return asyncio.run(main())


def test_a_private_authority_is_trusted_only_when_named_and_only_for_its_names(tls, ca):
    def visit(url):
        with pytest.raises(FerruleError, match="`ca_files`") as refused:
            hello(url)
        assert refused.value.delivery == "not_sent"
        with pytest.raises(FerruleError, match="not valid for name"):
            hello(url.replace("localhost", "127.0.0.1"), ca_files=[ca.path])
        return hello(url, ca_files=[ca.path])

    assert serving(tls, visit) == "hi"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
def test_an_authority_named_in_the_environment_is_trusted(tls, ca, monkeypatch, variable):
    monkeypatch.setenv(variable, str(ca.path))
    assert serving(tls, hello) == "hi"


def test_a_self_signed_certificate_can_be_trusted_until_it_expires(tmp_path, ca):
    assert serving(ca.files, lambda url: hello(url, ca_files=[ca.path])) == "hi"
    old, twin = Certificate(tmp_path, "old", days=-1), Certificate(tmp_path, "twin")
    with pytest.raises(FerruleError, match="expired"):
        serving(old.files, lambda url: hello(url, ca_files=[old.path]))
    with pytest.raises(FerruleError, match="`ca_files`"):
        serving(twin.files, lambda url: hello(url, ca_files=[ca.path]))


def test_mutual_tls_lets_in_only_certificates_of_its_authority(tmp_path, tls, ca):
    def visit(url):
        for files in ({}, Certificate(tmp_path, "stranger", Certificate(tmp_path, "other")).files):
            with pytest.raises(FerruleError):
                hello(url, ca_files=[ca.path], **files)
        return hello(url, ca_files=[ca.path], **Certificate(tmp_path, "client", ca).files)

    assert serving({**tls, "client_ca_file": str(ca.path)}, visit) == "hi"


def test_a_redirect_from_https_to_http_is_refused(tls, ca):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls["cert_file"], tls["key_file"])
    with Site(context) as site:
        url = site.origin.replace("127.0.0.1", "localhost") + "/mcp"
        site.routes["/mcp"] = lambda _: (307, "", {"location": url.replace("https", "http")})
        with pytest.raises(FerruleError, match=r"redirect to http://localhost.*another origin"):
            hello(url, ca_files=[ca.path])


def test_a_stalled_handshake_holds_up_no_other_client(tls, ca):
    def visit(url):
        address = ("127.0.0.1", urllib.parse.urlsplit(url).port)
        with socket.create_connection(address), socket.create_connection(address, PATIENCE) as plain:
            context = ssl.create_default_context(cafile=ca.path)
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            with context.wrap_socket(plain, server_hostname="localhost") as secure:
                return secure.version()

    assert serving(tls, visit) == "TLSv1.3"


def test_pem_files_saved_on_windows_work(tls, ca, tmp_path):
    for path in [*tmp_path.glob("*.pem"), *tmp_path.glob("*.key")]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert serving(tls, lambda url: hello(url, ca_files=[ca.path])) == "hi"


def test_a_key_that_does_not_fit_stops_the_server_and_names_the_file(tls, ca):
    for key_file, message in [(ca.files["key_file"], "server.pem.*does not fit"), (tls["cert_file"], "private key")]:
        with pytest.raises(FerruleError, match=message):
            serving({**tls, "key_file": key_file}, hello)


def test_a_proxy_carries_oauth_requests_too_and_gets_its_password(authority, protected):
    with Site() as proxy:
        proxy.routes = {**authority.routes, **protected.routes}
        address = proxy.origin.replace("//", "//user:pass@")
        with SyncClient(protected.url, auth=OAuth(on_authorize=browse), proxy=address) as client:
            assert client.call_tool("work", {}).content[0].text == "done"
    assert {it.path for it in proxy.seen} == {"/mcp", RESOURCE_METADATA, METADATA, "/registration", "/token"}
    assert {it.headers["proxy-authorization"] for it in proxy.seen} == {"Basic dXNlcjpwYXNz"}
    assert not protected.seen


def test_the_users_own_client_carries_oauth_requests_too(authority, protected):
    carried = []

    async def note(request):
        carried.append(request.url.path)

    own = httpx.AsyncClient(event_hooks={"request": [note]})
    with SyncClient(protected.url, auth=OAuth(on_authorize=browse), http_client=own) as client:
        assert client.call_tool("work", {}).content[0].text == "done"
    assert set(carried) == {"/mcp", RESOURCE_METADATA, METADATA, "/registration", "/token"}


def test_a_proxy_in_the_environment_is_skipped_by_oauth_on_loopback(call, monkeypatch):
    with Site() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        assert call() == "done"
    assert not proxy.seen


def test_a_proxy_in_the_environment_carries_requests_for_other_hosts(authority, protected, monkeypatch):
    # The scripted server plays the proxy, and answers for a reserved name that no host has.
    authority.access["token"] = []
    monkeypatch.setenv("HTTP_PROXY", protected.origin)
    assert hello("http://notes.invalid/mcp", auth="token") == "done"
    assert protected.seen[0].target == "http://notes.invalid/mcp"
