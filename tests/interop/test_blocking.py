"""A handler that blocks its thread holds up neither other calls nor its own deadline."""

import pytest
from support import PATIENCE
from support.wire import refusal_of, text_of

# Far longer than a test waits for any reply, so a reply proves that it did not wait for the handler.
FOR_EVER = 5 * PATIENCE


def test_a_blocked_tool_delays_no_other_call(peers, route):
    if peers.language == "node":
        pytest.skip("JavaScript has one thread")
    peer = peers.raw(*route, private=True)
    peer.start_call("block", seconds=FOR_EVER)
    assert [text_of(peer.call("add", a=n, b=1)) for n in range(20)] == [str(n + 1) for n in range(20)]
    assert peer.inbox.items == []


def test_the_core_answers_deadlines_and_lists_while_the_handler_blocks(peers, route):
    peer = peers.raw(*route, private=True)
    assert "time" in refusal_of(peer.call("block_timed", seconds=FOR_EVER))
    assert peer.request("tools/list")["result"]["tools"]


def test_a_handler_that_outlives_its_deadline_is_not_answered_twice(peers):
    peer = peers.raw("stdio", private=True)
    assert "time" in refusal_of(peer.call("block_timed", seconds=0.6))
    assert text_of(peer.call("block", seconds=0.6)) == "done"
    assert peer.finish() == 0
    assert peer.inbox.items == []
