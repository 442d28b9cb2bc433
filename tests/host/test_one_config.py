"""One config of good and bad servers from several makers, hosted from each language."""

import itertools
import json
import os
import signal
import subprocess

import pytest
from hosting import HERE, SILENT, entry, is_running, npm_server, write_config
from support import PYTHON, ROOT, TESTS, eventually
from support.servers import HttpServer, Process, fixture_command
from support.wire import Inbox, in_background, text_of

DRIVERS = {
    "python": [PYTHON, HERE / "drivers/driver.py"],
    "node": ["node", HERE / "drivers/driver.mjs"],
    "c": [ROOT / "build/c/bin/host-driver"],
}


class Driver(Process):
    def __init__(self, language, config):
        super().__init__([*DRIVERS[language], config], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._inbox, self._ids = Inbox(), itertools.count(1)
        in_background(self._read)

    def _read(self):
        for line in self.child.stdout:
            self._inbox.put(json.loads(line))
        self._inbox.end("the driver ended")

    def start(self, tool, **arguments):
        id = next(self._ids)
        print(id, tool, json.dumps(arguments), file=self.child.stdin, flush=True)
        return id

    def answer(self, id):
        return self._inbox.take(lambda reply: reply["id"] == id, f"answer {id}", timeout=60)

    def call(self, tool, **arguments):
        return self.answer(self.start(tool, **arguments))

    def status(self):
        return {server["name"]: server for server in self.call("status")["result"]}


@pytest.fixture(scope="module")
def official():
    with HttpServer(lambda port: [PYTHON, TESTS / "interop/official/server.py", port]) as server:
        yield server


def test_the_good_servers_work_the_bad_are_explained_and_a_kill_fails_one_call(language, official, tmp_path):
    (tmp_path / "note.txt").write_text("a note")
    config = write_config(
        tmp_path,
        files=npm_server("filesystem", "."),
        everything=npm_server("everything"),
        official={"type": "http", "url": official.url},
        ours=fixture_command(language),
        missing=["no-such-mcp-server"],
        silent=entry(SILENT, startup_timeout_sec=2),
    )
    with Driver(language, config) as host:
        status = host.status()
        states = {name: server["state"] for name, server in status.items()}
        good = dict.fromkeys(["files", "everything", "official", "ours"], "ready")
        assert states == {**good, "missing": "failed", "silent": "failed"}, status
        assert [status[name]["era"] for name in good] == ["legacy", "legacy", "modern", "modern"]
        assert "no-such-mcp-server" in status["missing"]["error"]
        assert "startup_timeout" in status["silent"]["error"]
        assert "startup_timeout" in host.call("silent__anything")["error"]["message"]

        assert text_of(host.call("files__read_text_file", path=str(tmp_path / "note.txt"))) == "a note"
        assert text_of(host.call("everything__echo", message="hi")) == "Echo: hi"
        assert text_of(host.call("official__add", a=1, b=2)) == "3"
        assert text_of(host.call("ours__add", a=3, b=4)) == "7"

        doomed = host.start("ours__sleep", key="doomed", seconds=600)
        eventually(lambda: text_of(host.call("ours__counter", key="doomed")) == "1", "the call to begin")
        bystander = host.start("everything__trigger-long-running-operation", duration=1, steps=1)
        os.kill(status["ours"]["pid"], signal.SIGKILL)
        assert host.answer(doomed)["error"]["delivery"] == "unknown"
        assert "completed" in text_of(host.answer(bystander))
        # The new process has not seen the lost call.
        assert text_of(host.call("ours__counter", key="doomed")) == "0"
        status = host.status()
        assert {name: server["restarts"] for name, server in status.items() if server["restarts"]} == {"ours": 1}

        host.child.stdin.close()
        assert host.wait() == 0
        assert not any(is_running(status[name]["pid"]) for name in ("files", "everything", "ours"))
