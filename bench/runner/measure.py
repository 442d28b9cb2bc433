"""Measures one row: its contenders are all started, warmed up, and then take turns."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from statistics import median

import cases
from programs import Contender, Failed

SESSIONS = 3000


def measure(row, names, rounds, seconds, warm):
    """Gives each contender's figures, or its error."""
    results = {name: {} for name in names}
    with ExitStack() as stack:
        contenders = [stack.enter_context(Contender(name, row)) for name in names]

        def each(action, among=contenders, at_once=1):
            def attempt(contender):
                try:
                    results[contender.name].update(action(contender) or {})
                except (Failed, OSError) as error:
                    results[contender.name] = {"error": str(error)}

            with ThreadPoolExecutor(at_once) as pool:
                list(pool.map(attempt, [c for c in among if "error" not in results[c.name]]))

        each(Contender.start, at_once=3)
        if row.kind == "sessions":
            each(sessions, at_once=2)
            return results
        jitted = [c for c in contenders if c.program in ("node", "ts") and row.kind in ("calls", "client", "host")]
        each(lambda c: warm_up(c, warm), jitted, at_once=3)
        each(lambda c: warm_up(c, min(warm, 0.3)), [c for c in contenders if c not in jitted], at_once=4)
        if row.kind == "idle":
            each(idle, at_once=len(contenders))
            return results
        if row.kind == "calls" and row.width == 1 and not row.heavy:
            each(Contender.keep_apart)
        samples = {name: [] for name in names}
        for turn in range(min(rounds, 3) if row.heavy else rounds * (3 if row.fine else 1)):
            each(lambda c: samples[c.name].append(sample(c, seconds)), contenders[:: -1 if turn % 2 else 1])
        each(lambda c: summary(c, samples[c.name]))
    return results


def warm_up(contender, seconds):
    contender.ask(seconds)
    contender.answer()


def sample(contender, seconds):
    before = contender.pid and contender.cpu()
    contender.ask(seconds)
    figures = contender.answer()
    calls = figures.pop("calls")
    figures["rate"] = calls / figures.pop("seconds")
    return {**figures, "cpu": (contender.cpu() - before) / calls} if contender.pid else figures


def summary(contender, samples):
    figures = {key: median(sample[key] for sample in samples) for key in samples[0]}
    if not contender.pid:
        return {"p50": figures["p50"], "samples": samples}
    return {**figures, "peak": contender.status("VmHWM") * 1024, "samples": samples}


def sessions(contender):
    """Resident bytes for each further session, once the first thousand have warmed the allocator."""
    hello = {"protocolVersion": cases.LEGACY, "capabilities": {}, "clientInfo": cases.CLIENT}
    with closing(http.client.HTTPConnection("127.0.0.1", contender.port, timeout=60)) as connection:

        def post(headers, **message):
            body = json.dumps({"jsonrpc": "2.0", **message}).encode()
            connection.request("POST", "/mcp", body, {**contender.headers(legacy=True), **headers})
            response = connection.getresponse()
            body = response.read()
            if response.status >= 300 or b'"error"' in body:
                raise Failed(f"HTTP {response.status}: {body[:800]}")
            return response.headers["mcp-session-id"]

        def resident_after(count):
            for _ in range(count):
                if not (session := post({}, id=1, method="initialize", params=hello)):
                    raise Failed("it opened no session")
                post({"mcp-session-id": session}, method="notifications/initialized")
            return contender.status("VmRSS") * 1024

        before = resident_after(1000)
        return {"session": (resident_after(SESSIONS) - before) / SESSIONS}


def idle(contender):
    """Wake-ups of all threads in two seconds, from a second after the last call."""
    time.sleep(1)
    before = contender.wakeups()
    time.sleep(2)
    return {"wakeups": max(0, contender.wakeups() - before)}
