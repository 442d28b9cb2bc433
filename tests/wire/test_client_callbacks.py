"""Our clients while one of their callbacks is at work: other calls go on, and the clock of the asked call stands."""

import time

import pytest
from support import eventually
from support.client import ACCEPT
from support.wire import LEGACY, MODERN

WAITING = {"elicit": ACCEPT, "wait": True}
ROUTES = [(transport, era) for transport in ("stdio", "http") for era in (MODERN, LEGACY)]
QUESTION = {"message": "Name?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}


def asked(client, tool, key, **options):
    """Starts a call, and gives its id once its question has reached the callback."""
    call = client.start_call(tool, {"key": key}, **options)
    client.event(method="fixture/asked")
    return call


def is_withdrawn(client):
    return eventually(lambda: client.run("withdrawn"), "the callback to be told")


def test_a_wait_for_a_person_counts_against_no_deadline_at_either_end(peers, key):
    # All routes at once, since they share the wait. The limit is long enough for a loaded machine to ask in time.
    limit, calls = 2, []
    for client in [peers.client_of_fixture(*route, answers=WAITING) for route in ROUTES]:
        tool = f"{key}-{len(calls)}"
        definition = {"name": tool, "inputSchema": {"type": "object"}}
        client.text("define", like="ask", definition=definition, options={"timeout": limit})
        calls.append((client, asked(client, tool, key, timeout=limit, max_timeout=limit)))
    time.sleep(limit + 0.2)
    for client, call in calls:
        client.run("answer")
        assert client.result(call)["content"][0]["text"] == "Ada"


@pytest.mark.parametrize("tool", ["ask", "ask_task"])
def test_a_slow_callback_holds_up_no_other_call(peers, route, key, tool):
    client = peers.client_of_fixture(*route, answers=WAITING)
    call = asked(client, tool, key)
    other = client.start_call("progress", {"steps": 2, "seconds": 0}, progress=True)
    assert client.result(other) and len(client.events(other)) == 2
    assert client.run("withdrawn") is False
    client.run("answer")
    assert client.result(call)["content"][0]["text"] == "Ada"


def test_a_callback_is_told_when_its_call_is_given_up(peers, route, key):
    client = peers.client_of_fixture(*route, answers=WAITING)
    call = asked(client, "ask", key)
    client.cancel(call)
    assert client.error(call)["kind"] == "cancelled"
    assert is_withdrawn(client)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_question_that_the_server_withdraws_is_not_answered(peers, transport):
    mock = peers.mock(transport, LEGACY)
    client = peers.client(mock.target, WAITING).connect()
    call, request = client.start_call("tool"), mock.expect()
    request.send({"jsonrpc": "2.0", "id": 0, "method": "elicitation/create", "params": QUESTION})
    client.event(method="fixture/asked")
    request.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}})
    assert is_withdrawn(client)
    client.run("answer")
    request.reply_text("ok")
    client.result(call)
    assert not [message for message in mock.seen if message.get("id") == 0 and "method" not in message]


@pytest.mark.parametrize("transport, era", ROUTES)
def test_the_callback_for_a_changed_list_may_fetch_that_list(peers, transport, era):
    mock = peers.mock(transport, era)
    client = peers.client(mock.target, {"relist": True}).connect()
    call, request = client.start_call("tool"), mock.expect()
    mock.tools = [{"name": "new", "inputSchema": {"type": "object"}}]
    request.send({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
    assert client.event(method="fixture/listed")["params"]["tools"] == mock.tools
    request.reply_text("ok")
    client.result(call)


def test_an_answer_is_not_taken_to_a_legacy_session_where_the_call_would_run_again(peers):
    mock = peers.mock("stdio")
    client = peers.client(mock.target, WAITING).connect()
    call, request = client.start_call("tool"), mock.expect()
    questions = {"name": {"method": "elicitation/create", "params": QUESTION}}
    request.reply({"resultType": "input_required", "inputRequests": questions, "requestState": "half done"})
    client.event(method="fixture/asked")

    mock.modern, mock.version = False, LEGACY
    other = client.start_call("other")
    mock.expect().child.exit(1)
    client.error(other)
    client.run("answer")
    error = client.error(call)
    assert error["delivery"] == "unknown" and "older revision" in error["message"]
    assert mock.count("tools/call") == 2
