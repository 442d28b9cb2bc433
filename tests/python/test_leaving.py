"""A program that exits, forks or is interrupted with work pending ends cleanly, and what it drops is freed.

LEAVING_RUNS sets how often each way of leaving is tried: `make soak-python` makes it 200.
"""

import gc
import os
import signal
import subprocess
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from ferrule import Client, Server, SyncClient
from support import PATIENCE, eventually, free_port, soon
from support.servers import HttpServer

RUNS = int(os.environ.get("LEAVING_RUNS", "4"))

BUSY = """
import asyncio, os, signal, sys, threading, time
from collections.abc import Mapping
from ferrule import Client, ClosedError, Context, FerruleError, Server, SyncClient

server = Server()
running = threading.Semaphore(0)

class Slow(Mapping):
    "Runs Python code for as long as the native serialiser is reading it."
    __len__ = __getitem__ = lambda self, *_: 1
    def __iter__(self):
        running.release()
        while True:
            time.sleep(0.001)

server.add_tool(lambda: {"slow": Slow()}, "serialising")
server.add_tool(lambda: "quick", "quick")

@server.tool
def spinning(ctx: Context):
    running.release()
    while True:
        time.sleep(0.001)
        ctx.report_progress(time.monotonic())

@server.tool
async def waiting():
    running.release()
    await asyncio.Event().wait()

def repeat(client, tool):
    try:
        while True:
            client.call_tool(tool, progress_callback=lambda *_: None)
    except FerruleError:
        pass

client = SyncClient(server)
for tool in ("quick", "quick", "spinning", "waiting", "serialising"):
    threading.Thread(target=repeat, args=(client, tool), daemon=True).start()
for _ in range(3):
    running.acquire()
time.sleep(int(sys.argv[1]) % 10 / 1000)
"""

WAYS = {
    "exit": "",
    "loop ends": """
async def main():
    other = Client(server)
    main.calls = [asyncio.create_task(other.call_tool(tool)) for tool in ("waiting", "spinning", "quick")]
    await other.call_tool("quick")
asyncio.run(main())
""",
    "fork": """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
if (pid := os.fork()) == 0:
    try:
        client.call_tool("quick")
    except ClosedError:
        fresh = Server()
        fresh.add_tool(lambda: "child", "quick")
        sys.exit(SyncClient(fresh).call_tool("quick").text != "child")
    sys.exit("the inherited client did not refuse")
assert os.waitpid(pid, 0)[1] == 0
assert client.call_tool("quick").text == "quick"
""",
    "interrupt": """
threading.Thread(target=lambda: running.acquire() and os.kill(os.getpid(), signal.SIGINT)).start()
try:
    client.call_tool("waiting")
    sys.exit("the call returned")
except KeyboardInterrupt:
    assert client.call_tool("quick").text == "quick"
""",
}


@pytest.mark.timeout(180 + 3 * RUNS)
@pytest.mark.parametrize("way", WAYS)
def test_leaving_with_calls_pending_neither_crashes_nor_hangs(script, way):
    command = script(BUSY + WAYS[way])

    def leave(run):
        done = subprocess.run([*command, str(run)], capture_output=True, text=True, timeout=3 * PATIENCE)
        return done.returncode, done.stderr

    with ThreadPoolExecutor(2) as threads:
        assert set(threads.map(leave, range(RUNS))) == {(0, "")}


def test_a_forked_child_leaves_its_parents_server_process_alone(run, command):
    source = """
        import os, sys, warnings
        from ferrule import SyncClient

        warnings.simplefilter("ignore", DeprecationWarning)
        client = SyncClient(sys.argv[1:])
        client.call_tool("count", {"key": "k"})
        if os.fork() == 0:
            print(SyncClient(sys.argv[1:]).call_tool("count", {"key": "k"}).text)
            client.close()
            sys.exit()
        os.wait()
        print(client.call_tool("count", {"key": "k"}).text)
    """
    assert run(source, *command).split() == ["1", "2"]


def test_ctrl_c_cancels_the_request(run, command):
    source = """
        import os, signal, sys, threading, time
        from ferrule import SyncClient

        client = SyncClient(sys.argv[1:])

        def interrupt():
            while client.call_tool("counter", {"key": "k"}).text != "1":
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            client.call_tool("sleep", {"key": "k", "seconds": 600})
        except KeyboardInterrupt:
            while client.call_tool("counter", {"key": "k:cancelled"}).text != "1":
                time.sleep(0.01)
            print("cancelled")
    """
    assert run(source, *command) == "cancelled\n"


def test_a_child_that_ignores_the_end_of_its_input_ends_with_a_program_that_never_closed_it(run, script):
    stubborn = script("import time, ferrule; ferrule.Server().run(); time.sleep(600)", "stubborn.py")
    pid = int(run("import sys, ferrule; client = ferrule.SyncClient(sys.argv[1:]); print(client.pid)", *stubborn))

    def gone():
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        return not state or state.startswith("Z")

    eventually(gone, "the child to end")


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_sigterm_lets_calls_in_flight_finish_and_then_restores_the_handler(script, kind):
    source = f"""
        import os, signal, sys, time
        from ferrule import Server

        server = Server()

        @server.tool
        {kind} last():
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.3)
            return "finished"

        server.run("http", port=int(sys.argv[1]))
        sys.exit(signal.getsignal(signal.SIGTERM) != signal.SIG_DFL)
    """
    with HttpServer(lambda port: [*script(source), port]) as process, SyncClient(process.url) as client:
        assert client.call_tool("last").text == "finished"
        assert process.wait() == 0


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_ctrl_c_ends_an_idle_server(command, transport):
    where = str(free_port())
    if transport == "http":
        with HttpServer(lambda port: [*command[:2], port, "{}"], int(where)) as process:
            SyncClient(process.url).list_tools()
            process.child.send_signal(signal.SIGINT)
            assert process.wait() == -signal.SIGINT
        return
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        child.stdin.write(b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
        child.stdin.flush()
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.wait(PATIENCE) == -signal.SIGINT


def test_importing_and_registering_start_no_thread(run):
    source = """
        import os, threading
        from ferrule import Client, Server

        server = Server()
        server.add_tool(lambda: 1, "one")
        server.asgi_app(), Client(server)
        print(len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self") else threading.active_count())
    """
    assert run(source) == "1\n"


@pytest.mark.parametrize("closed", [True, False])
async def test_objects_that_their_own_callbacks_refer_to_are_collected_with_their_threads(closed):
    before = set(threading.enumerate())

    async def use():
        server = Server()
        server.add_tool(lambda: server.name, "name")
        client = Client(server, elicitation_callback=lambda params: client)
        await client.call_tool("name")
        if closed:
            await client.close()
        return weakref.ref(server), weakref.ref(client)

    references = await use()

    def freed():
        gc.collect()
        return not any(reference() for reference in references) and set(threading.enumerate()) <= before

    await soon(freed)


def test_running_out_of_descriptors_fails_the_first_call_and_not_the_next(script):
    source = """
        import asyncio, os, resource
        from ferrule import Client, FerruleError, Server

        async def main(spare):
            server, taken = Server(), []
            server.add_tool(lambda: "served", "tool")
            try:
                while True:
                    taken.append(os.dup(0))
            except OSError:
                pass
            for _ in range(spare):
                os.close(taken.pop())
            try:
                await Client(server).call_tool("tool")
            except (FerruleError, OSError):
                pass
            for descriptor in taken:
                os.close(descriptor)
            assert (await Client(server).call_tool("tool")).text == "served"

        import ferrule._hosting, ferrule._session
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        for spare in range(12):
            if os.fork() == 0:
                asyncio.run(asyncio.wait_for(main(spare), 15))
                os._exit(0)
            assert os.wait()[1] == 0, spare
    """
    done = subprocess.run(script(source), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
