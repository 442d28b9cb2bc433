"""Tasks, as far as the conformance suite leaves them untested: notifications, ownership, and our own client."""

import pytest
from support import eventually
from support.client import ACCEPT
from support.wire import ACKNOWLEDGED, ELICITATION, LEGACY, MODERN, PREFIX, TASKS, text_of

CAPABILITIES = {**TASKS, **ELICITATION}
both_transports = pytest.mark.parametrize("transport", ["stdio", "http"])


def start_task(peer, tool, **arguments):
    result = peer.call(tool, **arguments)["result"]
    assert result["resultType"] == "task"
    return result["taskId"]


def listen(peer, task):
    id = peer.start("subscriptions/listen", {"notifications": {"taskIds": [task]}})
    return id, peer.expect(ACKNOWLEDGED)["params"]["notifications"].get("taskIds", [])


def in_state(peer, task, status):
    def reached():
        state = peer.request("tasks/get", {"taskId": task})["result"]
        return state["status"] == status and state

    return eventually(reached, f"the task to be {status}")


def notified(peer, status):
    def wanted(message):
        return message.get("method") == "notifications/tasks" and message["params"]["status"] == status

    return peer.inbox.take(wanted, f"notice that the task is {status}")["params"]


@both_transports
def test_a_listener_is_told_of_its_tasks_result_and_of_no_other_task(peers, transport, key):
    peer = peers.raw(transport, capabilities=CAPABILITIES)
    task = start_task(peer, "ask_task", key=key)
    (question,) = in_state(peer, task, "input_required")["inputRequests"]
    listener, agreed = listen(peer, task)
    assert agreed == [task]
    in_state(peer, start_task(peer, "sleep_task", key="other", seconds=0), "completed")

    peer.request("tasks/update", {"taskId": task, "inputResponses": {question: ACCEPT}})
    state = notified(peer, "completed")
    assert (state["taskId"], text_of(state)) == (task, "Ada")
    assert state["_meta"][PREFIX + "subscriptionId"] == listener
    assert peer.counter(key) == 1
    peer.cancel(listener)


@both_transports
def test_cancelling_a_task_reaches_its_handler_and_its_listener(peers, transport, key):
    peer = peers.raw(transport, capabilities=CAPABILITIES)
    task = start_task(peer, "sleep_task", key=key, seconds=100)
    listener, _ = listen(peer, task)
    eventually(lambda: peer.counter(key), "the handler to start")
    peer.request("tasks/cancel", {"taskId": task})
    assert notified(peer, "cancelled")["taskId"] == task
    eventually(lambda: peer.counter(f"{key}:cancelled"), "the handler to stop")
    peer.cancel(listener)


def test_task_notifications_need_the_capability(peers):
    reply = peers.raw().request("subscriptions/listen", {"notifications": {"taskIds": ["any"]}})
    assert reply["error"]["code"] == -32021


def test_a_task_is_hidden_from_other_callers(peers, key):
    options = {"capabilities": CAPABILITIES, "auth": {"tokens": {"ada-token": "ada", "bob-token": "bob"}}}
    ada, bob = (peers.raw(headers={"authorization": f"Bearer {name}-token"}, **options) for name in ("ada", "bob"))
    task = start_task(ada, "ask_task", key=key)
    (question,) = in_state(ada, task, "input_required")["inputRequests"]
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        assert bob.request(method, {"taskId": task, "inputResponses": {question: ACCEPT}})["error"]["code"] == -32602
    assert listen(bob, task)[1] == []
    assert ada.request("tasks/get", {"taskId": task})["result"]["status"] == "input_required"


@pytest.mark.parametrize("version", [MODERN, LEGACY])
def test_a_client_without_tasks_gets_a_plain_result(peers, version, key):
    assert text_of(peers.raw("http", version).call("sleep_task", key=key, seconds=0)) == key


@both_transports
def test_our_client_waits_for_a_task_or_hands_it_back(peers, transport, key):
    client = peers.client_of_fixture(transport)
    assert client.text("sleep_task", key=key, seconds=0.05) == key
    handle = client.result(client.start_call("sleep_task", {"key": key, "seconds": 0.05}, wait_task=False))
    assert client.run("wait_task", task_id=handle["taskId"])["content"][0]["text"] == key


@both_transports
def test_cancelling_a_call_cancels_the_task_that_it_waits_for(peers, transport, key):
    client = peers.client_of_fixture(transport)
    call = client.start_call("sleep_task", {"key": key, "seconds": 100})
    eventually(lambda: client.text("counter", key=key) == "1", "the handler to start")
    client.cancel(call)
    assert client.error(call)["kind"] == "cancelled"
    eventually(lambda: client.text("counter", key=f"{key}:cancelled") == "1", "the handler to stop")
