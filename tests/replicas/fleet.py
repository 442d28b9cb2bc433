"""Redis, nginx and replicas, each on a free loopback port."""

import http.client
import socket

from support import LANGUAGES, eventually, program
from support.servers import HttpServer, fixture_server


class Redis:
    """A server that keeps nothing on disk, so that a restart loses everything."""

    def __init__(self, *arguments, port=None):
        self._program = program("redis-server", "apt-get install redis-server, or brew install redis")
        self._arguments, self.port = arguments or ("--port", "{port}"), port
        self.start()
        self.url = f"redis://127.0.0.1:{self.port}"

    def start(self):
        def command(port):
            fixed = ["--bind", "127.0.0.1", "--save", ""]
            return [self._program, *fixed, *(str(part).format(port=port) for part in self._arguments)]

        self.process = HttpServer(command, self.port)
        self.port = self.process.port

    def close(self):
        self.process.close()

    def ask(self, *words):
        """One command's reply: text (empty for a missing value), a number or a list."""

        def read(stream):
            line = stream.readline().rstrip()
            if line[:1] == b"*":
                return [read(stream) for _ in range(int(line[1:]))]
            if line[:1] == b"$":
                return "" if line == b"$-1" else stream.read(int(line[1:]) + 2)[:-2].decode()
            return int(line[1:]) if line[:1] == b":" else line[1:].decode()

        parts = [word.encode() for word in words]
        with socket.create_connection(("127.0.0.1", self.port)) as connection:
            connection.sendall(b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts))
            return read(connection.makefile("rb"))

    def commands_run(self):
        """How many commands it has run, apart from those that ask this."""
        lines = [line for line in self.ask("INFO", "commandstats").splitlines() if line.startswith("cmdstat_")]
        return sum(int(line.split("calls=")[1].split(",")[0]) for line in lines if "cmdstat_info" not in line)


def readiness(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)
    connection.request("GET", "/readyz")
    response = connection.getresponse()
    try:
        return response.status, response.read().decode().strip()
    finally:
        connection.close()


def wait_ready(server):
    eventually(lambda: readiness(server) == (200, "ok"), "the replica to reach its store")
    return server


class Fleet:
    """One replica in each language, by name."""

    def __init__(self, start=fixture_server, **options):
        self._start, self._options = start, options
        self.replicas = {}
        for language in LANGUAGES:
            self.start(language)

    def start(self, language):
        """Starts a replica, on the port of the one that it replaces."""
        old = self.replicas.get(language)
        if old:
            old.close()
        self.replicas[language] = wait_ready(self._start(language, old and old.port, **self._options))

    def __getitem__(self, language):
        return self.replicas[language]

    def close(self):
        for replica in self.replicas.values():
            replica.close()


def nginx(folder, fleet, location):
    """Round robin over the fleet, with the `location` block of the manual."""
    binary = program("nginx", "apt-get install nginx-light, or brew install nginx")
    servers = "".join(f"server 127.0.0.1:{replica.port} max_fails=0;" for replica in fleet.replicas.values())
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))

    def command(port):
        (folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}\n"
            f"http {{ access_log off; {paths} upstream replicas {{ {servers} }}\n"
            f"server {{ listen 127.0.0.1:{port}; {location} }} }}"
        )
        return [binary, "-e", "stderr", "-c", folder / "nginx.conf"]

    return HttpServer(command)
