"""Starting, restarting, adding, removing and ending servers."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from ferrule import ClosedError, ConnectionFailed, FerruleError, Host, InvalidError, MCPError, SyncHost
from hosting import CRASHING, SILENT, config, entry, fixture, is_running, state_of, text
from support import eventually
from support.servers import fixture_server


def crash(host, name):
    with pytest.raises(ConnectionFailed) as caught:
        host.call_tool(f"{name}__exit", {"status": 7})
    assert caught.value.delivery == "unknown"


def test_servers_start_side_by_side(tmp_path):
    # Each waits until the other has begun.
    def waiting_for(own, other):
        return ["sh", "-c", f'touch {own}; until [ -e {other} ]; do sleep 0.02; done; exec "$@"', "sh", *fixture()]

    with SyncHost.from_config(config(a=waiting_for("a", "b"), b=waiting_for("b", "a")), base_dir=tmp_path) as host:
        assert [server.state for server in host.status()] == ["ready", "ready"]


def test_a_server_that_dies_at_start_is_reported_with_its_status_and_stderr():
    with SyncHost.from_config(config(bad=CRASHING, good=fixture())) as host:
        bad = state_of(host, "bad")
        assert (bad.state, bad.exit_status, bad.stderr.strip()) == ("failed", 3, "no database")
        assert {tool.name.split("__")[0] for tool in host.list_tools().tools} == {"good"}


def test_a_silent_server_is_ended_at_its_deadline(tmp_path):
    command = ["sh", "-c", "echo $$ > pid; echo warming up >&2; exec sleep 600"]
    with SyncHost.from_config(config(silent=command), startup_timeout=1.5, base_dir=tmp_path) as host:
        assert "warming up" in state_of(host, "silent").stderr
        eventually(lambda: not is_running((tmp_path / "pid").read_text().strip()), "it to be ended")


def test_a_crashed_server_comes_back_by_itself_and_keeps_its_last_error():
    with SyncHost.from_config(config(a=fixture())) as host:
        first = state_of(host, "a").pid
        crash(host, "a")
        eventually(lambda: state_of(host, "a").pid not in (None, first), "a new process")
        assert text(host.call_tool("a__echo", {"text": "back"})) == "back"
        after = state_of(host, "a")
        assert (after.state, after.restarts, after.exit_status) == ("ready", 1, 7)
        assert "fixture is exiting" in after.stderr


def test_a_server_that_keeps_dying_is_given_up_until_it_is_asked_for_again(tmp_path):
    command = ["sh", "-c", '[ -e broken ] && exit 9; exec "$@"', "sh", *fixture()]
    with SyncHost.from_config(config(a=command), base_dir=tmp_path) as host:
        (tmp_path / "broken").touch()
        crash(host, "a")
        eventually(lambda: state_of(host, "a").state == "failed", "the host to give up")
        assert (state_of(host, "a").exit_status, state_of(host, "a").restarts) == (9, 5)
        assert host.list_tools().tools == []
        (tmp_path / "broken").unlink()
        host.restart_server("a")
        assert text(host.call_tool("a__echo", {"text": "back"})) == "back"


def test_without_restart_a_crashed_server_stays_down():
    with SyncHost.from_config(config(a=fixture()), restart=False) as host:
        crash(host, "a")
        with pytest.raises(ConnectionFailed) as caught:
            host.call_tool("a__echo", {"text": "x"})
        assert caught.value.delivery == "not_sent"
        assert state_of(host, "a").state == "failed"


def test_a_remote_server_is_used_whenever_it_is_up():
    with fixture_server("c") as first:
        pass
    with SyncHost.from_config(config(late={"url": first.url})) as host:
        assert state_of(host, "late").state == "failed"
        with fixture_server("c", first.port):
            eventually(lambda: host.list_tools().tools, "its tools")
            assert text(host.call_tool("late__echo", {"text": "here"})) == "here"
        with pytest.raises(ConnectionFailed, match='"late"'):
            host.call_tool("late__echo", {"text": "gone"})
        assert state_of(host, "late").state == "failed"
        with fixture_server("c", first.port):
            assert text(host.call_tool("late__echo", {"text": "again"})) == "again"
            eventually(lambda: state_of(host, "late").state == "ready", "the status to follow")


def test_a_lazy_server_starts_when_it_is_first_called():
    with SyncHost.from_config(config(a=fixture(), b=fixture()), lazy=True) as host:
        assert [server.state for server in host.status()] == ["idle", "idle"]
        assert text(host.call_tool("b__echo", {"text": "hi"})) == "hi"
        assert [server.state for server in host.status()] == ["idle", "ready"]
        assert "a__echo" in [tool.name for tool in host.list_tools().tools]


def test_adding_and_removing_a_server_renames_nothing():
    with SyncHost.from_config(config(a=fixture())) as host:
        before = [tool.name for tool in host.list_tools().tools]
        host.add_server("b", entry(fixture()))
        assert [tool.name for tool in host.list_tools().tools] == before + [f"b{name[1:]}" for name in before]
        with pytest.raises(InvalidError, match='"b"'):
            host.add_server("b", entry(fixture()))
        pid = state_of(host, "b").pid
        host.remove_server("b")
        assert not is_running(pid)
        with pytest.raises(MCPError, match="Unknown tool"):
            host.call_tool("b__echo", {"text": "x"})


def test_closing_ends_grandchildren_that_ignore_signals(tmp_path):
    script = '(trap "" TERM HUP; exec sleep 600) & echo $! > pid; exec "$@"'
    with SyncHost.from_config(config(a=["sh", "-c", script, "sh", *fixture()]), base_dir=tmp_path):
        grandchild = (tmp_path / "pid").read_text().strip()
        assert is_running(grandchild)
    eventually(lambda: not is_running(grandchild), "the grandchild to end")


def test_a_server_that_is_still_starting_holds_up_neither_calls_nor_closing():
    with ThreadPoolExecutor() as pool:
        with SyncHost.from_config(config(good=fixture(), silent=SILENT), lazy=True, startup_timeout=600) as host:
            waiting = pool.submit(host.call_tool, "silent__x")
            eventually(lambda: state_of(host, "silent").state == "starting", "it to begin")
            assert text(host.call_tool("good__echo", {"text": "hi"})) == "hi"
        assert isinstance(waiting.exception(), ClosedError)


def test_cancelling_a_call_reaches_its_server():
    async def main():
        async with Host.from_config(config(a=fixture())) as host:

            async def reaches_one(key):
                while text(await host.call_tool("a__counter", {"key": key})) != "1":
                    await asyncio.sleep(0.01)

            call = asyncio.create_task(host.call_tool("a__sleep", {"key": "k", "seconds": 600}))
            await asyncio.wait_for(reaches_one("k"), 20)
            call.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await call
            await asyncio.wait_for(reaches_one("k:cancelled"), 20)

    asyncio.run(main())


def test_an_entrys_own_timeout_applies_to_its_calls():
    with SyncHost.from_config(config(a=entry(fixture(), tool_timeout_sec=0.2))) as host:
        with pytest.raises(FerruleError) as caught:
            host.call_tool("a__sleep", {"key": "k", "seconds": 30})
        assert isinstance(caught.value, TimeoutError)
