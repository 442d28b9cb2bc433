"""Where handlers run, and what their context lets them do."""

import asyncio
import contextlib
import contextvars
import functools
import gc
import json
import threading
import urllib.request
import weakref
from dataclasses import dataclass
from typing import Literal

import pytest
from ferrule import (
    AssistantMessage,
    BearerTokens,
    Client,
    Context,
    ElicitResult,
    FerruleError,
    MCPError,
    Principal,
    ResourceNotFoundError,
    Response,
    Server,
    SyncClient,
    TokenVerifier,
)
from ferrule.types import PromptReference
from support import PATIENCE, eventually, soon

user = contextvars.ContextVar("user", default="nobody")


@dataclass
class Order:
    size: Literal["small", "large"]
    note: str | None = None


async def test_blocked_def_tools_hold_up_no_other_call(server):
    everyone = threading.Barrier(20, timeout=PATIENCE)
    server.add_tool(lambda: everyone.wait(), "meet")
    async with Client(server) as client:
        results = await asyncio.gather(*(client.call_tool("meet") for _ in range(20)))
    assert sorted(int(result.text) for result in results) == list(range(20))


def test_a_timeout_is_answered_while_the_thread_still_blocks_and_the_handler_can_tell(server, client):
    release, seen = threading.Event(), []

    @server.tool(timeout=0.05)
    def stuck(ctx: Context):
        release.wait(PATIENCE)
        seen.append(ctx.cancelled)

    assert client.call_tool("stuck").is_error and not seen
    release.set()
    assert eventually(lambda: seen, "the handler to go on") == [True]


@pytest.mark.parametrize("other", ["def", "async def"])
def test_an_inline_tool_runs_on_the_thread_that_called_run(script, other):
    source = f"""
        import sqlite3
        from ferrule import Server

        server, database = Server(), sqlite3.connect(":memory:")
        server.add_tool(lambda: database.execute("select 6 * 7").fetchone()[0], "query", inline=True)

        @server.tool
        {other} grow():
            async def late():
                return "late"
            server.add_tool(late)

        server.run()
    """
    with SyncClient(script(source)) as client:
        assert client.call_tool("query").text == "42"
        client.call_tool("grow")
        assert client.call_tool("late").text == "late"


def test_what_a_stdio_server_prints_goes_to_stderr_at_once(script):
    source = """
        from ferrule import Server

        print("before")
        server = Server()
        server.add_tool(lambda: print("during"), "talk")
        server.run()
    """
    lines = []
    with SyncClient(script(source), on_stderr=lines.append) as client:
        client.call_tool("talk")
        eventually(lambda: lines == ["before", "during"], "both lines")


async def test_each_async_call_is_a_task_and_cancellation_reaches_it(server, era):
    started, cancelled = asyncio.Queue(), asyncio.Event()

    @server.tool
    async def wait():
        started.put_nowait(asyncio.current_task())
        try:
            await asyncio.sleep(PATIENCE)
        except asyncio.CancelledError:
            cancelled.set()
            raise

    async with Client(server, protocol=era) as client:
        calls = [asyncio.create_task(client.call_tool("wait")) for _ in range(2)]
        tasks = {await started.get(), await started.get()}
        assert len(tasks - {None, asyncio.current_task()}) == 2
        for call in calls:
            call.cancel()
        await asyncio.wait_for(cancelled.wait(), PATIENCE / 2)


async def test_cancellation_reaches_an_async_tool_behind_a_plain_decorator(server):
    started, ended = asyncio.Event(), asyncio.Event()

    async def wait():
        started.set()
        try:
            await asyncio.sleep(600)
        finally:
            ended.set()

    server.add_tool(functools.wraps(wait)(lambda: wait()))
    async with Client(server) as client:
        call = asyncio.create_task(client.call_tool("wait"))
        await started.wait()
        call.cancel()
        await asyncio.wait_for(ended.wait(), PATIENCE)


async def test_a_cancelled_tool_is_not_collected_while_it_cleans_up(server):
    started, waits, stages = asyncio.Event(), weakref.WeakSet(), []

    @server.tool
    async def tidy():
        try:
            started.set()
            await asyncio.sleep(600)
        finally:
            # A stream's protocol holds its reader like this, and the loop holds tasks only weakly.
            waits.add(closed := asyncio.Event())
            await closed.wait()
            stages.append("cleaned up")

    async with Client(server) as client:
        call = asyncio.create_task(client.call_tool("tidy"))
        await started.wait()
        call.cancel()
        await soon(lambda: waits)
        gc.collect()
        for closed in waits:
            closed.set()
        await soon(lambda: stages)


def test_an_inline_tool_that_lets_a_cancellation_escape_fails_only_its_call(script):
    source = """
        import asyncio
        from ferrule import Server

        server = Server()

        @server.tool(inline=True)
        def escape():
            raise asyncio.CancelledError

        server.add_tool(lambda: "served", "next", inline=True)
        server.run()
    """
    with SyncClient(script(source), reconnect=False, on_stderr=lambda _: None) as client:
        assert "CancelledError" in client.call_tool("escape").text
        assert client.call_tool("next").text == "served"


def test_a_call_waits_out_a_moment_in_which_no_thread_can_be_started(server, client, monkeypatch):
    server.add_tool(lambda: "served", "tool")
    client.connect()
    refusals = ["can't start new thread"] * 3

    def start(thread, start=threading.Thread.start):
        if refusals:
            raise RuntimeError(refusals.pop())
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start)
    assert client.call_tool("tool", timeout=PATIENCE).text == "served" and not refusals


def test_progress_only_rises_and_stops_with_the_call(server, client):
    contexts, steps = [], []

    @server.tool
    def count(ctx: Context):
        contexts.append(ctx)
        for step in (2, 1, 2, 3):
            contexts[0].report_progress(step + 10 * (len(contexts) - 1))

    for _ in range(2):
        client.call_tool("count", progress_callback=lambda step, *_: steps.append(step))
    assert steps == [2, 3]


@pytest.mark.parametrize("tool", ["blocking", "awaiting"])
async def test_questions_run_the_code_before_them_once(server, era, tool):
    runs, forms = [], []

    @server.tool
    def blocking(ctx: Context):
        runs.append(1)
        order, text = ctx.elicit("Which?", Order).data, ctx.sample("Hi", system_prompt="Be brief").content.text
        return repr((order, text, ctx.list_roots().roots[0].uri))

    @server.tool
    async def awaiting(ctx: Context):
        runs.append(1)
        order, sample = (await ctx.elicit("Which?", Order)).data, await ctx.sample("Hi", system_prompt="Be brief")
        return repr((order, sample.content.text, (await ctx.list_roots()).roots[0].uri))

    async def fill_in(context, params):
        forms.append(params.requested_schema["properties"])
        return ElicitResult(action="accept", content={"size": "large"})

    callbacks = {"elicitation_callback": fill_in, "sampling_callback": lambda params: params.system_prompt}
    async with Client(server, protocol=era, list_roots_callback=lambda: ["/data"], **callbacks) as client:
        assert (await client.call_tool(tool)).text == repr((Order("large"), "Be brief", "file:///data"))
    assert runs == [1]
    assert forms[0]["note"] == {"type": "string", "title": "Note"}


async def test_an_inline_tool_asks_by_replay_and_is_told_so_otherwise(era):
    server = Server(question_timeout=PATIENCE)

    def ask(ctx: Context):
        return [ctx.elicit(message, Order).data.size for message in ("small", "large")]

    server.add_tool(ask, "parking", inline=True)
    server.add_tool(ask, "replaying", inline=True, replay=True)
    server.add_tool(ask, "confirmed", inline=True, replay=True, confirm=True)

    async def answer(params):
        return ElicitResult(action="accept", content={"size": params.message} if " " not in params.message else {})

    async with Client(server, protocol=era, elicitation_callback=answer) as client:
        assert "replay=True" in str((await client.call_tool("parking")).cause)
        assert (await client.call_tool("replaying")).text == "small\nlarge"
        assert (await client.call_tool("confirmed")).text == "small\nlarge"


def test_asking_a_client_that_cannot_answer_names_the_capability(server, client):
    @server.tool
    def ask(ctx: Context):
        ctx.confirm("Sure?")

    with pytest.raises(MCPError) as refused:
        client.call_tool("ask")
    assert refused.value.code == -32021


def test_code_after_an_abandoned_question_does_not_run_even_behind_except_exception():
    server, steps = Server(question_timeout=0.1), []

    @server.tool
    def delete(ctx: Context):
        try:
            with contextlib.suppress(Exception):
                ctx.confirm("Sure?")
            steps.append("went on")
        finally:
            steps.append("ended")

    def never(params):
        eventually(lambda: steps, "the question to expire")
        return ElicitResult(action="decline")

    with SyncClient(server, elicitation_callback=never) as client, contextlib.suppress(FerruleError):
        client.call_tool("delete")
    assert steps == ["ended"]


@pytest.mark.parametrize("middleware", ["blocking", "awaiting"])
def test_middleware_changes_params_and_results_and_its_context_variables_reach_handlers(server, client, middleware):
    def before(ctx):
        user.set(ctx.params["arguments"].pop("as"))

    def blocking(ctx, call_next):
        before(ctx)
        return {**call_next(), "stamped": True}

    async def awaiting(ctx, call_next):
        before(ctx)
        return {**await call_next(ctx), "stamped": True}

    async def on_loop(**rest):
        return [user.get(), *rest]

    server.middleware(methods=["tools/call"])(locals()[middleware])
    server.add_tool(on_loop)
    server.add_tool(lambda **rest: [user.get(), *rest], "on_thread")
    for tool, name in (("on_loop", "ann"), ("on_thread", "bob")):
        result = client.call_tool(tool, {"as": name})
        assert (result.text, result["stamped"]) == (name, True)
    assert "stamped" not in client.list_tools()


def test_a_context_variable_that_one_call_sets_is_not_seen_by_the_next(server, client):
    def swap():
        before = user.get()
        user.set("someone")
        return before

    async def swap_async():
        return swap()

    server.add_tool(swap)
    server.add_tool(swap_async)
    assert {client.call_tool(name).text for name in ("swap", "swap_async") * 3} == {"nobody"}


async def test_the_lifespan_surrounds_all_users_of_the_server():
    steps = []

    @contextlib.asynccontextmanager
    async def lifespan(server):
        steps.append("up")
        user.set("service")
        yield "pool"
        steps.append("down")

    server = Server(lifespan=lifespan)

    @server.tool
    async def shared(ctx: Context):
        return f"{ctx.request_context.lifespan_context} {user.get()}"

    async with server.listen() as url, Client(url) as remote:
        async with Client(server) as local:
            assert (await local.call_tool("shared")).text == "pool service"
        assert (await remote.call_tool("shared")).text == "pool service"
        assert steps == ["up"]
    assert steps == ["up", "down"]


def test_resources_prompts_completion_and_custom_methods(server, client):
    @server.resource("row://{id}")
    def row(id: int):
        if id > 1:
            raise ResourceNotFoundError("No such row.")
        return {"id": id}

    @server.tool
    def nested(ctx: Context):
        return repr(ctx.read_resource("file://blob")[0].content)

    @server.prompt
    def repeat(text: str, times: int = 1):
        return [text * times, AssistantMessage("Done.")]

    server.add_resource("file://blob", lambda: b"\0\xff", name="blob")
    server.completion(lambda ref, argument, context: [ref.name, argument.value, *context.arguments])
    server.method("test/double")(lambda params: {"n": params["n"] * 2})

    assert client.read_resource("row://1").contents[0].text == '{"id":1}'
    for uri in ("row://2", "row://x"):
        with pytest.raises(MCPError) as refused:
            client.read_resource(uri)
        assert refused.value.code == -32602
    assert client.call_tool("nested").text == repr(b"\0\xff")
    assert client.list_resource_templates().resource_templates[0].uri_template == "row://{id}"
    messages = client.get_prompt("repeat", {"text": "a", "times": "2"}).messages
    assert [(message.role, message.content.text) for message in messages] == [("user", "aa"), ("assistant", "Done.")]
    completed = client.complete(PromptReference(name="repeat"), {"name": "text", "value": "b"}, {"times": "1"})
    assert completed.completion.values == ["repeat", "b", "times"]
    assert client.request("test/double", {"n": 2})["n"] == 4
    assert "completions" in client.server_capabilities
    assert server.remove_resource("file://blob") and client.list_resources().resources == []


async def check_token(token):
    return Principal(subject="ann", scopes=["read"]) if token == "s3cret" else None


@pytest.mark.parametrize(
    "auth",
    [BearerTokens({"s3cret": {"subject": "ann", "scopes": ["read"]}}), TokenVerifier(check_token)],
    ids=["tokens", "callback"],
)
async def test_auth_guards_tools_but_not_routes_and_the_audit_names_the_caller(auth):
    records = asyncio.Queue()
    server = Server(auth=auth, audit=records.put_nowait)

    @server.tool(scopes=["read"])
    def whoami(ctx: Context):
        return f"{ctx.principal.subject} {ctx.headers['x-mark']}"

    server.add_tool(lambda: "", "erase", scopes=["write"])
    server.custom_route("/hello")(lambda request: Response(request.query, 201, {"content-type": "text/plain"}))

    async with server.listen() as url:
        with pytest.raises(FerruleError) as refused:
            await Client(url, auth="wrong").connect()
        assert refused.value.status == 401
        async with Client(url, auth=lambda: "s3cret") as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["whoami"]
            assert (await client.call_tool("whoami", headers={"X-Mark": "1"})).text == "ann 1"
        while "whoami" not in (record := json.dumps(await records.get())):
            pass
        assert "ann" in record and "s3cret" not in record + repr(auth)
        assert "whoami" in server.prometheus()
        with await asyncio.to_thread(urllib.request.urlopen, url.replace("/mcp", "/hello?a=1")) as response:
            assert (response.status, response.read()) == (201, b"a=1")
