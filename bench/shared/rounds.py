"""A Python client's side of the runner's protocol: seconds in, figures out. Arguments: KIND WIDTH URL|COMMAND…"""

import asyncio
import json
import os
import sys
from time import perf_counter

KIND, WIDTH, *TARGET = sys.argv[1:]
URL = TARGET[0] if TARGET[0].startswith("http:") else None


def rounds():
    """Yields each round's deadline and a list for its latencies."""
    print(json.dumps({"pid": os.getpid()}), flush=True)
    for line in sys.stdin:
        began, latencies = perf_counter(), []
        yield began + float(line), latencies
        seconds, calls = perf_counter() - began, len(latencies)
        latencies.sort()
        quantiles = {"p50": latencies[calls // 2], "p99": latencies[calls * 99 // 100]}
        print(json.dumps({"calls": calls, "seconds": seconds, **quantiles}), flush=True)


def serve_blocking(call_tool, name):
    for deadline, latencies in rounds():
        while (began := perf_counter()) < deadline or not latencies:
            a = len(latencies)
            assert call_tool(name, {"a": a, "b": 1}).structured_content["result"] == a + 1
            latencies.append(perf_counter() - began)


async def serve(call_tool, name):
    async def caller(b, deadline, latencies):
        while (began := perf_counter()) < deadline or not latencies:
            a = len(latencies)
            assert (await call_tool(name, {"a": a, "b": b})).structured_content["result"] == a + b
            latencies.append(perf_counter() - began)

    for deadline, latencies in rounds():
        await asyncio.gather(*(caller(b, deadline, latencies) for b in range(int(WIDTH))))
