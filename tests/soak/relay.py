"""A loopback TCP relay that cuts a connection at about one read in 1,000: relay.py PORT SERVER_PORT SEED."""

import asyncio
import contextlib
import random
import sys

port, server_port, seed = map(int, sys.argv[1:])
dice = random.Random(seed)


async def copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            if dice.randrange(1000) == 0:
                return print("cut", flush=True)
            writer.write(data)
            await writer.drain()


async def relay(from_client, to_client):
    from_server, to_server = await asyncio.open_connection("127.0.0.1", server_port)
    await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))


async def main():
    await (await asyncio.start_server(relay, "127.0.0.1", port)).serve_forever()


asyncio.run(main())
