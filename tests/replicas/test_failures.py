"""Replicas and the store go away, one at a time and under load."""

import collections
import contextlib
import http.client
import subprocess
import threading

import pytest
from fleet import Fleet, Redis, readiness, wait_ready
from support import LANGUAGES, eventually, free_port, program
from support.servers import fixture_server
from support.wire import LEGACY, MODERN, HttpPeer, refusal_of, retry, text_of
from test_any_replica import NAME, TASKS, via


def test_a_dead_replicas_question_fails_clearly_or_is_replayed_and_its_tasks_end(redis, fleet, closing, key):
    doomed = closing(wait_ready(fixture_server("c", store=redis.url)))
    peer = HttpPeer(doomed.url, capabilities=TASKS)
    parked, replayed = ({"name": tool, "arguments": {"key": key}} for tool in ("ask", "ask_replay"))
    parked, replayed = (retry(params, peer.request("tools/call", params), NAME) for params in (parked, replayed))
    running, done = (peer.call("sleep_task", key=key, seconds=time)["result"]["taskId"] for time in (60, 0))
    eventually(lambda: "completed" in redis.ask("HGET", f"ferrule:1:task:{done}", "task"), "the result to be saved")
    doomed.close()
    via(peer, fleet["python"].url)
    assert "is gone" in refusal_of(peer.request("tools/call", parked))
    assert peer.counter(key) == 0
    assert text_of(peer.request("tools/call", replayed)) == "Ada"
    assert peer.request("tasks/get", {"taskId": running})["result"]["status"] == "failed"
    assert text_of(peer.request("tasks/get", {"taskId": done})["result"]) == key


def test_a_key_ring_opens_what_the_older_key_sealed(redis, closing, key):
    keys = ["the-newer-secret-0123", "the-older-secret-0123"]
    old, both, new = (
        closing(wait_ready(fixture_server("c", store=redis.url, state_keys=ring)))
        for ring in (keys[1:], keys, keys[:1])
    )
    params = {"name": "ask_replay", "arguments": {"key": key}}
    answered = retry(params, HttpPeer(old.url).request("tools/call", params), NAME)
    assert text_of(HttpPeer(both.url).request("tools/call", answered)) == "Ada"
    assert "requestState" in refusal_of(HttpPeer(new.url).request("tools/call", answered))


def test_without_the_store_plain_calls_go_on_the_rest_fail_clearly_and_all_recover(closing, key):
    redis = closing(Redis())
    server = closing(wait_ready(fixture_server("c", store=redis.url)))
    modern, legacy = HttpPeer(server.url), HttpPeer(server.url, LEGACY).open()
    redis.close()
    eventually(lambda: "out of reach" in readiness(server)[1], "the loss to be noticed")
    assert text_of(modern.call("add", a=1, b=2)) == "3"
    for tool in ("count_limited", "count_confirmed"):
        assert "store is unavailable" in refusal_of(modern.call(tool, key=key))
    assert modern.counter(key) == 0
    assert legacy.post(legacy.message("ping")).status == 503
    redis.start()
    wait_ready(server)
    assert text_of(modern.call("count_limited", key=key)) == "1"
    assert legacy.post(legacy.message("ping")).status == 404
    assert text_of(HttpPeer(server.url, LEGACY).open().call("add", a=1, b=2)) == "3"


def test_after_a_failover_it_leaves_the_old_primary_for_the_new_one(closing, tmp_path, key):
    # Replication writes a dump.
    arguments = ["--port", "{port}", "--dir", tmp_path]
    old = closing(Redis(*arguments))
    server, port, moved = closing(wait_ready(fixture_server("c", store=old.url))), old.port, free_port()
    # The old one keeps its connections, and the address comes to mean another.
    assert old.ask("CONFIG", "SET", "port", str(moved)) == "OK"
    old.port = moved
    closing(Redis(*arguments, port=port))
    assert old.ask("REPLICAOF", "127.0.0.1", str(port)) == "OK"
    eventually(lambda: "result" in HttpPeer(server.url).call("count_limited", key=key), "a write to succeed")


def test_a_sessions_subscriptions_last_as_long_as_the_session(redis, fleet, closing):
    peer = closing(HttpPeer(fleet["c"].url, LEGACY).open())
    peer.request("resources/subscribe", {"uri": "fixture://text"})
    subscriptions = f"ferrule:1:subscriptions:{peer.session}"
    assert redis.ask("EXPIRE", subscriptions, "60") == 1
    peer.request("ping")
    assert redis.ask("TTL", subscriptions) > 60


def test_tls_and_a_password_work_and_the_password_is_never_shown(closing, tmp_path, key):
    certificate, private = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=store"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:TRUE"
    command = [program("openssl", "install OpenSSL"), *request.split(), *extensions.split()]
    subprocess.run([*command, "-keyout", private, "-out", certificate], check=True, capture_output=True)
    tls = ["--port", 0, "--tls-port", "{port}", "--tls-cert-file", certificate, "--tls-key-file", private]
    redis = closing(Redis(*tls, "--tls-auth-clients", "no", "--requirepass", "marked-right"))
    trust = {"SSL_CERT_FILE": str(certificate)}
    right, wrong = (
        closing(fixture_server("c", env=trust, store=f"rediss://:marked-{word}@127.0.0.1:{redis.port}"))
        for word in ("right", "wrong")
    )
    assert text_of(HttpPeer(wait_ready(right).url).call("count_limited", key=key)) == "1"
    refusal = refusal_of(HttpPeer(wrong.url).call("count_limited", key=key))
    eventually(lambda: "out of reach" in wrong.log(), "the warning")
    assert "marked" not in refusal + wrong.log() + right.log()


class Load:
    """Clients of both eras that call, ask and answer until told to stop. Each call has a key of its own."""

    def __init__(self, url):
        self.url, self.outcomes, self.failures = url, collections.Counter(), []
        self.keys, self._stop = [], threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(number,)) for number in range(6)]
        for thread in self._threads:
            thread.start()

    def _call(self, peer, key, ask):
        params = (
            {"name": "ask", "arguments": {"key": key}}
            if ask
            else {"name": "sleep", "arguments": {"key": key, "seconds": 0.02}}
        )
        answer = {"action": "accept", "content": {"name": key}}
        for reply in peer.post(peer.message("tools/call", params)).messages():
            if reply.get("method") == "elicitation/create":
                if (status := peer.post({"jsonrpc": "2.0", "id": reply["id"], "result": answer}).status) != 202:
                    return {"error": f"the answer got {status}"}
            elif reply.get("result", {}).get("resultType") == "input_required":
                return peer.post(peer.message("tools/call", retry(params, reply, answer))).reply()
            else:
                return reply
        return {"error": "the stream ended"}

    def _run(self, number):
        peer = HttpPeer(self.url, (MODERN, LEGACY)[number % 2])
        for step in range(5000):
            key, reply = f"{number}-{step}", {}
            if self._stop.is_set():
                return
            try:
                if not peer.modern and not peer.session:
                    peer.session = peer.post(peer.message("initialize", peer.hello())).header("mcp-session-id") or None
                self.keys.append(key)
                reply = self._call(peer, key, ask=step % 3 == 0)
                outcome = (
                    "failed"
                    if "result" not in reply or reply["result"].get("isError")
                    else "answered"
                    if text_of(reply) == key
                    else "crossed"
                )
            except TimeoutError:
                outcome = "hung"
            except (OSError, http.client.HTTPException, IndexError) as error:
                outcome, reply = "failed", error
            if outcome != "answered":
                self.failures.append(reply)
                peer.session = None
                self._stop.wait(0.05)
            self.outcomes[outcome] += 1

    def carry_on(self):
        """Waits until many more calls have been answered."""
        goal = self.outcomes["answered"] + 60
        eventually(lambda: self.outcomes["answered"] >= goal, "calls to be answered")

    def close(self):
        self._stop.set()
        for thread in self._threads:
            thread.join()


@pytest.fixture
def loaded(closing, balance, tmp_path):
    """Redis, a fleet under load, and a function that stops the load and counts what became of the calls."""
    redis, audit = closing(Redis()), tmp_path / "audit.jsonl"
    fleet = closing(Fleet(store=redis.url, audit=str(audit), audit_arguments=True))
    load = closing(Load(balance(fleet)))
    load.carry_on()

    def count(what):
        load.carry_on()
        load.close()
        runs = collections.Counter(
            line.split('"key":"')[1].split('"')[0] for line in audit.read_text().splitlines() if '"refused"' not in line
        )
        assert len(runs) >= load.outcomes["answered"]
        counts = {name: load.outcomes[name] for name in ("answered", "failed", "hung", "crossed")}
        counts["ran twice"] = sum(times > 1 for times in runs.values())
        print(f"{what}: {counts}")
        assert (counts["hung"], counts["crossed"], counts["ran twice"]) == (0, 0, 0)
        return counts

    return redis, fleet, load, count


def test_a_rolling_restart_loses_no_call(loaded):
    _, fleet, load, count = loaded
    for language in LANGUAGES:
        assert fleet[language].terminate() == 0
        fleet.start(language)
        load.carry_on()
    assert count("rolling restart")["failed"] == 0, load.failures


def test_after_a_replica_is_killed_no_call_hangs_runs_twice_or_is_crossed(loaded):
    _, fleet, load, count = loaded
    for language in LANGUAGES:
        fleet[language].close()
        load.carry_on()
        fleet.start(language)
    count("kill -9 of each replica")


def test_after_redis_restarts_no_call_hangs_runs_twice_or_is_crossed(loaded):
    redis, fleet, load, count = loaded
    with contextlib.closing(redis):
        load.carry_on()
    load.carry_on()
    redis.start()
    for language in LANGUAGES:
        wait_ready(fleet[language])
    count("restart of Redis")
