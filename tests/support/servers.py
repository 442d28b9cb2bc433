"""Starts servers as child processes, watches what they use, and ends them."""

import json
import os
import signal
import socket
import subprocess
import tempfile

from . import PATIENCE, TESTS, eventually, free_port


def fixture_command(language, transport="stdio", **options):
    return [str(TESTS / "fixtures/server"), language, str(transport), json.dumps(options)]


class Process:
    """A child in a process group of its own, with stderr kept in a file so that it can never fill a pipe."""

    def __init__(self, command, env=None, **popen):
        self.command = [str(part) for part in command]
        self._log = tempfile.TemporaryFile("a+b")
        popen = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log, **popen}
        self.child = subprocess.Popen(self.command, env={**os.environ, **(env or {})}, start_new_session=True, **popen)
        self.pid = self.child.pid

    def log(self):
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), size, 0).decode(errors="replace")

    def wait(self, timeout=PATIENCE):
        return self.child.wait(timeout)

    def terminate(self):
        """Sends SIGTERM and returns the exit status."""
        self.child.terminate()
        return self.wait()

    def close(self):
        # Once the child is reaped its id may belong to someone else.
        if self.child.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.child.wait()
        self._log.close()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        if kind and (log := self.log()):
            print(f"--- stderr of {' '.join(self.command)[:200]}\n{log[-4000:]}")
        self.close()


class HttpServer(Process):
    """A process that is listening on loopback. `command` is a function of the port."""

    def __init__(self, command, port=None, env=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        super().__init__(command(self.port), env)
        try:
            eventually(self._listening, f"{self.command} to listen", timeout=3 * PATIENCE)
        except BaseException:
            self.close()
            raise

    def _listening(self):
        assert self.child.poll() is None, f"{self.command} exited with {self.child.returncode}:\n{self.log()}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def fixture_server(language, port=None, env=None, **options):
    """The fixture server over HTTP, with these server options."""
    return HttpServer(lambda port: fixture_command(language, port, **options), port, env)


def conformance_server(language, port=None, **options):
    env = {"FERRULE_SERVER_OPTIONS": json.dumps(options)}
    return HttpServer(lambda port: [TESTS / "conformance/server", language, port], port, env)
