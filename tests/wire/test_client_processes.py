"""Our clients and their child processes: starting, probing the era, dying, and closing."""

import contextlib
import json
import os
import sys

import psutil
import pytest
from support import eventually
from support.servers import fixture_command
from support.wire import LEGACY, MODERN


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def through_shell(script, target, **more):
    """A target that runs `script`, in which `"$@"` is the original command."""
    return {"command": ["sh", "-c", script, "sh", *target["command"]], **more}


def test_a_dying_server_fails_every_pending_call_and_the_next_call_restarts_it(peers, key):
    client = peers.client_of_fixture("stdio")
    calls = [client.start_call("sleep", {"key": key, "seconds": 100}) for _ in range(3)]
    eventually(lambda: client.text("counter", key=key) == "3", "the calls to start")
    for call in [client.start_call("exit", {"status": 42}), *calls]:
        error = client.error(call)
        assert (error["kind"], error["delivery"]) == ("connection", "unknown")
        assert all(part in error["message"] for part in ("fixtures/server", "42", "fixture is exiting")), error
    assert client.text("counter", key=key) == "0"


def test_without_reconnection_a_dead_server_stays_dead(peers):
    client = peers.client_of_fixture("stdio", reconnect=False)
    client.error(client.start_call("exit", {"status": 0}))
    assert client.error(client.start_call("add", {"a": 1, "b": 2}))["delivery"] == "not_sent"


@pytest.mark.parametrize("keep_pipes", [False, True], ids=["alone", "leaving its pipes to a grandchild"])
def test_what_a_server_wrote_before_it_exited_is_delivered(peers, keep_pipes):
    mock = peers.mock("stdio")
    client = peers.client(mock.target).connect()
    answered, request = client.start_call("a"), mock.expect()
    unanswered, _ = client.start_call("b"), mock.expect()
    request.reply_text("last words")
    request.write(b'{"jsonrpc":"2.0","id"')
    request.child.exit(3, keep_pipes)
    assert client.result(answered)["content"][0]["text"] == "last words"
    assert "3" in client.error(unanswered)["message"]
    assert mock.count("tools/call") == 2


def test_a_server_that_closes_stdout_and_lives_on_fails_its_calls(peers):
    mock = peers.mock("stdio")
    client = peers.client(mock.target).connect()
    call = client.start_call("tool")
    mock.expect().child.stdout.close()
    assert client.error(call)["kind"] == "connection"


def test_a_reply_with_a_stray_print_in_front_still_reaches_its_caller(peers):
    mock = peers.mock("stdio")
    client = peers.client(mock.target).connect()
    call, request = client.start_call("tool"), mock.expect()
    request.write(b"50%")
    request.reply_text("ok")
    assert client.result(call)["content"][0]["text"] == "ok"


STARTS = {
    "no such program": ({"command": ["no-such-program-anywhere"]}, ["no-such-program-anywhere"]),
    "not executable": ({"command": [os.devnull]}, [os.devnull]),
    "no such folder": ({"command": ["sh"], "cwd": "/no/such/folder"}, ["/no/such/folder"]),
    "a missing import": (
        {"command": [sys.executable, "-c", "import absent_" + "module"]},
        ["ModuleNotFoundError", "1"],
    ),
    "killed by a signal": ({"command": ["sh", "-c", "kill -KILL $$"]}, ["signal"]),
    "silent for ever": ({"command": ["sh", "-c", "cat >/dev/null"]}, ["connect_timeout"]),
}


@pytest.mark.parametrize("case", STARTS)
def test_a_server_that_cannot_start_is_explained(peers, case):
    target, parts = STARTS[case]
    limits = {"probe_timeout": 0.1, "connect_timeout": 0.5} if case == "silent for ever" else {}
    client = peers.client(target, **limits)
    message = client.error(client.start("connect"))["message"]
    assert all(part in message for part in parts), message


def test_a_banner_and_a_flood_on_stderr_do_not_stop_the_handshake(peers):
    script = 'echo Server ready; head -c 262144 /dev/zero | tr "\\0" e >&2; exec "$@"'
    client = peers.client(through_shell(script, peers.mock("stdio").target)).connect()
    assert client.info["protocol_version"] == MODERN


def test_only_the_tail_of_a_long_stderr_is_kept(peers):
    script = 'head -c 262144 /dev/zero | tr "\\0" e >&2; echo last "words" >&2; exit 1'
    client = peers.client({"command": ["sh", "-c", script]})
    message = client.error(client.start("connect"))["message"]
    assert "last words" in message and len(message) < 20_000


def test_a_command_is_looked_up_on_the_childs_own_path(peers, tmp_path):
    mock, program = peers.mock("stdio"), tmp_path / "only-on-this-path"
    program.write_text('#!/bin/sh\nexec "$@"\n')
    program.chmod(0o755)
    target = {"command": [program.name, *mock.target["command"]], "env": {"PATH": str(tmp_path)}}
    assert peers.client(target).connect().info["protocol_version"] == MODERN


def test_a_handshake_that_is_given_up_is_not_cancelled(peers):
    mock = peers.mock("stdio", LEGACY)
    del mock.automatic["initialize"]
    client = peers.client(mock.target, protocol="legacy")
    connecting, handshake = client.start("connect"), mock.expect("initialize")
    client.cancel(connecting)
    assert client.error(connecting)["kind"] == "cancelled" and client.finish() == 0
    eventually(lambda: handshake.child.stdin.closed, "all that the client wrote to be read")
    assert mock.count("notifications/cancelled") == 0


@pytest.mark.parametrize("inherit", [False, True])
def test_a_child_gets_a_safe_environment_and_its_arguments_unchanged(peers, tmp_path, inherit):
    odd = ["a & b", "$HOME", "", '"', "é"]
    script = "import json, os, sys; json.dump([sys.argv[1:], dict(os.environ)], open('seen', 'w'))"
    target = {"command": [sys.executable, "-c", script, *odd], "cwd": str(tmp_path), "env": {"GIVEN": "x"}}
    client = peers.client({**target, "inherit_env": inherit}, env={"PARENT_SECRET": "s"})
    client.error(client.start("connect"))
    arguments, environment = json.loads((tmp_path / "seen").read_text())
    assert arguments == odd
    assert environment["GIVEN"] == "x" and environment["PATH"]
    assert ("PARENT_SECRET" in environment) == inherit


PROBES = {
    "does not know the method": lambda request: request.fail(-32601),
    "finds the params invalid": lambda request: request.fail(-32602),
    "wants a handshake first": lambda request: request.fail(-32002, "not initialized"),
    "answers with an empty result": lambda request: request.reply({}),
    "lists only legacy versions": lambda request: request.fail(
        -32022, data={"supported": [LEGACY], "requested": MODERN}
    ),
    "says nothing": lambda request: None,
    "exits": lambda request: request.child.exit(1),
}


@pytest.mark.parametrize("case", PROBES)
def test_a_legacy_server_is_recognised_however_it_takes_the_probe(peers, case):
    mock = peers.mock("stdio", LEGACY)
    mock.automatic["server/discover"] = PROBES[case]
    client = peers.client(mock.target, probe_timeout=0.3 if case == "says nothing" else 60).connect()
    assert client.info["protocol_version"] == LEGACY
    mock.expect("notifications/initialized")

    # The verdict is kept, so a restart does not probe again.
    call = client.start_call("tool")
    mock.expect().child.exit(1)
    client.error(call)
    call = client.start_call("tool")
    mock.expect().reply_text("ok")
    client.result(call)
    assert mock.count("server/discover") == 1


def test_a_modern_server_that_starts_slowly_is_still_reached(peers):
    mock = peers.mock("stdio")
    del mock.automatic["server/discover"], mock.automatic["initialize"]
    client = peers.client(mock.target, probe_timeout=0.1)
    connecting = client.start("connect")
    probe, handshake = mock.expect("server/discover"), mock.expect("initialize")
    mock.automatic["server/discover"] = mock.discover
    mock.discover(probe)
    handshake.fail(-32601)
    assert client.result(connecting)["protocol_version"] == MODERN


def test_a_pinned_client_neither_probes_nor_falls_back(peers):
    mock = peers.mock("stdio", LEGACY)
    peers.client(mock.target, protocol="legacy").connect()
    assert mock.count("server/discover") == 0
    client = peers.client(mock.target, protocol="modern")
    assert client.error(client.start("connect"))
    assert mock.count("initialize") == 1


def test_a_server_with_no_version_in_common_is_explained(peers):
    mock = peers.mock("stdio", "1999-01-01")
    client = peers.client(mock.target)
    assert "1999-01-01" in client.error(client.start("connect"))["message"]


@pytest.mark.parametrize("ending", ["close", "end of input", "the server's own exit"])
def test_the_whole_process_tree_ends_with_the_server(peers, ending):
    mock = peers.mock("stdio")
    # The grandchild ignores SIGTERM and does not read the pipe, so only SIGKILL to the group ends it.
    client = peers.client(through_shell('(trap "" TERM; exec sleep 100) & "$@"', mock.target)).connect()
    tree = psutil.Process(client.process.pid).children(recursive=True)
    assert len(tree) >= 2
    if ending == "close":
        client.run("close")
        client.run("close")
        assert client.error(client.start_call("tool"))["kind"] == "closed"
    elif ending == "end of input":
        assert client.finish() == 0
    else:
        mock.children[0].exit(1)
    eventually(lambda: all(map(is_gone, tree)), "the process tree to end")


def test_a_server_that_ignores_its_input_and_sigterm_is_killed(peers):
    mock = peers.mock("stdio")
    client = peers.client(through_shell('trap "" TERM; "$@"; exec sleep 100', mock.target)).connect()
    (child,) = psutil.Process(client.process.pid).children()
    call = client.start_call("tool")
    mock.expect()
    client.run("close")
    assert client.error(call)["kind"] in ("closed", "connection")
    eventually(lambda: not child.is_running(), "the child to be killed and reaped")


def test_our_server_ends_when_its_client_is_killed(peers):
    client = peers.client({"command": fixture_command(peers.language)}).connect()
    (child,) = psutil.Process(client.process.pid).children()
    client.process.child.kill()
    eventually(lambda: is_gone(child), "the server to end")


def test_progress_renews_the_timeout_but_not_the_maximum(peers):
    # All routes at once, since each takes a few seconds of waiting.
    clients = [peers.client_of_fixture(transport, era) for transport in ("stdio", "http") for era in (MODERN, LEGACY)]
    steady, endless = {"steps": 70, "seconds": 0.05}, {"steps": 10_000, "seconds": 0.05}
    renewed = [client.start_call("progress", steady, progress=True, timeout=3) for client in clients]
    for client, call in zip(clients, renewed, strict=True):
        error = client.error(client.start_call("progress", endless, progress=True, max_timeout=0.3))
        assert error["kind"] == "timeout" and "max_timeout" in error["message"]
        assert client.result(call)["content"][0]["text"] == "done"
