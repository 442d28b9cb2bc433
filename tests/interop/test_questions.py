"""A tool asks its caller in the middle of its work, and the code before the question runs once."""

import psutil
import pytest
from support import eventually
from support.client import ACCEPT
from support.wire import LEGACY, MODERN, refusal_of, retry, text_of

TOKENS = {"auth": {"tokens": {"ada-token": "ada", "bob-token": "bob"}}}


def asking(peer, tool, key):
    """Starts a call as a modern client, and returns the params that would answer its question."""
    params = {"name": tool, "arguments": {"key": key}}
    return retry(params, peer.request("tools/call", params), ACCEPT)


@pytest.mark.parametrize("tool", ["ask", "ask_blocking"])
@pytest.mark.parametrize("answer, text", [(ACCEPT, "Ada"), ({"action": "decline"}, "decline")])
def test_the_code_before_a_question_runs_once(peers, route, key, tool, answer, text):
    peer = peers.raw(*route)
    assert text_of(peer.call_answering(answer, tool, key=key)) == text
    assert peer.counter(key) == 1


def test_one_callback_of_our_client_answers_every_kind_of_asking(peers, route, key):
    client = peers.client_of_fixture(*route, answers={"elicit": ACCEPT})
    for tool in ("ask", "ask_blocking", "ask_task"):
        assert client.text(tool, key=key + tool) == "Ada"
        assert client.text("counter", key=key + tool) == "1"
    assert client.text("ask_replay", key=key) == "Ada"


def test_a_question_works_on_the_oldest_transport(peers, key):
    assert text_of(peers.raw("sse", LEGACY).call_answering(ACCEPT, "ask", key=key)) == "Ada"


def test_a_client_that_cannot_be_asked_is_told_at_once(peers, route, key):
    peer = peers.raw(*route, capabilities={})
    reply = peer.call("ask", key=key)
    assert "elicitation" in refusal_of(reply)
    if peer.modern:
        assert reply["error"]["code"] == -32021
        assert "elicitation" in reply["error"]["data"]["requiredCapabilities"]


def test_a_missing_answer_is_asked_for_again(peers, key):
    peer = peers.raw()
    params = asking(peer, "ask", key)
    again = peer.request("tools/call", {**params, "inputResponses": {}})
    assert text_of(peer.request("tools/call", retry(params, again, ACCEPT))) == "Ada"
    assert peer.counter(key) == 1


def test_an_answer_that_breaks_the_schema_does_not_reach_the_handler(peers, route, key):
    reply = peers.raw(*route).call_answering({"action": "accept", "content": {"name": 5}}, "ask", key=key)
    assert reply.get("result", {}).get("resultType") == "input_required" or refusal_of(reply)


def altered(state, index):
    return state[:index] + ("A" if state[index] != "A" else "B") + state[index + 1 :]


MISUSES = {
    "altered at the start": lambda params: {"requestState": altered(params["requestState"], 0)},
    "altered in the middle": lambda params: {"requestState": altered(params["requestState"], 20)},
    "cut short": lambda params: {"requestState": params["requestState"][:-4]},
    "extended": lambda params: {"requestState": params["requestState"] + "AAAA"},
    "with other arguments": lambda params: {"arguments": {"key": params["arguments"]["key"] + "-other"}},
    "with another tool": lambda params: {"name": "ask_blocking"},
}


@pytest.mark.parametrize("tool", ["ask", "ask_replay"])
@pytest.mark.parametrize("misuse", MISUSES)
def test_misused_state_is_refused_and_runs_nothing(peers, key, tool, misuse):
    peer = peers.raw()
    params = asking(peer, tool, key)
    assert "error" in peer.request("tools/call", {**params, **MISUSES[misuse](params)})
    assert (peer.counter(key), peer.counter(f"{key}-other")) == (1, 0)
    assert text_of(peer.request("tools/call", params)) == "Ada"


def test_parked_state_is_good_for_one_of_several_racing_retries(peers, key):
    peer = peers.raw()
    params = asking(peer, "ask", key)
    replies = [peer.wait(id) for id in [peer.start("tools/call", params) for _ in range(8)]]
    assert [text_of(reply) for reply in replies if "error" not in reply] == ["Ada"]
    assert "error" in peer.request("tools/call", params)
    assert peer.counter(key) == 1


@pytest.mark.parametrize("tool", ["ask", "ask_replay"])
def test_state_is_refused_from_another_caller(peers, key, tool):
    ada, bob = (peers.raw(headers={"authorization": f"Bearer {name}-token"}, **TOKENS) for name in ("ada", "bob"))
    params = asking(ada, tool, key)
    assert "error" in bob.request("tools/call", params)
    assert ada.counter(key) == 1
    assert text_of(ada.request("tools/call", params)) == "Ada"


@pytest.mark.parametrize("tool", ["ask", "ask_replay"])
def test_state_is_refused_by_another_server(peers, key, tool):
    other = peers.raw("stdio")
    assert "error" in other.request("tools/call", asking(peers.raw(), tool, key))
    assert other.counter(key) == 0


def test_expired_state_is_refused_and_runs_nothing(peers, key):
    peer = peers.raw("stdio", question_timeout=1)
    # The parked state is the younger, so both have expired once it has.
    stale = [asking(peer, tool, key) for tool in ("ask_replay", "ask")]
    eventually(lambda: peer.stats()["parked"] == 0, "the question to expire")
    for params in stale:
        assert "error" in peer.request("tools/call", params)
    assert peer.counter(key) == 2


def test_a_thousand_parked_handlers_hold_up_nothing_and_leave_nothing_behind(peers):
    peer = peers.raw("stdio", MODERN, private=True, question_timeout=3)
    process = psutil.Process(peer.server.pid)

    def park_and_expire():
        calls = [peer.start_call("ask" if n % 5 else "ask_blocking", key="parked") for n in range(1000)]
        assert {peer.wait(call)["result"]["resultType"] for call in calls} == {"input_required"}
        assert text_of(peer.call("add", a=1, b=2)) == "3"
        # Had the parked handlers held the workers, that call would have had to wait for them all to expire.
        assert peer.stats()["parked"] > 0
        eventually(lambda: peer.stats()["parked"] == 0, "the questions to expire")
        eventually(lambda: peer.stats()["calls"] == 1, "the handlers to end")
        return process.memory_info().rss

    # Allocators keep what they once had, so the test of a leak is that a second round needs no more.
    first, second = park_and_expire(), park_and_expire()
    assert second - first < (48 if peers.language == "node" else 16) << 20  # V8 grows its heap before it collects.
    eventually(lambda: process.num_threads() < 100, "the parked threads to end", timeout=60)
    assert peer.counter("parked") == 2000
