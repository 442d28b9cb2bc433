"""Clients and hosts in the places where programs use them: tasks, threads, several loops and none."""

import asyncio
import contextvars
import io
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from ferrule import (
    Client,
    ClosedError,
    ConnectionFailed,
    Context,
    ElicitResult,
    FerruleError,
    Host,
    RequestTimeout,
    Server,
    SyncClient,
    SyncHost,
    ToolError,
)
from ferrule.types import Task
from support import PATIENCE, eventually, soon


def config_of(command, **others):
    return {"mcpServers": {"one": {"command": command[0], "args": command[1:]}, **others}}


def test_threads_share_a_blocking_client_and_each_gets_its_own_answers(command):
    with SyncClient(command) as client, ThreadPoolExecutor(8) as threads:
        texts = threads.map(lambda n: client.call_tool("echo", {"text": str(n)}).text, range(400))
        assert list(texts) == [str(n) for n in range(400)]
        assert client.server_info.name == "fixture" and "SyncClient" in repr(client)


async def test_a_blocking_client_works_inside_a_running_loop(server):
    @server.tool
    async def nap():
        await asyncio.sleep(0)
        return "awake"

    async with Client(server) as awaiting:
        with SyncClient(server) as blocking:
            assert blocking.call_tool("nap").text == "awake"
        assert (await awaiting.call_tool("nap")).text == "awake"


def test_a_client_outlives_the_loop_that_opened_it(command):
    async def answer(params):
        return ElicitResult(action="accept", content={"name": "Ann"})

    client = Client(command, elicitation_callback=answer)
    assert [asyncio.run(client.call_tool("ask", {"key": "k"})).text for _ in range(2)] == ["Ann", "Ann"]
    assert asyncio.run(client.call_tool("counter", {"key": "k"})).text == "2"
    asyncio.run(client.close())


def test_a_server_in_the_same_process_follows_its_client_to_the_next_loop(server):
    @server.tool
    async def hello():
        return "hello"

    client = Client(server, timeout=PATIENCE)
    assert [asyncio.run(client.call_tool("hello")).text for _ in range(2)] == ["hello", "hello"]
    asyncio.run(client.close())


@pytest.mark.parametrize("options", [{}, {"logging_callback": print}], ids=["direct", "with callbacks"])
def test_closing_a_blocking_client_ends_the_calls_of_other_threads(server, options):
    started = threading.Event()

    @server.tool
    async def wait():
        started.set()
        await asyncio.sleep(600)

    with ThreadPoolExecutor() as threads:
        with SyncClient(server, **options) as client:
            call = threads.submit(client.call_tool, "wait")
            assert started.wait(PATIENCE)
        assert isinstance(call.exception(PATIENCE), FerruleError)


def test_a_loop_that_cannot_watch_descriptors_is_served_too(command):
    class Proactor(asyncio.SelectorEventLoop):
        def add_reader(self, *_):
            raise NotImplementedError

    async def use():
        async with Client(command) as client:
            return (await client.call_tool("add", {"a": 1, "b": 2})).text

    loop = Proactor()
    assert loop.run_until_complete(use()) == "3"
    loop.close()


async def test_clients_close_in_any_order_from_any_task_and_fail_what_is_pending(command):
    first, second = Client(command), Client(command)
    await asyncio.gather(first.connect(), second.connect())
    pid = first.pid
    pending = asyncio.create_task(first.call_tool("sleep", {"key": "k", "seconds": 600}))
    await first.call_tool("echo", {"text": ""})
    await asyncio.gather(first.close(), first.close())
    with pytest.raises(FerruleError):
        await pending
    with pytest.raises(ClosedError):
        await first.call_tool("echo", {"text": ""})
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert (await second.call_tool("echo", {"text": "on"})).text == "on"
    await second.close()


async def test_closing_cancels_a_callback_that_still_waits_for_the_user(command):
    asking = asyncio.Queue()

    async def never(params):
        asking.put_nowait(asyncio.current_task())
        await asyncio.sleep(600)

    async with Client(command, elicitation_callback=never) as client:
        call = asyncio.create_task(client.call_tool("ask", {"key": "k"}))
        callback = await asking.get()
    await asyncio.wait([call, callback], timeout=PATIENCE)
    assert callback.cancelled() and isinstance(call.exception(), FerruleError)


def test_an_async_callback_of_a_blocking_client_is_cancelled_when_its_question_is_withdrawn(server):
    stages = []

    @server.tool
    async def ask(ctx: Context):
        question = asyncio.create_task(ctx.confirm("Sure?"))
        await soon(lambda: stages)
        question.cancel()
        await soon(lambda: "ended" in stages)
        return "withdrawn"

    async def never(params):
        try:
            stages.append("asked")
            await asyncio.sleep(600)
        finally:
            stages.append("ended")

    with SyncClient(server, protocol="legacy", elicitation_callback=never) as client:
        assert client.call_tool("ask").text == "withdrawn"


async def test_giving_up_a_call_does_not_interrupt_a_callback_that_handles_credentials(server):
    started, release, tokens = asyncio.Event(), asyncio.Event(), []

    async def refresh():
        started.set()
        await release.wait()
        tokens.append("saved")
        return "token"

    async with server.listen() as url:
        client = Client(url, auth=refresh, connect_timeout=1)
        with pytest.raises(RequestTimeout):
            await client.connect()
        await asyncio.wait_for(started.wait(), PATIENCE)
        await asyncio.sleep(0.05)
        release.set()
        await soon(lambda: tokens)
        await client.close()


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_progress_callback_sees_the_context_variables_of_its_own_call(command, asynchronous):
    user, seen = contextvars.ContextVar("user"), []

    def note(*_):
        seen.append(user.get())

    async def note_async(*_):
        note()

    user.set("whoever connected")
    async with Client(command) as client:
        user.set("the caller")
        callback = note_async if asynchronous else note
        await client.call_tool("progress", {"steps": 1, "seconds": 0}, progress_callback=callback)
        await soon(lambda: seen)
    assert seen == ["the caller"]


def test_a_child_outlives_the_thread_that_started_it_and_needs_no_real_stderr(command, monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    client = SyncClient(command, reconnect=False)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(client.call_tool, "count", {"key": "k"}).result()
    with client:
        assert client.call_tool("sleep", {"key": "k", "seconds": 0.1}).text == "k"
        assert client.call_tool("counter", {"key": "k"}).text == "2"


async def test_an_exception_leaves_the_block_as_it_is(server):
    with pytest.raises(KeyError):
        async with Client(server):
            raise KeyError


def test_failures_are_also_the_built_in_exceptions_and_say_what_happened(command):
    with SyncClient(command) as client:
        with pytest.raises(TimeoutError) as late:
            client.call_tool("sleep", {"key": "k", "seconds": 600}, timeout=0.05)
        assert isinstance(late.value, RequestTimeout) and late.value.delivery == "unknown"
        with pytest.raises(ConnectionError, match="fixture is exiting"):
            client.call_tool("exit", {"status": 3})
    with pytest.raises(ConnectionFailed, match="no_such_module"):
        SyncClient([sys.executable, "-c", "import no_such_module"]).connect()
    with pytest.raises(TypeError, match="as a list"):
        Client("python server.py")


def test_progress_and_logs_have_arrived_in_order_when_a_blocking_call_returns(command, era):
    steps, logs = [], []
    with SyncClient(command, protocol=era, logging_callback=lambda params: logs.append(params.data)) as client:
        client.call_tool("progress", {"steps": 20, "seconds": 0}, progress_callback=lambda *step: steps.append(step))
        assert steps == [(step, 20, None) for step in range(1, 21)]
        for n in range(20):
            client.call_tool("log", {"text": str(n)})
            assert logs[n:] == [str(n)]


def test_a_callback_may_use_its_own_client(command):
    def answer(params):
        return ElicitResult(action="accept", content={"name": client.call_tool("echo", {"text": "Ann"}).text})

    echoes = []

    def echo(*_):
        echoes.append(client.call_tool("echo", {"text": "again"}).text)

    with SyncClient(command, elicitation_callback=answer, logging_callback=echo) as client:
        assert client.call_tool("ask", {"key": "k"}).text == "Ann"
        client.call_tool("log", {"text": ""})
        client.call_tool("progress", {"steps": 2, "seconds": 0}, progress_callback=echo)
    assert echoes == ["again"] * 3


def test_a_blocking_subscription_yields_changes_until_another_thread_closes_it(server, era):
    server.add_resource("note://1", lambda: "", name="note")
    with SyncClient(server, protocol=era) as client:
        with client.listen(tools_list_changed=True, resource_subscriptions=["note://1"]) as changes:
            server.notify_resource_updated("note://1")
            assert next(changes).uri == "note://1"
            server.add_tool(lambda: "", "new")
            assert next(changes).method == "notifications/tools/list_changed"
            threading.Timer(0.01, changes.close).start()
            assert list(changes) == []


async def test_a_task_can_be_held_polled_and_cancelled(command):
    async with Client(command) as client:
        slow = await client.start_tool("sleep_task", {"key": "slow", "seconds": 600})
        assert isinstance(slow, Task) and (await client.get_task(slow)).status == "working"
        await client.cancel_task(slow)
        assert (await client.get_task(slow.task_id)).status == "cancelled"
        quick = await client.start_tool("sleep_task", {"key": "quick", "seconds": 0.05})
        assert (await client.wait_task(quick)).text == "quick"
        assert (await client.start_tool("echo", {"text": "now"})).text == "now"


def test_a_blocking_host_explains_failures_and_asks_before_it_calls(command):
    asked = []
    options = {
        "policy": {"default": "allow", "rules": [{"action": "ask", "tool": "*count"}]},
        "on_approve": lambda call: asked.append(call.name) or call.arguments["key"] == "yes",
        "client": {"elicitation_callback": lambda params: {"action": "decline"}},
    }
    with SyncHost.from_config(config_of(command, lost={"command": "no-such-program"}), **options) as host:
        assert "no-such-program" in {server.name: server for server in host.status()}["lost"].error
        assert host.call_tool("one__count", {"key": "yes"}).text == "1"
        with pytest.raises(ToolError, match="not approved"):
            host.call_tool("one__count", {"key": "no"})
        assert asked == ["one__count"] * 2
        assert host.call_tool("one__ask", {"key": "k"}).text == "decline"
        call = {"type": "tool_use", "id": "t1", "name": "one__add", "input": {"a": 1, "b": 2}}
        [message] = host.run_tool_calls("anthropic", {"role": "assistant", "content": [call]})
        assert message["content"][0]["tool_use_id"] == "t1"
        assert "one__add" in [tool["name"] for tool in host.tools_for("anthropic")]


async def test_a_host_and_a_client_can_be_mounted_in_a_server(command, server):
    inner = Server("inner")
    inner.add_tool(lambda: "deep", "dig")
    async with Host.from_config(config_of(command)) as host, Client(inner) as nested:
        await server.mount(host)
        await server.mount(nested, "inner")
        async with Client(server) as client:
            assert (await client.call_tool("one__add", {"a": 1, "b": 2})).text == "3"
            [name] = [tool.name for tool in (await client.list_tools()).tools if "dig" in tool.name]
            assert (await client.call_tool(name)).text == "deep"


def test_a_childs_stderr_reaches_the_callback(script):
    lines = []
    source = "import sys, ferrule; print('warming up', file=sys.stderr, flush=True); ferrule.Server().run()"
    with SyncClient(script(source), on_stderr=lines.append, connect_timeout=PATIENCE):
        assert eventually(lambda: lines, "a line") == ["warming up"]
