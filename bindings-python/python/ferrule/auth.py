"""The values of `auth=`: how a server checks its callers, and how a client proves who it is. The core does the work."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ._callbacks import call_with, then
from ._hub import Hub
from ._model import given

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .options import ProtectedResource

Secret = str | Callable[[], Any]
"""A token, or a function (plain or async) that gives the current one."""


class _Settings:
    """Holds secrets, so it shows nothing of itself."""

    _settings: dict[str, Any]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class ServerAuth(_Settings):
    """The base of the ways in which a server checks tokens."""


class BearerTokens(ServerAuth):
    """Fixed tokens: `{token: subject}` or `{token: {"subject": ..., "scopes": [...]}}`."""

    def __init__(self, tokens: Mapping[str, str | Mapping[str, Any]], **resource: Unpack[ProtectedResource]) -> None:
        self._settings = {"tokens": dict(tokens), **resource}


class JWTVerifier(ServerAuth):
    """Signed tokens from `issuer`. Its keys are found by discovery unless `jwks_url` or `jwks` is given."""

    def __init__(
        self,
        issuer: str,
        audience: str | Sequence[str] | None = None,
        *,
        jwks_url: str | None = None,
        jwks: Mapping[str, Any] | None = None,
        algorithms: Sequence[str] | None = None,
        leeway: float | None = None,
        **resource: Unpack[ProtectedResource],
    ) -> None:
        jwt = given(
            issuer=issuer, audience=audience, jwks_url=jwks_url, jwks=jwks, algorithms=algorithms, leeway=leeway
        )
        self._settings = {"jwt": jwt, **resource}


class Introspection(ServerAuth):
    """Opaque tokens, checked at the authorization server's introspection endpoint."""

    def __init__(
        self,
        url: str,
        *,
        client_id: str | None = None,
        client_secret: str | None = None,
        audience: str | None = None,
        issuer: str | None = None,
        **resource: Unpack[ProtectedResource],
    ) -> None:
        endpoint = given(url=url, client_id=client_id, client_secret=client_secret, audience=audience, issuer=issuer)
        self._settings = {"introspection": endpoint, **resource}


class TokenVerifier(ServerAuth):
    """Your own check: `verify(token)`, plain or async, gives a `Principal`, or None to refuse."""

    def __init__(self, verify: Callable[[str], Any], **resource: Unpack[ProtectedResource]) -> None:
        self._settings = {"verify": verify, **resource}


class TokenStore(Protocol):
    """Keeps OAuth state. The methods may be async.

    A store that processes share also has `lock(key)` and `unlock(key)`, which are called around a refresh.
    """

    def load(self, key: str) -> Any: ...
    def save(self, key: str, value: dict[str, Any]) -> Any: ...
    def delete(self, key: str) -> Any: ...


class OAuth(_Settings):
    """OAuth for a client. With no arguments it uses the login that `ferrule login` stored.

    `on_authorize(url)` sends the user to `url`. It gives the URL that the browser was redirected to, or anything else
    to let a loopback listener catch the redirect, so `webbrowser.open` will do.
    """

    def __init__(
        self,
        *,
        on_authorize: Callable[[str], Any] | None = None,
        client_id: str | None = None,
        client_secret: str | None = None,
        client_metadata_url: str | None = None,
        client_name: str | None = None,
        issuer: str | None = None,
        scopes: Sequence[str] | None = None,
        redirect_uri: str | None = None,
        resource: str | None = None,
        dpop: bool | None = None,
        allowed_hosts: Sequence[str] | None = None,
        token_file: str | os.PathLike[str] | None = None,
        token_store: TokenStore | Literal["memory"] | None = None,
        client_credentials: Mapping[str, str] | None = None,
        enterprise: Mapping[str, Secret] | None = None,
        workload: Mapping[str, Secret] | None = None,
    ) -> None:
        self._settings = given(**{name: value for name, value in locals().items() if name != "self"})


def for_server(auth: Any, hub: Hub) -> dict[str, Any]:
    settings = auth._settings if isinstance(auth, ServerAuth) else {"verify": auth} if callable(auth) else auth
    return {name: hub.hook(value, secret=True) if callable(value) else value for name, value in settings.items()}


def for_client(auth: Any, hook: Callable[[Any, Callable[[Any], Any]], Any]) -> dict[str, Any]:
    """`hook(fn, call)` stores `call`, to be run where the user's `fn` should be."""
    if isinstance(auth, str):
        return {"token": auth}
    if callable(auth):
        return {"token_callback": hook(auth, lambda request: call_with(auth, request["rejected"]))}
    if not isinstance(auth, OAuth):
        return dict(auth)

    def secret(value: Any) -> Any:
        return hook(value, lambda _: value()) if callable(value) else value

    oauth = dict(auth._settings)
    for grant in oauth.keys() & {"enterprise", "workload"}:
        oauth[grant] = {name: secret(value) for name, value in oauth[grant].items()}
    if authorize := oauth.get("on_authorize"):
        oauth["on_authorize"] = hook(authorize, lambda request: then(authorize(request["url"]), _only_text))
    if not isinstance(store := oauth.get("token_store", ""), str):
        oauth["token_store"] = hook(store.load, lambda request: _use_store(store, **request))
    return {"oauth": oauth}


def _only_text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _use_store(store: Any, action: str, key: str, value: Any = None) -> Any:
    if action == "load":
        return store.load(key)
    if action in ("lock", "unlock") and not hasattr(store, action):
        return None
    return then(store.save(key, value) if action == "save" else getattr(store, action)(key), lambda _: None)
