"""Each step of a conversation goes to a different replica, and so to a different language."""

import itertools

import pytest
from fleet import Fleet
from support import LANGUAGES, eventually
from support.conformance import check_server, problems
from support.servers import conformance_server
from support.wire import (
    ACKNOWLEDGED,
    ELICITATION,
    LEGACY,
    MODERN,
    HttpPeer,
    Message,
    SsePeer,
    refusal_of,
    retry,
    text_of,
)

NAME = {"action": "accept", "content": {"name": "Ada"}}
TASKS = {**ELICITATION, "extensions": {"io.modelcontextprotocol/tasks": {}}}
UPDATED = "notifications/resources/updated"


@pytest.fixture(params=range(3), ids=LANGUAGES)
def urls(request, fleet):
    """The three replicas, starting with each in turn."""
    return [fleet[LANGUAGES[(request.param + step) % 3]].url for step in range(3)]


def via(peer, url):
    peer.url = url
    return peer


def total(urls, key):
    return sum(HttpPeer(url).counter(key) for url in urls)


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_three_languages_behind_round_robin_pass_the_conformance_suite(redis, balance, closing, revision):
    outcomes = check_server(balance(closing(Fleet(conformance_server, store=redis.url))), revision)
    assert len(outcomes) > 25
    assert problems(outcomes) == []


def test_a_legacy_session_and_its_log_level_work_everywhere_until_it_is_deleted(urls):
    peer = HttpPeer(urls[0], LEGACY).open()
    assert "result" in via(peer, urls[1]).request("logging/setLevel", {"level": "error"})
    assert text_of(via(peer, urls[2]).call("log", text="quiet")) == "done"
    assert peer.inbox.drain() == []
    peer.request("logging/setLevel", {"level": "info"})
    via(peer, urls[0]).call("log", text="loud")
    assert peer.expect("notifications/message")["params"]["data"] == "loud"
    assert via(peer, urls[1]).delete().status == 200
    assert [via(peer, url).post(peer.message("ping")).status for url in urls] == [404] * 3


def test_a_legacy_answer_and_a_cancellation_reach_the_replica_that_runs_the_call(urls, key, closing):
    peer = closing(HttpPeer(urls[0], LEGACY).open())
    asking = peer.start_call("ask", key=key)
    question = peer.expect("elicitation/create")
    via(peer, urls[1]).send({"jsonrpc": "2.0", "id": question["id"], "result": NAME})
    assert text_of(peer.wait(asking)) == "Ada"
    sleeping = peer.start_call("sleep", key=key, seconds=60)
    eventually(lambda: total(urls, key) == 2, "the call to start")
    via(peer, urls[2]).cancel(sleeping)
    eventually(lambda: total(urls, f"{key}:cancelled") == 1, "the cancellation")


def test_a_change_on_one_replica_reaches_listeners_of_both_eras_on_the_others(urls, key, closing):
    uri = f"fixture://item/{key}"
    modern, legacy = closing(HttpPeer(urls[1])), closing(HttpPeer(urls[0], LEGACY).open())
    modern.start("subscriptions/listen", {"notifications": {"resourceSubscriptions": [uri], "toolsListChanged": True}})
    modern.expect(ACKNOWLEDGED)
    via(legacy, urls[1]).request("resources/subscribe", {"uri": uri})
    stream = via(legacy, urls[2]).get()
    assert stream.status == 200
    legacy.follow(stream, "own")
    sender = HttpPeer(urls[0])
    sender.call("touch", uri=uri)
    sender.define(key, "echo")
    for listener in (modern, legacy):
        assert listener.expect(UPDATED)["params"]["uri"] == uri
        listener.expect("notifications/tools/list_changed")


def test_a_stream_that_is_closed_early_is_resumed_on_another_replica(urls, key, closing):
    peer = closing(HttpPeer(urls[0], LEGACY).open())
    events = list(peer.post(peer.message("tools/call", {"name": "resume", "arguments": {"text": key}})).events())
    assert not any(event.get("data") for event in events)
    assert text_of(via(peer, urls[1]).get({"last-event-id": events[-1]["id"]}).reply()) == key


def test_a_notification_missed_on_one_replica_is_delivered_by_the_next(urls, key, closing):
    peer, sender = closing(HttpPeer(urls[0], LEGACY).open()), HttpPeer(urls[2])
    uris = [f"fixture://item/{key}-{number}" for number in range(2)]
    for uri in uris:
        peer.request("resources/subscribe", {"uri": uri})
    stream = peer.get()
    assert stream.status == 200
    sender.call("touch", uri=uris[0])
    seen = next(event for event in stream.events() if event.get("data"))
    stream.hang_up()
    HttpPeer(urls[0]).call("touch", uri=uris[1])
    missed = next(
        event for event in via(peer, urls[1]).get({"last-event-id": seen["id"]}).events() if event.get("data")
    )
    assert Message(missed["data"])["params"]["uri"] == uris[1]


def test_the_old_sse_transport_takes_its_messages_on_any_replica(urls, closing):
    peer = closing(SsePeer(urls[0]))
    peer.endpoint = peer.endpoint.replace(urls[0].removesuffix("mcp"), urls[1].removesuffix("mcp"))
    assert text_of(peer.open().call("add", a=2, b=3)) == "5"


@pytest.mark.parametrize("tool", ["ask", "ask_blocking", "count_confirmed"])
def test_a_question_is_answered_through_another_replica_and_its_code_runs_once(urls, key, tool):
    peer, params = HttpPeer(urls[0]), {"name": tool, "arguments": {"key": key}}
    answered = retry(params, peer.request("tools/call", params), NAME)
    tampered = {**answered, "arguments": {"key": "other"}}
    assert "requestState" in refusal_of(via(peer, urls[1]).request("tools/call", tampered))
    assert text_of(peer.request("tools/call", answered)) == ("1" if tool == "count_confirmed" else "Ada")
    for url in urls:
        assert "has been used" in refusal_of(via(peer, url).request("tools/call", answered))
    assert total(urls, key) == 1


def test_a_task_is_polled_answered_heard_and_cancelled_anywhere(urls, key, closing):
    peer, turn = closing(HttpPeer(urls[0], capabilities=TASKS)), itertools.cycle(urls[1:])

    def reaches(task, status):
        found = via(peer, next(turn)).request("tasks/get", {"taskId": task})["result"]
        return found["status"] == status and found

    asking = peer.call("ask_task", key=key)["result"]["taskId"]
    sleeping = peer.call("sleep_task", key=key, seconds=60)["result"]["taskId"]
    (question,) = eventually(lambda: reaches(asking, "input_required"), "the question")["inputRequests"]
    peer.start("subscriptions/listen", {"notifications": {"taskIds": [asking]}})
    peer.expect(ACKNOWLEDGED)
    via(peer, next(turn)).request("tasks/update", {"taskId": asking, "inputResponses": {question: NAME}})
    assert text_of(eventually(lambda: reaches(asking, "completed"), "the result")) == "Ada"
    peer.inbox.take(lambda message: message.get("params", {}).get("status") == "completed", "the notification")
    peer.request("tasks/cancel", {"taskId": sleeping})
    eventually(lambda: reaches(sleeping, "cancelled"), "the cancellation")


def test_a_rate_limit_holds_across_replicas(fleet, key):
    replies = [HttpPeer(fleet[language].url).call("count_limited", key=key) for language in LANGUAGES * 2]
    assert [text_of(reply) for reply in replies[:3]] == ["1"] * 3
    assert all("rate_limit" in refusal_of(reply) for reply in replies[3:])


def test_sessions_tasks_and_states_are_bound_to_the_principal_on_every_replica(redis, closing, key):
    fleet = closing(Fleet(store=redis.url, auth={"tokens": {"token-a": "a", "token-b": "b"}}))
    owner, thief = ({"authorization": f"Bearer token-{name}"} for name in "ab")
    modern, legacy = (
        HttpPeer(fleet["c"].url, MODERN, TASKS, owner),
        HttpPeer(fleet["c"].url, LEGACY, None, owner).open(),
    )
    params = {"name": "ask", "arguments": {"key": key}}
    answered = retry(params, modern.request("tools/call", params), NAME)
    task = modern.call("sleep_task", key=key, seconds=0)["result"]["taskId"]
    other = HttpPeer(fleet["node"].url, MODERN, TASKS, thief)
    assert "requestState" in refusal_of(other.request("tools/call", answered))
    assert "Unknown task" in refusal_of(other.request("tasks/get", {"taskId": task}))
    assert via(legacy, fleet["node"].url).post(legacy.message("ping"), thief).status == 404
    assert text_of(via(modern, fleet["python"].url).request("tools/call", answered)) == "Ada"


def test_an_ordinary_modern_call_runs_no_command_and_a_legacy_one_runs_two(redis, fleet, closing):
    modern, legacy = HttpPeer(fleet["c"].url), closing(HttpPeer(fleet["c"].url, LEGACY).open())
    for peer, commands in ((modern, 0), (legacy, 2)):
        before = redis.commands_run()
        for number in range(20):
            assert text_of(peer.call("add", a=number, b=1)) == str(number + 1)
        assert redis.commands_run() - before == 20 * commands


def test_every_key_has_the_prefix_a_version_and_an_expiry(redis, fleet, key):
    legacy = HttpPeer(fleet["c"].url, LEGACY).open()
    legacy.request("resources/subscribe", {"uri": "fixture://text"})
    legacy.call_answering(NAME, "ask", key=key)
    modern = HttpPeer(fleet["c"].url, capabilities=TASKS)
    modern.call("sleep_task", key=key, seconds=0)
    modern.call("count_limited", key=key)
    modern.call("ask", key=key)
    keys = redis.ask("KEYS", "*")
    assert {name.split(":")[2] for name in keys} == {"session", "subscriptions", "stream", "task", "rate", "key"}
    assert all(name.startswith("ferrule:1:") and redis.ask("PTTL", name) != -1 for name in keys)
