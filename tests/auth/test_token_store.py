"""Logins that outlive a process, and processes that share one."""

import contextlib
import json
import stat
import threading
import time

import pytest
from ferrule import AuthError, OAuth, SyncClient
from sites import Authority, Protected, browse
from support import LANGUAGES, PATIENCE, eventually
from support.client import Client


@pytest.mark.parametrize("cause", ["revoked", "expired"])
def test_eight_processes_share_a_single_use_refresh_token(authority, protected, call, cause):
    authority.lifetime = 0.02 if cause == "expired" else 3600
    call()
    # A slow answer keeps the token spent and unsaved for long enough that the others arrive meanwhile.
    authority.routes["/token"] = lambda request: (authority.token(request), time.sleep(0.03))[0]
    target = {"url": protected.url, "auth": {"oauth": {}}}
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(LANGUAGES[index % 3], target)) for index in range(8)]
        for client, id in [(client, client.start("connect")) for client in clients]:
            client.result(id, 3 * PATIENCE)
        before = authority.refreshes
        for _ in range(5):
            if cause == "revoked":
                authority.access.clear()
            for client, id in [(client, client.start_call("work")) for client in clients for _ in range(3)]:
                assert client.result(id)["content"][0]["text"] == "done"
    assert not authority.reused and authority.logins == 1
    assert authority.refreshes - before == 5 if cause == "revoked" else authority.refreshes - before >= 5
    assert call(on_authorize=None) == "done"


def test_the_file_is_private_versioned_and_free_of_configured_secrets(authority, call, token_file):
    call(client_id="ours", client_secret="from-the-options", issuer=authority.origin)
    assert {stat.S_IMODE(path.stat().st_mode) for path in token_file.parent.iterdir()} == {0o600}
    assert stat.S_IMODE(token_file.parent.stat().st_mode) == 0o700
    assert json.loads(token_file.read_text())["version"] == 1
    assert "from-the-options" not in token_file.read_text()


def test_a_new_client_refreshes_an_expired_login_with_no_discovery_or_refusal(authority, protected, call):
    authority.lifetime, authority.rotates = 0.001, False
    call()
    for _ in range(2):
        time.sleep(0.01)
        for record in (authority.access, authority.seen, protected.seen):
            record.clear()
        assert call(on_authorize=None) == "done"
        assert {it.path for it in authority.seen} == {"/token"}
        assert all(it.headers["authorization"].split()[1] in authority.access for it in protected.seen)


@pytest.mark.parametrize(
    "outage",
    [
        (503, "<html>"),
        (500, {"error": "invalid_grant"}),
        (429, {"error": "invalid_grant"}),
        (400, {"error": "temporarily_unavailable"}),
    ],
)
def test_an_outage_of_the_authorization_server_logs_nobody_out(authority, call, outage):
    call()
    authority.access.clear()
    authority.routes["/token"] = lambda _: outage
    with pytest.raises(AuthError, match="which is kept"):
        call()
    authority.routes["/token"] = authority.token
    assert call(on_authorize=None) == "done" and authority.logins == 1


@pytest.mark.parametrize("refusal", [(400, {"error": "interaction_required"}), (200, {"error": "bad_refresh_token"})])
def test_a_refresh_that_is_refused_in_a_servers_own_words_leads_to_a_new_login(authority, call, token_file, refusal):
    call()
    stored = token_file.read_text()
    authority.access.clear()
    authority.routes["/token"] = lambda it: refusal if "refresh_token" in it.fields else authority.token(it)
    with pytest.raises(AuthError, match="ferrule login"):
        call(on_authorize=None)
    assert token_file.read_text() == stored
    assert call() == "done" and authority.logins == 2


@pytest.mark.parametrize("lifetime", [0.001, 3600], ids=["expired", "refused"])
def test_a_server_that_has_left_a_dead_authorization_server_is_followed(authority, protected, call, lifetime):
    authority.lifetime = lifetime
    call()
    authority.routes["/token"] = lambda _: (410, "gone")
    with Authority() as other:
        protected.authority, protected.metadata["authorization_servers"] = other, [other.origin]
        assert call() == "done" and other.logins == 1


def test_a_secret_for_one_issuer_never_refreshes_a_login_at_another(authority, protected, call):
    call(client_id="ours", client_secret="old", issuer=authority.origin)
    authority.seen.clear()
    with Authority() as other:
        protected.authority, protected.metadata["authorization_servers"] = other, [other.origin]
        assert call(client_id="ours", client_secret="new", issuer=other.origin) == "done"
    assert not authority.seen


def test_a_forgotten_client_registers_again(authority, call):
    call()
    authority.access.clear()
    authority.routes["/token"] = lambda request: (
        (401, {"error": "invalid_client"}) if "refresh_token" in request.fields else authority.token(request)
    )
    assert call() == "done"
    assert len(authority.requests("/registration")) == 2


def test_a_caller_who_gives_up_during_a_refresh_does_not_lose_the_new_token(authority, protected, call, token_file):
    given_up = threading.Event()
    call()
    before = token_file.read_text()
    with Client("python", {"url": protected.url, "auth": {"oauth": {}}}).connect() as client:
        authority.access.clear()
        authority.routes["/token"] = lambda request: (authority.token(request), given_up.wait(PATIENCE))[0]
        id = client.start_call("work")
        eventually(lambda: authority.refreshes, "the refresh to start")
        client.cancel(id)
        assert client.error(id)["kind"] == "cancelled"
        given_up.set()
        eventually(lambda: token_file.read_text() != before, "the new token to be saved")
    assert call(on_authorize=None) == "done" and not authority.reused


def test_logins_at_two_servers_share_a_file_and_no_token(authority, call, token_file):
    call()
    with Protected(authority) as other, SyncClient(other.url, auth=OAuth(on_authorize=browse)):
        assert "authorization" not in other.seen[0].headers
    assert len(json.loads(token_file.read_text())["logins"]) == 2


def test_a_file_saved_by_a_windows_editor_still_works(call, token_file):
    call()
    token_file.write_bytes(b"\xef\xbb\xbf" + token_file.read_bytes().replace(b"\n", b"\r\n"))
    assert call(on_authorize=None) == "done"


@pytest.mark.parametrize(("text", "message"), [('{"version": 2}', "newer Ferrule"), ('{"version": 1, "lo', "repair")])
def test_a_file_that_cannot_be_read_is_named_and_left_alone(call, token_file, text, message):
    token_file.parent.mkdir()
    token_file.write_text(text)
    with pytest.raises(AuthError, match=f"tokens.json.*{message}"):
        call()
    assert token_file.read_text() == text


class DictStore:
    def __init__(self):
        self.values, self.actions, self.full = {}, [], False

    def load(self, key):
        self.actions.append("load")
        return self.values.get(key)

    def save(self, key, value):
        self.actions.append("save")
        if self.full:
            raise OSError("disk full")
        self.values[key] = value

    def delete(self, key):
        del self.values[key]

    def lock(self, key):
        self.actions.append("lock")

    def unlock(self, key):
        self.actions.append("unlock")


def test_a_store_of_your_own_is_read_again_under_its_lock(authority, call, token_file):
    store = DictStore()
    call(token_store=store)
    authority.access.clear()
    store.actions.clear()
    assert call(token_store=store, on_authorize=None) == "done"
    assert store.actions == ["load", "lock", "load", "save", "unlock"]
    assert not token_file.exists()


def test_a_failed_save_is_reported_and_the_new_tokens_are_not_lost(authority, protected):
    store = DictStore()
    with SyncClient(protected.url, auth=OAuth(on_authorize=browse, token_store=store)) as client:
        store.full = True
        authority.access.clear()
        with pytest.raises(AuthError, match="failed to save"):
            client.call_tool("work", {})
        store.full = False
        authority.access.clear()
        assert client.call_tool("work", {}).content[0].text == "done"
    assert not authority.reused and authority.logins == 1


def test_the_loser_of_a_race_in_a_store_with_no_lock_deletes_nothing(authority, call):
    store = DictStore()
    call(token_store=store)
    authority.access.clear()

    def lose(request):
        authority.routes["/token"] = authority.token
        call(token_store=store)
        return 400, {"error": "invalid_grant"}

    authority.routes["/token"] = lose
    assert call(token_store=store, on_authorize=None) == "done"
