"""Ferrule's Python client, blocking client or host."""

import asyncio

import rounds
from ferrule import Client, Host, SyncClient


async def main():
    if rounds.KIND == "host":
        async with Host.from_config("1-floor.json") as host:
            await rounds.serve(host.call_tool, "s0__add")
    else:
        async with Client(rounds.URL or rounds.TARGET) as client:
            await rounds.serve(client.call_tool, "add")


if rounds.KIND == "sync":
    with SyncClient(rounds.TARGET) as client:
        rounds.serve_blocking(client.call_tool, "add")
else:
    asyncio.run(main())
