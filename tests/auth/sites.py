"""Scripted web servers on loopback: an authorization server, and an MCP server that it protects.

Every secret that they hand out contains MARK, so that a test can look for leaks.
"""

import base64
import hashlib
import http.server
import json
import secrets
import threading
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from support.wire import MODERN

MARK = "MARKED"
METADATA = "/.well-known/oauth-authorization-server"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource/mcp"


def secret():
    return MARK + secrets.token_hex(8)


def browse(url):
    """Does what a browser would, and gives the last response."""
    with httpx.Client(follow_redirects=True, trust_env=False, verify=False, timeout=30) as browser:
        return browser.get(url)


class Site:
    """`routes` maps a path to a function of the request, which gives a body or `(status, body, headers?)`."""

    def __init__(self, tls=None):
        self.routes, self.seen = {}, []
        site = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def serve(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
                parts = urlsplit(self.path)
                fields = json.loads(body) if body.startswith("{") else dict(parse_qsl(body or parts.query))
                request = SimpleNamespace(target=self.path, path=parts.path, headers=self.headers, fields=fields)
                site.seen.append(request)
                answer = site.routes.get(parts.path, lambda _: (404, "nothing here"))(request)
                status, body, headers = (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
                kind, text = ("text/html", body) if isinstance(body, str) else ("application/json", json.dumps(body))
                self.send_response(status)
                for name, value in {"content-type": kind, "content-length": len(text), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text.encode())

            do_GET = do_POST = do_DELETE = serve

            def log_message(self, *_):
                pass

        class Server(http.server.ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def requests(self, path, **fields):
        return [it for it in self.seen if it.path == path and fields.items() <= it.fields.items()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Authority(Site):
    """Approves everybody. A refresh token is good once, and its reuse ends every login, as in strict servers."""

    def __init__(self):
        super().__init__()
        self.lifetime, self.rotates, self.reused = 3600, True, False
        self.access, self.refresh, self._codes, self._lock = {}, {}, {}, threading.Lock()
        self.keys = {}
        self.add_key("first")
        self.metadata = {
            "issuer": self.origin,
            "code_challenge_methods_supported": ["S256"],
            "jwks_uri": self.origin + "/jwks",
            **{f"{name}_endpoint": f"{self.origin}/{name}" for name in ("authorization", "token", "registration")},
        }
        self.routes = {
            METADATA: lambda _: self.metadata,
            "/registration": lambda _: (201, {"client_id": secrets.token_hex(4), "client_secret": secret()}),
            "/authorization": self.authorize,
            "/token": self.token,
            "/jwks": lambda _: self.jwks(),
        }

    def add_key(self, kid):
        self.keys[kid] = ec.generate_private_key(ec.SECP256R1())

    def jwks(self):
        to_jwk = jwt.algorithms.ECAlgorithm.to_jwk
        return {"keys": [{**to_jwk(key.public_key(), as_dict=True), "kid": kid} for kid, key in self.keys.items()]}

    def signed(self, kid="first", **claims):
        claims = {"iss": self.origin, "sub": "ada", "aud": "notes", "exp": int(time.time()) + 600, **claims}
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, self.keys[kid], "ES256", {"kid": kid})

    def authorize(self, request):
        self._codes[code := secret()] = request.fields
        query = urlencode({"code": code, "state": request.fields["state"]})
        return 302, "", {"location": f"{request.fields['redirect_uri']}?{query}"}

    def token(self, request):
        form = request.fields
        with self._lock:
            scope = form.get("scope", "")
            if form["grant_type"] == "authorization_code":
                asked = self._codes.pop(form["code"])
                digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
                assert digest.decode().rstrip("=") == asked["code_challenge"]
                scope = asked.get("scope", "")
            elif form["grant_type"] == "refresh_token":
                scope = (self.refresh.pop if self.rotates else self.refresh.get)(form["refresh_token"], None)
                if scope is None:
                    self.reused = True
                    self.refresh.clear()
                    return 400, {"error": "invalid_grant"}
            reply = {"access_token": secret(), "token_type": "bearer", "expires_in": self.lifetime}
            self.access[reply["access_token"]] = scope.split()
            if form["grant_type"] == "authorization_code" or form["grant_type"] == "refresh_token" and self.rotates:
                reply["refresh_token"] = secret()
                self.refresh[reply["refresh_token"]] = scope
            return reply

    @property
    def logins(self):
        return len(self.requests("/authorization"))

    @property
    def refreshes(self):
        return len(self.requests("/token", grant_type="refresh_token"))


class Protected(Site):
    """A modern MCP server. Every tool answers `done`, and needs the scope in its argument `scope`, if it has one."""

    def __init__(self, authority):
        super().__init__()
        self.authority, self.url = authority, self.origin + "/mcp"
        self.metadata = {"resource": self.url, "authorization_servers": [authority.origin]}
        self.routes = {RESOURCE_METADATA: lambda _: self.metadata, "/mcp": self.serve}

    def serve(self, request):
        challenge = f'Bearer resource_metadata="{self.origin}{RESOURCE_METADATA}"'
        scopes = self.authority.access.get(request.headers.get("authorization", "").removeprefix("Bearer "))
        if scopes is None:
            return 401, "", {"www-authenticate": challenge}
        needed = request.fields["params"].get("arguments", {}).get("scope")
        if needed and needed not in scopes:
            return 403, "", {"www-authenticate": f'{challenge}, error="insufficient_scope", scope="{needed}"'}
        hints = {"ttlMs": 0, "cacheScope": "private"}
        result = {
            "server/discover": {"supportedVersions": [MODERN], "capabilities": {"tools": {}}, **hints},
            "tools/list": {"tools": [], **hints},
            "tools/call": {"content": [{"type": "text", "text": "done"}]},
        }[request.fields["method"]]
        return {"jsonrpc": "2.0", "id": request.fields["id"], "result": {"resultType": "complete", **result}}
