"""The guards on a tool, as its callers see them."""

import pytest
from support import eventually
from support.wire import LEGACY, MODERN, refusal_of, retry, text_of

AUTH = {"tokens": {"ada-token": {"subject": "ada", "scopes": ["write"]}, "bob-token": "bob"}}
both_eras = pytest.mark.parametrize("version", [MODERN, LEGACY])
YES = {"action": "accept", "content": {}}


def callers(peers, version=MODERN):
    return [
        peers.raw("http", version, headers={"authorization": f"Bearer {n}-token"}, auth=AUTH) for n in ("ada", "bob")
    ]


def test_a_confirmed_tool_runs_only_after_a_yes(peers, route, key):
    peer = peers.raw(*route)
    for action in ("decline", "cancel"):
        assert refusal_of(peer.call_answering({"action": action}, "count_confirmed", key=key))
    assert peer.counter(key) == 0
    assert text_of(peer.call_answering(YES, "count_confirmed", key=key)) == "1"


def test_a_confirmed_tool_refuses_a_client_that_cannot_be_asked(peers, route, key):
    peer = peers.raw(*route, capabilities={})
    assert refusal_of(peer.call("count_confirmed", key=key))
    assert peer.counter(key) == 0


def test_a_confirmation_shows_the_arguments_and_is_good_for_them_once(peers, key):
    peer = peers.raw()
    params = {"name": "count_confirmed", "arguments": {"key": key}}
    asked = peer.request("tools/call", params)
    assert key in str(asked["result"]["inputRequests"])
    confirmed = retry(params, asked, YES)

    assert "error" in peer.request("tools/call", {**confirmed, "arguments": {"key": f"{key}-other"}})
    without_state = peer.request("tools/call", {**params, "inputResponses": confirmed["inputResponses"]})
    assert without_state["result"]["resultType"] == "input_required"
    assert text_of(peer.request("tools/call", confirmed)) == "1"
    assert "error" in peer.request("tools/call", confirmed)
    assert (peer.counter(key), peer.counter(f"{key}-other")) == (1, 0)


@both_eras
def test_a_rate_limit_counts_each_caller_apart_across_connections(peers, version, key):
    ada, bob = callers(peers, version)
    ada.define(key, "count", options={"rate_limit": {"calls": 2, "per": 600}})
    assert [text_of(ada.call(key, key=key)) for _ in range(2)] == ["1", "2"]
    assert "rate_limit" in refusal_of(callers(peers, version)[0].call(key, key=key))
    assert text_of(bob.call(key, key=key)) == "3"


def test_a_rate_limit_lets_calls_through_again_in_time(peers, key):
    peer = peers.raw()
    peer.define(key, "count", options={"rate_limit": {"calls": 1, "per": 0.2}})
    eventually(lambda: peer.call(key, key=key) and peer.counter(key) >= 3, "a third call to be let through")


def test_the_rounds_of_a_question_count_as_one_call(peers, key):
    peer = peers.raw()
    peer.define(key, "count", options={"confirm": True, "rate_limit": {"calls": 1, "per": 600}})
    assert text_of(peer.call_answering(YES, key, key=key)) == "1"


@both_eras
def test_a_concurrency_limit_holds_for_each_caller_and_frees_on_cancellation(peers, version, key):
    ada, bob = callers(peers, version)
    ada.define(key, "sleep", options={"max_concurrency": 1})
    running = ada.start_call(key, key=key, seconds=100)
    eventually(lambda: ada.counter(key), "the first call to start")
    assert "max_concurrency" in refusal_of(ada.call(key, key=key, seconds=0))
    assert text_of(bob.call(key, key=key, seconds=0)) == key
    ada.cancel(running)
    eventually(lambda: ada.call(key, key=key, seconds=0).get("result", {}).get("content") == [text(key)], "a free slot")


def text(value):
    return {"type": "text", "text": value}


def test_a_result_past_its_cap_says_what_was_cut(peers, route, key):
    peer = peers.raw(*route)
    peer.define(key, "big", options={"max_result_size": 1000})
    assert text_of(peer.call(key, size=500)) == "x" * 500
    reply = peer.call(key, size=100_000)
    assert len(reply.raw) < 2000
    assert b"max_result_size" in reply.raw


def test_a_cut_never_splits_a_character(peers, key):
    peer = peers.raw()
    peer.define(key, "echo", options={"max_result_size": 1000})
    for padding in range(3):
        reply = peer.call(key, text="x" * padding + "中" * 2000)
        assert "result" in reply and "\ufffd" not in str(reply)


def test_server_wide_guards_apply_to_every_tool_that_sets_none(peers, key):
    peer = peers.raw("stdio", private=True, timeout=1, max_result_size=1000, rate_limit={"calls": 2, "per": 600})
    assert b"max_result_size" in peer.call("big", size=100_000).raw
    assert "time" in refusal_of(peer.call("sleep", key=key, seconds=100))
    assert [text_of(peer.call("count_limited", key=key)) for _ in range(3)] == ["2", "3", "4"]
    assert "rate_limit" in refusal_of([peer.call("add", a=1, b=2) for _ in range(3)][-1])


@both_eras
def test_a_cached_result_is_kept_by_caller_and_arguments(peers, version, key):
    ada, bob = callers(peers, version)
    ada.define(key, "count", options={"cache_ttl": 600})
    assert [text_of(ada.call(key, key=key)) for _ in range(2)] == ["1", "1"]
    assert text_of(bob.call(key, key=key)) == "2"
    ada.call(key, key=f"{key}-other")
    assert ada.counter(f"{key}-other") == 1


def test_a_cached_result_has_the_shape_of_each_callers_era(peers, key):
    modern, legacy = callers(peers)[0], callers(peers, LEGACY)[0]
    modern.define(key, "count", options={"cache_ttl": 600})
    assert modern.call(key, key=key)["result"]["resultType"] == "complete"
    assert "resultType" not in legacy.call(key, key=key)["result"]


def test_a_cached_result_expires(peers, key):
    peer = peers.raw()
    peer.define(key, "count", options={"cache_ttl": 0.1})
    eventually(lambda: text_of(peer.call(key, key=key)) == "2", "the handler to run again")


def test_a_failure_is_not_cached(peers, key):
    peer = peers.raw()
    peer.define(key, "fail", options={"cache_ttl": 600})
    incidents = {peer.call(key, kind="exception")["result"]["_meta"]["ferrule/incident"] for _ in range(2)}
    assert len(incidents) == 2


@pytest.mark.parametrize(
    "options, definition", [({"confirm": True}, {}), ({}, {"annotations": {"destructiveHint": True}})]
)
def test_caching_is_refused_where_a_call_must_really_run(peers, key, options, definition):
    assert "cache_ttl" in refusal_of(
        peers.raw().define(key, "count", options={"cache_ttl": 60, **options}, **definition)
    )


@both_eras
def test_a_scoped_tool_is_hidden_from_and_refused_to_a_caller_without_the_scope(peers, version, key):
    ada, bob = callers(peers, version)
    ada.define(key, "count", options={"scopes": ["write"]})
    listings = [peer.request("tools/list")["result"] for peer in (ada, bob)]
    assert [key in [tool["name"] for tool in listing["tools"]] for listing in listings] == [True, False]
    assert all(listing.get("cacheScope", "private") == "private" for listing in listings)

    refused = bob.post(bob.message("tools/call", {"name": key, "arguments": {"key": key}}))
    assert refused.status == 403
    assert 'error="insufficient_scope"' in refused.header("www-authenticate")
    assert "write" in refused.header("www-authenticate")
    assert text_of(ada.call(key, key=key)) == "1"


def test_an_exception_shows_an_incident_and_keeps_its_message_for_the_log(peers, route):
    peer = peers.raw(*route)
    reply = peer.call("fail", kind="exception")
    incident = reply["result"]["_meta"]["ferrule/incident"]
    assert incident in refusal_of(reply)
    assert b"secret-detail" not in reply.raw
    eventually(lambda: incident in peer.server.log(), "the incident to be logged")


def test_deliberate_failures_reach_the_caller_as_written(peers, route):
    peer = peers.raw(*route)
    assert peer.call("fail", kind="tool")["result"]["content"] == [text("refused")]
    assert peer.call("fail", kind="rpc")["error"] == {"code": 1234, "message": "custom"}
